"""Whether two models have the same posterior, however they are spelled."""

from argparse import Namespace

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf
from gallery.cli.analysis import analyse
from gallery.cli.marking.entry import Entry
from gallery.cli.marking.feedback import mark

X, Y = np.array([0.0, 1, 2, 3]), np.array([0.9, 2.2, 2.8, 4.3])
SCOPE = {"np": np, "pm": pm, "X": X, "Y": Y} | {
    n: getattr(pm, n) for n in dir(pm) if n[0].isupper()
}

COIN = "Binomial('k', 10, Beta('p', 1, 1), observed=3)"
MEAN = "Normal('y', Normal('mu', 0, 10), 0.5, observed=Y)"
LINE = "Normal('y', Normal('a', 0, 5) + Normal('b', 0, 2) * X, 1, observed=Y)"
SPREAD = "Normal('y', 2, InverseGamma('variance', 3, 2) ** 0.5, observed=Y)"
GROUPS = "Normal('y', Normal('theta', Normal('mu', 0, 5), 2, shape=4), 1, observed=Y)"
OFFSETS = (
    "Normal('y', Deterministic('theta', Normal('mu', 0, 5) + 2 * Normal('z', shape=4)), observed=Y)"
)
PAIR = "MvNormal('x', [0, 0], [[1, 0.5], [0.5, 1]])"
RARE = "Bernoulli('test', pm.math.switch(Bernoulli('ill', 1e-6), 0.9, 0.1), observed=1)"
DIE = "Multinomial('n', 6, Dirichlet('t', [1, 1, 1], dims='face'), observed=[1, 2, 3])"
FACES = "model.add_coord('face', list('abc')); "

CASES = [
    (COIN, "Bernoulli('y', Uniform('bias', 0, 1), observed=[1] * 3 + [0] * 7)", []),
    (COIN, "Binomial('tails', 10, 1 - Beta('p', 1, 1, shape=1), observed=[7])", []),
    (COIN, COIN + "; Bernoulli('next', model['p'])", []),
    (COIN, "p = Uniform('p'); Potential('k', 3 * p.log() + 7 * (1 - p).log())", []),
    (COIN, "Binomial('k', 10, Deterministic('p', pm.math.sigmoid(Logistic('x'))), observed=3)", []),
    (
        COIN,
        "t = Dirichlet('t', [1, 1]); Binomial('k', 10, Deterministic('p', t[0]), observed=3)",
        [],
    ),
    (COIN, COIN.replace("Beta('p', 1, 1)", "Uniform('p', 0, 0.9)"), ["prior"]),
    (COIN.replace("Beta('p', 1, 1)", "Uniform('p', 0, 0.9)"), COIN, ["prior"]),
    (COIN, COIN.replace("Beta('p', 1, 1)", "Beta('q', 1, 1.01)"), ["prior"]),
    (COIN, COIN.replace("10", "11"), ["data"]),
    (COIN, "Beta('p', 1, 1)", ["data"]),
    (COIN, "Binomial('k', 6, Beta('p', 2, 4), observed=2)", []),
    (COIN, "Beta('p', 4, 8); Binomial('k', 10, 0.5, observed=3)", ["data"]),
    (COIN, "Beta('p', 4, 8); Binomial('k', 10, Beta('q', 1, 1), observed=3)", ["data"]),
    (COIN, "Binomial('k', 10, 0.5, observed=3)", ["model"]),
    (COIN, "Binomial('k', 10, Categorical('c', [0.5, 0.5]) / 2, observed=3)", ["model"]),
    (COIN, COIN.replace("1, 1", "Gamma('a', 2, 1), 1"), ["model"]),
    (
        "Binomial('k', 10**7, Beta('p', 1, 1), observed=4 * 10**6)",
        "Binomial('k', 10**7, Beta('p', 1, 1), observed=4 * 10**6 + 1)",
        ["data"],
    ),
    (MEAN, "Normal('obs', Normal('m', 0, tau=0.01), tau=4, observed=Y[::-1])", []),
    (MEAN, "Normal('mean', Normal('mu', 0, 10), 0.25, observed=Y.mean())", []),
    (MEAN, MEAN.replace("0, 10", "0, 100"), ["prior"]),
    (MEAN, MEAN.replace("0.5", "0.25"), ["data"]),
    (MEAN, MEAN.replace("0, 10", "1, 10").replace("=Y", "=Y[1:]"), ["prior", "data"]),
    (LINE, "Normal('y', Normal('slope', 0, 2) * X + Normal('level', 0, 5), 1, observed=Y)", []),
    (LINE, "w = Normal('w', 0, [2, 5]); Normal('y', w[1] + w[0] * X, 1, observed=Y)", []),
    (LINE, "Normal('y', Normal('b', 0, 5) + Normal('a', 0, 2) * X, observed=Y)", ["prior", "data"]),
    (SPREAD, "Normal('y', 2, tau=Gamma('tau', 3, 2), observed=Y)", []),
    (SPREAD, "Normal('y', 2, InverseGamma('sd', 3, 2), observed=Y)", ["data"]),
    (GROUPS, OFFSETS, []),
    (OFFSETS, GROUPS, []),
    (GROUPS, OFFSETS.replace("2 *", "3 *"), ["prior"]),
    (PAIR, PAIR.replace("0.5", "-0.5"), ["prior"]),
    (PAIR, "a = Normal('a'); Normal('b', a / 2, 0.75**0.5)", []),
    (
        "Normal('y', pm.math.switch(Bernoulli('z', 0.5), 200.0, 40.0), 100, observed=90)",
        "Normal('y', pm.math.switch(Bernoulli('z', 0.5), 100, 20) * 2, 100, observed=90)",
        [],
    ),
    (RARE, RARE.replace("1e-6", "1e-5"), ["prior"]),
    (FACES + DIE, FACES.replace("abc", "cba") + DIE.replace("1, 2, 3", "3, 2, 1"), []),
    (FACES + DIE, FACES + DIE.replace("1, 2, 3", "3, 2, 1"), ["data"]),
]


