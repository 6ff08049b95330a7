"""Many discrete unknowns under a few continuous ones, and long sums.

The expected values come from the models with their discrete unknowns summed out by hand, on grids.
"""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf

CLOSE = {"rel": 1e-4, "abs": 1e-5}


def grid(*ranges, points=48):
    """Gauss-Legendre nodes for each range, as flat columns, and the logs of their weights."""
    x, w = np.polynomial.legendre.leggauss(points)
    nodes = np.meshgrid(*[low + (high - low) * (x + 1) / 2 for low, high in ranges])
    weights = np.meshgrid(*[(high - low) * w / 2 for low, high in ranges])
    return *(x.reshape(-1, 1) for x in nodes), np.log(weights).sum(axis=0).ravel()


def weigh(posterior, logs):
    assert posterior.log_evidence == approx(special.logsumexp(logs), abs=1e-4)
    return special.softmax(logs)


def test_exam_guessers():
    scores = np.random.default_rng(0).binomial(40, [0.5] * 20 + [0.75] * 40)
    with pm.Model() as model:
        knows = pm.Bernoulli("knows", 0.5, shape=60)
        skill = pm.Uniform("skill", 0.5, 1)
        pm.Binomial("score", 40, pm.math.switch(knows, skill, 0.5), observed=scores)
        pm.Deterministic("both", knows[0] & knows[20])
        pm.Deterministic("guesses", 1 - knows)
    posterior = cf.exact(model)
    x, logs = grid((0.6, 0.9))
    yes, no = stats.binom.pmf(scores, 40, x) / 2, stats.binom.pmf(scores, 40, 0.5) / 2
    weights, chance = weigh(posterior, logs + np.log(2) + np.log(yes + no).sum(1)), yes / (yes + no)
    assert posterior.method == "quadrature + variable elimination"
    assert posterior["skill"].mean() == approx(weights @ x[:, 0], **CLOSE)
    assert posterior["knows"].mean() == approx(weights @ chance, **CLOSE)
    assert posterior["guesses"].mean() == approx(1 - weights @ chance, **CLOSE)
    assert posterior["both"].pmf(1) == approx(weights @ (chance[:, 0] * chance[:, 20]), **CLOSE)
    again = chance * stats.binom.pmf(25, 40, x) + (1 - chance) * stats.binom.pmf(25, 40, 0.5)
    assert posterior.predictive("score").pmf(25) == approx(weights @ again, **CLOSE)
    draws = posterior.draw(4000, random_seed=0)["posterior"]["knows"].values[0]
    assert draws.mean(axis=0) == approx(weights @ chance, abs=0.035)
    assert "knows" in posterior.explain()
    assert pickle.loads(pickle.dumps(posterior))["knows"].mean() == approx(
        weights @ chance, **CLOSE
    )

    # At the joint mode, the skill is the success rate of all who score above some threshold.
    def height(rate):
        return np.maximum(*stats.binom.logpmf(scores, 40, [[rate], [0.5]])).sum()

    best = max((scores[scores >= k].mean() / 40 for k in np.unique(scores)), key=height)
    estimates = cf.estimates(model)
    assert (estimates.map["skill"], estimates.ml["skill"]) == approx((best, best), rel=1e-5)


def test_a_zero_inflated_regression():
    rng = np.random.default_rng(1)
    x = rng.normal(size=80)
    y = rng.poisson(np.exp(1 + 0.5 * x)) * (rng.random(80) < 0.7)
    with pm.Model():
        share, a, b = pm.Beta("share", 1, 1), pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        present = pm.Bernoulli("present", share, shape=80)
        pm.Poisson("y", present * pt.exp(a + b * x), observed=y)
        posterior = cf.exact()
    share, a, b, logs = grid((0.3, 1), (0.3, 1.7), (-0.3, 1.3), points=36)
    yes = share * stats.poisson.pmf(y, np.exp(a + b * x))
    either = yes + (1 - share) * (y == 0)
    prior = stats.norm.logpdf([a, b], 0, 2).sum(axis=0)[:, 0]
    weights = weigh(posterior, logs + prior + np.log(either).sum(axis=1))
    assert posterior["b"].mean() == approx(weights @ b[:, 0], **CLOSE)
    assert posterior["present"].mean() == approx(weights @ (yes / either), **CLOSE)


