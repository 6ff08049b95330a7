"""`cf.estimates`: maximum likelihood, the posterior's mode and its mean, from one model."""

import html
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from closedform.engine import limits, planner
from closedform.engine.marginals.empirical import Empirical
from closedform.engine.notation import number
from closedform.engine.optimum import NOT_INVOLVED, not_found, optimum
from closedform.engine.outer.profile import Optimum
from closedform.engine.posterior import Posterior, exact, quietly
from closedform.errors import NoClosedForm, NoMode, or_else
from closedform.graph.description import Description, Site
from closedform.graph.families import POTENTIAL
from closedform.graph.labels import axis_labels, element_labels
from closedform.graph.reader import read
from closedform.threads import one_at_a_time

if TYPE_CHECKING:
    from xarray import DataTree

_TITLES = {"ml": "ML", "map": "MAP", "bayes": "Bayes"}
_MAX_ROWS = 40
# The search for a mode takes a few seconds with so many continuous unknowns.
_FEW_SCALARS = 6
# With more, a search that is likely to end in ties may compute so many numbers: about two seconds.
_TIED_WORK = 5 * 10**8


@dataclass(repr=False)
class Estimates:
    """Three point estimates, each a dict by variable name, with None where there is none.

    Attributes
    ----------
    ml : dict
        Maximises the likelihood, over the values that the priors allow.
    map : dict
        The joint mode of the posterior, on the variables' own scale.
    bayes : dict
        The posterior mean.
    reasons : dict
        For "ml", "map" and "bayes": why a variable has None.
    sampled : list of str
        The variables whose Bayes estimate is an average of draws, and not exact.
    standard_errors : dict
        How far off each Bayes estimate may be: 0 for a closed form, the error of a numerical
        integration, or the standard error of an average of draws.
    labels : dict
        The names of each variable's elements.
    """

    ml: dict[str, Any] = field(default_factory=dict)
    map: dict[str, Any] = field(default_factory=dict)
    bayes: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, dict[str, str]] = field(default_factory=lambda: {x: {} for x in _TITLES})
    sampled: list[str] = field(default_factory=list)
    standard_errors: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)

    def _column(self, values: dict[str, Any]) -> np.ndarray:
        """Lay values out with an entry for each element, and NaN where there is none."""
        parts = [
            np.broadcast_to(np.asarray(values.get(name), float).ravel(), len(labels))
            for name, labels in self.labels.items()
        ]
        return np.concatenate([[], *parts])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each element; NaN where there is no estimate."""
        columns = {title: self._column(getattr(self, kind)) for kind, title in _TITLES.items()}
        return pd.DataFrame(columns, index=[x for own in self.labels.values() for x in own])

    def _written(self) -> pd.DataFrame:
        """Write the table out, each mean to the digits that its error leaves."""
        table, errors = self.table, self._column(self.standard_errors)
        written = table.map(number)
        written["Bayes"] = list(map(number, table["Bayes"], np.nan_to_num(errors)))
        written = written.where(table.notna(), "none")
        if self.labels.keys() & set(self.sampled):
            written["standard error"] = [f"{x:.1g}" if x > 0 else "" for x in errors]
        return written

    def _notes(self) -> list[str]:
        grouped: dict[tuple[str, str], list[str]] = {}
        for kind, reasons in self.reasons.items():
            for name in filter(self.labels.__contains__, reasons):
                grouped.setdefault((_TITLES[kind], reasons[name]), []).append(name)
        notes = [
            f"No {title} for {', '.join(names)} ({why})." for (title, why), names in grouped.items()
        ]
        if sampled := [name for name in self.sampled if name in self.labels]:
            notes.append(f"Bayes for {', '.join(sampled)} is an average of draws.")
        return notes

    def __repr__(self) -> str:
        return "\n".join([self._written().to_string(max_rows=_MAX_ROWS), *self._notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return self._written().to_html(max_rows=_MAX_ROWS) + notes

    def record(self, kind: str, name: str, value: Any, reason: str | None = None) -> None:
        """Store an estimate of this kind, or None if there is a reason against it."""
        getattr(self, kind)[name] = _plain(value) if reason is None else None
        if reason is not None:
            self.reasons[kind][name] = reason


def _plain(value: Any) -> Any:
    """Give a Python number for a scalar, and an array of its own for anything else."""
    value = np.array(value)
    return value if value.ndim else value.item()


@quietly
@one_at_a_time
def estimates(
    model: pm.Model | None = None,
    *,
    draws: "DataTree | None" = None,
    random_seed: int | None = None,
    posterior: Posterior | NoClosedForm | None = None,
) -> Estimates:
    """Give the ML, MAP and Bayes estimates of every unknown and Deterministic.

    Deterministics are plugged in for ML and MAP, and averaged for Bayes. Predictions and missing
    values are integrated out, so they do not move the mode.

    Parameters
    ----------
    model : pm.Model, optional
        By default the enclosing ``with pm.Model()``.
    draws : DataTree, optional
        Used for the posterior mean where there is no exact one. By default `cf.sample` is run.
    random_seed : int, optional
        For that run.
    posterior : Posterior or NoClosedForm, optional
        What `cf.exact` returned or raised, if it is at hand, so that it is not worked out again.

    Raises
    ------
    InvalidModel
        If PyMC itself would reject the model.
    """
    model = pm.modelcontext(model)
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    result = Estimates()
    if isinstance(posterior, NoClosedForm):
        posterior = None
    elif posterior is None:
        with or_else():
            posterior = exact(model)
    if posterior is not None:
        shapes = _exact_means(result, names, posterior)
    else:
        # Imported here, because the sampler's compilers take seconds to load.
        from closedform.sampling import sample

        tree = sample(model, random_seed=random_seed) if draws is None else draws
        shapes = _sampled_means(result, names, tree)
    for name in names:
        axes = axis_labels(model.named_vars_to_dims.get(name), model.coords, shapes[name])
        result.labels[name] = element_labels(name, axes if shapes[name] else [])
    for kind, found in _optima(model, names, posterior).items():
        for name in names:
            result.record(kind, name, found.values.get(name, [None])[0], found.reasons.get(name))
    return result


def _record_mean(result: Estimates, name: str, mean: Any, error: Any, *, sampled: bool) -> None:
    if not np.isfinite(mean).all():
        reason = "not found: the tail is too heavy to average draws"
        result.record(
            "bayes", name, None, reason if sampled else "the tail is too heavy for a mean"
        )
        return
    result.record("bayes", name, mean)
    result.standard_errors[name] = _plain(error)
    if sampled:
        result.sampled.append(name)


def _exact_means(
    result: Estimates, names: list[str], posterior: Posterior
) -> dict[str, tuple[int, ...]]:
    """Record the means of an exact posterior, and return the variables' shapes."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(names, ())
    for name in names:
        try:
            marginal = posterior[name]
        except NoClosedForm as refusal:
            result.record("bayes", name, None, not_found(refusal))
            continue
        mean, shapes[name] = marginal.mean(), marginal.shape
        error = marginal.standard_error() if np.isfinite(mean).all() else np.nan
        _record_mean(result, name, mean, error, sampled=not marginal.exact)
    return shapes


