"""Runs NUTS again with more care, for as long as the draws are poor and the budget allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil

from closedform.sampling.backend.chains import Chains, ChainSettings, run_chains
from closedform.sampling.backend.kernel import CompiledDensity
from closedform.sampling.density import Draws
from closedform.sampling.diagnostics import TARGET_DIVERGENT_SHARE, Diagnostics
from closedform.sampling.nuts.peaks import SeparatePeak
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.points import Unsupported
from closedform.sampling.request import Request

# There are three remedies, so a fifth attempt would have nothing new to try.
MAX_ATTEMPTS = 4
# The budget for all attempts, in numbers worked out: about a minute. A clock would make a seed
# unrepeatable. NUTS itself spends about STEP_COST on each step.
MAX_WORK = 4e10
STEP_COST = 1500
# Bounds on how much longer than asked the chains may run, and on the numbers held before thinning.
MAX_THIN = 32
MAX_STORED = 50_000_000
# Low-rank adaptation pays where a peak is this elongated, or trajectories take this many steps.
# Past MAX_LOW_RANK_SIZE coordinates, it costs more than it saves.
ELONGATED = 15
LONG_TRAJECTORY = 40
MAX_LOW_RANK_SIZE = 2000
# Chains with an R-hat above this are on different peaks, which no longer run will join.
APART_R_HAT = 1.3


@dataclass
class Attempt:
    """One run of the chains, with the model's variables at its draws and their health."""

    chains: Chains
    settings: ChainSettings
    values: Draws
    health: Diagnostics

    @classmethod
    def of(
        cls, chains: Chains, settings: ChainSettings, starts: Starts, request: Request
    ) -> "Attempt":
        """Work out the variables, align a mixture's labels, and draw the discrete variables."""
        values = starts.target.continuous(chains.rows)
        values = starts.symmetry.aligned(values) if starts.symmetry else values
        values |= starts.target.discrete(values, request.generator)[0]
        return cls(
            chains, settings, values, request.diagnose(values, chains.statistics["diverging"])
        )


def best_attempt(
    starts: Starts,
    density: CompiledDensity,
    peaks: Sequence[SeparatePeak],
    request: Request,
    budget: float = MAX_WORK,
    suffices: Callable[[Attempt], bool] = lambda _: False,
) -> Attempt:
    """Sample `density`, with the chains spread over `peaks`, and return the healthiest attempt.

    `suffices` may accept an attempt that falls short of the request.
    """
    settings = _first_settings(starts, peaks)
    attempts: list[Attempt] = []
    while True:
        homes = [peaks[chain % len(peaks)] if peaks else None for chain in range(request.chains)]
        try:
            positions = [starts.position(density, peak) for peak in homes]
            chains = run_chains(
                density, positions, request.draws, settings, request.generator, request.reporter
            )
        except Unsupported:
            if not attempts:
                raise
            break
        attempts.append(Attempt.of(chains, settings, starts, request))
        health = attempts[-1].health
        work = chains.gradients * (starts.target.cost + STEP_COST)
        budget -= work
        apart = len(starts.peaks) > 1 and health.r_hat > APART_R_HAT and len(attempts) > 1
        if request.is_met(health) or budget < work or apart or len(attempts) == MAX_ATTEMPTS:
            break
        if suffices(attempts[-1]):
            return attempts[-1]
        settings = _next_settings(attempts[-1], request.shortfall(health), budget / work)
        if settings == attempts[-1].settings:
            break
        request.reporter.say(f"The draws are not good enough yet ({health}). Sampling again.")
    return min(
        reversed(attempts),
        key=lambda each: (bool(each.health.problems), request.shortfall(each.health) > 1),
    )


def _first_settings(starts: Starts, peaks: Sequence[SeparatePeak]) -> ChainSettings:
    if peaks and peaks[0].top.is_smooth and peaks[0].top.elongation > ELONGATED:
        return ChainSettings(tune=600, low_rank=True)
    # For a small model, setting up takes longer than sampling, so better draws come almost free.
    return ChainSettings(thin=3 if starts.target.cost < STEP_COST / 2 else 1)


def _next_settings(last: Attempt, shortfall: float, room: float) -> ChainSettings:
    """Settings that answer what went wrong, and take at most `room` times as long."""
    settings, positions = last.settings, last.chains.positions
    if last.health.divergent_share > TARGET_DIVERGENT_SHARE:
        settings = replace(settings, target_accept=0.95 if settings.target_accept < 0.95 else 0.99)
        # The smaller steps about double the work.
        room /= 2
    long_paths = last.chains.statistics["n_steps"].mean() > LONG_TRAJECTORY
    if long_paths and not settings.low_rank and 1 < positions.shape[-1] <= MAX_LOW_RANK_SIZE:
        return replace(settings, low_rank=True, tune=1000)
    if shortfall > 1:
        # The shortfall is a noisy figure: allow a margin, but do not trust a large one.
        wanted = ceil(settings.thin * min(1.4 * shortfall, 6))
        thin = min(wanted, int(settings.thin * room), MAX_THIN, MAX_STORED // positions.size)
        if thin > settings.thin:
            return replace(settings, thin=thin, tune=1000)
    return settings
