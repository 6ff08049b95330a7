"""Holds each of the library's routes against brute force.

A route asks the library once, and returns a judge: a function of the truth that raises `Wrong` if
the answer contradicts it. So a refused program costs no brute force, and a doubtful answer can be
judged again on a finer grid.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import arviz as az
import numpy as np

import closedform as cf
from fuzz.density import Untrusted, Values
from fuzz.truth import Moment, Truth

type Judge = Callable[[Truth], None]

LEVELS = [0.02, 0.25, 0.5, 0.75, 0.98]
# A right estimate is this many standard errors out about once in 500 million.
STANDARD_ERRORS = 6
# The fewest draws that the library takes for a marginal that has no exact form.
FEWEST_DRAWS = 2000
# The error that the library allows its own quadrature, in sds or in probability.
QUADRATURE_ERROR = 5e-4
# How far, in nats, a claimed maximum may fall below a point of the grid.
OPTIMUM_TOLERANCE = 2e-3
DRAWS, CHAINS = 2000, 4


class Wrong(Exception):
    """The library's answer contradicts brute force."""


def exact(model: Any, seed: int) -> Judge:
    """Hold every marginal's mean, sd, CDF and PMF, and the evidence, against brute force."""
    posterior = cf.exact(model)
    # Some closed forms are not audited by default. An earlier release has no audit.
    if hasattr(posterior, "audit"):
        posterior.audit(model)
    marginals = {}
    for variable in model.free_RVs + model.deterministics:
        with _unless_declined():
            marginal = posterior[variable.name]
            marginals[variable.name] = marginal, np.ravel(marginal.mean()), np.ravel(marginal.std())

    def judge(truth: Truth) -> None:
        error = STANDARD_ERRORS * posterior.error + QUADRATURE_ERROR * (posterior.error > 0)
        if posterior.log_evidence is not None:
            _hold("the log evidence", posterior.log_evidence, truth.log_evidence, error)
        for name, (marginal, means, sds) in marginals.items():
            if len(means) != truth.size(name):
                raise Wrong(f"{name} has {len(means)} elements, not {truth.size(name)}")
            noise = 0 if marginal.exact else STANDARD_ERRORS / np.sqrt(FEWEST_DRAWS)
            for element in _some_elements(truth, name):
                claim = means[element], sds[element]
                _hold_moments(truth, name, element, *claim, error + noise, marginal.exact)
                with _unless_declined():
                    _hold_distribution(truth, name, element, marginal, error + noise / 2)

    return judge


def evidence_method(seed: int) -> Any:
    """Every fourth program is sent to SMC, which few would reach by themselves."""
    return "smc" if seed % 4 == 3 else "auto"


def evidence(model: Any, seed: int) -> Judge:
    """Hold the evidence against brute force, allowing for the error that comes with it."""
    found = cf.evidence(model, method=evidence_method(seed), random_seed=seed)
    if found.log == -np.inf:
        raise cf.ImpossibleData("The log evidence is minus infinity.")
    # The error is itself estimated from a few runs, so it gets a wider margin.
    error = 2 * STANDARD_ERRORS * found.error + QUADRATURE_ERROR * (found.error > 0)
    return lambda truth: _hold(f"the {found}", found.log, truth.log_evidence, error)


def sample(model: Any, seed: int) -> Judge:
    """Hold the share of the draws below several quantiles against brute force."""
    tree = cf.sample(model, random_seed=seed, progressbar=False)
    aligned = json.dumps(json.loads(tree.attrs.get("exchangeable", "[]")))

    def judge(truth: Truth) -> None:
        relabelled = [x for x in truth.program.unknowns if f'"{x.name}"' in aligned]
        for unknown in relabelled:
            _hold_symmetric(truth, unknown.name, unknown.domain.low, unknown.domain.high)
        # Aligned labels change what depends on them on purpose, so that cannot be judged.
        for name in [] if relabelled else truth.fine.values:
            draws = np.asarray(tree["posterior"][name], dtype=float)
            draws = draws.reshape(*draws.shape[:2], -1)
            if draws.shape[2] != truth.size(name):
                raise Wrong(f"{name} has {draws.shape[2]} elements, not {truth.size(name)}")
            for element in _some_elements(truth, name):
                _hold_draws(truth, name, element, draws[..., element])

    return judge