def test_randomised_response():
    with pm.Model() as model:
        p = pm.Uniform("p", 0, 1)
        cheats = pm.Bernoulli("cheats", p, shape=100)
        honest, heads = (pm.Bernoulli(name, 0.5, shape=100) for name in ("honest", "heads"))
        says_yes = honest * cheats + (1 - honest) * heads
        pm.Binomial("yes", 100, pm.Deterministic("share", says_yes.sum() / 100), observed=35)
    posterior = cf.exact(model)
    p, logs = grid((0, 1))
    count = np.arange(101)
    joint = stats.binom.pmf(count, 100, p / 2 + 0.25) * stats.binom.pmf(35, 100, count / 100)
    weights = weigh(posterior, logs + np.log(joint.sum(axis=1)))
    assert posterior["p"].mean() == approx(weights @ p[:, 0], **CLOSE)
    assert posterior["share"].exact
    assert posterior["share"].pmf(0.35) == approx(weights @ (joint[:, 35] / joint.sum(1)), **CLOSE)


def test_a_mixture_with_explicit_labels_keeps_both_labellings():
    y = np.random.default_rng(2).normal([-2] * 15 + [2] * 25)
    with pm.Model():
        mu = pm.Normal("mu", 0, 3, shape=2)
        pm.Normal("y", mu[pm.Categorical("z", [0.48, 0.52], shape=40)], 1, observed=y)
        posterior = cf.exact()
    first, second, logs = grid((-4, 4), (-4, 4), points=120)
    one = 0.52 * stats.norm.pdf(y, second)
    either = one + 0.48 * stats.norm.pdf(y, first)
    prior = stats.norm.logpdf([first, second], 0, 3).sum(axis=0)[:, 0]
    weights = weigh(posterior, logs + prior + np.log(either).sum(axis=1))
    assert posterior["z"].mean() == approx(weights @ (one / either), **CLOSE)


def chain_in_a_loop(table, steps):
    states = [pm.Bernoulli("s0", 0.5)]
    for time in range(1, steps):
        states.append(pm.Categorical(f"s{time}", table[states[-1]]))
    return states


def chain_as_a_vector(table, steps):
    states = pm.Bernoulli("s", 0.5, shape=steps)
    pm.Potential("moves", pt.log(2 * table[states[:-1], states[1:]]).sum())
    return states


def chain_by_logp(table, steps):
    states = pm.Bernoulli("s", 0.5, shape=steps)
    moves = pm.logp(pm.Categorical.dist(table[states[:-1]]), states[1:])
    pm.Potential("moves", moves.sum() + (steps - 1) * np.log(2.0))
    return states


@pytest.mark.parametrize("chain", [chain_in_a_loop, chain_as_a_vector, chain_by_logp])
def test_a_hidden_markov_model(chain):
    rng = np.random.default_rng(3)
    y = rng.normal(2 * ((rng.random(40) < 0.15).cumsum() % 2))
    with pm.Model():
        stay, level = pm.Beta("stay", 4, 2), pm.Gamma("level", 8, 4)
        states = chain(pt.stack([[stay, 1 - stay], [1 - stay, stay]]), 40)
        if isinstance(states, list):
            for time, state in enumerate(states):
                pm.Normal(f"y{time}", level * state, 1, observed=y[time])
        else:
            pm.Normal("y", level * states, 1, observed=y)
        pm.Deterministic("last", states[-1])
        posterior = cf.exact()
    stay, level, logs = grid((0, 1), (0, 5))
    logs += (stats.beta.logpdf(stay, 4, 2) + stats.gamma.logpdf(level, 8, 0, 1 / 4))[:, 0]
    belief = np.full((len(logs), 2), 0.5)
    for value in y:
        belief = (stay * belief + (1 - stay) * belief[:, ::-1]) * stats.norm.pdf(
            value, level * [0, 1]
        )
    weights = weigh(posterior, logs + np.log(belief.sum(axis=1)))
    assert posterior["stay"].mean() == approx(weights @ stay[:, 0], **CLOSE)
    assert posterior["last"].mean() == approx(weights @ (belief[:, 1] / belief.sum(1)), **CLOSE)


