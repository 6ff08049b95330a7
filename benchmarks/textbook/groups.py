"""Models with an effect or two for each group, independent elements, or crossed effects."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import expit, ndtr

from benchmarks.textbook_models import Writer


def tadpoles(random: Generator) -> None:
    """Statistical Rethinking, chapter 13: survival in 48 tanks."""
    density = np.repeat([10, 25, 35], 16)
    alive = random.binomial(density, expit(random.normal(1.35, 1.6, 48)))
    a = pm.Normal("a", pm.Normal("a_bar", 0, 1.5), pm.Exponential("sigma", 1), shape=48)
    pm.Binomial("alive", density, pm.math.invlogit(a[np.arange(48)]), observed=alive)


def districts(random: Generator) -> None:
    """Statistical Rethinking, chapter 13: 60 districts, one with no data, not centred."""
    district = random.choice(np.delete(np.arange(60), 53), 1000)
    uses = random.random(1000) < expit(random.normal(-0.5, 0.5, 60)[district])
    z = pm.Normal("z", 0, 1, shape=60)
    a = pm.Deterministic("a", pm.Normal("a_bar", 0, 1) + z * pm.Exponential("sigma", 1))
    pm.Bernoulli("uses", logit_p=a[district], observed=uses)


def climbers(random: Generator) -> None:
    """Bayes Rules!, chapter 18: success by age and oxygen, with an intercept for each team."""
    team, age, oxygen = random.integers(0, 50, 500), random.normal(0, 10, 500), random.random(500)
    odds = random.normal(-1.4, 3, 50)[team] - 0.05 * age + 4 * (oxygen < 0.3)
    own = pm.Normal("own", pm.Normal("b0", 0, 2.5), pm.Exponential("sigma", 1), shape=50)
    eta = own[team] + pm.Normal("b1", 0, 0.24) * age + pm.Normal("b2", 0, 5.5) * (oxygen < 0.3)
    pm.Bernoulli("success", logit_p=eta, observed=random.random(500) < expit(odds))


def signal_detection_in_a_group(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 11: discriminability and bias for 40 people."""
    true_d, true_c = random.normal(1.8, 0.9, 40), random.normal(-0.4, 0.4, 40)
    c, d = (
        pm.Normal(x, pm.Normal(f"mu_{x}", 0, tau=0.001), tau=pm.Gamma(f"tau_{x}", 2, 1), shape=40)
        for x in "cd"
    )
    for name, sign in (("hits", 1), ("false_alarms", -1)):
        seen = random.binomial(4, ndtr(sign * true_d / 2 - true_c))
        pm.Binomial(name, 4, 0.5 + 0.5 * pm.math.erf((sign * d / 2 - c) / 2**0.5), observed=seen)


def seven_scientists(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 4: one quantity, and a precision for each measurer."""
    x = [-27.020, 3.570, 8.191, 9.898, 9.603, 9.945, 10.056]
    precision = pm.Gamma("precision", 0.001, 0.001, shape=7)
    pm.Normal("x", pm.Normal("mu", 0, tau=0.001), tau=precision, observed=x)


def seven_uniform_scales(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 4: the same, with a uniform prior on each scale."""
    x = [-27.020, 3.570, 8.191, 9.898, 9.603, 9.945, 10.056]
    pm.Normal("x", pm.Normal("mu", 0, 30), pm.Uniform("sigma", 0, 30, shape=7), observed=x)


def overdispersed_tools(random: Generator) -> None:
    """Statistical Rethinking, chapter 12: a Poisson regression with an effect for each row."""
    people = np.log([1100, 1500, 3600, 4791, 7400, 8000, 9200, 13000, 17500, 275000])
    society = pm.Normal("society", 0, pm.HalfCauchy("sigma", 1), shape=10)
    rate = pt.exp(pm.Normal("a", 0, 10) + society + pm.Normal("b", 0, 1) * people)
    pm.Poisson("tools", rate, observed=[13, 22, 24, 43, 33, 19, 40, 28, 55, 71])


def meta_analysis(random: Generator) -> None:
    """Bayesian Data Analysis, chapter 5: 22 trials, each with a baseline and an effect."""
    size, base = random.integers(40, 1500, 22), random.normal(-2.2, 0.5, 22)
    treated = random.binomial(size, expit(base + random.normal(-0.25, 0.13, 22)))
    baseline = pm.Normal("baseline", 0, 10, shape=22)
    effect = pm.Normal("effect", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), shape=22)
    pm.Binomial("control", size, logit_p=baseline, observed=random.binomial(size, expit(base)))
    pm.Binomial("treated", size, logit_p=baseline + effect, observed=treated)


