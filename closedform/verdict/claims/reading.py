"""Read a pen-and-paper answer into one SciPy distribution per element."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from closedform.verdict.quantities import axis_labels, element_labels, variable_shapes

# A discrete claim is checked state by state.
WIDEST_DISCRETE_SD = 1e5
EXAMPLE = 'claim={"p": scipy.stats.beta(5, 9)}'


def figure(value: float) -> str:
    """A number with enough digits to show a difference that matters, also in a large one."""
    return f"{value:.15g}" if abs(value) > 100 else f"{value:.8g}"


class Claimed:
    """A claimed distribution of one scalar: a SciPy family and its parameters by name."""

    shape = ()

    def __init__(self, family: Any, parameters: Mapping[str, Any]) -> None:
        self.family = family
        self.parameters = {name: float(value) for name, value in parameters.items()}
        self.discrete = isinstance(family, stats.rv_discrete)

    def __getattr__(self, method: str) -> Any:
        # Freezing a SciPy distribution takes a millisecond, too long for each of many elements.
        if method not in {"mean", "std", "support", "cdf", "ppf", "pdf", "logpdf", "pmf"}:
            raise AttributeError(method)
        return lambda *points: getattr(self.family, method)(*points, **self.parameters)

    def changed(self, **parameters: float) -> "Claimed":
        return Claimed(self.family, self.parameters | parameters)

    def states(self) -> np.ndarray:
        if hasattr(self.family, "xk"):
            return self.family.xk + self.parameters.get("loc", 0)
        low, high = self.ppf([1e-13, 1 - 1e-13])
        return np.arange(low, high + 1)

    def __str__(self) -> str:
        if hasattr(self.family, "xk"):
            pairs = [f"{x:g}: {p:.6g}" for x, p in zip(self.states(), self.family.pk, strict=True)]
            return "{" + ", ".join(pairs[:8]) + (", ...}" if len(pairs) > 8 else "}")
        defaults = {"loc": 0, "scale": 1} if self.family.shapes else {}
        arguments = [
            f"{name}={figure(value)}" if name in ("loc", "scale") else figure(value)
            for name, value in self.parameters.items()
            if defaults.get(name) != value
        ]
        return f"{self.family.name}({', '.join(arguments)})"


@dataclass(frozen=True)
class ElementClaim:
    """What is claimed of the element at `index` of the variable `name`."""

    name: str
    index: Any
    label: str
    claimed: Claimed

    def pick(self, marginal: Any) -> Any:
        """This element's part of its variable's marginal."""
        return marginal[self.index] if self.index else marginal


@dataclass
class Claims:
    """All that is claimed: each element's distribution, and Gaussian vectors' covariances."""

    elements: list[ElementClaim] = field(default_factory=list)
    covariances: dict[str, np.ndarray] = field(default_factory=dict)


def read_claims(model: pm.Model, claim: Any) -> Claims:
    """Check a user's `claim` against the model's names and shapes, and split it by element."""
    if not isinstance(claim, Mapping) or not claim:
        raise TypeError(f"claim must map variable names to distributions, as in {EXAMPLE}.")
    shapes = variable_shapes([*model.free_RVs, *model.deterministics])
    claims = Claims()
    for key, distribution in claim.items():
        key = str(getattr(key, "name", key))
        name, shape, elements = _locate(model, shapes, key)
        claimed = _split(key, distribution, shape)
        for (label, index), each in zip(elements.items(), claimed, strict=True):
            if np.isnan(each.support()).any():
                raise ValueError(f"The claim {each} for {label} has invalid parameters.")
            if each.discrete and not each.std() <= WIDEST_DISCRETE_SD:
                raise ValueError(
                    f"The claim {each} for {label} has too many states to check: the limit is an "
                    f"sd of {WIDEST_DISCRETE_SD:,.0f}."
                )
            claims.elements.append(ElementClaim(name, index, label, each))
        if type(distribution).__name__ == "multivariate_normal_frozen" and len(elements) > 1:
            claims.covariances[name] = distribution.cov
    return claims


def _locate(
    model: pm.Model, shapes: Mapping[str, tuple[int, ...]], key: Any
) -> tuple[str, tuple[int, ...], dict[str, tuple[int, ...]]]:
    """The variable that a key names, the shape claimed, and its elements' indices by label."""
    for name, shape in shapes.items():
        if key == name or (key not in shapes and str(key).startswith(f"{name}[")):
            labels = element_labels(name, axis_labels(model, name, shape))
            elements = dict(zip(labels, np.ndindex(shape), strict=True))
            if key == name:
                return name, shape, elements
            positions = element_labels(name, [range(length) for length in shape])
            known = dict(zip(positions, np.ndindex(shape), strict=True)) | elements
            if key in known:
                return name, (), {key: known[key]}
            raise ValueError(f"{name} has no element {key}; its first one is {labels[0]}.")
    if key in {variable.name for variable in model.observed_RVs}:
        hint = " It is observed, so it has no posterior."
    else:
        hint = "".join(
            f" Did you mean {name!r}?" for name in get_close_matches(str(key), shapes, 1)
        )
    raise ValueError(
        f"The claim is about {key!r}, which is not among the model's unknowns "
        f"({', '.join(shapes)}).{hint}"
    )


def _split(key: str, distribution: Any, shape: tuple[int, ...]) -> list[Claimed]:
    """One claimed distribution per element, in C order."""
    if isinstance(distribution, list | tuple) and shape:
        if len(distribution) != shape[0]:
            raise ValueError(f"The claim for {key} lists {len(distribution)}, not {shape[0]}.")
        return [each for part in distribution for each in _split(key, part, shape[1:])]
    family, parameters = _marginal_family(key, distribution)
    claimed_shape = np.broadcast_shapes(*map(np.shape, parameters.values()))
    try:
        arrays = {
            name: np.broadcast_to(np.squeeze(value) if not shape else value, shape)
            for name, value in parameters.items()
        }
    except ValueError:
        raise ValueError(
            f"The claim for {key} has the shape {claimed_shape}, but {key} has the shape {shape}."
        ) from None
    return [
        Claimed(family, {name: array[index] for name, array in arrays.items()})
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
        names = (family.shapes or "").replace(",", " ").split()
        defaults = {"loc": 0} | ({"scale": 1} if isinstance(family, stats.rv_continuous) else {})
        given = dict(zip([*names, *defaults], distribution.args, strict=False)) | distribution.kwds
        return family, {name: (defaults | given)[name] for name in [*names, *defaults]}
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
    raise TypeError(
        f"The claim for {key} must be a scipy.stats distribution with its parameters filled in, as "
        f"in {EXAMPLE}, or a dict of probabilities by state, not {type(distribution).__name__}. "
        "Of the multivariate ones, dirichlet, multinomial, multivariate_normal and multivariate_t "
        "are read; claim others element by element."
    )


def _table(key: str, probabilities: Mapping[Any, Any]) -> Any:
    """A discrete distribution from {state: probability}, kept as written: rounding may show."""
    try:
        states, masses = np.array(sorted(probabilities.items()), dtype=float).T
    except (TypeError, ValueError):
        raise TypeError(
            f"The claim for {key} must map states to probabilities, both numbers."
        ) from None
    if not (masses.min() >= 0 and abs(masses.sum() - 1) <= 0.02):
        raise ValueError(
            f"The probabilities claimed for {key} must be at least 0 and sum to 1; they sum to "
            f"{masses.sum():.6g}. Did you divide by the evidence?"
        )
    family = stats.rv_discrete(values=(states, masses / masses.sum()))
    family.written = masses
    return family