def test_a_hidden_markov_model_with_unknown_transitions_and_emissions():
    rng = np.random.default_rng(6)
    y = ((rng.random(60) < 0.1).cumsum() + (rng.random(60) < 0.1)) % 2
    with pm.Model():
        moves, shows = (pm.Dirichlet(x, [[6, 2], [2, 6]]) for x in ("moves", "shows"))
        states = pm.Categorical("s", [0.5, 0.5], shape=60)
        pm.Potential("chain", pt.log(2 * moves[states[:-1], states[1:]]).sum())
        pm.Categorical("y", shows[states], observed=y)
        posterior = cf.exact()
    *keeps, logs = grid(*[(0, 1)] * 4, points=22)
    logs += stats.beta.logpdf(keeps, 6, 2).sum(axis=0)[:, 0]
    stay, true = np.hstack(keeps[:2]), np.hstack(keeps[2:])
    belief = np.full(stay.shape, 0.5)
    for time, value in enumerate(y):
        moved = belief * stay + (belief * (1 - stay))[:, ::-1] if time else belief
        belief = moved * np.where(np.arange(2) == value, true, 1 - true)
    logs += np.log(belief.sum(axis=1))
    weights, allowed = special.softmax(logs), 3 * posterior.error
    assert posterior.log_evidence == approx(special.logsumexp(logs), abs=allowed)
    assert posterior["shows"].mean().diagonal() == approx(weights @ true, abs=0.1 * allowed)
    last = weights @ (belief[:, 1] / belief.sum(axis=1))
    assert posterior["s"].mean()[-1] == approx(last, abs=0.5 * allowed)


def test_pairs_of_indicators_written_in_a_loop():
    y = np.random.default_rng(7).normal(1, 1, (12, 2))
    with pm.Model():
        level = pm.Normal("level")
        for row, pair in enumerate(y):
            on = pt.stack([pm.Bernoulli(f"a{row}", 0.3), pm.Bernoulli(f"b{row}", 0.6)])
            pm.Normal(f"y{row}", level * on, observed=pair)
        posterior = cf.exact()
    level, logs = grid((-6, 6), points=200)
    p, y = np.tile([0.3, 0.6], 12), y.ravel()
    either = p * stats.norm.pdf(y, level) + (1 - p) * stats.norm.pdf(y)
    weigh(posterior, logs + stats.norm.logpdf(level[:, 0]) + np.log(either).sum(axis=1))


def test_a_count_under_an_unknown_rate():
    with pm.Model():
        pm.Binomial("seen", pm.Poisson("n", pm.Gamma("rate", 3, 0.1)), 0.25, observed=7)
        posterior = cf.exact()
    # Thinning makes the seen and the unseen independent Poissons.
    assert posterior.log_evidence == approx(stats.nbinom.logpmf(7, 3, 0.1 / 0.35), abs=1e-5)
    assert posterior["rate"].mean() == approx(10 / 0.35, **CLOSE)
    unseen = stats.nbinom(10, 0.35 / 1.1)
    assert posterior["n"].pmf(7 + np.arange(80)) == approx(unseen.pmf(np.arange(80)), **CLOSE)
    assert posterior["n"].std() == approx(unseen.std(), **CLOSE)
    assert posterior["n"].support()[1] == np.inf


def test_a_count_far_beyond_its_data_under_a_heavy_tailed_rate():
    with pm.Model():
        pm.Binomial("seen", pm.Poisson("n", pm.HalfCauchy("rate", 50)), 0.02, observed=4)
        posterior = cf.exact()
    rate, logs = grid((0, 2000), points=200)
    prior = stats.halfcauchy.logpdf(rate, 0, 50)
    weights = weigh(posterior, logs + (prior + stats.poisson.logpmf(4, 0.02 * rate))[:, 0])
    assert posterior["n"].mean() == approx(4 + 0.98 * weights @ rate[:, 0], **CLOSE)


