"""Identities and inequalities of information, on generated models."""

import numpy as np
import pytest
from hypothesis import given
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import closedform as cf
from tests.closedform.generated import spellings
from tests.closedform.generated.brute_force import Joint, batched
from tests.closedform.generated.oracle import build, seeded
from tests.closedform.generated.writer import models, positive, real


@models
def discrete_chains(w):
    """x -> y -> z."""
    w.add(f'x = pm.Categorical("x", {w.simplex(3)})')
    for parent, child in ("xy", "yz"):
        table = [w.simplex(3) for _ in range(3)]
        w.add(f'{child} = pm.Categorical("{child}", pt.as_tensor({table})[{parent}])')
    w.observe("Poisson", "1 + z", w.integers(0, 4))


@models
def gaussian_chains(w):
    w.add(f'x = pm.Normal("x", {w.draw(real)}, {w.draw(positive)})')
    for parent, child in ("xy", "yz"):
        w.add(f'{child} = pm.Normal("{child}", {w.draw(positive)} * {parent}, {w.draw(positive)})')
    w.observe("Normal", "z, 2", w.draw(real))


@seeded(12)
@given(discrete_chains | gaussian_chains)
def test_a_markov_chain(source):
    model, _ = build(source)

    def shared(a, b, given=()):
        return cf.mutual_information(model, a, b, given=list(given))

    assert shared("x", "y") == pytest.approx(shared("y", "x"), abs=1e-9)
    assert cf.independent(model, "x", "z", given=["y"])
    # Processing loses information, and by the chain rule exactly this much.
    assert -1e-12 <= shared("x", "z") <= shared("x", "y") + 1e-12
    assert shared("x", "y") - shared("x", "z") == pytest.approx(shared("x", "y", "z"), abs=1e-9)
    # The data speak of z alone, so all that they teach is about z.
    posterior = cf.exact(model)
    after, before = posterior["z"], posterior.prior()["z"]
    if after.discrete:
        gain = stats.entropy(after.pmf(np.arange(3)), before.pmf(np.arange(3)))
    else:
        ratio, distance = after.var() / before.var(), (after.mean() - before.mean()) / before.std()
        gain = (ratio + distance**2 - 1 - np.log(ratio)) / 2
    assert cf.information_gain(model) == pytest.approx(gain / np.log(2), abs=1e-8)


@seeded(10)
@given(spellings.networks)
def test_entropies_match_the_joint_table(source):
    model, states = build(source)
    joint = Joint(model, states)
    log_density, values = joint(np.zeros((1, 0)))
    weights = np.exp(log_density[0] - log_density.max())
    columns = dict(zip(joint.names, (each[0] for each in values), strict=True))

    def entropy(*names):
        rows = np.hstack([columns[name] for name in names])
        cells = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        return stats.entropy(np.bincount(cells, weights), base=2)

    for name in joint.names:
        assert cf.entropy(model, name) == pytest.approx(entropy(name), abs=1e-9)
    expected = entropy("v0") + entropy("total") - entropy("v0", "total")
    assert cf.mutual_information(model, "v0", "total") == pytest.approx(expected, abs=1e-9)


@seeded(16)
@given(spellings.pairs | spellings.small_scales | spellings.switches | spellings.leftovers)
def test_the_gain_is_the_expected_log_likelihood_less_the_log_evidence(source):
    model, _ = build(source)
    posterior = cf.exact(model)
    plain = remove_value_transforms(model)
    draws = posterior.draw(4000, random_seed=0)["posterior"]
    points = [draws[each.name].values[0].astype(each.dtype) for each in plain.value_vars]
    bits = np.zeros(4000)
    if plain.observed_RVs:
        (log_likelihood,) = batched(plain, [plain.observedlogp])(*points)
        bits = (log_likelihood - posterior.log_evidence) / np.log(2)
    gain = cf.information_gain(model)
    assert gain >= -1e-9
    # A mixture's hidden labels would add to the gain, but they are not variables of the model.
    assert gain == pytest.approx(bits.mean(), abs=5 * stats.sem(bits) + 1e-6)
