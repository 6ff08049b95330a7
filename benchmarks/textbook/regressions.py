"""Regressions and small mixtures with 4 to 15 scalars, some ordered or a covariance matrix."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.textbook_models import Writer

ORDERED = pm.distributions.transforms.ordered


def rain_tomorrow(random: Generator) -> None:
    """Bayes Rules!, chapter 13: a logistic regression on three predictors in their own units."""
    morning = random.normal(60, 15, 1000)
    afternoon, today = 0.6 * morning + random.normal(10, 12, 1000), random.random(1000) < 0.2
    rain = random.random(1000) < expit(-5.4 + 0.07 * afternoon + 1.1 * today)
    b0, b1 = pm.Normal("b0", -1.4, 5), pm.Normal("b1", 0, 0.14)
    b2, b3 = pm.Normal("b2", 0, 0.15), pm.Normal("b3", 0, 6.45)
    odds = b0 + b1 * morning + b2 * afternoon + b3 * today
    pm.Bernoulli("rain", pm.math.sigmoid(odds), observed=rain)


def chimpanzees(random: Generator) -> None:
    """Statistical Rethinking, chapter 11: seven actors, of whom one always pulls left."""
    actor, treatment = np.repeat(np.arange(7), 72), np.tile(np.arange(4), 126)
    liking = np.array([-0.4, 20, -0.7, -0.7, -0.4, 0.5, 2])
    left = random.random(504) < expit(liking[actor] + np.array([0, 0.5, -0.4, 0.4])[treatment])
    a, b = pm.Normal("a", 0, 1.5, shape=7), pm.Normal("b", 0, 0.5, shape=4)
    pm.Binomial("left", 1, pm.math.invlogit(a[actor] + b[treatment]), observed=left.astype(int))


def admissions(random: Generator) -> None:
    """Statistical Rethinking, chapter 11: Berkeley in 1973, with one intercept too many."""
    applied = [825, 108, 560, 25, 325, 593, 417, 375, 191, 393, 373, 341]
    admitted = [512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24]
    a, delta = pm.Normal("a", 0, 1.5, shape=2), pm.Normal("delta", 0, 1.5, shape=6)
    p = pm.math.invlogit(a[np.tile([0, 1], 6)] + delta[np.repeat(np.arange(6), 2)])
    pm.Deterministic("difference", a[0] - a[1])
    pm.Binomial("admitted", applied, p, observed=admitted)


def island_tools(random: Generator) -> None:
    """Statistical Rethinking, chapter 11: tools as a power of the population, on ten islands."""
    people = np.array([1100, 1500, 3600, 4791, 7400, 8000, 9200, 13000, 17500, 275000])
    contact = np.array([0, 0, 0, 1, 1, 1, 1, 0, 1, 0])
    a, b = pm.Normal("a", 1, 1, shape=2), pm.Exponential("b", 1, shape=2)
    rate = pt.exp(a[contact]) * people ** b[contact] / pm.Exponential("g", 1)
    pm.Poisson("tools", rate, observed=[13, 22, 24, 43, 33, 19, 40, 28, 55, 71])


def robust_line(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 3: Anscombe's third line, with its outlier."""
    x = np.array([10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]) - 9
    y = np.array([7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73])
    alpha, beta = pm.Normal("alpha", y.mean(), 1), pm.Normal("beta", 0, 1)
    nu = pm.Deterministic("nu", pm.Exponential("nu_", 1 / 29) + 1)
    pm.StudentT("y", mu=alpha + beta * x, sigma=pm.HalfNormal("epsilon", 5), nu=nu, observed=y)


