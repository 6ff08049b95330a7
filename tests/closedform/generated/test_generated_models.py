"""Generated models of every kind are solved, and match PyMC's own log density."""

import pytest
from hypothesis import given

from tests.closedform.generated import spellings
from tests.closedform.generated.brute_force import brute_force, gaussian
from tests.closedform.generated.oracle import build, check_moments, seeded, solved


@pytest.mark.parametrize("kind", ["pairs", "networks", "small_scales", "switches", "leftovers"])
def test_small_models_match_brute_force(kind):
    # Brute force over labels and two scalars at once is slow.
    @seeded(5 if kind == "switches" else 10)
    @given(getattr(spellings, kind))
    def check(source):
        model, states, posterior = solved(source)
        assert kind == "leftovers" or posterior.error == 0
        check_moments(posterior, brute_force(model, states))

    check()


@seeded(12)
@given(spellings.gaussians)
def test_gaussian_graphs_match_their_quadratic_log_density(source):
    model, _, posterior = solved(source)
    assert posterior.error == 0
    assert all(posterior[name].exact for name in posterior)
    check_moments(posterior, gaussian(model))


@seeded(8)
@given(spellings.large_scales)
def test_regressions_and_wisharts_pass_the_oracle(source):
    assert solved(source)[2].error == 0


@seeded(4)
@given(spellings.hierarchies)
def test_hierarchies_match_the_textbook_marginal_model(sources):
    full, summed = sources
    check_moments(solved(full)[2], brute_force(build(summed)[0]))
