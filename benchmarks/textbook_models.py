"""Textbook models for the benchmark of new forms, each with simulated data of a homework's size."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import expit, softmax

type Writer = Callable[[Generator], object]


def build(write: Writer, seed: int) -> pm.Model:
    """Return the model that `write` declares."""
    with pm.Model() as model:
        write(np.random.default_rng(seed))
    return model


def robust_regression(random: Generator) -> None:
    """A line with Student t errors of unknown degrees of freedom."""
    x = random.normal(size=(150, 3))
    y = 1 + x @ [0.5, -1, 0] + random.standard_t(3, 150)
    mean = pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 2, shape=3)
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sigma", 2), observed=y)


def probit_regression(random: Generator) -> None:
    """Yes or no, from five predictors."""
    x = random.normal(size=(400, 5))
    y = x @ [0.8, -0.5, 0.3, 0, 0] + random.normal(size=400) > 0
    score = pm.Normal("a", 0, 2) + x @ pm.Normal("b", 0, 1, shape=5)
    pm.Bernoulli("y", pm.math.invprobit(score), observed=y)


def overdispersed_counts(random: Generator) -> None:
    """A negative binomial regression with exposures."""
    x, exposure = random.normal(size=200), random.uniform(1, 5, 200)
    y = random.poisson(exposure * np.exp(0.5 + 0.4 * x) * random.gamma(3, 1 / 3, 200))
    rate = pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 1) * x)
    pm.NegativeBinomial("y", mu=exposure * rate, alpha=pm.Exponential("alpha", 0.2), observed=y)


def ordinal_ratings(random: Generator) -> None:
    """Ratings from 0 to 4, by ordered logistic regression."""
    x = random.normal(size=300)
    y = np.digitize(0.8 * x + random.logistic(size=300), [-1.5, -0.5, 0.5, 1.5])
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", [-1.5, -0.5, 0.5, 1.5], 2, transform=ordered)
    pm.OrderedLogistic("y", pm.Normal("b", 0, 1) * x, cuts, observed=y, compute_p=False)


def softmax_regression(random: Generator) -> None:
    """One of three classes, with the first as the baseline."""
    x = random.normal(size=(150, 4))
    y = random.multinomial(1, softmax(x @ random.normal(size=(4, 3)), axis=1)).argmax(axis=1)
    scores = pm.Normal("a", 0, 2, shape=2) + x @ pm.Normal("b", 0, 2, shape=(4, 2))
    pm.Categorical("y", logit_p=pt.concatenate([pt.zeros((150, 1)), scores], axis=1), observed=y)


def censored_survival(random: Generator) -> None:
    """Weibull lifetimes in two arms of a trial that ends at time 8."""
    treated = random.integers(0, 2, 120)
    times = np.minimum(5 * np.exp(0.4 * treated) * random.weibull(1.5, 120), 8)
    scale = pt.exp(pm.Normal("a", 1, 2) + pm.Normal("effect", 0, 1) * treated)
    lifetime = pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale)
    pm.Censored("times", lifetime, lower=None, upper=8, observed=times)


def item_response(random: Generator) -> None:
    """The Rasch model, for 40 pupils and 12 questions."""
    right = random.random((40, 12)) < expit(random.normal(size=(40, 1)) - random.normal(size=12))
    ability = pm.Normal("ability", 0, pm.HalfNormal("spread", 2), shape=40)
    difficulty = pm.Normal("difficulty", 0, 2, shape=12)
    pm.Bernoulli("right", logit_p=ability[:, None] - difficulty, observed=right)


def football_league(random: Generator) -> None:
    """Goals from each team's attack and defence, in a season of 12 teams."""
    home, away = np.nonzero(1 - np.eye(12))
    strength = random.normal(0, 0.3, (2, 12))
    attack, defence = (pm.ZeroSumNormal(name, 0.5, shape=12) for name in ("attack", "defence"))
    base, advantage = pm.Normal("base", 0, 1), pm.Normal("advantage", 0, 1)
    for name, us, them, at_home in (("home", home, away, 1), ("away", away, home, 0)):
        goals = random.poisson(np.exp(0.2 + 0.3 * at_home + strength[0, us] - strength[1, them]))
        rate = pt.exp(base + advantage * at_home + attack[us] - defence[them])
        pm.Poisson(name, rate, observed=goals)


def growth_curve(random: Generator) -> None:
    """Length that levels off with age, with log-normal errors."""
    age = random.uniform(1, 30, 60)
    length = (2.6 - 0.9 * 0.87**age) * random.lognormal(0, 0.04, 60)
    gap = pm.Beta("gap", 2, 2) * pm.Beta("ratio", 4, 1) ** age
    median = pm.LogNormal("limit", 1, 0.5) * (1 - gap)
    pm.LogNormal("length", pt.log(median), pm.HalfNormal("sigma", 0.5), observed=length)


