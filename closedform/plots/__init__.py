"""Figures in which the prior, the likelihood, the draws and the posterior keep their colours."""

from closedform.plots.canvas import CLAIM, DRAWS, LIKELIHOOD, PALETTE, POSTERIOR, PRIOR
from closedform.plots.posteriors import plot_posterior
from closedform.plots.predictive import plot_predictive_check, replicate

__all__ = [
    "CLAIM",
    "DRAWS",
    "LIKELIHOOD",
    "PALETTE",
    "POSTERIOR",
    "PRIOR",
    "plot_posterior",
    "plot_predictive_check",
    "replicate",
]