def test_a_count_in_units_of_unknown_size():
    with pm.Model():
        n = pm.Poisson("n", pm.Gamma("rate", 6, 1))
        pm.Normal("y", pm.Uniform("size", 0, 2) * n, 2, observed=9)
        posterior = cf.exact()
    size, logs = grid((0, 2), points=100)
    n = np.arange(100)
    joint = logs[:, None] + stats.nbinom.logpmf(n, 6, 0.5) + stats.norm.logpdf(9, size * n, 2)
    weights = weigh(posterior, joint - np.log(2))
    assert posterior["n"].pmf(n) == approx(weights.sum(axis=0), **CLOSE)


def test_information_in_a_chain_under_an_unknown_chance():
    with pm.Model() as model:
        stay = pm.Beta("stay", 3, 1)
        states = chain_in_a_loop(pt.stack([[stay, 1 - stay], [1 - stay, stay]]), 30)
        pm.Bernoulli("y", 0.25 + states[-1] / 2, observed=1)
    # The last state is a fair coin whatever `stay` is, so the data say nothing about it.
    same = 3 / 5 + 1 / 10
    assert cf.information_gain(model) == approx(1 - stats.entropy([1, 3], base=2), **CLOSE)
    assert cf.exact(model).joint("s27", "s29").values.trace() == approx(same, **CLOSE)


def test_counts_measured_with_noise():
    y = np.array([3.2, 7.9, 5.1, -0.4])
    with pm.Model():
        pm.Normal("y", pm.Poisson("n", pm.LogNormal("rate", 1, 1), shape=4), 1.5, observed=y)
        posterior = cf.exact()
    rate, logs = grid((0, 20), points=100)
    n = np.arange(40)[:, None]
    each = stats.poisson.pmf(n.T, rate) @ stats.norm.pdf(y, n, 1.5)
    weigh(posterior, logs + stats.lognorm.logpdf(rate[:, 0], 1, 0, np.e) + np.log(each).sum(axis=1))


def test_a_second_peak_of_a_count_far_beyond_the_first_list():
    with pm.Model():
        n = pm.Poisson("n", pm.Exponential("rate", 0.02))
        pm.Bernoulli("y", pt.switch((n < 3) | (n > 300), 0.9, 1e-20), observed=1)
        posterior = cf.exact()
    prior = stats.geom(1 / 51, loc=-1)
    assert posterior["n"].sf(300) == approx(prior.sf(300) / (prior.sf(300) + prior.cdf(2)), **CLOSE)


def test_a_count_whose_reach_cannot_be_proved_is_refused():
    with pm.Model():
        pm.Normal("y", pt.sin(pm.Poisson("n", pm.Gamma("rate", 2, 1))), 0.1, observed=0.3)
        with pytest.raises(cf.NoClosedForm, match="'n' has no upper end.*'y'"):
            cf.exact()


@pytest.mark.parametrize(
    "add",
    [
        pt.sum,
        lambda z: z @ np.ones(80),
        lambda z: 80 * z.mean(),
        lambda z: sum(z[i] for i in range(80)),
    ],
)
def test_a_sum_of_80_indicators(add):
    p = np.linspace(0.1, 0.6, 80)
    with pm.Model():
        pm.Normal("y", add(pm.Bernoulli("z", p, shape=80)), 2, observed=20.5)
        posterior = cf.exact(audit=True)
    likelihood = stats.norm.pdf(20.5, np.arange(81), 2)
    evidence = stats.poisson_binom(p).pmf(np.arange(81)) @ likelihood
    first = p[0] * stats.poisson_binom(p[1:]).pmf(np.arange(80)) @ likelihood[1:]
    assert (posterior.error, posterior.log_evidence) == approx((0, np.log(evidence)))
    assert posterior["z"].mean()[0] == approx(first / evidence)