def estimates(model: Any, seed: int) -> Judge:
    """Hold the means against brute force, and ML and MAP against the best point of the grid."""
    cf.exact(model)  # Where this is refused the means come from the sampler, which has its route.
    found = cf.estimates(model, random_seed=seed)

    def judge(truth: Truth) -> None:
        for name, means in found.bayes.items():
            if means is not None and name not in found.sampled:
                for element in _some_elements(truth, name):
                    mean = np.ravel(means)[element]
                    _hold_moments(truth, name, element, mean, np.nan, 10 * QUADRATURE_ERROR, True)
        _hold_optimum(truth, "ML", found.ml, prior_weight=0)
        _hold_optimum(truth, "MAP", found.map, prior_weight=1)

    return judge


def verdict(model: Any, seed: int) -> Judge:
    """Right draws must not "disagree", and draws that lack part of the mass must not "agree"."""
    # Without an exact answer there is no verdict to test, nor where a Deterministic is invalid.
    posterior = cf.exact(model)
    for variable in model.deterministics:
        with _unless_declined():
            posterior[variable.name]

    def judge(truth: Truth) -> None:
        generator = np.random.default_rng(seed)
        # One right sample in a thousand disagrees by design, so it takes two in a row.
        results = (cf.compare(model, _as_tree(truth.draw(DRAWS, generator))) for _ in range(2))
        if (result := next(results)).verdict == "disagree" == next(results).verdict:
            raise Wrong(f"right draws disagree: {result.reason}")
        draws = truth.draw(4 * DRAWS, generator)
        for unknown in truth.program.unknowns:
            first = draws[unknown.name].reshape(4 * DRAWS, -1)[:, 0]
            kept = np.flatnonzero(first > np.quantile(first, 0.3))
            if len(kept) >= DRAWS:
                spoilt = {name: x[kept[:DRAWS]] for name, x in draws.items()}
                if cf.compare(model, _as_tree(spoilt)).verdict == "agree":
                    raise Wrong(f"draws that lack the lowest 30% of {unknown.name} agree")
                return

    return judge


ROUTES = {route.__name__: route for route in (exact, sample, estimates, evidence, verdict)}


@contextmanager
def _unless_declined() -> Iterator[None]:
    """Skip a single number that the library declines to give."""
    try:
        yield
    except cf.NoClosedForm as refusal:
        # These are recognised by name, because an earlier release does not have them.
        if type(refusal).__name__ in ("AuditFailed", "InvalidModel"):
            raise


