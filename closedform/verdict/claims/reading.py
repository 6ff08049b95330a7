"""Read a pen-and-paper answer into one claim per element: a distribution or a mean."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from closedform.errors import InvalidClaim
from closedform.graph.labels import element_labels
from closedform.graph.law import Law
from closedform.verdict.claims.numbers import ClaimedMean, is_number, read_number
from closedform.verdict.quantities import model_axes, variable_shapes

# A discrete claim is checked state by state.
WIDEST_DISCRETE_SD = 1e5
EXAMPLE = 'claim={"p": scipy.stats.beta(5, 9)}'
# How far rounded probabilities may sum from one.
ROUNDED_SUM = 0.02
MULTIVARIATE = (
    "dirichlet_frozen",
    "multinomial_frozen",
    "multivariate_normal_frozen",
    "multivariate_t_frozen",
)


@dataclass(frozen=True)
class ElementClaim:
    """What is claimed of the element at `index` of the variable `name`."""

    name: str
    index: Any
    label: str
    claimed: Any

    @property
    def is_number(self) -> bool:
        """Whether `claimed` is only a mean (a `ClaimedMean`), and not a distribution (a `Law`)."""
        return isinstance(self.claimed, ClaimedMean)

    def pick(self, marginal: Any) -> Any:
        """This element's part of its variable's marginal."""
        return marginal[self.index] if self.index else marginal


@dataclass
class Claims:
    """All that is claimed: something of each element, and some vectors' joint distributions."""

    elements: list[ElementClaim] = field(default_factory=list)
    joint: dict[str, Any] = field(default_factory=dict)


def read_claims(model: pm.Model, claim: Any) -> Claims:
    """Check a user's `claim` against the model's names and shapes, and split it by element."""
    if not isinstance(claim, Mapping) or not claim:
        raise InvalidClaim(f"claim must map variable names to your answers, as in {EXAMPLE}.")
    shapes = variable_shapes([*model.free_RVs, *model.deterministics])
    claims = Claims()
    for key, distribution in claim.items():
        key = str(getattr(key, "name", key))
        name, shape, elements = _locate(model, shapes, key)
        claimed = _split(key, distribution, shape)
        for (label, index), each in zip(elements.items(), claimed, strict=True):
            if isinstance(each, Law):
                _require_checkable(each, label)
            claims.elements.append(ElementClaim(name, index, label, each))
        if type(distribution).__name__ in MULTIVARIATE and len(elements) > 1:
            claims.joint[name] = distribution
    return claims


def _require_checkable(claimed: Law, label: str) -> None:
    if np.isnan(claimed.support()).any():
        raise InvalidClaim(f"The claim {claimed} for {label} has invalid parameters.")
    if claimed.discrete and not claimed.std() <= WIDEST_DISCRETE_SD:
        raise InvalidClaim(
            f"The claim {claimed} for {label} has too many states to check: the limit is an "
            f"sd of {WIDEST_DISCRETE_SD:,.0f}."
        )


def _locate(
    model: pm.Model, shapes: Mapping[str, tuple[int, ...]], key: Any
) -> tuple[str, tuple[int, ...], dict[str, tuple[int, ...]]]:
    """The variable that a key names, the shape claimed, and its elements' indices by label."""
    for name, shape in shapes.items():
        if key == name or (key not in shapes and str(key).startswith(f"{name}[")):
            labels = element_labels(name, model_axes(model, name, shape))
            elements = dict(zip(labels, np.ndindex(shape), strict=True))
            if key == name:
                return name, shape, elements
            positions = element_labels(name, [range(length) for length in shape])
            known = dict(zip(positions, np.ndindex(shape), strict=True)) | elements
            if key in known:
                return name, (), {key: known[key]}
            raise InvalidClaim(f"{name} has no element {key}; its first one is {labels[0]}.")
    if key in {variable.name for variable in model.observed_RVs}:
        hint = " It is observed, so it has no posterior."
    else:
        hint = "".join(
            f" Did you mean {name!r}?" for name in get_close_matches(str(key), shapes, 1)
        )
    raise InvalidClaim(
        f"The claim is about {key!r}, which is not among the model's unknowns "
        f"({', '.join(shapes)}).{hint}"
    )


