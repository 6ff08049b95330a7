"""Which of several experiments would teach the most about a share?"""

from functools import partial

import pymc as pm
from numpy.typing import ArrayLike

import closedform as cf
from closedform import checks
from models.columns import Labels

# The model is solved again for each outcome of each experiment, which takes a minute for this many.
MAX_TESTS = 1_000


def build_model(experiments: dict[str, tuple[int, float, float]], a: float, b: float) -> pm.Model:
    """Return the model of a share, and of each experiment's outcome, which is not yet seen."""
    with pm.Model() as model:
        share = pm.Beta("share", a, b)
        for name, (tests, sensitivity, specificity) in experiments.items():
            positive = share * sensitivity + (1 - share) * (1 - specificity)
            pm.Binomial(name, tests, positive)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # Each experiment's number of tests, and how often a test is right about a yes and about a no.
    # What one is worth, in bits, is cf.mutual_information(model, "share", "rapid").
    experiments = {"laboratory": (10, 0.99, 0.99), "rapid": (30, 0.8, 0.9)}

    # What is known of the share so far
    a, b = 2, 8
    return build_model(experiments, a, b)


def experiment_design(
    tests: ArrayLike | None = None,
    sensitivity: ArrayLike | None = None,
    specificity: ArrayLike | None = None,
    names: Labels | None = None,
    *,
    a: float = 2,
    b: float = 8,
) -> pm.Model:
    """Choosing an experiment: share ~ Beta(a, b), and each one's positives ~ Binomial.

    An experiment tests some people at random, with a test that may err. Its worth is the mutual
    information of the share and its number of positives, which is not yet seen. With no data:
    10 laboratory tests that are 99% right, or 30 rapid ones with a sensitivity of 0.8 and a
    specificity of 0.9.

    Parameters
    ----------
    tests : int or array_like
        The number of tests in each experiment.
    sensitivity : float or array_like, optional
        The probability that a true yes tests positive, for all experiments or each. By default 1.
    specificity : float or array_like, optional
        The probability that a true no tests negative, for all experiments or each. By default 1.
    names : array_like, optional
        The experiments' names.
    a : float
        The Beta prior's first parameter, which counts like yeses seen before.
    b : float
        The Beta prior's second parameter, which counts like noes seen before.

    Returns
    -------
    pm.Model
        With `share`, and each experiment's number of positives under its name.
    """
    if checks.none_given(tests, sensitivity, specificity, names):
        tests, sensitivity, specificity = (10, 30), (0.99, 0.8), (0.99, 0.9)
        names = "laboratory", "rapid"
    tests = checks.counts("tests", tests, ndim=1)
    checks.require("tests", tests, tests > 0, "must be at least 1")
    checks.sized("tests", int(tests.sum()), "tests in all", least=1, most=MAX_TESTS)
    accuracies = []
    for name, values in (("sensitivity", sensitivity), ("specificity", specificity)):
        values = checks.probabilities(name, 1 if values is None else values)
        accuracies.append(checks.one_each(name, values, len(tests), "experiment", shared=True))
    if names is None:
        names = [f"experiment_{number}" for number in range(1, len(tests) + 1)]
    # PyMC allows no slash in a variable's name.
    names = checks.distinct("names", [x.replace("/", "_") for x in checks.labels("names", names)])
    checks.one_each("names", names, len(tests), "experiment")
    checks.require("names", names, [x != "share" for x in names], "must differ from the unknown's")
    experiments = dict(zip(names, zip(tests.astype(int), *accuracies, strict=True), strict=True))

    model = build_model(experiments, checks.positive("a", a), checks.positive("b", b))
    model.conclusions = partial(_worth, model, names)
    return model


def _worth(model: pm.Model, names: list[str]) -> list[str]:
    """Return a sentence for each experiment, with the most informative first."""
    bits = {name: cf.mutual_information(model, "share", name) for name in names}
    return [
        f"{name} is expected to give {bits[name]:.3f} bits about share."
        for name in sorted(names, key=lambda name: -bits[name])
    ]
