"""How much the data have taught: the divergence of the posterior from the prior."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
from scipy import special, stats

from closedform.engine.posterior import Posterior, exact, quietly
from closedform.engine.solved import Solved
from closedform.errors import NoClosedForm, or_else
from closedform.graph.algebra import total
from closedform.graph.description import Description
from closedform.graph.families import POTENTIAL
from closedform.graph.reader import read
from closedform.information.divergence import BIT, kl_divergence
from closedform.threads import one_at_a_time

# A mixture whose gain cannot be integrated is averaged over this many draws.
_DRAWS = 100_000


@quietly
@one_at_a_time
def information_gain(model: pm.Model | None = None) -> float:
    """KL(posterior, prior) = E[log P(data | unknowns)] - log P(data): what the data taught."""
    posterior = exact(model)
    for site in posterior.solved.description.sites.values():
        if site.improper:
            raise NoClosedForm(f"'{site.name}' has an improper prior", "Give it a proper prior.")
        if site.restricted:
            raise NoClosedForm(str(posterior.no_evidence), "Remove the transform.")
        if site.family is POTENTIAL or site.gap:
            raise NoClosedForm(
                f"'{site.name}' blurs the line between prior and likelihood", "Leave it out."
            )
    sites = posterior.solved.description.sites.values()
    unobserved = replace(posterior.solved.description, deterministics={}).without_data().sites
    if any(site.name in unobserved and not site.free for site in sites):
        return _divergence(posterior, posterior.prior()) / BIT
    if any(site.variable is None and site.free for site in sites):
        # A mixture's labels are no unknowns of the model, so what is learnt of them does not count.
        summed = read(pm.modelcontext(model))
        try:
            posterior = Posterior(Solved(summed))
        except NoClosedForm:
            return _gain_from_draws(posterior, summed)
    return max(learnt(posterior.solved), 0.0) / BIT


def learnt(solved: Solved) -> float:
    """KL(posterior, prior) over all the unknowns, in nats, where none has an observed parent."""
    return sum(part.expected_log_likelihood() - part.log_evidence for part in solved.parts)


def _divergence(posterior: Posterior, prior: Posterior) -> float:
    """KL(posterior, prior) in nats from its definition.

    This serves where an unknown has an observed parent, so that the prior is itself an average.
    """
    names = frozenset(posterior.variables)
    sites = posterior.solved.description.sites
    if all(sites[name].discrete for name in names):
        weights, values = posterior.solved.together(names).weighted_values(names)
        with or_else():
            chances, states = prior.solved.together(names).weighted_values(names)
            earlier = dict(zip(_keys(states), chances, strict=True))
            return float(
                special.rel_entr(weights, [earlier.get(x, 0) for x in _keys(values)]).sum()
            )
    if len(names) == 1 and sites[min(names)].size == 1:
        after, before = posterior[min(names)], prior[min(names)]
        if after.exact and before.exact:
            return float(np.sum(kl_divergence(after, before))) * BIT
    raise NoClosedForm(
        "an unknown has an observed parent, which is solved only where the unknowns are all "
        "discrete, or are one number",
        "Give that parent's values as plain numbers, if they are not to count as data.",
    )


def _keys(values: Mapping[str, np.ndarray]) -> list[tuple[int, ...]]:
    """Each joint state as a tuple."""
    columns = [values[name].reshape(len(values[name]), -1) for name in sorted(values)]
    return list(map(tuple, np.hstack(columns).tolist()))


def _gain_from_draws(posterior: Posterior, summed: Description) -> float:
    values = posterior.solved.draw(_DRAWS, np.random.default_rng(0), frozenset(posterior.variables))
    evaluate = summed.evaluator(values)
    observed = (site for site in summed.sites.values() if not site.free)
    terms = np.broadcast_arrays(*(total(site.log_density(evaluate)) for site in observed))
    likelihood = np.sum(terms, axis=0)
    gains = (likelihood - posterior.solved.log_evidence) / BIT
    warnings.warn(
        f"the gain of this mixture is an average of {_DRAWS:,} independent draws, "
        f"with a standard error of {stats.sem(gains):.2g} bits",
        stacklevel=4,
    )
    return float(gains.mean())
