"""Posterior draws from any PyMC model."""

from closedform.sampling.run import sample

__all__ = ["sample"]