def _sampled_means(
    result: Estimates, names: list[str], tree: "DataTree"
) -> dict[str, tuple[int, ...]]:
    """Record the means of a sampler's draws, and return the variables' shapes."""
    from closedform.sampling.diagnostics import diagnose

    problems = [*diagnose(tree).problems, *filter(None, [tree.attrs.get("problems")])]
    shapes = {}
    for name in names:
        draws = tree["posterior"][name].transpose("chain", "draw", ...).values.astype(float)
        shapes[name] = draws.shape[2:]
        if problems:
            result.record("bayes", name, None, f"the sampler is not to be trusted: {problems[0]}")
            continue
        # The mean of these is NaN where the draws' tail is too heavy for one.
        mean = Empirical(draws.reshape(-1, *shapes[name])).mean()
        error = np.nan_to_num(array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean"))
        _record_mean(result, name, mean, error, sampled=True)
    return shapes


def _optima(model: pm.Model, names: list[str], posterior: Posterior | None) -> dict[str, Optimum]:
    """Find the highest point of the likelihood and of the posterior."""
    found, description = {}, None
    for kind in ("ml", "map"):
        try:
            description = description or read(model)
            with _allowance(model, description) if kind == "map" else nullcontext():
                found[kind] = _optimum(description, posterior, likelihood=kind == "ml")
        except NoClosedForm as refusal:
            found[kind] = Optimum(reasons=dict.fromkeys(names, not_found(refusal)))
    return found


def _allowance(model: pm.Model, description: Description) -> AbstractContextManager[None]:
    """Cut the search short in a mixture all of whose unknowns move when its labels are swapped.

    It is still begun, because an unknown has a single mode if its components are equal there.
    """
    sites = description.sites.values()
    size = sum(x.size for x in sites if x.free and not x.discrete)
    if size > _FEW_SCALARS and any(x.mixture for x in sites):
        from closedform.sampling.relabel.labels import exchangeable

        if exchangeable(model).keys() >= {x.name for x in sites if x.free}:
            refusal = NoClosedForm("the mixture's components are as probable in any other order")
            return limits.at_most(_TIED_WORK, refusal)
    return nullcontext()


def _optimum(description: Description, posterior: Posterior | None, *, likelihood: bool) -> Optimum:
    for site in description.sites.values():
        if likelihood and site.family is POTENTIAL:
            raise NoClosedForm(f"the Potential '{site.name}' may be prior or likelihood")
        if likelihood and _has_separate_scales(site, description):
            raise NoClosedForm(
                f"the likelihood of the mixture '{site.name}' may grow without limit, "
                "as a component shrinks onto one point"
            )
        if site.gap:
            raise NoClosedForm(f"'{site.name}' holds gaps in a multivariate observation")
    predictions, parts = planner.set_aside(description)
    found = Optimum()
    for sites in parts:
        own = optimum(description, sites, likelihood=likelihood)
        found.values |= own.values
        found.reasons |= own.reasons
    for site in predictions:
        if site.parents or posterior is None:
            found.reasons[site.name] = "a prediction, which is integrated out"
        elif likelihood:
            found.reasons[site.name] = NOT_INVOLVED
        else:
            try:
                found.values[site.name] = np.asarray(posterior[site.name].mode())[None]
            except NoMode as refusal:
                found.reasons[site.name] = str(refusal)
    for name, expression in description.deterministics.items():
        if lacking := sorted(description.parents([expression]) & found.reasons.keys()):
            found.reasons[name] = f"it depends on {lacking[0]}, which has none"
            continue
        value = description.stabiliser.expression(expression)(description.evaluator(found.values))
        if np.isnan(value).any():
            found.reasons[name] = "it is undefined at the estimates"
        found.values[name] = value
    return found


def _has_separate_scales(site: Site, description: Description) -> bool:
    """Tell whether an observed mixture has a component whose scale can shrink on its own.

    The search would then report a local maximum. This can only withhold an estimate, so it is
    enough to see whether the components' scales keep their ratios between two arbitrary points.
    """
    components = [x for x in site.mixture[1:] if not site.free and not x.discrete]
    scales = [component.parameters[-1] for component in components]
    rng = np.random.default_rng(0)
    parents = [description.sites[name] for name in sorted(description.parents(scales))]
    if not parents:
        return False
    if any(x.discrete or x.family.value_ndim for x in parents) or site.family.value_ndim:
        return True
    evaluate = description.evaluator({x.name: rng.uniform(0.5, 1, (2, *x.shape)) for x in parents})
    changes = [np.abs(x[-1]).sum() / np.abs(x[0]).sum() for x in map(evaluate, scales)]
    return not np.allclose(changes, changes[0])