def growing_babies(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 3: both the mean and the spread grow with age."""
    month = random.integers(0, 25, 800).astype(float)
    length = random.normal(48 + 7.8 * month**0.5, 2.3 + 0.04 * month)
    age = pm.Data("age", month)
    mu = pm.Normal("alpha", sigma=10) + pm.Normal("beta", sigma=10) * age**0.5
    sigma = pm.HalfNormal("gamma", sigma=10) + pm.HalfNormal("delta", sigma=10) * age
    pm.Normal("length", mu, sigma, observed=length)


def three_species(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 4: a softmax with no baseline, nearly separated."""
    kind = np.repeat([0, 1, 2], 50)
    centres = np.array([[-1, 0.8, -1.3, -1.3], [0.1, -0.7, 0.3, 0.2], [0.9, -0.2, 1, 1.1]])
    x = centres[kind] + random.normal(size=(150, 4)) * [0.6, 0.8, 0.25, 0.27]
    alpha, beta = pm.Normal("alpha", 0, 5, shape=3), pm.Normal("beta", 0, 5, shape=(4, 3))
    pm.Categorical("kind", pt.special.softmax(alpha + pm.math.dot(x, beta), axis=1), observed=kind)


def books_read(random: Generator) -> None:
    """Bayes Rules!, chapter 12: a negative binomial regression with an interaction."""
    age, wise = random.normal(0, 16, 400), random.integers(0, 2, 400)
    books = random.poisson(np.exp(2.2 + 0.3 * wise) * random.gamma(0.9, 1 / 0.9, 400))
    b = pm.Normal("b", 0, [2.5, 0.15, 5, 0.1])
    mu = pt.exp(np.column_stack([np.ones(400), age, wise, age * wise]) @ b)
    pm.NegativeBinomial("books", mu=mu, alpha=pm.Exponential("r", 1), observed=books)


def smart_drug(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 2: two groups with heavy tails, after Kruschke."""
    nu, means = pm.Exponential("nu", 1 / 29) + 1, []
    for name, size, centre, scale in (("drug", 47, 102, 2), ("placebo", 42, 100.5, 1)):
        iq = np.round(centre + scale * random.standard_t(2, size))
        means.append(pm.Normal(f"{name}_mean", 101, 10))
        pm.StudentT(name, nu=nu, mu=means[-1], sigma=pm.Uniform(f"{name}_sd", 1, 10), observed=iq)
    pm.Deterministic("difference", means[0] - means[1])


def two_clusters(random: Generator) -> None:
    """Bayesian Methods for Hackers, chapter 3: two clusters, and a label for each of 300 points."""
    data = np.where(random.random(300) < 0.38, *random.normal([120, 200], [30, 23], (300, 2)).T)
    p = pm.Uniform("p", 0, 1)
    assignment = pm.Categorical("assignment", pt.stack([p, 1 - p]), shape=300)
    sds, centers = pm.Uniform("sds", 0, 100, shape=2), pm.Normal("centers", [120, 190], 10)
    pm.Normal("obs", centers[assignment], sds[assignment], observed=data)


def unlabelled_mixture(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 6: two components that can swap their labels."""
    y = np.concatenate([random.normal(47, 2.5, 60), random.normal(57.5, 3.5, 540)])
    p, means = pm.Dirichlet("p", np.ones(2)), pm.Normal("means", y.mean(), 10, shape=2)
    pm.Deterministic("lower_mean", means.min())
    pm.Deterministic("upper_mean", means.max())
    pm.NormalMixture("y", w=p, mu=means, sigma=pm.HalfNormal("sd", 10), observed=y)


def ordered_mixture(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 6: three components with ordered means."""
    y = random.normal(np.repeat([-4, 0, 5], [60, 90, 50]), np.repeat([1, 1.2, 1.5], [60, 90, 50]))
    means = pm.Normal("means", np.linspace(y.min(), y.max(), 3), 10, transform=ORDERED)
    p, sd = pm.Dirichlet("p", np.ones(3)), pm.HalfNormal("sd", 10, shape=3)
    pm.NormalMixture("y", w=p, mu=means, sigma=sd, observed=y)


def mixture_ordered_by_potential(random: Generator) -> None:
    """Bayesian Analysis with Python, chapter 6: a Potential keeps the two means in order."""
    y = np.concatenate([random.normal(47, 2.5, 60), random.normal(57.5, 3.5, 240)])
    p, means = pm.Dirichlet("p", np.ones(2)), pm.Normal("means", np.array([0.9, 1]) * y.mean(), 10)
    pm.Potential("order", pt.switch(means[1] - means[0] < 0, -np.inf, 0))
    pm.NormalMixture("y", w=p, mu=means, sigma=pm.HalfNormal("sd", 10), observed=y)


def trolley_ratings(random: Generator) -> None:
    """Statistical Rethinking, chapter 12: ratings from 1 to 7, with three features of a story."""
    x = random.integers(0, 2, (1000, 3))
    score = x @ [-0.7, -0.7, -0.9] + random.logistic(size=1000)
    rating = np.digitize(score, [-2.8, -2.1, -1.6, -0.6, 0.1, 1])
    cuts = pm.Normal("cuts", 0, 1.5, shape=6, transform=ORDERED, initval=np.arange(6) - 2.5)
    phi = pm.math.dot(x, pm.Normal("b", 0, 0.5, shape=3))
    pm.OrderedLogistic("rating", phi, cuts, observed=rating, compute_p=False)


def ordered_education(random: Generator) -> None:
    """Statistical Rethinking, chapter 12: an ordered predictor, whose steps are a simplex."""
    level = random.integers(0, 5, 400)
    rating = np.digitize(-0.2 * level + random.logistic(size=400), [-1.5, -0.3, 0.8])
    kappa = pm.Normal("kappa", 0, 1.5, shape=3, transform=ORDERED, initval=[-1, 0, 1])
    steps = pt.concatenate([pt.zeros(1), pm.Dirichlet("delta", np.full(4, 2))])
    phi = pm.Normal("effect", 0, 1) * pt.cumsum(steps)[level]
    pm.OrderedLogistic("rating", phi, kappa, observed=rating, compute_p=False)


def career_choice(random: Generator) -> None:
    """Statistical Rethinking, chapter 11: three careers, and a slope that must be positive."""
    career = random.choice(3, 500, p=softmax([0.5, 1, 2.5]))
    a, b = pm.Normal("a", 0, 1, shape=2), pm.HalfNormal("b", 0.5)
    scores = pt.stack([a[0] + b, a[1] + 2 * b, 0])
    pm.Categorical("career", pt.special.softmax(scores), observed=career)


def pearson_correlation(random: Generator) -> None:
    """Bayesian Cognitive Modeling, chapter 5: a covariance built by hand, with vague priors."""
    time = [0.8, 1, 0.5, 0.9, 0.7, 0.4, 1.2, 1.4, 0.6, 1.1, 1.3]
    iq = [102, 98, 100, 105, 103, 110, 99, 87, 113, 89, 93]
    mu, r = pm.Normal("mu", 0, tau=0.001, shape=2), pm.Uniform("r", -1, 1)
    sigma = 1 / pt.sqrt(pm.Gamma("precision", 0.001, 0.001, shape=2))
    both = r * sigma[0] * sigma[1]
    cov = pt.stacklists([[sigma[0] ** 2, both], [both, sigma[1] ** 2]])
    pm.MvNormal("x", mu, cov=cov, observed=np.column_stack([time, iq]))


def instrumental_variable(random: Generator) -> None:
    """Statistical Rethinking, chapter 14: wages and schooling with correlated errors."""
    hidden, quarter = random.normal(size=(2, 500))
    school, wage = random.normal(hidden + quarter) / 1.7, random.normal(hidden) / 1.4
    a, b = pm.Normal("a", 0, 0.2, shape=2), pm.Normal("b", 0, 0.5, shape=2)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    mu = pt.stack([a[0] + b[0] * school, a[1] + b[1] * quarter]).T
    pm.MvNormal("y", mu, chol=chol, observed=np.column_stack([wage, school]))


def cafe_waits(random: Generator) -> None:
    """Statistical Rethinking, chapter 14: a correlated intercept and slope for each of 20 cafes."""
    true = random.multivariate_normal([3.5, -1], [[1, -0.35], [-0.35, 0.25]], 20)
    cafe, afternoon = np.repeat(np.arange(20), 10), np.tile([0, 1], 100)
    wait = random.normal(true[cafe, 0] + true[cafe, 1] * afternoon, 0.5)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    mean = pt.stack([pm.Normal("a", 5, 2), pm.Normal("b", -1, 0.5)])
    own = pm.MvNormal("own", mean, chol=chol, shape=(20, 2))
    mu = own[cafe, 0] + own[cafe, 1] * afternoon
    pm.Normal("wait", mu, pm.Exponential("sigma", 1), observed=wait)


MODELS: list[Writer] = [
    rain_tomorrow,
    chimpanzees,
    admissions,
    island_tools,
    robust_line,
    growing_babies,
    three_species,
    books_read,
    smart_drug,
    two_clusters,
    unlabelled_mixture,
    ordered_mixture,
    mixture_ordered_by_potential,
    trolley_ratings,
    ordered_education,
    career_choice,
    pearson_correlation,
    instrumental_variable,
    cafe_waits,
]