def solved(code, claim=None):
    with pm.Model() as model:
        exec(code, SCOPE | {"model": model})
    options = Namespace(method="both", seed=1, json=True, ci_prob=0.89, ci_kind="eti")
    analysis = analyse(model, options, claim, spare_sampler=True)
    return Entry.of("model", analysis), analysis.on_claim


def marked(solution, student, expected_claim=None, claim=None):
    return mark(*solved(student, claim), solved(solution, expected_claim)[0])


@pytest.mark.parametrize(("solution", "student", "differs"), CASES)
def test_models_are_the_same_just_when_their_posteriors_are(solution, student, differs):
    given = marked(solution, student)
    assert (given.verdict, given.differs) == ("disagree" if differs else "agree", differs)


@pytest.fixture
def no_exact_answer(replace_call):
    """Make the library refuse every model, and "sample" it by exact draws, which is quicker."""
    exact = cf.exact

    def refuse(*_, **__):
        raise cf.NoClosedForm("it is too hard")

    replace_call("exact", refuse)
    replace_call("sample", lambda model, **_: exact(model).draw(2000, random_seed=0))


@pytest.mark.parametrize(
    ("student", "verdict"),
    [
        (OFFSETS, "agree"),
        (GROUPS.replace("0, 5", "0, 5.1"), "disagree"),
        ("Normal('y', Normal('mu', 0, 5), 5**0.5, observed=Y)", "inconclusive"),
    ],
)
def test_no_exact_answer_is_needed(no_exact_answer, student, verdict):
    assert marked(GROUPS, student).verdict == verdict


def test_a_claim_follows_its_variable_to_another_name_or_scale():
    shape, scale = 3 + 4 / 2, 2 + ((Y - 2) ** 2).sum() / 2
    precision = "Normal('y', 2, tau=Gamma('tau', 3, 2), observed=Y)"
    expected = {"variance": stats.invgamma(shape, scale=scale)}
    given = marked(SPREAD, precision, expected, {"tau": stats.gamma(shape, scale=1 / scale)})
    assert given.verdict == "agree"
    means = {"variance": round(scale / (shape - 1), 3)}, {"tau": round(shape / scale, 3)}
    assert marked(SPREAD, precision, *means).differs == ["no answer"]


@pytest.mark.parametrize(
    ("definition", "claim", "differs"),
    [
        ("Deterministic('t', 1 - p)", {"t": stats.beta(8, 4)}, []),
        ("Deterministic('q', 1 * p)", {"q": stats.beta(4, 8)}, ["no answer"]),
    ],
)
def test_a_claimed_deterministic_is_known_by_its_values(definition, claim, differs):
    model = COIN + "; p = model['p']; "
    solution = model + "Deterministic('q', 1 - p)"
    given = marked(solution, model + definition, {"q": stats.beta(8, 4)}, claim)
    assert given.differs == differs


def test_the_probability_of_a_yes_answers_for_its_distribution():
    test = RARE.replace("1e-6", "0.1")
    assert marked(test, test, {"ill": {0: 0.5, 1: 0.5}}, {"ill": 0.5}).verdict == "agree"


def test_marginals_do_not_answer_for_a_covariance():
    joint = {"x": stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])}
    assert marked(PAIR, PAIR, joint, joint).verdict == "agree"
    assert "covariance of x[0]" in marked(PAIR, PAIR, joint, {"x": stats.norm([0, 0], 1)}).reason


def test_a_transform_that_narrows_the_support_changes_the_prior(replace_call):
    draws = np.sort(np.random.default_rng(0).normal(size=(4, 500, 2)))
    replace_call("sample", lambda *_, **__: az.from_dict({"posterior": {"x": draws}}))
    ordered = "Normal('x', shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])"
    assert marked("Normal('x', shape=2)", ordered).differs == ["prior"]
    assert marked(ordered, ordered).verdict == "agree"
