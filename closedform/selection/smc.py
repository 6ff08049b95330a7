"""The evidence of a model that has no exact answer, by PyMC's sequential Monte Carlo (SMC).

With moves that do not depend on its own particles, a run of SMC estimates the evidence without
bias (Del Moral, Doucet and Jasra, 2006), so the spread of several runs shows the whole error.
PyMC fits each move to the particles that it moves, which biases all runs alike, and by more than
their spread beyond some 10 unknowns. Here a first run fits the moves for all the others.
"""

import numpy as np
import pymc as pm
from pymc.smc.kernels import IMH
from scipy import optimize, special, stats

from closedform.selection.flattened import NAME, flatten

RUNS = 8
PARTICLES = 2000
METHOD = f"SMC, {RUNS} runs of {PARTICLES:,} particles"
# If the runs' logs have a larger sd, their average rests on rare high runs, which may be lacking.
LARGEST_SPREAD = 0.75
# Each stage halves the effective number of particles, so a run this long is not converging.
MOST_STAGES = 500
# An sd from few runs can be too small. This widens it so that 2 errors cover 95%, by Student's t.
FEW_RUNS = float(stats.t.ppf(0.975, RUNS - 1) / 2)
# A lower bound may exceed the estimate by this many errors, and by this much for its own noise.
FLOOR_ERRORS, FLOOR_MARGIN = 4, 0.05


class _Kernel(IMH):
    """PyMC's independent Metropolis-Hastings kernel, with proposals from its first run only.

    `beta` is PyMC's name for the power to which the likelihood is raised at the current stage.
    """

    def __init__(self, model: pm.Model) -> None:
        super().__init__(draws=PARTICLES, model=model, random_seed=0)
        self.proposals: dict[float, object] = {}
        self.fitting = True

    def update_beta_and_weights(self) -> None:
        """Raise the power until the weights halve the effective number of particles.

        PyMC's own search takes no step below 1e-6, which is far too long under a vague prior.
        """
        possible = np.isfinite(self.likelihood_logp)
        log_likelihoods = self.likelihood_logp[possible]

        def surplus(log_step: float) -> float:
            weights = special.softmax(np.exp(log_step) * log_likelihoods)
            return 1 / np.sum(weights**2) - len(weights) / 2

        step = remaining = 1 - self.beta
        if surplus(np.log(remaining)) < 0:
            # Over a step this short, no two weights differ by more than a tenth.
            shortest = np.log(0.1) - np.log(np.ptp(log_likelihoods))
            step = np.exp(optimize.brentq(surplus, shortest, np.log(remaining), xtol=1e-3))
        log_weights = np.where(possible, step * self.likelihood_logp, -np.inf)
        self.beta: float = 1.0 if step >= remaining else self.beta + step
        self.weights = special.softmax(log_weights)
        self.log_marginal_likelihood += special.logsumexp(log_weights) - np.log(self.draws)

    def tune(self) -> None:
        """Take the Gaussian that the first run fitted at the nearest power of the likelihood."""
        # A run may need a move where the first run, in a single stage, needed none.
        if self.fitting or not self.proposals:
            self.proposals[self.beta] = _gaussian_like(self.tempered_posterior)
        nearest = min(self.proposals, key=lambda power: abs(np.log(power) - np.log(self.beta)))
        self.proposal_dist = self.proposals[nearest]


def log_evidence(model: pm.Model, random_seed: int | None) -> tuple[float, float]:
    """The estimated log evidence and its standard error.

    Raises `ValueError` where the runs are too poor for that error to be trusted.
    """
    # Imported here, since an exact evidence needs neither Numba nor nutpie.
    from closedform.sampling.backend.compiler import compiling
    from closedform.selection.floor import log_evidence_floor

    generator = np.random.default_rng(random_seed)
    with compiling():
        flat, particles = flatten(model, (RUNS + 1) * PARTICLES, generator)
        pilot, *starts = np.split(particles, RUNS + 1)
        kernel = _Kernel(flat)
        _run(kernel, pilot, generator)
    kernel.fitting = False
    logs, least_variances = np.transpose([_run(kernel, start, generator) for start in starts])
    # A run estimates the evidence, not its logarithm, so that is what is averaged.
    log = float(special.logsumexp(logs) - np.log(RUNS))
    spread = max(np.exp(logs - log).std(ddof=1), logs.std(ddof=1), least_variances.mean() ** 0.5)
    if spread > LARGEST_SPREAD:
        raise _unreliable(f"its runs differ by up to {np.ptp(logs):.2g} in the log evidence")
    error = float(FEW_RUNS * spread / np.sqrt(RUNS))
    if (floor := log_evidence_floor(model, generator)) > log + FLOOR_ERRORS * error + FLOOR_MARGIN:
        raise _unreliable(
            f"it gives {log:.2f} for the log evidence, but missed a part of the posterior that "
            f"makes it at least {floor:.2f}"
        )
    return log, error


def _run(kernel: _Kernel, start: np.ndarray, generator: np.random.Generator) -> tuple[float, float]:
    """One run's estimate of the log evidence, from these draws of the prior, and a variance.

    It is the variance that the weights would cause if the moves were perfect, and so a floor.
    """
    kernel.initialize({NAME: start}, generator.spawn(1)[0])
    if not np.isfinite(kernel.likelihood_logp).any():
        raise ValueError(
            "SMC found no parameter values under which the data are possible. Check the priors."
        )
    variance = 0.0
    with np.errstate(all="ignore"):
        for _ in range(MOST_STAGES):
            kernel.update_beta_and_weights()
            variance += np.sum(kernel.weights**2) - 1 / PARTICLES
            if kernel.beta == 1:
                return float(kernel.log_marginal_likelihood), variance
            kernel.step()
    raise _unreliable("it does not get from the prior to the posterior")


def _gaussian_like(particles: np.ndarray) -> object:
    """The Gaussian with the particles' mean and covariance, whatever their scales."""
    scale = particles.std(axis=0)
    if not np.all((scale > 0) & (scale < np.inf)):
        raise _unreliable("its particles have all become one")
    # The small ridge keeps the matrix invertible where there are few distinct particles.
    correlation = np.atleast_2d(np.corrcoef(particles, rowvar=False)) + 1e-9 * np.eye(len(scale))
    root = scale[:, None] * np.linalg.cholesky(correlation)
    return stats.multivariate_normal(particles.mean(axis=0), stats.Covariance.from_cholesky(root))


def _unreliable(symptom: str) -> ValueError:
    return ValueError(
        f"SMC cannot estimate this model's evidence reliably: {symptom}. That happens with many "
        "unknowns, or with a posterior that has several peaks or a narrow funnel."
    )