def robust_schools(random: Generator) -> None:
    """Bayesian Data Analysis, chapter 17: the eight schools, with Student t effects."""
    mu, tau = pm.Normal("mu", 0, 20), pm.HalfCauchy("tau", 5)
    theta = pm.StudentT("theta", nu=4, mu=mu, sigma=tau, shape=8)
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def signal_detection(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 11: three unrelated sets of hits and false alarms."""
    d, c = pm.Normal("d", 0, tau=0.5, shape=3), pm.Normal("c", 0, tau=2, shape=3)
    hit = pm.Deterministic("hit", pm.math.invprobit(d / 2 - c))
    pm.Binomial("hits", [100, 10, 10], hit, observed=[70, 7, 10])
    pm.Binomial("alarms", [100, 10, 10], pm.math.invprobit(-d / 2 - c), observed=[50, 5, 0])


def memory_retention(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 10: three people, each with a decay and a floor."""
    lag = np.array([1, 2, 4, 7, 12, 21, 35, 59, 99])
    recalled = [
        [18, 18, 16, 13, 9, 6, 4, 4, 4],
        [17, 13, 9, 6, 4, 4, 4, 4, 4],
        [14, 10, 6, 4, 4, 4, 4, 4, 4],
    ]
    alpha, beta = pm.Beta("alpha", 1, 1, shape=(3, 1)), pm.Beta("beta", 1, 1, shape=(3, 1))
    pm.Binomial("recalled", 18, pt.minimum(1, pt.exp(-alpha * lag) + beta), observed=recalled)


def tips_by_day(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 2: a mean and a scale for each of four days."""
    day = np.repeat(np.arange(4), [62, 19, 87, 76])
    pm.modelcontext(None).add_coord("day", ["Thu", "Fri", "Sat", "Sun"])
    mu, sigma = pm.HalfNormal("mu", 5, dims="day"), pm.HalfNormal("sigma", 1, dims="day")
    pm.Gamma("tip", mu=mu[day], sigma=sigma[day], observed=random.gamma(5, 0.6, len(day)))


def repeated_iq(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 4: three people, measured three times each."""
    scores = [[90, 95, 100], [105, 110, 115], [150, 155, 160]]
    mu = pm.Uniform("mu", 0, 300, shape=(3, 1))
    pm.Normal("scores", mu, pm.Uniform("sigma", 0, 100), observed=scores)


def upvote_ratios(random: Generator) -> None:
    """Bayesian Methods for Hackers, chapter 4: 30 posts, each with its own chance of an upvote."""
    votes = random.integers(1, 400, 30)
    ratio = pm.Uniform("ratio", 0.05, 1, shape=30)
    pm.Binomial("up", votes, ratio, observed=random.binomial(votes, random.beta(6, 2, 30)))


def actors_and_blocks(random: Generator) -> None:
    """Statistical Rethinking, chapter 13: crossed effects of seven actors and six blocks."""
    actor, block, treatment = np.indices((7, 6, 4)).reshape(3, -1).repeat(3, axis=1)
    liking = np.array([-0.4, 5, -0.7, -0.7, -0.4, 0.5, 2])
    left = random.random(504) < expit(liking[actor] + np.array([0, 0.5, -0.4, 0.4])[treatment])
    a = pm.Normal("a_bar", 0, 1.5) + pm.Normal("z", shape=7) * pm.Exponential("sigma_a", 1)
    g = pm.Normal("x", shape=6) * pm.Exponential("sigma_g", 1)
    b = pm.Normal("b", 0, 0.5, shape=4)
    pm.Bernoulli("left", logit_p=a[actor] + g[block] + b[treatment], observed=left)


def pupils_and_questions(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 6: ten people answer twenty questions."""
    right = random.random((10, 20)) < random.random((10, 1)) * random.random(20)
    p, q = pm.Beta("p", 1, 1, shape=(10, 1)), pm.Beta("q", 1, 1, shape=(1, 20))
    pm.Bernoulli("right", p * q, observed=right)


def neighbouring_islands(random: Generator) -> None:
    """Statistical Rethinking, chapter 14: counts on ten islands, under a Gaussian process."""
    people = np.log([1100, 1500, 3600, 4791, 7400, 8000, 9200, 13000, 17500, 275000]) - 9
    kernel = pm.Exponential("eta2", 2) * pm.gp.cov.ExpQuad(2, ls=pm.InverseGamma("length", 4, 4))
    k = pm.gp.Latent(cov_func=kernel).prior("k", X=random.uniform(0, 5, (10, 2)))
    rate = pt.exp(pm.Normal("a", 3, 1) + pm.Normal("b", 0, 0.5) * people + k)
    pm.Poisson("tools", rate, observed=[13, 22, 24, 43, 33, 19, 40, 28, 55, 71])


def latent_classifier(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 7: a Gaussian process sorts 100 flowers."""
    kind = np.repeat([0, 1], 50)
    kernel = pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 0.5))
    f = pm.gp.Latent(cov_func=kernel).prior("f", X=random.normal(5 + 0.9 * kind, 0.45)[:, None])
    pm.Bernoulli("kind", pm.math.sigmoid(f), observed=kind)


MODELS: list[Writer] = [
    tadpoles,
    districts,
    climbers,
    signal_detection_in_a_group,
    seven_scientists,
    seven_uniform_scales,
    overdispersed_tools,
    meta_analysis,
    robust_schools,
    signal_detection,
    memory_retention,
    tips_by_day,
    repeated_iq,
    upvote_ratios,
    actors_and_blocks,
    pupils_and_questions,
    neighbouring_islands,
    latent_classifier,
]
