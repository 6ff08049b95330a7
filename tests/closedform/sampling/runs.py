"""Shared by the sampler's tests."""

import warnings

import pymc as pm

import closedform as cf
from closedform.sampling import SamplingWarning


def built(write, *arguments):
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):
        write(*arguments)
    return model


def sampled(model, random_seed=1, **options):
    """Draws that came without a warning."""
    with warnings.catch_warnings(action="error", category=SamplingWarning):
        return cf.sample(model, random_seed=random_seed, progressbar=False, **options)


def assert_agrees(model, how):
    """The draws follow the exact posterior, and were made in the way that `how` names."""
    tree = sampled(model, min_ess=1500)
    assert how in tree.attrs["method"]
    comparison = cf.compare(model, tree)
    assert comparison.verdict == "agree", comparison.reason
    return tree
