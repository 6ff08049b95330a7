"""The verdict: a sampler's draws, or a pen-and-paper claim, held against the exact posterior."""

from closedform.verdict.comparison import Comparison
from closedform.verdict.display import TextTable, display_posterior
from closedform.verdict.judgement import Judgement
from closedform.verdict.judging import compare

__all__ = ["Comparison", "Judgement", "TextTable", "compare", "display_posterior"]
