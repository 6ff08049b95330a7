"""The numbers of a posterior, exact or sampled, in a table with one row for each element.

A table starts as an outline, which is cheap, so that numbers are worked out only for the rows
that are wanted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.credible import CredibleInterval
from closedform.engine.marginals.empirical import Empirical
from closedform.threads import one_at_a_time
from closedform.verdict.claims.reading import ElementClaim
from closedform.verdict.quantities import Quantity, variable_shapes
from closedform.verdict.reference import error_in_sds, unless_refused
from closedform.verdict.statistics import Finding

LEADING = ["mean", "exact_mean", "claim_mean", "sd", "exact_sd", "claim_sd"]
# The outline's columns: the row's variable and its flat position there, whether that is an
# unknown, and whether it is discrete.
OUTLINE = ["variable", "position", "free", "discrete"]


@dataclass(frozen=True)
class Table:
    """The `outline` of a table, and by variable the `exact` marginals and the `drawn` values."""

    outline: pd.DataFrame
    exact: dict[str, Marginal]
    drawn: dict[str, Quantity]
    interval: CredibleInterval

    @one_at_a_time
    def filled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """These rows of the outline, with ArviZ's summary of the draws and the exact numbers."""
        parts = []
        for name, own in rows.groupby("variable", sort=False):
            positions = own["position"].to_numpy(int)
            columns: dict[str, Any] = {}
            if name in self.drawn:
                columns |= _drawn_columns(self.drawn[name].by_element[positions], self.interval)
            if name in self.exact:
                columns |= _exact_columns(self.exact[name].take(positions), self.interval)
            parts.append(pd.DataFrame(columns | dict(own.items()), own.index))
        return pd.concat(parts) if parts else rows

    def whole(self) -> pd.DataFrame:
        """Every row, in the columns that a user sees, with the means and sds at the front."""
        rows = self.filled(self.outline).drop(columns=[*OUTLINE, "claim_text"], errors="ignore")
        return rows[[x for x in LEADING if x in rows] + [x for x in rows if x not in LEADING]]

    def element(self, name: str, position: int) -> Marginal | None:
        """The best that is known of one element's distribution: exact, or else from the draws."""
        if name in self.exact:
            return self.exact[name].take(np.array(position))
        if name not in self.drawn:
            return None
        values = self.drawn[name].by_element[position].ravel().astype(float)
        finite = np.isfinite(values).all()
        return Empirical(values, discrete=self.drawn[name].discrete) if finite else None


def comparison_table(
    model: pm.Model,
    quantities: list[Quantity],
    claims: list[ElementClaim],
    findings: list[Finding],
    posterior: Any,
    interval: CredibleInterval,
) -> Table:
    """A row for each element that was drawn or claimed.

    `p_value` is the element's worst test's, times the number of all the tests, and `claim_text`
    is a number claimed, as it was written.
    """
    drawn = {each.name: each for each in quantities}
    exact = {each.name: each.reference for each in quantities if each.reference is not None}
    outlines = [_outline(x.name, x.labels, x.free, x.discrete) for x in quantities]
    shapes = variable_shapes([model[name] for name in {each.name for each in claims}])
    claimed = {
        (x.name, int(np.ravel_multi_index(x.index, shapes[x.name])) if x.index else 0): x
        for x in claims
    }
    for name in dict.fromkeys(each.name for each in claims if each.name not in drawn):
        marginal = None
        if posterior is not None:
            marginal = unless_refused(lambda name=name: posterior[name])  # type: ignore[misc]
        if marginal is not None:
            exact[name] = marginal
        labels = {at: each.label for (owner, at), each in claimed.items() if owner == name}
        free, discrete = model[name] in model.free_RVs, marginal is not None and marginal.discrete
        rows = _outline(name, list(labels.values()), free, discrete)
        outlines.append(rows.assign(position=list(labels)))
    outline = pd.concat(outlines)
    if claims:
        keys = zip(outline["variable"], outline["position"], strict=True)
        answers = [claimed[key].claimed if key in claimed else None for key in keys]
        outline["claim_mean"] = [np.nan if x is None else float(x.mean()) for x in answers]
        outline["claim_sd"] = [np.nan if x is None else float(x.std()) for x in answers]
        outline["claim_text"] = [None if x is None else getattr(x, "text", "") for x in answers]
    if findings:
        tests = sum(finding.tests for finding in findings)
        adjusted = {finding.label: min(1.0, tests * finding.p_value) for finding in findings}
        outline["p_value"] = [adjusted.get(label, np.nan) for label in outline.index]
    return Table(outline, exact, drawn, interval)


def posterior_table(posterior: Any, names: Iterable[str], interval: CredibleInterval) -> Table:
    """A row for each element of these variables of an exact posterior."""
    exact = {name: posterior[name] for name in names}
    labels = posterior.solved.description.labels
    outlines = [
        _outline(name, labels(name, each.shape), name in posterior.variables, each.discrete)
        for name, each in exact.items()
    ]
    outline = pd.concat(outlines) if outlines else pd.DataFrame(columns=OUTLINE)
    return Table(outline, exact, {}, interval)


def _outline(name: str, labels: list[str], free: bool, discrete: bool) -> pd.DataFrame:
    columns = [name, range(len(labels)), free, bool(discrete)]
    return pd.DataFrame(dict(zip(OUTLINE, columns, strict=True)), labels)


def _exact_columns(marginal: Marginal, interval: CredibleInterval) -> dict[str, Any]:
    """A vector's means, sds and intervals, with where they come from and how accurate they are."""
    ends = zip(interval.columns, interval.of(marginal), strict=True)
    return {
        "exact_mean": marginal.mean().astype(float),
        "exact_sd": marginal.std().astype(float),
        **{f"exact_{column}": np.asarray(end, float) for column, end in ends},
        "exact_source": marginal.source,
        "exact_error": error_in_sds(marginal),
    }


def _drawn_columns(values: np.ndarray, interval: CredibleInterval) -> dict[str, Any]:
    """ArviZ's summary of draws with the axes (element, chain, draw)."""
    draws = xr.Dataset({"x": (("element", "chain", "draw"), values.astype(float))})
    tree = xr.DataTree.from_dict({"posterior": draws})
    # Constant draws have no R-hat; the verdict says what that means.
    with np.errstate(all="ignore"):
        summary = az.summary(tree, ci_prob=interval.prob, ci_kind=interval.kind, round_to="none")
    # ArviZ names an interval of 99.5% after 99.
    ends = [column for column in summary if column.startswith(interval.kind)]
    summary = summary.rename(columns=dict(zip(ends, interval.columns, strict=True)))
    return {column: summary[column].to_numpy(float) for column in summary}
