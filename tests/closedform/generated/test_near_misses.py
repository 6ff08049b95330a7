"""A model that only looks conjugate is refused, or answered rightly."""

import pytest
from hypothesis import given

import closedform as cf
from tests.closedform.generated.brute_force import brute_force
from tests.closedform.generated.near_misses import TRAPS, distorted
from tests.closedform.generated.oracle import build, check_moments, check_oracle, log_joint, seeded

pytestmark = pytest.mark.filterwarnings("ignore:No safe default transform")


def check_refused_or_right(source):
    model, states = build(source)
    try:
        posterior = cf.exact(model)
    except cf.NoClosedForm as refusal:
        assert any(f"'{name}'" in refusal.reason for name in model.named_vars), refusal.reason
        return
    check_moments(posterior, brute_force(model, states))
    check_oracle(log_joint(model), posterior)


@seeded(30)
@given(distorted)
def test_a_distorted_parameter_is_refused_or_right(source):
    check_refused_or_right(source)


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_is_refused_or_right(trap):
    check_refused_or_right(TRAPS[trap])
