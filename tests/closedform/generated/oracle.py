"""The checks that every generated model must pass."""

import os
import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from hypothesis import HealthCheck, Phase, currently_in_test_context, note, settings
from pymc.model.transform.conditioning import remove_value_transforms

import closedform as cf
from tests.closedform.generated.brute_force import batched

# GENERATED_EXAMPLES=20 runs twenty times as many models.
FACTOR = int(os.environ.get("GENERATED_EXAMPLES", 1))


def seeded(examples):
    return settings(
        max_examples=examples * FACTOR,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


def build(source):
    """Run a model's source. Models are generated as text, so that a failure can be pasted."""
    if currently_in_test_context():
        note(source)
    namespace = {"pm": pm, "pt": pt, "np": np, "nan": np.nan, "states": {}}
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        exec(source, namespace)
    return model, namespace["states"]


def log_joint(model):
    """PyMC's log density on the original scale, as a function of many points by name."""
    with warnings.catch_warnings(action="ignore"):
        plain = remove_value_transforms(model)
    function = batched(plain, [plain.logp()])

    def evaluate(points):
        with np.errstate(all="ignore"):
            return function(*(points[each.name].astype(each.dtype) for each in plain.value_vars))[0]

    return evaluate


def some_draws(posterior, count):
    draws = posterior.draw(count, random_seed=1)["posterior"]
    return {name: draws[name].values[0] for name in posterior.variables}


def allowance(posterior, usual):
    """Sobol points are held to three times their stated error, and all else to the usual bound."""
    return 3 * posterior.error if "Sobol" in posterior.method else usual


def check_oracle(logp, posterior):
    """logp(theta, data) - log q(theta) is the log evidence, at posterior draws."""
    points = some_draws(posterior, 4)
    exact = [posterior.logpdf({name: x[i] for name, x in points.items()}) for i in range(4)]
    differences = logp(points) - exact
    assert np.isfinite(differences).all(), "a draw lies outside the model's support"
    expected = differences[0] if posterior.log_evidence is None else posterior.log_evidence
    np.testing.assert_allclose(differences, expected, rtol=0, atol=allowance(posterior, 2e-6))


def check_supports(logp, posterior):
    """PyMC's density is positive just inside each finite bound of a scalar, and zero outside."""
    points = some_draws(posterior, 8)
    for name in posterior.variables:
        marginal = posterior[name]
        if marginal.shape or marginal.discrete:
            continue
        for bound, outward in zip(marginal.support(), (-1e-3, 1e-3), strict=True):
            if np.isfinite(bound):
                inside = logp(points | {name: np.full(8, bound - outward)})
                outside = logp(points | {name: np.full(8, bound + outward)})
                assert np.isfinite(inside).any(), f"{name} cannot reach {bound}"
                assert not np.isfinite(outside).any(), f"{name} can pass {bound}"


def check_moments(posterior, reference, tolerance=None, evidence=True):
    """Means and sds, to a share of the posterior sd. The reference covers the whole support."""
    tolerance = tolerance or allowance(posterior, 1e-4 if posterior.error else 2e-6)
    if evidence and posterior.log_evidence is not None:
        assert abs(posterior.log_evidence - reference.log_evidence) < tolerance, (
            f"log evidence {posterior.log_evidence}, should be {reference.log_evidence}"
        )
    for name, sd in reference.sd.items():
        marginal = posterior[name]
        # A marginal that stands on draws is only as good as they are.
        share = tolerance if marginal.exact else 0.1
        for moment, expected in ((marginal.mean, reference.mean[name]), (marginal.std, sd)):
            found = np.ravel(moment())
            assert np.all(np.abs(found - expected) <= share * sd + 1e-7), (
                f"{name}.{moment.__name__}() is {found}, should be {expected}"
            )


def check_marginals(model, posterior):
    """Each marginal's CDF, quantiles, density and support fit each other and the joint draws."""
    comparison = cf.compare(model, posterior.draw(2000, random_seed=2))
    # Many models are tried, so the verdict's own rate of false alarms would be too high here.
    for finding in comparison.findings:
        assert finding.p_value > 1e-7, f"{finding.label}: {finding.text}"
    for name in posterior.variables:
        marginal = posterior[name]
        if marginal.discrete:
            states = marginal.states().reshape(-1, *[1] * len(marginal.shape))
            masses = marginal.pmf(states)
            np.testing.assert_allclose(masses.sum(axis=0), 1, atol=1e-9)
            np.testing.assert_allclose(marginal.cdf(states), masses.cumsum(axis=0), atol=1e-9)
        elif marginal.exact:
            lower, upper = marginal.ppf(0.3), marginal.ppf(0.301)
            np.testing.assert_allclose(marginal.cdf(lower), 0.3, atol=1e-6)
            mass = marginal.pdf((lower + upper) / 2) * (upper - lower)
            np.testing.assert_allclose(mass, 0.001, rtol=5e-3)


def solved(source):
    """Solve a model, and run the checks that need no reference."""
    model, states = build(source)
    posterior = cf.exact(model)
    logp = log_joint(model)
    check_oracle(logp, posterior)
    check_supports(logp, posterior)
    check_marginals(model, posterior)
    return model, states, posterior