def _split(key: str, distribution: Any, shape: tuple[int, ...]) -> list[Law | ClaimedMean]:
    """One claim per element, in C order."""
    if hasattr(distribution, "__array__") and not is_number(distribution):
        array = np.asarray(distribution)
        distribution = array.ravel()[0] if array.size == 1 else list(array)
    if is_number(distribution):
        return [read_number(key, distribution)] * math.prod(shape)
    if isinstance(distribution, list | tuple):
        if not shape:
            raise InvalidClaim(
                f"The claim for {key} is a list of {len(distribution)}, but {key} is one number. "
                "Write a distribution, as in scipy.stats.gamma(16, scale=1 / 5), the probability "
                "of each state, as in {0: 0.8, 1: 0.2}, or one number for the posterior mean."
            )
        if len(distribution) != shape[0]:
            raise InvalidClaim(f"The claim for {key} lists {len(distribution)}, not {shape[0]}.")
        return [each for part in distribution for each in _split(key, part, shape[1:])]
    family, parameters = _marginal_family(key, distribution)
    claimed_shape = np.broadcast_shapes(*map(np.shape, parameters.values()))
    try:
        arrays = {
            name: np.broadcast_to(np.squeeze(value) if not shape else value, shape)
            for name, value in parameters.items()
        }
    except ValueError:
        raise InvalidClaim(
            f"The claim for {key} has the shape {claimed_shape}, but {key} has the shape {shape}."
        ) from None
    return [
        Law(family, *(float(array[index]) for array in arrays.values()))
        for index in np.ndindex(shape)
    ]


def _marginal_family(key: str, distribution: Any) -> tuple[Any, dict[str, Any]]:
    """The univariate family of a distribution's elements, with its parameters by name."""
    if isinstance(distribution, Mapping):
        return _table(key, distribution), {}
    if hasattr(distribution, "xk"):
        return distribution, {}
    family = getattr(distribution, "dist", None)
    if isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return family, Law(family, *distribution.args).changed(**distribution.kwds).parameters
    match type(distribution).__name__:
        case "dirichlet_frozen":
            alpha = distribution.alpha
            return _marginal_family(key, stats.beta(alpha, alpha.sum() - alpha))
        case "multivariate_normal_frozen":
            scale = np.sqrt(np.diag(distribution.cov))
            return _marginal_family(key, stats.norm(distribution.mean, scale))
        case "multivariate_t_frozen":
            scale = np.sqrt(np.diag(distribution.shape))
            return _marginal_family(key, stats.t(distribution.df, distribution.loc, scale))
        case "multinomial_frozen":
            return _marginal_family(key, stats.binom(distribution.n, distribution.p))
        case "Normal" | "StandardNormal" if hasattr(distribution, "standard_deviation"):
            scale = distribution.standard_deviation()
            return _marginal_family(key, stats.norm(distribution.mean(), scale))
    raise InvalidClaim(
        f"The claim for {key} must be a scipy.stats distribution with its parameters filled in, as "
        f"in {EXAMPLE}, a dict of probabilities by state, or a number for the posterior mean, "
        f"not {type(distribution).__name__}. "
        "Of the multivariate ones, dirichlet, multinomial, multivariate_normal and multivariate_t "
        "are read; claim others element by element."
    )


def _table(key: str, probabilities: Mapping[Any, Any]) -> Any:
    """A discrete distribution from {state: probability}, kept as written: rounding may show."""
    try:
        states, masses = np.array(sorted(probabilities.items()), dtype=float).T
    except (TypeError, ValueError):
        raise InvalidClaim(
            f"The claim for {key} must map states to probabilities, both numbers."
        ) from None
    if not (masses.min() >= 0 and abs(masses.sum() - 1) <= ROUNDED_SUM):
        raise InvalidClaim(
            f"The probabilities claimed for {key} must be at least 0 and sum to 1; they sum to "
            f"{masses.sum():.6g}. Did you divide by the evidence?"
        )
    family = stats.rv_discrete(values=(states, masses / masses.sum()))
    family.written = masses
    return family
