"""What a generator knows of its model's posterior, and how far `cf.exact` is from that."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from numpy.random import Generator

import closedform as cf


@dataclass
class Truth:
    """The means and the sds of some unknowns by name, and the log evidence."""

    moments: dict[str, tuple[np.ndarray, np.ndarray]]
    log_evidence: float = 0.0


# Declares a random model with about so many scalars to integrate over, and gives its answer.
type Shape = Callable[[Generator, int], Truth]


def errors(shape: Shape, size: int, seed: int) -> tuple[float, float]:
    """Solve one model. Give its largest true error, in sds or nats, and the one that it states."""
    with pm.Model():
        truth = shape(np.random.default_rng(seed), size)
        post = cf.exact()
    # A flat prior withholds `post.log_evidence`, but the parts still know their integrals.
    misses = [abs(sum(part.log_evidence for part in post.solved.parts) - truth.log_evidence)]
    for name, (mean, sd) in truth.moments.items():
        misses.append(np.max(np.abs([post[name].mean() - mean, post[name].std() - sd]) / sd))
    return float(np.max(misses)), post.error