def _some_elements(truth: Truth, name: str) -> list[int]:
    size = truth.size(name)
    return sorted({0, size // 2, size - 1})


def _as_tree(draws: Values) -> Any:
    chains = {name: x.reshape(CHAINS, -1, *x.shape[1:]) for name, x in draws.items()}
    return az.from_dict({"posterior": chains})


def _hold(label: str, claimed: float, right: Moment, error: float) -> None:
    if not abs(claimed - right.value) <= right.tolerance + error:
        allowed = right.tolerance + error
        raise Wrong(f"{label} is {claimed:.8g}, not {right.value:.8g} +/- {allowed:.2g}")


def _hold_moments(
    truth: Truth, name: str, element: int, mean: float, sd: float, error: float, is_exact: bool
) -> None:
    """Judge a mean and an sd. NaN declines to give one; `error` is in sds."""
    right_mean, right_sd = truth.moments(name, element)
    label = f"{name}[{element}]"
    if right_mean.settled and not np.isnan(mean) and (right_sd.settled or error == 0):
        spread = right_sd.value if right_sd.settled else 0
        _hold(f"the mean of {label}", mean, right_mean, error * spread)
    # The error of an sd from draws depends on the fourth moment, so it is not judged.
    if right_sd.settled and not np.isnan(sd) and is_exact:
        _hold(f"the sd of {label}", sd, right_sd, 2 * error * right_sd.value)

    # What the grid holds of an integral of something positive is a lower bound on it.
    mean_grows, variance_grows = truth.grows_at_the_ends(name, element)
    is_positive = truth.fine.column(name, element).min() >= 0
    if mean_grows and is_positive and mean < 0.7 * right_mean.value:
        raise Wrong(f"the mean of {label} is {mean:.8g}, but it is above {right_mean.value:.3g}")
    if variance_grows and is_exact and sd < 0.7 * right_sd.value:
        raise Wrong(f"the sd of {label} is {sd:.8g}, but it is above {right_sd.value:.3g}")


def _thresholds(truth: Truth, name: str, element: int) -> Iterator[tuple[float, Moment, Moment]]:
    """Some values of an element, with the probability of lying below each, and up to it.

    Values that differ only by rounding count as equal.
    """
    if np.isnan(truth.fine.column(name, element)[truth.fine.weights > 1e-12]).any():
        return
    for value in np.unique(truth.quantiles(name, element, LEVELS)):
        if np.isfinite(value):
            rounding = 1e-11 * (1 + abs(value))
            below = truth.probability(name, element, -np.inf, value - rounding)
            yield value, below, truth.probability(name, element, -np.inf, value + rounding)


def _hold_distribution(truth: Truth, name: str, element: int, marginal: Any, error: float) -> None:
    for value, below, up_to in _thresholds(truth, name, element):
        rounding = 1e-11 * (1 + abs(value))
        claimed = np.ravel(marginal.cdf(value + rounding))[element]
        _hold(f"P({name}[{element}] <= {value:.8g})", claimed, up_to, error)
        # Where true states crowd together, as 1 - 0.7**k do, their sum is no one state's mass.
        column = truth.fine.column(name, element)
        is_alone = np.ptp(column[np.abs(column - value) <= rounding]) < rounding / 1000
        if marginal.discrete and is_alone and (abs(value) > 1e-6 or value == 0):
            mass = Moment(up_to.value - below.value, up_to.tolerance + below.tolerance, True)
            claimed = np.ravel(marginal.pmf(value))[element]
            _hold(f"P({name}[{element}] = {value:.8g})", claimed, mass, error)


def _hold_draws(truth: Truth, name: str, element: int, draws: np.ndarray) -> None:
    for value, _, right in _thresholds(truth, name, element):
        below = (draws <= value + 1e-11 * (1 + abs(value))).astype(float)
        size = float(az.ess(below, method="mean")) if 0 < below.mean() < 1 else below.size / 10
        size = min(size, below.size)
        # Bernstein's inequality, which also holds for a rare event.
        variance = max(right.value * (1 - right.value), 0) + right.tolerance
        error = STANDARD_ERRORS * np.sqrt(variance / size) + STANDARD_ERRORS**2 / (3 * size)
        _hold(f"the share of {name}[{element}] <= {value:.8g}", below.mean(), right, error)


def _hold_symmetric(truth: Truth, name: str, low: float, high: float) -> None:
    """A variable whose labels were aligned must look the same with its labels swapped."""
    means = [truth.moments(name, element)[0] for element in range(truth.size(name))]
    if not all(mean.settled for mean in means):
        raise Untrusted("the symmetry of a variable without a mean cannot be judged")
    is_label = truth.fine.values[name].dtype.kind == "i" and np.isfinite(high)
    centred = all(abs(mean.value - (low + high) / 2) <= mean.tolerance for mean in means)
    alike = all(abs(x.value - means[0].value) <= x.tolerance + means[0].tolerance for x in means)
    if not centred and (is_label or not alike or (len(means) == 1 and np.isfinite(high))):
        raise Wrong(f"the labels of {name} were aligned, but its posterior is not symmetric")


def _hold_optimum(truth: Truth, label: str, found: dict[str, Any], prior_weight: float) -> None:
    unknowns, grid = truth.program.unknowns, truth.fine
    if any(found.get(unknown.name) is None for unknown in unknowns):
        return
    # An optimum on a boundary is a limit, so points all round it count as well.
    generator, count = np.random.default_rng(0), 64
    points = {}
    for unknown in unknowns:
        values = np.repeat(np.asarray(found[unknown.name])[None], count, axis=0)
        if not unknown.domain.discrete:
            values = values.astype(float)
            steps = generator.normal(size=values[1:].shape)
            values[1:] += 1e-7 * (1e-3 + np.abs(values[1:])) * steps
            if unknown.simplex:
                values = np.abs(values) / np.abs(values).sum(axis=1, keepdims=True)
        points[unknown.name] = values
    prior, likelihood = truth.density.log_terms(points)
    allowed = (prior > -np.inf) & ~np.isnan(likelihood)
    if prior_weight:
        likelihood = likelihood + prior
    reached = np.max(likelihood, where=allowed, initial=-np.inf)
    heights = grid.log_likelihood + prior_weight * grid.log_prior
    best = np.argmax(np.where(grid.outer & (truth.program.dimension > 0), -np.inf, heights))
    if reached < heights[best] - OPTIMUM_TOLERANCE - 1e-6 * abs(heights[best]):
        better = {x.name: grid.values[x.name][best].tolist() for x in unknowns}
        raise Wrong(
            f"the {label} estimate {found} reaches {reached:.6g}, but {better} reaches "
            f"{heights[best]:.6g}"
        )
