"""Linear-Gaussian models with many groups, against the formulas for a joint Gaussian."""

import numpy as np
import pymc as pm
import pytest
from pytest import approx
from scipy import integrate, stats

import closedform as cf

GROUPS = 12
RANDOM = np.random.default_rng(0)
# The last group has no observations.
GROUP = RANDOM.integers(GROUPS - 1, size=40)
X, Y, SD = RANDOM.normal(size=40), RANDOM.normal(2, 3, 40), RANDOM.uniform(0.5, 2, 40)
AGAIN = RANDOM.normal(size=GROUPS)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("sd", [SD, 1.5])
def test_varying_slopes_with_two_likelihoods(centred, sd):
    with pm.Model():
        mu = pm.Normal("mu", 1, 2)
        if centred:
            slope = pm.Normal("slope", mu + 3, 0.7, shape=GROUPS)
        else:
            slope = pm.Deterministic("slope", mu + 3 + 0.7 * pm.Normal("z", shape=GROUPS))
        level = pm.Normal("level", -1, 5)
        pm.Normal("y", level + slope[GROUP] * X, sd, observed=Y)
        pm.Normal("again", slope, 2, observed=AGAIN)
        pm.Normal("direct", level - mu, 1, observed=0.5)
        posterior = cf.exact(audit=True)

    # The unknowns in the order mu, the slopes, level.
    mean = np.r_[1, np.full(GROUPS, 4), -1]
    prior = np.diag(np.r_[0, np.full(GROUPS, 0.49), 25])
    prior[:-1, :-1] += 4
    unit = np.eye(GROUPS + 2)
    design = np.vstack([unit[-1] + unit[1 + GROUP] * X[:, None], unit[1:-1], unit[-1] - unit[0]])
    data, noise = np.r_[Y, AGAIN, 0.5], np.r_[np.broadcast_to(sd, 40) ** 2, [4] * GROUPS, 1]
    total = design @ prior @ design.T + np.diag(noise)
    gain = np.linalg.solve(total, design @ prior).T
    centre, covariance = mean + gain @ (data - design @ mean), prior - gain @ design @ prior
    expected = stats.multivariate_normal(design @ mean, total).logpdf(data)
    assert posterior.log_evidence == approx(expected)
    assert posterior["slope"].mean() == approx(centre[1:-1])
    assert posterior["slope"].var() == approx(np.diag(covariance)[1:-1])
    assert posterior["slope"].cov() == approx(covariance[1:-1, 1:-1])
    for expression, row in [
        (slope[0] - slope[1], unit[1] - unit[2]),
        (level + 2 * slope[3], unit[-1] + 2 * unit[4]),
    ]:
        assert posterior[expression].var() == approx(row @ covariance @ row)
    draws = posterior.draw(20_000, random_seed=0)["posterior"]
    joint = np.column_stack([draws[name].values[0] for name in ("mu", "slope", "level")])
    assert np.cov(joint.T) == approx(covariance, abs=0.02)


def test_a_thousand_groups_with_an_unknown_spread():
    y = np.random.default_rng(1).normal(0, 2, 1000)
    with pm.Model():
        theta = pm.Normal("theta", 0, pm.HalfCauchy("tau", 1), shape=1000)
        pm.Normal("y", theta, 1, observed=y)
        posterior = cf.exact()
    tau = np.linspace(1, 3, 2001)
    logs = stats.norm.logpdf(y[:, None], 0, np.hypot(1, tau)).sum(0) + stats.halfcauchy.logpdf(tau)
    weights = np.exp(logs - logs.max())
    assert posterior.log_evidence == approx(logs.max() + np.log(integrate.trapezoid(weights, tau)))
    shrinkage = np.average(tau**2 / (1 + tau**2), weights=weights)
    assert posterior["theta"].mean() == approx(shrinkage * y, rel=1e-4)


def test_groups_far_from_zero_keep_their_digits():
    offsets = np.random.default_rng(2).integers(-8, 9, (GROUPS, 500)) / 1024
    with pm.Model():
        theta = pm.Normal("theta", 0, 1e12, shape=(GROUPS, 1))
        pm.Normal("y", theta, 0.005, observed=2.0**30 + offsets)
        found = cf.exact(audit=False)["theta"]
    assert found.mean().ravel() - 2.0**30 == approx(offsets.mean(axis=1), abs=1e-6)
    assert found.std() == approx(0.005 / np.sqrt(500))
