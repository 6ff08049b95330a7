"""The worked steps for a whole model, and for each kind of solution, with its own numbers."""

from collections.abc import Mapping

import numpy as np

from closedform.engine.blocks.conditional import Conditional
from closedform.engine.explain.bayes_table import MAX_ROWS, all_states, bayes_table, products
from closedform.engine.explain.explanation import Explanation
from closedform.engine.marginals.base import Marginal
from closedform.engine.network import Network
from closedform.engine.notation import MAX_LISTED, Formula, Step, equation, number, results
from closedform.engine.outer.weighted import Weighted
from closedform.engine.solution import Solution
from closedform.engine.solved import Solved
from closedform.graph.labels import listing

# Past this many steps, further parts of the model are only counted.
_MAX_STEPS = 60

type Marginals = Mapping[str, Marginal]


def explain(solved: Solved, marginals: Marginals, no_evidence: str | None) -> Explanation:
    """Write out how a model was solved. `marginals` holds the variables that may be shown."""
    steps: list[Step] = []
    parts = [part for part in solved.parts if part.unknowns]
    if len(parts) > 1:
        steps.append(f"The model falls into {len(parts)} independent parts.")
    for done, part in enumerate(parts):
        if len(steps) > _MAX_STEPS:
            steps.append(f"The other {len(parts) - done} parts are solved likewise.")
            break
        steps += _part(part, marginals)
    for name, site in list(solved.predictions.items())[:_MAX_STEPS]:
        if site.parents:
            parents = ", ".join(sorted(site.parents))
            steps.append(
                f"No data depend on {name}: average its {site.family.name} over {parents}."
            )
        else:
            steps.append(f"No data depend on {name}, so it keeps its prior: {marginals[name]}.")
    return Explanation(steps + _evidence(solved, no_evidence))


def _evidence(solved: Solved, no_evidence: str | None) -> list[Step]:
    log_evidence = solved.log_evidence
    if no_evidence or log_evidence is None:
        return [f"The evidence is not defined: {no_evidence}."]
    if all(site.free for site in solved.description.sites.values()):
        return []
    value = number(log_evidence, sum(part.error for part in solved.parts))
    return ["The evidence:", equation("log P(data)", r"\log P(\text{data})", value)]


def _part(part: Solution, marginals: Marginals) -> list[Step]:
    if isinstance(part, Network):
        return _enumerated(part, marginals) or _eliminated(part, marginals)
    assert isinstance(part, Weighted)
    if part.plan.outer:
        return _weighted(part, marginals)
    ((_, conditional),) = part.conditionals()
    return conditional.steps(marginals)


def _enumerated(part: Network, marginals: Marginals) -> list[Step]:
    """Show a network by its Bayes table, or return nothing if that would be too long."""
    values = all_states(part.states)
    if values is None:
        return []
    evaluate = part.description.evaluator(values)
    count = len(next(iter(values.values())))
    terms = {
        site: np.nan_to_num(site.log_density(evaluate), nan=-np.inf, neginf=-np.inf)
        for site in part.sites
    }
    prior = products([term for site, term in terms.items() if site.free], count)
    likelihood = products([term for site, term in terms.items() if not site.free], count)
    table = bayes_table(values, prior, likelihood)
    if table is None:
        return []
    steps: list[Step] = [
        f"List the states of {listing(values, MAX_LISTED)}. "
        "Multiply prior by likelihood, and divide by the sum:",
        table,
    ]
    if len(values) > 1:
        steps.append("For one variable, add up the rows in which it has the same value:")
        steps += results(values, marginals)
    return steps


def _eliminated(part: Network, marginals: Marginals) -> list[Step]:
    names = [
        label
        for name, site in part.states.sites.items()
        for label in part.description.labels(name, site.shape)
    ]
    largest = max(bucket.entries for bucket in part.solved.buckets)
    return [
        "There are too many joint states to list. Sum the unknowns out one at a time, each time "
        "multiplying only the tables that mention it.",
        f"The order: {listing((names[x] for x in part.sequence), MAX_LISTED)}.",
        f"The largest table has {largest:,} entries. A pass back gives the marginals:",
        *results(part.unknowns, marginals),
    ]


def _weighted(part: Weighted, marginals: Marginals) -> list[Step]:
    outer = listing((site.name for site in part.plan.outer), MAX_LISTED)
    inner = listing((site.name for site in part.plan.inner), MAX_LISTED)
    steps: list[Step] = []
    if inner:
        steps += [
            f"For each value of {outer}, the posterior of {inner} is solved "
            f"({' + '.join(part.plan.methods)}). That also gives the probability of the data with "
            "them integrated out:",
            Formula(
                f"P({outer} | data) is proportional to P({outer}) P(data | {outer})",
                r"P(u \mid \text{data}) \propto P(u) "
                r"\int P(\text{data} \mid \theta, u) \, P(\theta \mid u) \, d\theta",
            ),
        ]
    if not part.integrand.axes:
        steps += _outer_table(part)
    steps += part.rule.describe()
    steps.append("The posterior is the weighted mixture:" if inner else "The result:")
    return steps + results(part.unknowns, marginals)


def _outer_table(part: Weighted) -> list[Step]:
    """Give the Bayes table of a few discrete outer variables whose prior is their own."""
    states = part.integrand.states
    inner_parents = any(site.parents - states.sites.keys() for site in part.plan.outer)
    if part.integrand.state_count > MAX_ROWS or inner_parents:
        return []
    values = all_states(states)
    assert values is not None
    conditional = Conditional(part.plan, values)
    prior = np.broadcast_to(conditional.log_prior, conditional.count)
    table = bayes_table(values, prior.tolist(), (conditional.log_weight - prior).tolist())
    return [table] if table else []
