"""`cf.exact`, and the posterior that it returns."""

import html
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from closedform.audit import Audit
from closedform.engine import limits
from closedform.engine.explain.explanation import Explanation
from closedform.engine.explain.steps import explain
from closedform.engine.marginals.base import Marginal
from closedform.engine.notation import number
from closedform.engine.probability import Probability
from closedform.engine.queries import Queries
from closedform.engine.solved import Solved
from closedform.engine.summary import joint_table, summarise
from closedform.engine.verification import needs_audit, verify
from closedform.errors import NoClosedForm, or_else
from closedform.graph.description import Description, why_no_evidence
from closedform.graph.evaluation import is_random
from closedform.graph.families import POTENTIAL
from closedform.graph.labels import require_names
from closedform.graph.new_data import with_new_data
from closedform.graph.reader import read, read_prediction
from closedform.threads import one_at_a_time

if TYPE_CHECKING:
    from xarray import DataArray, DataTree

# Logs of zero and the like are part of the arithmetic; what comes of them is checked.
quietly = np.errstate(all="ignore")
# How much of a large posterior is shown as text, and as a table in Jupyter.
_VARIABLES_SHOWN, _ROWS_SHOWN = 20, 40


@quietly
@one_at_a_time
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
    # A lattice is more accurate than Sobol points, so it is tried both ways before them.
    with or_else():
        return Solved(labelled, 0)
    summed = read(model)
    for description in (summed, labelled):
        with or_else():
            return Solved(description, limits.LATTICE_SCALARS)
    return Solved(summed)


