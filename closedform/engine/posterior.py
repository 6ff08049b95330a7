"""`cf.exact`, and the posterior that it returns."""

import html
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from closedform.audit import Audit
from closedform.engine import limits
from closedform.engine.explain.explanation import Explanation
from closedform.engine.explain.steps import explain
from closedform.engine.marginals.base import Marginal
from closedform.engine.solved import Solved
from closedform.engine.verification import needs_audit, verify
from closedform.errors import NoClosedForm, or_else
from closedform.graph.families import POTENTIAL
from closedform.graph.reader import read

if TYPE_CHECKING:
    from xarray import DataTree

# Logs of zero and the like are part of the arithmetic; what comes of them is checked.
quietly = np.errstate(all="ignore")


@quietly
def exact(model: pm.Model | None = None, *, audit: bool = False) -> "Posterior":
    """Read the exact posterior from a model's own graph.

    Parameters
    ----------
    model : pm.Model, optional
        By default the enclosing ``with pm.Model()``. It is left unchanged.
    audit : bool
        Whether to hold even the simplest closed forms against PyMC's own log density, which takes
        tens of milliseconds. Every other answer always is.

    Raises
    ------
    NoClosedForm
        If there is no exact answer to vouch for. The message names the variable and the reason.
    InvalidModel
        If PyMC itself would reject the model, say for its shapes.
    ImpossibleData
        If the data have probability zero.

    Examples
    --------
    >>> with pm.Model():
    ...     p = pm.Beta("p", 2, 2)
    ...     heads = pm.Binomial("heads", 10, p, observed=3)
    ...     cf.exact()["p"]
    Beta(5, 9)
    """
    model = pm.modelcontext(model)
    posterior = Posterior(_solve(model))
    if audit or needs_audit(posterior.solved):
        posterior.audit(model)
    return posterior


def _solve(model: pm.Model) -> Solved:
    labelled = read(model, max_labelings=limits.STATES)
    if all(site.variable is not None or not site.free for site in labelled.sites.values()):
        return Solved(labelled)
    # Mixtures: labels with a closed form inside are best, then summed labels, then both at once.
    with or_else():
        return Solved(labelled, 0)
    with or_else():
        return Solved(read(model))
    return Solved(labelled)


