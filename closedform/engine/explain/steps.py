"""The steps for each kind of solution, with the model's own numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.conjugate import Update
from closedform.engine.blocks.wishart import WishartBlock
from closedform.engine.discrete.network import Network
from closedform.engine.explain.bayes_table import all_states, bayes_table, products
from closedform.engine.explain.explanation import Formula, Step, fraction, symbol
from closedform.engine.marginals.base import number
from closedform.engine.outer.weighted import Weighted
from closedform.engine.solution import Solution
from closedform.graph.algebra import inverse

if TYPE_CHECKING:
    from closedform.engine.posterior import Posterior

_MAX_LISTED = 12

# For each prior: its likelihood's kernel as text and in LaTeX, and what the update adds.
_KERNELS = {
    "Beta": (
        "{x}^{0} (1 - {x})^{1}",
        "{x}^{{{0}}} (1 - {x})^{{{1}}}",
        "the successes and the failures",
    ),
    "Dirichlet": (
        "product of {x}[k]^n[k], n = {0}",
        r"\prod_k {x}_k^{{n_k}}, \quad n = {0}",
        "the counts",
    ),
    "Gamma": (
        "{x}^{0} exp(-{1} {x})",
        r"{x}^{{{0}}} e^{{-{1} \, {x}}}",
        "the two exponents to its shape and rate",
    ),
    "InverseGamma": (
        "{x}^-{0} exp(-{1} / {x})",
        r"{x}^{{-{0}}} e^{{-{1} / {x}}}",
        "the two exponents to its shape and scale",
    ),
    "Pareto": (
        "{x}^-{0} for {x} >= {1}",
        r"{x}^{{-{0}}} \text{{ for }} {x} \ge {1}",
        "the number of observations, and keeps the larger bound",
    ),
}


def steps_for(part: Solution, posterior: "Posterior") -> list[Step]:
    if isinstance(part, Network):
        return _network(part, posterior)
    assert isinstance(part, Weighted)
    if part.plan.outer:
        return _outer(part, posterior)
    ((_, conditional),) = part.conditionals()
    steps = _gaussian(conditional, posterior) if conditional.gaussian.size else []
    for name, update in conditional.conjugate.updates.items():
        steps += _update(name, update, posterior)
    for name, block in conditional.wisharts.items():
        steps += _wishart(name, block, posterior)
    return steps


def _wishart(name: str, block: WishartBlock, posterior: "Posterior") -> list[Step]:
    degrees = (number(x[0].squeeze()) for x in (block.prior_degrees, block.seen, block.degrees))
    steps: list[Step] = [
        f"{name} has a Wishart prior. Add the number of observations to its degrees of freedom, "
        "and the scatter about the posterior mean to its inverse scale:",
        _equation("nu", r"\nu", "{} + {} = {}".format(*degrees)),
        _equation("V^-1", "V^{-1}", number(block.scatter[0].squeeze())),
    ]
    if block.mean_site is not None:
        steps.append(f"Averaged over {name}, the mean is a Student t:")
        steps += _results([block.mean_site.name], posterior)
    return steps


def _equation(text: str, latex: str, value: str) -> Formula:
    return Formula(f"{text} = {value}", f"{latex} = {value}")


def _listed(names: Any) -> str:
    names = list(names)
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def _results(names: Any, posterior: "Posterior") -> list[Step]:
    shown = [name for name in names if name in posterior][:_MAX_LISTED]
    return [f"    {name}: {posterior[name]}" for name in shown]


def _network(part: Network, posterior: "Posterior") -> list[Step]:
    values = all_states(part.states)
    if values is not None:
        evaluate = part.description.evaluator(values)
        count = len(next(iter(values.values())))
        terms = {
            x: np.nan_to_num(x.log_density(evaluate), nan=-np.inf, neginf=-np.inf)
            for x in part.sites
        }
        prior, likelihood = (
            products([y for x, y in terms.items() if x.free == free], count)
            for free in (True, False)
        )
        if table := bayes_table(values, prior, likelihood):
            steps: list[Step] = [
                f"List the states of {_listed(values)}. "
                "Multiply prior by likelihood, and divide by the sum:",
                table,
            ]
            if len(values) > 1:
                steps += [
                    "For one variable, add up the rows in which it has the same value:",
                    *_results(values, posterior),
                ]
            return steps
    names = [
        label
        for name, site in part.unknowns.items()
        for label in part.description.labels(name, site.shape)
    ]
    largest = max(bucket.table.size for bucket in part.solved.buckets)
    return [
        "There are too many joint states to list. Sum the unknowns out one at a time, each time "
        "multiplying only the tables that mention it.",
        f"The order: {_listed(names[x] for x in part.sequence)}.",
        f"The largest table has {largest:,} entries. A pass back gives the marginals:",
        *_results(part.unknowns, posterior),
    ]


def _update(name: str, update: Update, posterior: "Posterior") -> list[Step]:
    family = update.prior.family.name
    text, latex, added = _KERNELS[family]
    count = 1 if family == "Dirichlet" else 2
    before, statistics, after = (
        [number(x[0]) for x in pair[:count]]
        for pair in (update.before, update.statistics, update.after)
    )
    sums = [f"{a} + {b}" for a, b in zip(before, statistics, strict=True)]
    if family == "Pareto":
        sums[1] = f"max({before[1]}, {statistics[1]})"

    def law(parameters: list[str], template: str = "{}") -> str:
        return f"{template.format(family)}({', '.join(parameters)})"

    x, named = symbol(name), r"\mathrm{{{}}}"
    steps: list[Step] = [
        f"The prior of {name}, and the likelihood as a function of it:",
        Formula(f"{name} ~ {law(before)}", rf"{x} \sim {law(before, named)}"),
        Formula(
            f"P(data | {name}) is proportional to {text.format(*statistics, x=name)}",
            rf"P(\text{{data}} \mid {x}) \propto {latex.format(*statistics, x=x)}",
        ),
        f"Their product is {family} again. The update adds {added}:",
        Formula(
            f"{name} | data ~ {law(sums)} = {law(after)}",
            rf"{x} \mid \text{{data}} \sim {law(sums, named)} = {law(after, named)}",
        ),
    ]
    mean = posterior[name].mean()
    simple = fraction(float(mean), 10**4) if np.ndim(mean) == 0 else None
    value = f"{simple} = {number(mean)}" if simple and simple.denominator > 1 else number(mean)
    return [*steps, _equation(f"E[{name} | data]", rf"E[{x} \mid \text{{data}}]", value)]


def _gaussian(conditional: Conditional, posterior: "Posterior") -> list[Step]:
    block, plan = conditional.gaussian, conditional.plan
    names = [name for name, kind in plan.kinds.items() if kind == "gaussian"]
    scales = list(dict.fromkeys(block.scale_names))
    given = f"Given {_listed(scales)} (shown for the value 1), " if scales else ""
    steps: list[Step] = [
        f"{given}{_listed(names)} and the data are jointly Gaussian. Precisions add, and the "
        "posterior mean weights the prior mean and the data by their precisions:"
    ]
    if block.size <= 4:
        whitened = inverse(block.reach[0]) * ~block.flat[:, None]
        prior = whitened.T @ whitened
        data = sum((x.design[0].T @ x.design[0] for x in block.rows), np.zeros(prior.shape))
        pull = sum((x.design[0].T @ x.target[0] for x in block.rows), np.zeros(block.size))
        shown = [
            number(x.squeeze())
            for x in (prior, data, prior + data, prior @ block.centre[0], pull, block.mean[0])
        ]
        if np.isfinite(prior).all() and np.linalg.cond(block.reach[0]) < 1e7:
            mean = f"({shown[3]} + {shown[4]}) = {shown[5]}"
            steps += [
                _equation("precision", r"\Lambda", "{} + {} = {}".format(*shown)),
                Formula(f"mean = precision^-1 {mean}", rf"m = \Lambda^{{-1}} {mean}"),
            ]
    if len(steps) == 1:
        steps.append(
            Formula(
                "precision = prior precision + X' noise^-1 X;  "
                "mean = prior mean + precision^-1 X' noise^-1 (y - X prior mean)",
                r"\Lambda = \Lambda_0 + X^\top N^{-1} X, \quad "
                r"m = m_0 + \Lambda^{-1} X^\top N^{-1} (y - X m_0)",
            )
        )
    averaged = (
        f"Averaged over {_listed(scales)}, a Normal becomes a Student t:" if scales else "So:"
    )
    return [*steps, averaged, *_results(names, posterior)]


def _outer(part: Weighted, posterior: "Posterior") -> list[Step]:
    outer, inner = (
        _listed(site.name for site in group) for group in (part.plan.outer, part.plan.inner)
    )
    steps: list[Step] = []
    if inner:
        steps += [
            f"For each value of {outer}, a conjugate update gives the posterior of {inner}, and "
            "the probability of the data with them integrated out:",
            Formula(
                f"P({outer} | data) is proportional to P({outer}) P(data | {outer})",
                r"P(u \mid \text{data}) \propto P(u) "
                r"\int P(\text{data} \mid \theta, u) \, P(\theta \mid u) \, d\theta",
            ),
        ]
    states = part.integrand.states
    if part.quadrature is not None:
        names = _listed(dict.fromkeys(axis.site.name for axis in part.integrand.axes))
        steps.append(
            f"No formula integrates over {names}. Prior times likelihood is summed over "
            f"{len(part.u):,} points around its peak, with an error of about {part.error:.0e}."
        )
    elif (values := all_states(states)) is not None:
        conditional = Conditional(part.plan, values) if part.integrand.state_count <= 40 else None
        if conditional and not any(site.parents - states.sites.keys() for site in part.plan.outer):
            prior = np.broadcast_to(conditional.log_prior, conditional.count)
            table = bayes_table(values, prior.tolist(), (conditional.log_weight - prior).tolist())
            steps += [table] if table else []
    if states.sites:
        steps.append(
            f"The {part.integrand.state_count:,} states of {_listed(states.sites)} are summed over."
        )
    steps.append("The posterior is the weighted mixture:" if inner else "The result:")
    return steps + _results(part.unknowns, posterior)
