"""NUTS, run again with more care for as long as the draws are poor and the bound allows."""

from dataclasses import replace
from math import ceil

import numpy as np

from closedform.sampling.backend.chains import Plan, Run, run_chains
from closedform.sampling.density import Density
from closedform.sampling.diagnostics import Diagnostics
from closedform.sampling.discrete.supports import Support
from closedform.sampling.nuts.edges import find_edges
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Unsupported
from closedform.sampling.relabel.labels import find_symmetry
from closedform.sampling.relabel.symmetry import Symmetry
from closedform.sampling.request import TARGET_DIVERGENT_SHARE, Request, Result

MAX_ATTEMPTS = 4
MAX_THIN = 32
# The bound on all attempts together, in numbers worked out. A clock would make a seed unrepeatable.
MAX_WORK = 4e10
# What NUTS itself spends on a step, in the same unit.
STEP_COST = 1500
MAX_STORED = 50_000_000
MAX_LOW_RANK_SIZE = 2000


def sample_by_nuts(density: Density, supports: dict[str, Support], request: Request) -> Result:
    """Raises `Unsupported` if the model cannot be compiled to a density that PyMC confirms."""
    symmetry = find_symmetry(density)
    starts = _prepare(Target(density, supports, request.reporter.say), symmetry, request)
    plan = _first_plan(starts)
    results: list[tuple[bool, bool, Result]] = []
    spent = 0.0
    for attempt in range(MAX_ATTEMPTS):
        target = starts.target
        try:
            run, result, health = _attempt(starts, plan, request)
        except Unsupported:
            if not results:
                raise
            break
        results.append((bool(health.problems), request.shortfall(health) > 1, result))
        work = run.gradients * (target.cost + STEP_COST)
        spent += work
        room = (MAX_WORK - spent) / work
        apart = len(starts.peaks) > 1 and health.r_hat > 1.3 and attempt > 0
        if request.is_met(health) or room < 1 or apart or attempt == MAX_ATTEMPTS - 1:
            break
        edges = None
        if attempt == 0 and health.divergent_share > TARGET_DIVERGENT_SHARE:
            edges = find_edges(target.kernel, run.positions.reshape(request.count, -1))
        if edges:
            target = Target(density, supports, request.reporter.say, edges)
            starts = _prepare(target, symmetry, request)
        else:
            before, plan = plan, _next_plan(plan, run, health, request.shortfall(health), room)
            if plan == before:
                break
        request.reporter.say(f"The draws are not good enough yet ({health}). Sampling again.")
    return min(reversed(results), key=lambda entry: entry[:2])[2]


def _prepare(target: Target, symmetry: Symmetry | None, request: Request) -> Starts:
    try:
        starts = Starts(target, symmetry, request.generator)
        # One point is out in the tails, where a wrong density differs most.
        positions = [starts.position(0), starts.position(1), starts.centre]
        target.verify(np.array(positions), request.generator)
    except Unsupported:
        if not target.expand():
            raise
        return _prepare(target, symmetry, request)
    return starts


def _attempt(starts: Starts, plan: Plan, request: Request) -> tuple[Run, Result, Diagnostics]:
    target, symmetry, generator = starts.target, starts.symmetry, request.generator
    positions = [starts.position(chain) for chain in range(request.chains)]
    run = run_chains(target.kernel, positions, request.draws, plan, generator, request.reporter)
    values = target.continuous(run.positions.reshape(request.count, -1))
    values = symmetry.aligned(values) if symmetry else values
    values |= target.discrete(values, generator)[0]
    health = request.diagnose(values, run.statistics["diverging"])
    notes = [*target.notes, *(["mixture labels aligned"] if symmetry else []), str(plan)]
    method, axes = f"NUTS ({'; '.join(notes)})", symmetry.axes() if symmetry else {}
    return (
        run,
        Result(values, method, health, run.statistics, axes, _advice(starts, health)),
        health,
    )


def _first_plan(starts: Starts) -> Plan:
    if starts.peaks and starts.peaks[0].elongation > 15:
        return Plan(tune=600, low_rank=True)
    # For a small model, setting up takes longer than sampling, so better draws come almost free.
    return Plan(thin=3 if starts.target.cost < STEP_COST / 2 else 1)


def _next_plan(plan: Plan, run: Run, health: Diagnostics, shortfall: float, room: float) -> Plan:
    """A plan that answers what went wrong, and takes at most `room` times as long."""
    if health.divergent_share > TARGET_DIVERGENT_SHARE:
        plan = replace(plan, target_accept=0.95 if plan.target_accept < 0.95 else 0.99)
        room /= 2
    long_paths = run.statistics["n_steps"].mean() > 40
    if long_paths and not plan.low_rank and 1 < run.positions.shape[-1] <= MAX_LOW_RANK_SIZE:
        return replace(plan, low_rank=True, tune=1000)
    if shortfall > 1:
        thin = min(ceil(plan.thin * min(1.4 * shortfall, 6)), int(plan.thin * room), MAX_THIN)
        thin = min(thin, MAX_STORED // run.positions.size)
        if thin > plan.thin:
            return replace(plan, thin=thin, tune=1000)
    return plan


def _advice(starts: Starts, health: Diagnostics) -> str:
    if len(starts.peaks) > 1 and health.r_hat > 1.05:
        return (
            f"The posterior has at least {len(starts.peaks)} separate peaks, and chains do not "
            "cross between them. Try pm.sample_smc, or a prior that rules out all but one."
        )
    if health.divergent_share > TARGET_DIVERGENT_SHARE:
        return (
            "Divergences point to a funnel or a hard edge. Try priors that keep scales away from "
            "zero, and bounded distributions in place of a switch or a Potential."
        )
    return "Try more draws, or proper and tighter priors on what the data cannot pin down."