class Posterior(Mapping[str, Marginal]):
    """An exact posterior: maps each unknown and each Deterministic to its `Marginal`.

    Attributes
    ----------
    variables : list of str
        The unknowns, without the Deterministics.
    log_evidence : float or None
        log P(data), with all constants. None if a prior is improper, ordered or set by the data.
    no_evidence : str or None
        Why `log_evidence` is None, if it is.
    method : str
        How the model was solved.
    error : float
        0 for a closed form. Otherwise an estimate of the error in the log evidence, and
        in means and sds in units of the sd.
    """

    def __init__(self, solved: Solved) -> None:
        self.solved, self._queries = solved, Queries(solved)
        sites = self._description.sites.values()
        self.variables = [site.name for site in sites if site.free and site.variable is not None]
        self.no_evidence = self._description.no_evidence or why_no_evidence(sites)
        self.log_evidence = None if self.no_evidence else solved.log_evidence
        methods = dict.fromkeys(part.method for part in solved.parts if part.unknowns)
        self.method = ", ".join(methods) or "direct evaluation"
        self.error = float(sum(part.error for part in solved.parts))
        self._names = dict.fromkeys([*self.variables, *self._description.deterministics])

    @property
    def _description(self) -> Description:
        return self.solved.description

    @quietly
    @one_at_a_time
    def audit(self, model: pm.Model) -> None:
        """Raise `AuditFailed` unless this agrees with PyMC's own evaluation of `model`.

        The joint density is tested in the bulk, in the tails and where it should be zero, and so
        are the Deterministics and the predictions.
        """
        verify(self.solved, self.solved.log_evidence, Audit(model))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    @quietly
    @one_at_a_time
    def __getitem__(self, key: "str | Variable") -> Marginal:
        """The marginal of a name, or of an expression in the model's variables: `post[b - a]`."""
        if isinstance(key, Variable):
            own = key.name in self and self.solved.expression(key.name) is key
            return self[key.name] if own else self._queries.function(self._checked(key))
        if key not in self._names:
            advice = " It is observed: see predictive()." * (key in self._description.sites)
            if not advice and set(str(key)) & set("+-*/<>=[("):
                advice = " Write an expression with the model's variables, and without quotes."
            raise KeyError(f"{key!r} is not one of {list(self._names)}.{advice}")
        return self._queries.marginal(key)

    def _checked(self, expression: Variable) -> Variable:
        """The expression, if its only random variables are this model's."""
        known = self._description.names.keys() | self._description.observed.keys()
        observed = self._description.observed
        for variable in ancestors([expression], blockers=known):
            if variable in observed and not self._description.parents([expression]):
                raise KeyError(
                    f"{observed[variable]!r} is observed, so this is already known. For a new "
                    f"observation, use post.predictive({observed[variable]!r})."
                )
            if variable not in known and variable.owner and is_random(variable.owner):
                name = variable.owner.default_output().name or "a random draw"
                raise KeyError(
                    f"the expression uses {name!r}, which is not a variable of the model that "
                    "this posterior came from. If the model was built again or added to, or the "
                    "posterior was unpickled, solve the model again."
                )
        # The copy has a name for messages, and leaves the user's expression as it is.
        return expression.copy(name=expression.name or "the expression")

    def probability(self, event: "str | Variable") -> Probability:
        """The probability of an event in the model's variables, such as `b > a`.

        Join comparisons with `&`, `|` and `~`, and test for equality with `pm.math.eq(x, 3)`.
        The result is a float. Unless it is a closed form, it prints with its error.
        """
        if not isinstance(event, str | Variable):
            raise TypeError(
                f"an event is a comparison of the model's variables, such as b > a, not {event!r}. "
                "Python's == does not make one: write pm.math.eq(x, 3)."
            )
        marginal = self[event]
        if not marginal.discrete or not np.isin(marginal.states(), (0, 1)).all():
            raise ValueError(
                "this is a number, not an event: compare it with one, as in p > 0.5. "
                "For 'not' of a variable that is 0 or 1, write pm.math.eq(x, 0)."
            )
        if marginal.size != 1:
            raise ValueError(
                f"this is an array of {marginal.size} events. Join them with .all() or .any(), "
                "or take each one's probability with post[event].mean()."
            )
        return Probability.of(marginal)

    @quietly
    @one_at_a_time
    def joint(self, *names: str) -> "DataArray":
        """The joint probabilities of discrete variables, with a labelled axis for each element."""
        require_names(*names)
        if not names or len(set(names)) < len(names):
            raise ValueError("name each variable of the table once, as in post.joint('x', 'y')")
        if unknown := [name for name in names if name not in self]:
            raise KeyError(f"{unknown[0]!r} is not one of {list(self)}")
        return joint_table(self.solved, names)

    @quietly
    @one_at_a_time
    def predictive(self, name: str, data: Mapping[str, ArrayLike] | None = None) -> Marginal:
        """The distribution of a new observation of `name`, given the data.

        It has the variable's shape, or is one observation's where all are alike. `data` gives new
        values for some `pm.Data`, such as a regression's predictors, at which to predict; `name`
        may then also be a Deterministic.
        """
        require_names(name)
        if data is not None and not hasattr(data, "keys"):
            raise TypeError("give the new data by name, as in data={'x': [5, 6]}")
        data, description = {} if data is None else dict(data), self._description
        require_names(*data)
        site = description.sites.get(name) or description.sites.get(f"{name}_observed")
        if data and site is None and name in description.deterministics:
            variable = with_new_data(description, description.deterministics[name], data)
            return self._queries.function(variable)
        if site is None or site.free or site.family is POTENTIAL:
            observed = [x.name for x in description.sites.values() if not x.free]
            advice = f" Its posterior is post[{name!r}]." * (name in self)
            raise KeyError(f"{name!r} is not one of the observed variables {observed}.{advice}")
        if not data:
            return self._queries.replicate(site)
        if site.name != name:
            raise NoClosedForm(
                f"'{name}' has missing values, so PyMC has tied it to the old rows",
                "Leave those rows out of the data, and predict them as new data.",
            )
        site = read_prediction(with_new_data(description, site.variable, data), description)
        self.solved.require_valid(site)
        return self._queries.prediction(site)

    @quietly
    @one_at_a_time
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
    @one_at_a_time
    def logpdf(self, values: Mapping[str, ArrayLike]) -> float:
        """The log of the joint posterior density (or mass) at a value for every unknown."""
        if missing := [name for name in self.variables if name not in values]:
            raise KeyError(f"there is no value for {missing}")
        sites = self._description.sites
        for site in (sites[name] for name in self.variables):
            if np.size(values[site.name]) != site.size:
                raise ValueError(f"the value of '{site.name}' must have the shape {site.shape}")
            if site.discrete and np.any(np.mod(values[site.name], 1)):
                return -np.inf
        point = {name: np.reshape(values[name], (1, *sites[name].shape)) for name in self.variables}
        return float(self.solved.log_density(point)[0])

    @quietly
    @one_at_a_time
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

    @quietly
    @one_at_a_time
    def summary(
        self,
        var_names: Iterable[str] | str | None = None,
        ci_prob: float = 0.89,
        ci_kind: str = "eti",
    ) -> pd.DataFrame:
        """Mean, sd and an interval, equal-tailed ("eti") or highest-density ("hdi"), as in ArviZ.

        Unless every row is a closed form, the column `source` says where each comes from, and
        `error` how far off its mean may be.
        """
        names = [var_names] if isinstance(var_names, str) else var_names
        marginals = {name: self[name] for name in (self if names is None else names)}
        labelled = ((self._description.labels(name, x.shape), x) for name, x in marginals.items())
        return summarise(labelled, ci_prob, ci_kind)

    @quietly
    @one_at_a_time
    def explain(self) -> Explanation:
        """The worked steps: text when printed, LaTeX in Jupyter."""
        return explain(self.solved, self, self.no_evidence)

    @cached_property
    def _heading(self) -> str:
        evidence = f"none ({self.no_evidence})"
        if self.log_evidence is not None:
            evidence = number(self.log_evidence, self.error)
        if not self.error:
            return f"Exact posterior by {self.method}; log evidence {evidence}"
        accuracy = f"error about {self.error:.0e}"
        return f"Numerical posterior by {self.method} ({accuracy}); log evidence {evidence}"

    def __repr__(self) -> str:
        shown = self.variables[:_VARIABLES_SHOWN]
        lines = [self._heading, *(f"  {name} ~ {self[name]}" for name in shown)]
        if len(self.variables) > len(shown):
            lines.append(f"  and {len(self.variables) - len(shown)} more: see summary()")
        return "\n".join(lines)

    @quietly
    @one_at_a_time
    def _repr_html_(self) -> str:
        labelled, room = [], _ROWS_SHOWN
        for name in self.variables:
            if room > 0:
                marginal = self[name]
                labels = self._description.labels(name, marginal.shape)[:room]
                labelled.append((labels, marginal.take(np.arange(len(labels)))))
            room -= self._description.sites[name].size
        table = summarise(labelled, 0.89, "eti").to_html(
            float_format="{:.4g}".format, na_rep="none"
        )
        more = f"<p>and {-room:,} more rows: see summary()</p>" * (room < 0)
        return f"<p>{html.escape(self._heading)}</p>{table}{more}"