def test_an_observed_sum_of_dice():
    with pm.Model() as model:
        dice = [pm.DiscreteUniform(f"die {i}", 1, 6) for i in range(20)]
        pm.DiracDelta("total", sum(dice[:-1]) - dice[-1], observed=90)
        pm.Deterministic("sixes", pt.eq(pt.stack(dice), 6).sum())
    posterior = cf.exact(model, audit=True)
    ways = np.polynomial.polynomial.polypow([0, 1, 1, 1, 1, 1, 1], 19)
    assert posterior.log_evidence == approx(np.log(ways[91:97].sum() / 6**20))
    assert posterior["die 19"].pmf(range(1, 7)) == approx(ways[91:97] / ways[91:97].sum())
    assert posterior["sixes"].exact
    assert posterior["sixes"].mean() == approx(sum(posterior[x.name].pmf(6) for x in dice))
    draws = posterior.draw(50, random_seed=0)["posterior"]
    assert np.all(sum(draws[x.name] for x in dice[:-1]) - draws["die 19"] == 90)
    assert "die" in posterior.explain()
    assert "not identified" in cf.estimates(model).reasons["map"]["die 0"]


def test_a_sum_as_the_parent_of_an_unknown():
    with pm.Model():
        eggs = pm.Bernoulli("eggs", 0.3, shape=(2, 40)).sum(axis=1)
        pm.Normal("y", pm.Binomial("chicks", eggs, 0.5), 1, observed=[4, 9])
        posterior = cf.exact(audit=True)
    chicks = np.arange(41)[:, None]
    joint = stats.binom.pmf(chicks, 40, 0.15) * stats.norm.pdf([4, 9], chicks)
    assert posterior["chicks"].pmf(chicks) == approx(joint / joint.sum(axis=0))


@pytest.mark.parametrize("levels", [[0, 0, 0.6], [0, 1, 0]])
def test_a_change_point_among_1200_observations(levels):
    """With a bump in the middle, its two edges compete, and the means have two separate peaks."""
    y = np.random.default_rng(4).normal(np.repeat(levels, 400))
    y = (y + y[::-1]) / 2 if levels[1] else y
    with pm.Model():
        mu, precision = pm.Normal("mu", 0, 10, shape=2), pm.Gamma("precision", 1, 1)
        day = pm.DiscreteUniform("day", 0, 1199)
        pm.Normal("y", pt.switch(day >= np.arange(1200), mu[0], mu[1]), tau=precision, observed=y)
        posterior = cf.exact()
    tau, logs = grid((0.5, 2.2), points=100)
    counts = np.array([np.arange(1, 1201), np.arange(1199, -1, -1)])[:, None]
    sums = np.array([y.cumsum(), y.sum() - y.cumsum()])[:, None]
    sharpness = 0.01 + counts * tau
    joint = 0.5 * ((tau * sums) ** 2 / sharpness + np.log(0.01 / sharpness)).sum(axis=0)
    joint += 600 * np.log(tau / (2 * np.pi)) - tau * (y @ y / 2 + 1) - np.log(1200)
    weights = weigh(posterior, joint + logs[:, None])
    assert posterior["day"].pmf(np.arange(1200)) == approx(weights.sum(axis=0), **CLOSE)
    means = (weights * tau * sums / sharpness).sum(axis=(1, 2))
    assert posterior["mu"].mean() == approx(means, rel=1e-3, abs=1e-4)


def test_a_jump_that_only_one_state_of_the_indicators_has():
    y = np.random.default_rng(5).uniform(0, [1] * 25 + [4] * 5)
    with pm.Model():
        top = pt.switch(pm.Bernoulli("narrow", 0.8, shape=30), pm.Uniform("top", 0.5, 4), 4)
        pm.Uniform("y", 0, top, observed=y)
        posterior = cf.exact()
    edges = np.unique([0.5, *y[y > 0.5], 4])
    pieces = [grid(ends, points=30) for ends in zip(edges[:-1], edges[1:], strict=True)]
    top, logs = map(np.concatenate, zip(*pieces, strict=True))
    weights = weigh(
        posterior, logs - np.log(3.5) + np.log(0.8 * (y <= top) / top + 0.05).sum(axis=1)
    )
    assert posterior["top"].mean() == approx(weights @ top[:, 0], **CLOSE)


def test_an_index_that_a_label_can_put_out_of_range_is_refused():
    with pm.Model():
        mu = pm.Normal("mu", shape=2)
        pm.Normal("y", mu[pm.DiscreteUniform("z", 0, 2, shape=30)], observed=np.zeros(30))
        with pytest.raises(cf.NoClosedForm):
            cf.exact()
