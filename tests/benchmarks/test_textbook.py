"""Small textbook models, against sums on a grid that are written out here."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import closedform as cf
from benchmarks.textbook import groups, hidden, regressions
from benchmarks.textbook_models import build


def assert_moments(post, name, values, log_weights, element=()):
    weights = special.softmax(log_weights)
    mean = np.sum(weights * values)
    sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
    assert post[name].mean()[element] == pytest.approx(mean, abs=0.005 * sd)
    assert post[name].std()[element] == pytest.approx(sd, rel=0.005)


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def test_exam_guessers():
    post, phi = cf.exact(build(hidden.exam_guessers, 0)), midpoints(0.5, 1, 2000)
    knows = stats.binom.pmf(hidden.SCORES, 40, phi[:, None])
    either = knows + stats.binom.pmf(hidden.SCORES, 40, 0.5)
    logs = np.log(either / 2).sum(axis=1)
    assert_moments(post, "phi", phi, logs)
    assert post["z"].mean() == pytest.approx(special.softmax(logs) @ (knows / either), abs=1e-4)
    assert post.log_evidence == pytest.approx(special.logsumexp(logs, b=1 / 2000), abs=1e-4)


def test_signal_detection_with_a_perfect_score():
    post = cf.exact(build(groups.signal_detection, 0))
    d, c = np.meshgrid(midpoints(-3, 10, 200), midpoints(-4, 4, 200))
    logs = -(d**2) / 4 - c**2 + 10 * special.log_ndtr(d / 2 - c) + 10 * special.log_ndtr(d / 2 + c)
    assert_moments(post, "d", d, logs, 2)
    assert_moments(post, "hit", special.ndtr(d / 2 - c), logs, 2)


def test_memory_retention_with_its_kink():
    post = cf.exact(build(groups.memory_retention, 0))
    alpha, beta = np.meshgrid(midpoints(0, 1, 300), midpoints(0, 1, 300))
    lag, recalled = np.array([1, 2, 4, 7, 12, 21, 35, 59, 99]), [18, 18, 16, 13, 9, 6, 4, 4, 4]
    chance = np.minimum(1, np.exp(-alpha[..., None] * lag) + beta[..., None])
    logs = stats.binom.logpmf(recalled, 18, chance).sum(axis=-1)
    assert_moments(post, "alpha", alpha, logs, (0, 0))
    assert_moments(post, "beta", beta, logs, (0, 0))


def test_an_sd_that_comes_from_improbable_values_of_the_shared_unknown():
    x, mu = np.array([-9, 0.1, -0.1, 0.2, 0]), midpoints(-30, 30, 30_000)
    with pm.Model():
        precision = pm.Gamma("precision", 0.001, 0.01, shape=5)
        pm.Normal("x", pm.Normal("mu", 0, 3), tau=precision, observed=x)
        post = cf.exact()
    given_mu = stats.gamma(0.501, scale=1 / (rate := 0.01 + (x - mu[:, None]) ** 2 / 2))
    weights = special.softmax(-0.501 * np.log(rate).sum(axis=1) - mu**2 / 18)
    variance = weights @ given_mu.moment(2) - (weights @ given_mu.mean()) ** 2
    assert post["precision"].std() == pytest.approx(np.sqrt(variance), rel=1e-3)


def test_groups_that_do_not_settle_are_left_to_importance_sampling():
    post = cf.exact(build(regressions.island_tools, 0))
    # From a long run of NUTS.
    assert post["b"].mean() == pytest.approx([0.2610, 0.2890], abs=0.002)
    assert post["g"].std() == pytest.approx(0.770, abs=0.02)


def test_a_refusal_names_all_that_must_be_integrated():
    with pytest.raises(
        cf.NoClosedForm, match="'mu_c', 'tau_c', 'mu_d', 'tau_d'.*values of 'c', 'd'"
    ):
        cf.exact(build(groups.signal_detection_in_a_group, 0))