class Posterior(Mapping[str, Marginal]):
    """An exact posterior: maps each unknown and each Deterministic to its `Marginal`.

    Attributes
    ----------
    variables : list of str
        The unknowns, without the Deterministics.
    log_evidence : float or None
        log P(data), with all constants. None under an improper prior.
    method : str
        How the model was solved.
    error : float
        0 for a closed form. For quadrature, an estimate of the error in the log evidence, and
        in means and sds in units of the sd.
    """

    def __init__(self, solved: Solved) -> None:
        self.solved, self._description = solved, solved.description
        sites = self._description.sites.values()
        self.variables = [site.name for site in sites if site.free and site.variable is not None]
        self.log_evidence: float | None = None
        if not any(site.improper for site in sites):
            self.log_evidence = float(sum(part.log_evidence for part in solved.parts))
        methods = dict.fromkeys(part.method for part in solved.parts if part.unknowns)
        self.method = ", ".join(methods) or "direct evaluation"
        self.error = float(sum(part.error for part in solved.parts))
        self._names = dict.fromkeys([*self.variables, *self._description.deterministics])

    @quietly
    def audit(self, model: pm.Model) -> None:
        """Raise `AuditFailed` unless this agrees with PyMC's own evaluation of `model`.

        The joint density is tested in the bulk, in the tails and where it should be zero, and so
        are the Deterministics and the predictions.
        """
        verify(self.solved, self.log_evidence, Audit(model))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    @quietly
    def __getitem__(self, name: str) -> Marginal:
        if name not in self._names:
            observed = " It is observed: see predictive()." * (name in self._description.sites)
            raise KeyError(f"{name!r} is not one of {list(self._names)}.{observed}")
        return self.solved.marginal(name)

    @quietly
    def predictive(self, name: str) -> Marginal:
        """The distribution of a new observation of `name`, given the data.

        It has the variable's shape, or is one observation's where all are alike.
        """
        site = self._description.sites.get(name)
        if site is None and f"{name}_observed" in self._description.sites:
            site = self._description.sites[f"{name}_observed"]
        if site is None or site.free or site.family is POTENTIAL:
            observed = [x.name for x in self._description.sites.values() if not x.free]
            raise KeyError(f"{name!r} is not one of the observed variables {observed}")
        return self.solved.replicate(site)

    @quietly
    def prior(self) -> "Posterior":
        """The same model with its data ignored."""
        for site in self._description.sites.values():
            if site.family is POTENTIAL:
                raise NoClosedForm(f"the Potential '{site.name}' may be prior or likelihood")
        prior = Posterior(Solved(self._description.without_data()))
        # An observed parent is summed over like any unknown, but is none of the user's.
        prior.variables = [name for name in prior.variables if name in self.variables]
        prior._names = dict.fromkeys(name for name in prior if name in self)
        return prior

    @quietly
    def logpdf(self, values: Mapping[str, ArrayLike]) -> float:
        """The log of the joint posterior density (or mass) at a value for every unknown."""
        if missing := [name for name in self.variables if name not in values]:
            raise KeyError(f"there is no value for {missing}")
        sites = self._description.sites
        point = {name: np.reshape(values[name], (1, *sites[name].shape)) for name in self.variables}
        return float(self.solved.log_density(point)[0])

    @quietly
    def draw(self, n: int = 1000, random_seed: Any = None) -> "DataTree":
        """Draw `n` times, jointly and independently. Returns one chain in ArviZ's format."""
        from arviz_base import from_dict

        if n < 1:
            raise ValueError(f"n must be at least 1, not {n}")
        values = self.solved.draw(
            n, np.random.default_rng(random_seed), frozenset(self._description.sites)
        )
        for name, expression in self._description.deterministics.items():
            values[name] = self.solved.evaluate(expression, values, n)
        dims = {
            name: [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(own)]
            for name, own in self._description.dims.items()
            if name in self
        }
        coords = {dim: list(labels) for dim, labels in self._description.coords.items()}
        return from_dict(
            {"posterior": {name: values[name][None] for name in self}}, dims=dims, coords=coords
        )

    def summary(
        self, var_names: Iterable[str] | str | None = None, ci_prob: float = 0.89
    ) -> pd.DataFrame:
        """Mean, sd and equal-tailed interval, under ArviZ's names.

        A column `source` appears if any row rests on draws.
        """
        names = (
            self if var_names is None else [var_names] if isinstance(var_names, str) else var_names
        )
        interval = f"eti{100 * ci_prob:g}"
        columns = ["mean", "sd", f"{interval}_lb", f"{interval}_ub"]
        labels, blocks, sources = [], [np.zeros((0, 4))], []
        for name in names:
            marginal = self[name]
            levels = np.reshape([1 - ci_prob, 1 + ci_prob], (2, *(1,) * len(marginal.shape))) / 2
            numbers = [marginal.mean(), marginal.std(), *marginal.ppf(levels)]
            blocks.append(np.reshape(numbers, (4, -1)).T)
            labels += self._description.labels(name, marginal.shape)
            sources += ["exact" if marginal.exact else "independent draws"] * marginal.size
        table = pd.DataFrame(np.concatenate(blocks), index=labels, columns=columns)
        return table if set(sources) <= {"exact"} else table.assign(source=sources)

    @quietly
    def explain(self) -> Explanation:
        """The worked steps: text when printed, LaTeX in Jupyter."""
        return explain(self.solved, self, self.log_evidence)

    @cached_property
    def _heading(self) -> str:
        evidence = (
            "none (improper prior)" if self.log_evidence is None else f"{self.log_evidence + 0:.6g}"
        )
        error = f" (error about {self.error:.0e})" if self.error else ""
        return f"Exact posterior by {self.method}{error}; log evidence {evidence}"

    def __repr__(self) -> str:
        shown = self.variables[:20]
        lines = [self._heading, *(f"  {name} ~ {self[name]}" for name in shown)]
        if len(self.variables) > len(shown):
            lines.append(f"  and {len(self.variables) - len(shown)} more: see summary()")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        table = self.summary(self.variables).to_html(max_rows=40, float_format="{:.4g}".format)
        return f"<p>{html.escape(self._heading)}</p>{table}"
