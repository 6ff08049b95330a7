"""The result of `compare`, and how it prints."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from closedform.errors import NoClosedForm
from closedform.verdict import tables
from closedform.verdict.claims.reading import ElementClaim
from closedform.verdict.quantities import Quantity
from closedform.verdict.statistics import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 96


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A verdict, with what it rests on.

    Attributes
    ----------
    verdict : str
        "agree", "disagree", "inconclusive" or "unchecked".
    reason : str
        The verdict explained in a sentence or two.
    posterior : Posterior or None
        The exact posterior, if there is one.
    refusal : NoClosedForm or None
        Why there is none.
    draws : xarray.DataTree or None
        None if a claim could be checked without sampling.
    diagnostics : Diagnostics or None
        The worst R-hat and ESS, and the share of divergent draws.
    detectable_shift : float or None
        The smallest shift, in posterior sds, that the tests would catch 99 times in 100.
    """

    verdict: str
    reason: str
    model: Any
    posterior: Any
    refusal: NoClosedForm | None
    draws: Any
    quantities: list[Quantity]
    claims: list[ElementClaim]
    diagnostics: Any = None
    findings: list[Finding] = field(default_factory=list)
    detectable_shift: float | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        """ArviZ's summary, one row per element, beside the exact and the claimed values."""
        return tables.summarise(self.quantities, self.claims, self.findings, self.posterior)

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """Draw the prior, the likelihood, the draws, the exact posterior and any claim.

        Parameters
        ----------
        names : str or list of str, optional
            Variables or single elements, such as ``"theta[0]"``. By default the claimed
            variables, or else all.
        """
        from closedform.plots.posteriors import plot_comparison

        return plot_comparison(self, names)

    def __repr__(self) -> str:
        shown, note = tables.for_display(self.table)
        verdict = textwrap.fill(f"Verdict: {self.verdict}. {self.reason}", WIDTH)
        return "\n".join([shown.to_string(), *note, "", *self._sources(), verdict])

    def _repr_html_(self) -> str:
        shown, note = tables.for_display(self.table)
        lines = "<br>".join(escape(line) for line in (*note, *self._sources()))
        # The classes keep MathJax from reading a name between dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{shown.to_html(escape=True)}<p>{lines}</p>'
            f"<p><strong>Verdict: {self.verdict}.</strong> {escape(self.reason)}</p></div>"
        )

    def _sources(self) -> list[str]:
        lines = []
        if self.posterior is not None:
            lines.append(f"Exact: {self.posterior.method}")
        if (health := self.diagnostics) is not None:
            chains, length = self.quantities[0].values.shape[:2]
            parts = [f"{chains} chain{'s' * (chains > 1)} of {length:,}"]
            if not np.isnan(health.r_hat):
                parts.append(f"R-hat {health.r_hat:.3f}")
            if np.isfinite(ess := np.fmin(health.ess_bulk, health.ess_tail)):
                parts.append(f"ESS {ess:,.0f}")
            parts.append(f"{100 * health.divergent_share:.2g}% divergent")
            lines.append(f"Draws: {', '.join(parts)}")
        return lines