def beta_regression(random: Generator) -> None:
    """Proportions whose mean follows a predictor."""
    x = random.normal(size=100)
    y = random.beta(20 * expit(0.6 * x), 20 * expit(-0.6 * x))
    mean = pm.math.sigmoid(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x)
    pm.Beta("y", mu=mean, nu=pm.Gamma("precision", 2, 0.1), observed=y)


def autoregression(random: Generator) -> None:
    """A series of 200 steps, each from the two before."""
    y = random.normal(size=200)
    for step in range(2, 200):
        y[step] += 0.6 * y[step - 1] - 0.3 * y[step - 2]
    rho, start = pm.Normal("rho", 0, 1, shape=3), pm.Normal.dist(0, 3)
    pm.AR("y", rho, pm.HalfNormal("sigma", 2), constant=True, init_dist=start, observed=y)


def drifting_rate(random: Generator) -> None:
    """Counts in 80 years, whose log rate is a random walk."""
    y = random.poisson(np.exp(2.5 + random.normal(0, 0.2, 80).cumsum()))
    step, start = pm.HalfNormal("step", 0.5), pm.Normal.dist(2, 2)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=start, shape=80)
    pm.Poisson("y", pt.exp(level), observed=y)


def covariance_matrix(random: Generator) -> None:
    """The means, scales and correlations of three measurements."""
    y = random.multivariate_normal([0, 1, 2], [[1, 0.5, 0.2], [0.5, 2, -0.3], [0.2, -0.3, 1]], 100)
    root, _, _ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.HalfNormal.dist(3))
    pm.MvNormal("y", pm.Normal("mean", 0, 5, shape=3), chol=root, observed=y)


def matern_process(random: Generator) -> None:
    """A Gaussian process through 40 points, with three unknown settings."""
    x = np.sort(random.uniform(0, 10, 40))
    kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.Matern32(1, pm.InverseGamma("width", 4, 6))
    y, noise = np.sin(x) + random.normal(0, 0.3, 40), pm.HalfNormal("noise", 1)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, sigma=noise)


def site_occupancy(random: Generator) -> None:
    """Sightings in five visits to each of 150 sites, of which some are empty."""
    cover = random.normal(size=150)
    seen = random.binomial(5, 0.4, 150) * (random.random(150) < expit(0.5 + cover))
    occupied = pm.math.sigmoid(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * cover)
    pm.ZeroInflatedBinomial("seen", occupied, 5, pm.Beta("detection", 1, 1), observed=seen)


def hidden_markov_chain(random: Generator, steps: int = 30) -> None:
    """Two states with different means, and a pair of variables for each step."""
    stay, means = pm.Beta("stay", 8, 2, shape=2), pm.Normal("means", [-1, 2], 0.5)
    chance = 0.5
    for step in range(steps):
        state = pm.Bernoulli(f"state{step}", chance)
        pm.Normal(f"y{step}", means[state], 1, observed=random.normal(3 * (step // 8 % 2) - 1))
        chance = pm.math.switch(state, stay[1], 1 - stay[0])


def naive_bayes(random: Generator, votes: int = 16) -> None:
    """Data shaped like the House votes of 1984: 435 members, two parties, one vote in 18 blank."""
    party = (random.random(435) < 0.4).astype(int)
    pm.Bernoulli("party", pm.Beta("share", 1, 1), observed=party)
    for vote in range(votes):
        cast = np.ma.array(
            random.binomial(1, random.random(2)[party]), mask=random.random(435) < 1 / 18
        )
        pm.Bernoulli(f"vote{vote}", pm.Beta(f"yes{vote}", 1, 1, shape=2)[party], observed=cast)


def other_regression(random: Generator) -> None:
    """A model that is not timed. It fills the cache, as earlier homework would have."""
    x, group = random.normal(size=(50, 2)), random.integers(0, 5, 50)
    level = pm.Normal("level", 0, pm.HalfNormal("spread"), shape=5)
    mean = level[group] + x @ pm.Normal("b", shape=2)
    pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=random.normal(size=50))


def other_counts(random: Generator) -> None:
    """Another model that only fills the cache."""
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=random.poisson(3, 20))
    pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=random.binomial(10, 0.5, 5))


VARIED: list[Writer] = [
    robust_regression,
    probit_regression,
    overdispersed_counts,
    ordinal_ratings,
    softmax_regression,
    censored_survival,
    item_response,
    football_league,
    growth_curve,
    beta_regression,
    autoregression,
    drifting_rate,
    covariance_matrix,
    matern_process,
    site_occupancy,
]
LOOPED: list[Writer] = [hidden_markov_chain, naive_bayes]
EARLIER: list[Writer] = [other_regression, other_counts]
