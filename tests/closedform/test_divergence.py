"""KL divergence, and the information that an experiment would give."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import closedform as cf

BIT = np.log(2)


@pytest.mark.parametrize(
    ("p", "q", "nats"),
    [
        (stats.norm(0, 1), stats.norm(loc=100, scale=2), np.log(2) + 10001 / 8 - 0.5),
        (stats.expon(scale=2), stats.expon(scale=5), np.log(2.5) + 0.4 - 1),
        (stats.poisson(3), stats.poisson(500), 3 * np.log(3 / 500) + 497),
        (stats.beta(0.5, 0.5), stats.uniform(), -stats.beta(0.5, 0.5).entropy()),
        ([0.5, 0.5, 0], stats.binom(2, 0.5), 0.5 * np.log(2)),
        ([0.5, 0.5], [1, 0], np.inf),
        (stats.norm(50), stats.expon(), np.inf),
        (stats.dirichlet([2, 3, 4]), stats.dirichlet([1, 1, 1]), 0.6194062),
    ],
)
def test_divergences_with_a_formula(p, q, nats):
    assert cf.kl_divergence(p, q) == pytest.approx(nats / BIT, rel=1e-6)


def test_a_divergence_that_does_not_converge_gives_no_number():
    with pytest.raises(cf.NoClosedForm, match="does not converge"):
        cf.kl_divergence(stats.cauchy(), stats.norm())


def test_counts_are_not_taken_for_probabilities():
    with pytest.raises(ValueError, match="sum to 1"):
        cf.kl_divergence([3, 7], [0.5, 0.5])


def coin_information(a, b, flips):
    """H(heads) - H(heads | p), by SciPy's own entropies."""
    given = integrate.quad(lambda p: stats.beta.pdf(p, a, b) * stats.binom.entropy(flips, p), 0, 1)
    return (stats.betabinom.entropy(flips, a, b) - given[0]) / BIT


def test_what_ten_more_flips_would_teach():
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2)
        pm.Binomial("heads", 10, p, observed=3)
        pm.Binomial("next", 10, p)
        pm.Bernoulli("flips", p, shape=3)
    assert cf.mutual_information(model, "p", "next") == pytest.approx(coin_information(5, 9, 10))
    assert cf.mutual_information(model, "flips", "p") == pytest.approx(coin_information(5, 9, 3))


def test_what_a_waiting_time_would_teach():
    with pm.Model() as model:
        pm.Exponential("wait", pm.Gamma("rate", 3, 2))
    nats = stats.lomax.entropy(3, scale=2) - 1 + special.digamma(3) - np.log(2)
    assert cf.mutual_information(model, "rate", "wait") == pytest.approx(nats / BIT, rel=1e-4)


def test_a_bit_through_gaussian_noise():
    with pm.Model() as model:
        pm.Normal("received", 2 * pm.Bernoulli("sent", 0.5) - 1, 1)
    output = integrate.quad(lambda y: special.entr(stats.norm.pdf(y, [-1, 1]).mean()), -12, 12)[0]
    bits = (output - stats.norm.entropy()) / BIT
    assert cf.mutual_information(model, "sent", "received") == pytest.approx(bits, abs=1e-4)


def test_a_nuisance_is_integrated_out():
    with pm.Model() as model:
        pm.Bernoulli("seen", pm.Beta("present", 2, 2) * pm.Beta("noticed", 3, 1))

    def given(p):
        return stats.beta.pdf(p, 2, 2) * stats.bernoulli.entropy(0.75 * p)

    bits = (stats.bernoulli.entropy(0.375) - integrate.quad(given, 0, 1)[0]) / BIT
    assert cf.mutual_information(model, "present", "seen") == pytest.approx(bits, abs=1e-4)
