"""Models with an indicator for each observation, a change point, a hidden count or a chain."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import expit

from benchmarks.textbook_models import Writer

SCORES = [21, 17, 21, 18, 22, 31, 31, 34, 34, 35, 35, 36, 39, 36, 35]


def exam_guessers(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 6: some of 15 people guess, and the others know."""
    z, phi = pm.Bernoulli("z", 0.5, shape=15), pm.Uniform("phi", 0.5, 1)
    pm.Binomial("score", 40, pt.switch(pt.eq(z, 1), phi, 0.5), observed=SCORES)


def guessers_and_abilities(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 6: those who know each have a rate of their own."""
    z = pm.Bernoulli("z", 0.5, shape=15)
    mu, sigma = pm.Uniform("mu", 0.5, 1), pm.HalfNormal("sigma", 0.2)
    phi = pm.TruncatedNormal("phi", mu, sigma, lower=0, upper=1, shape=15)
    pm.Binomial("score", 40, z * phi + (1 - z) * 0.5, observed=SCORES)


def malingerers(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 6: two rates, of which one is below the other."""
    right = [45, 45, 44, 45, 44, 45, 45, 45, 45, 45, 30, 20, 6, 44, 44, 27, 25, 17, 14, 27, 35, 30]
    honest = pm.Uniform("honest", 0.5, 1)
    rates = pt.stack([honest, pm.Uniform("faking", 0, honest)])
    pm.Binomial("right", 45, rates[pm.Bernoulli("z", 0.5, shape=22)], observed=right)


def drinking_monks(random: Generator) -> None:
    """Statistical Rethinking, chapter 12: a zero-inflated regression, with its indicators."""
    light = random.normal(size=365)
    done = (random.random(365) > 0.2) * random.poisson(np.exp(0.3 + 0.4 * light))
    drinks = pm.Bernoulli("drinks", pm.math.invlogit(pm.Normal("ap", -1.5, 1)), shape=365)
    rate = pt.exp(pm.Normal("al", 1, 0.5) + pm.Normal("bl", 0, 1) * light)
    pm.Poisson("done", (1 - drinks) * rate, observed=done)


def fish_caught(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 4: a zero-inflated regression on two predictors."""
    child, camper = random.poisson(0.7, 250), random.integers(0, 2, 250)
    caught = (random.random(250) < 0.55) * random.poisson(np.exp(1.6 - child + 0.8 * camper))
    alpha, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=2)
    theta = pm.math.exp(alpha + beta[0] * child + beta[1] * camper)
    pm.ZeroInflatedPoisson("caught", pm.Beta("psi", 1, 1), theta, observed=caught)


def cheating_students(random: Generator) -> None:
    """Bayesian Methods for Hackers, chapter 2: 100 students answer behind two coin flips each."""
    mixed = np.arange(100) % 2  # from PyMC's own start, where all say yes, pm.sample fails
    truth = pm.Bernoulli("truth", pm.Uniform("p", 0, 1), shape=100, initval=mixed)
    first = pm.Bernoulli("first", 0.5, shape=100)
    second = pm.Bernoulli("second", 0.5, shape=100, initval=mixed)
    share = pm.Deterministic("share", pt.sum(first * truth + (1 - first) * second) / 100)
    pm.Binomial("yes", 100, share, observed=35)


def outlying_points(random: Generator) -> None:
    """Bayesian Data Analysis, chapter 17: a line, and a wider error for a few of its points."""
    x = random.uniform(-2, 2, 40)
    y = 1 + 0.7 * x + random.normal(0, np.where(random.random(40) < 0.12, 3, 0.4))
    wild = pm.Bernoulli("wild", pm.Beta("share", 1, 9), shape=40)
    line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.Normal("y", line, pm.HalfNormal("sigma", 1) * (1 + 6 * wild), observed=y)


def occupied_sites(random: Generator) -> None:
    """Statistical Rethinking, chapter 15: a hidden state for each site, seen on four visits."""
    cover = random.normal(size=80)
    seen = (random.random((80, 4)) < 0.4) * (random.random(80) < expit(0.5 + cover))[:, None]
    odds = pm.Normal("a", 0, 1.5) + pm.Normal("b", 0, 1) * cover
    there = pm.Bernoulli("there", logit_p=odds, shape=80)
    pm.Bernoulli("seen", there[:, None] * pm.Beta("detection", 2, 2), observed=seen)


def change_in_mean(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 5: one change among 1,200 measurements."""
    time = np.arange(1200)
    counts = random.normal(np.where(time < 730, 38, 30), 7)
    mu, precision = pm.Normal("mu", 0, tau=0.001, shape=2), pm.Gamma("precision", 0.001, 0.001)
    level = pt.switch(time < pm.DiscreteUniform("change", 0, 1199), mu[0], mu[1])
    pm.Normal("counts", level, tau=precision, observed=counts)


def returned_surveys(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 3: neither the number sent nor the rate is known."""
    sent = pm.DiscreteUniform("sent", 1, 500)
    pm.Binomial("returned", sent, pm.Beta("theta", 1, 1), observed=[16, 18, 22, 25, 27])


def eggs_and_chicks(random: Generator) -> None:
    """Bayesian Data Analysis, chapter 3: a Poisson count under an unknown rate, partly seen."""
    eggs = pm.Poisson("eggs", pm.Gamma("rate", 4, 0.1), initval=100)
    pm.Binomial("chicks", eggs, pm.Beta("hatch", 6, 4), observed=[23, 26, 20, 28])


def _regimes(random: Generator) -> tuple[np.ndarray, pt.TensorVariable, pt.TensorVariable]:
    """A series that moves between two levels, the chances of staying at each, and the levels."""
    y = random.normal(2.5 * (np.cumsum(random.random(150) < 0.1) % 2))
    return y, pm.Beta("stay", 4, 1, shape=2), pm.Normal("means", [0, 3], 0.7)


def two_regimes_as_vector(random: Generator) -> None:
    """The posterior of `two_regimes`, in a form that `pm.sample` gets through in seconds."""
    y, stay, means = _regimes(random)
    states = pm.Bernoulli("states", 0.5, shape=len(y))
    kept = stay[states[:-1]]
    pm.Potential("chain", pt.log(pt.switch(pt.eq(states[1:], states[:-1]), kept, 1 - kept)).sum())
    pm.Normal("y", means[states], 1, observed=y)


def two_regimes(random: Generator) -> None:
    """Bayesian Data Analysis, chapter 22: a hidden Markov chain of 150 steps, as a loop."""
    y, stay, means = _regimes(random)
    chance = 0.5
    for step, value in enumerate(y):
        state = pm.Bernoulli(f"state{step}", chance)
        pm.Normal(f"y{step}", means[state], 1, observed=value)
        chance = pt.switch(state, stay[1], 1 - stay[0])


def noisy_autoregression(random: Generator) -> None:
    """Bayesian Analysis with Python, time series: a hidden AR(1) series, measured with error."""
    level = random.normal(size=100)
    for step in range(1, 100):
        level[step] += 0.8 * level[step - 1]
    rho, sigma = pm.Uniform("rho", -1, 1), pm.HalfNormal("sigma", 2)
    hidden = pm.AR("hidden", rho, sigma, init_dist=pm.Normal.dist(0, 2), shape=100)
    pm.Normal("y", hidden, pm.LogNormal("noise", 0, 0.4), observed=random.normal(level))


MODELS: list[Writer] = [
    exam_guessers,
    guessers_and_abilities,
    malingerers,
    drinking_monks,
    fish_caught,
    cheating_students,
    outlying_points,
    occupied_sites,
    change_in_mean,
    returned_surveys,
    eggs_and_chicks,
    noisy_autoregression,
    two_regimes,
]
