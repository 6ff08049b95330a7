"""A generated model of every kind, sampled and held against its exact posterior."""

import pytest
from hypothesis import given

import closedform as cf
from tests.closedform.generated import spellings
from tests.closedform.generated.oracle import build, seeded

KINDS = ["pairs", "networks", "gaussians", "small_scales", "large_scales", "switches", "leftovers"]


@pytest.mark.parametrize("kind", [*KINDS, "hierarchies"])
def test_the_sampler_agrees(kind):
    @seeded(1)
    @given(getattr(spellings, kind))
    def check(source):
        model, _ = build(source[0] if kind == "hierarchies" else source)
        result = cf.compare(model, random_seed=0, progressbar=False)
        assert result.verdict == "agree", result

    check()
