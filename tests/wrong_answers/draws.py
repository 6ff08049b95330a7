"""Helpers for holding the sampler's draws against a known value."""

import arviz as az
import numpy as np

import closedform as cf


def sampled(model, seed=1):
    """The posterior group of a quiet, seeded run."""
    return cf.sample(model, random_seed=seed, progressbar=False)["posterior"]


def assert_mean(draws, mean, sd):
    """The draws average to `mean` within five standard errors, at the promised ESS of 400."""
    average = np.asarray(draws, dtype=float).mean(axis=(0, 1))
    assert np.all(np.abs(average - mean) <= 5 * sd / np.sqrt(400)), (average, mean)


def assert_share(draws, probability):
    """The share of true draws is `probability`, within the same five standard errors."""
    assert_mean(draws, probability, np.sqrt(probability * (1 - probability)))


def as_chains(**draws):
    """Independent draws, laid out as four chains."""
    chains = {name: x.reshape(4, -1, *x.shape[1:]) for name, x in draws.items()}
    return az.from_dict({"posterior": chains})
