"""`cf.estimates`: maximum likelihood, the posterior's mode and its mean, from one model."""

import html
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm

from closedform.engine import planner
from closedform.engine.notation import number
from closedform.engine.optimum import Optimum, optimum
from closedform.engine.posterior import Posterior, exact, quietly
from closedform.errors import NoClosedForm, NoMode
from closedform.graph.description import Description
from closedform.graph.families import POTENTIAL
from closedform.graph.reader import read

if TYPE_CHECKING:
    from xarray import DataTree

_TITLES = {"ml": "ML", "map": "MAP", "bayes": "Bayes"}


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
    """

    ml: dict[str, Any] = field(default_factory=dict)
    map: dict[str, Any] = field(default_factory=dict)
    bayes: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, dict[str, str]] = field(default_factory=lambda: {x: {} for x in _TITLES})
    sampled: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each element; NaN where there is no estimate."""
        columns = {
            title: np.concatenate(
                [[]]
                + [
                    np.broadcast_to(np.asarray(getattr(self, kind)[name], float).ravel(), len(own))
                    for name, own in self.labels.items()
                ]
            )
            for kind, title in _TITLES.items()
        }
        return pd.DataFrame(columns, index=[x for own in self.labels.values() for x in own])

    def _notes(self) -> list[str]:
        grouped: dict[tuple[str, str], list[str]] = {}
        for kind, reasons in self.reasons.items():
            for name, reason in reasons.items():
                grouped.setdefault((_TITLES[kind], reason), []).append(name)
        notes = [
            f"No {title} for {', '.join(names)} ({why})." for (title, why), names in grouped.items()
        ]
        return notes + [f"Bayes for {', '.join(self.sampled)} is an average of draws."] * bool(
            self.sampled
        )

    def __repr__(self) -> str:
        table = self.table.to_string(max_rows=40, float_format=number, na_rep="none")
        return "\n".join([table, *self._notes()])

    def _repr_html_(self) -> str:
        table = self.table.to_html(max_rows=40, float_format=number, na_rep="none")
        return table + "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())

    def record(self, kind: str, name: str, value: Any, reason: str | None = None) -> None:
        if reason is None:
            value = np.array(value)
            getattr(self, kind)[name] = value if value.ndim else value.item()
        else:
            getattr(self, kind)[name], self.reasons[kind][name] = None, reason


@quietly
def estimates(
    model: pm.Model | None = None,
    *,
    draws: "DataTree | None" = None,
    random_seed: int | None = None,
) -> Estimates:
    """ML, MAP and Bayes estimates of every unknown and Deterministic.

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
    """
    model = pm.modelcontext(model)
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    result = Estimates()
    try:
        posterior = exact(model)
    except NoClosedForm:
        posterior = None
        if draws is None:
            from closedform.sampling import sample

            draws = sample(model, random_seed=random_seed)
    shapes = _means(result, names, posterior, draws)
    layout = Description(
        dims=dict(model.named_vars_to_dims), coords={k: v for k, v in model.coords.items() if v}
    )
    result.labels = {name: layout.labels(name, shapes[name]) for name in names}
    for kind in ("ml", "map"):
        try:
            found = _optimum(read(model), posterior, likelihood=kind == "ml")
        except NoClosedForm as refusal:
            found = Optimum(reasons=dict.fromkeys(names, f"not found: {refusal.reason}"))
        for name in names:
            result.record(kind, name, found.values.get(name, [None])[0], found.reasons.get(name))
    return result


def _means(
    result: Estimates, names: list[str], posterior: Posterior | None, draws: "DataTree | None"
) -> dict[str, tuple[int, ...]]:
    shapes, trouble = {}, None
    if posterior is None:
        from closedform.sampling.diagnostics import diagnose

        assert draws is not None
        if problems := diagnose(draws).problems:
            trouble = f"the sampler is not to be trusted: {problems[0]}"
    for name in names:
        if posterior is not None:
            mean, is_exact = posterior[name].mean(), posterior[name].exact
        else:
            assert draws is not None
            mean, is_exact = draws["posterior"][name].mean(("chain", "draw")).values, False
        absent = None if np.isfinite(mean).all() else "the tail is too heavy for a mean"
        result.record("bayes", name, mean, trouble or absent)
        result.sampled += [name] * (not is_exact and result.bayes[name] is not None)
        shapes[name] = np.shape(mean)
    return shapes


def _optimum(description: Description, posterior: Posterior | None, *, likelihood: bool) -> Optimum:
    for site in description.sites.values():
        if likelihood and site.family is POTENTIAL:
            raise NoClosedForm(f"the Potential '{site.name}' may be prior or likelihood")
        spreads = [x.parameters[-1] for x in site.mixture[1:] if not site.free and not x.discrete]
        if likelihood and description.parents(spreads):
            raise NoClosedForm(
                f"the likelihood of the mixture '{site.name}' can grow without limit, "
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
            found.reasons[site.name] = "not identified: the likelihood does not involve it"
        else:
            try:
                found.values[site.name] = np.asarray(posterior[site.name].mode())[None]
            except NoMode as refusal:
                found.reasons[site.name] = str(refusal)
    for name, expression in description.deterministics.items():
        if lacking := sorted(description.parents([expression]) & found.reasons.keys()):
            found.reasons[name] = f"it depends on {lacking[0]}, which has none"
        else:
            found.values[name] = description.evaluator(found.values)(expression)
    return found
