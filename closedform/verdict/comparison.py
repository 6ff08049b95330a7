"""The result of `compare`, and how it prints."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd

from closedform.engine.marginals.credible import CredibleInterval
from closedform.errors import NoClosedForm
from closedform.verdict.claims.reading import ElementClaim
from closedform.verdict.display import WIDTH, TextTable, display_table
from closedform.verdict.judgement import Judgement
from closedform.verdict.quantities import Quantity
from closedform.verdict.statistics import Finding
from closedform.verdict.tables import Table, comparison_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A verdict, with what it rests on.

    Attributes
    ----------
    on_draws, on_claim : Judgement or None
        The verdict on the sampler's draws and that on the claim, where there are such.
    posterior : Posterior or None
        The exact posterior, if there is one.
    refusal : NoClosedForm or None
        Why there is none, if it was looked for.
    draws : xarray.DataTree or None
        None if a claim could be checked without sampling.
    claims : list
        One for each element claimed, with its variable's ``name``, its ``index``, its ``label``,
        and ``is_number`` where only its mean is claimed.
    diagnostics : Diagnostics or None
        The worst R-hat and ESS, and the share of divergent draws.
    detectable_shift : float or None
        The smallest shift, in posterior sds, that the tests would catch 99 times in 100.
    interval : CredibleInterval
        The ``prob`` and the ``kind`` of the interval in the table.
    """

    model: Any
    posterior: Any
    refusal: NoClosedForm | None
    draws: Any
    quantities: list[Quantity]
    claims: list[ElementClaim]
    on_draws: Judgement | None = None
    on_claim: Judgement | None = None
    diagnostics: Any = None
    findings: list[Finding] = field(default_factory=list)
    detectable_shift: float | None = None
    interval: CredibleInterval = CredibleInterval()

    @property
    def verdict(self) -> str:
        """One of "agree", "disagree", "inconclusive" and "unchecked".

        It is about the claim if there is one, and else about the draws.
        """
        return self._judgements[-1][1].verdict

    @property
    def reason(self) -> str:
        """The verdict explained in a few sentences."""
        return self._judgements[-1][1].reason

    @cached_property
    def table(self) -> pd.DataFrame:
        """ArviZ's summary of the draws, one row per element, beside the exact and claimed values.

        The columns whose names begin with ``exact_`` hold the exact posterior's mean, sd and
        interval, their ``exact_source`` ("closed form", "numerical" or "draws") and their
        ``exact_error`` as a share of the sd.
        """
        return self._table.whole()

    def display(self, names: Iterable[str] | None = None) -> TextTable:
        """The table as a reader wants it: rounded, cut to length and with notes.

        `names` are the variables to show; by default all.
        """
        return display_table(self._table, names)

    def text(self, names: Iterable[str] | None = None) -> str:
        """What printing shows, with only these variables in the table."""
        verdicts = [
            textwrap.fill(f"{heading}: {each.verdict}. {each.reason}", WIDTH)
            for heading, each in self._judgements
        ]
        sources = [textwrap.fill(line, WIDTH) for line in self._sources()]
        return "\n".join([str(self.display(names)), "", *sources, *verdicts])

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """Draw the prior, the likelihood, the draws, the exact posterior and any claim.

        Parameters
        ----------
        names : str or list of str, optional
            Variables or single elements, such as ``"theta[0]"``. By default the claimed
            variables, or else all.
        """
        # The library's one import from a higher layer, so that a result can draw itself.
        from closedform.plots.posteriors import plot_comparison

        return plot_comparison(self, names)

    def __repr__(self) -> str:
        return self.text()

    def __reduce__(self) -> tuple[Any, ...]:
        # A PyMC model holds local functions, which only cloudpickle can store.
        values = [getattr(self, each.name) for each in fields(self)]
        return _restore, (cloudpickle.dumps(values),)

    def _repr_html_(self) -> str:
        cells, notes = self.display()
        lines = "<br>".join(escape(line) for line in (*notes, *self._sources()))
        verdicts = "".join(
            f"<p><strong>{heading}: {each.verdict}.</strong> {escape(each.reason)}</p>"
            for heading, each in self._judgements
        )
        # The classes keep MathJax from reading a name between dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{cells.to_html(escape=True)}'
            f"<p>{lines}</p>{verdicts}</div>"
        )

    @cached_property
    def _table(self) -> Table:
        return comparison_table(
            self.model, self.quantities, self.claims, self.findings, self.posterior, self.interval
        )

    @property
    def _judgements(self) -> list[tuple[str, Judgement]]:
        """Each judgement under its heading, with the one that decides the verdict last."""
        present = [each for each in (self.on_draws, self.on_claim) if each is not None]
        return list(zip(["Sampler", "Verdict"][-len(present) :], present, strict=True))

    def _sources(self) -> list[str]:
        lines = []
        if self.posterior is not None:
            lines.append(f"Exact: {self.posterior.method}")
        elif self.refusal is not None:
            lines.append(f"Exact: none, since {self.refusal.reason}")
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


def _restore(pickled: bytes) -> Comparison:
    return Comparison(*cloudpickle.loads(pickled))
