"""What an experiment is expected to teach: the mutual information of unknowns and unseen data.

It is the mean, over the experiment's outcomes, of the divergence of the new posterior from today's
(Lindley, On a Measure of the Information Provided by an Experiment, 1956). The model is solved
again for each outcome.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy import integrate, special, stats

from closedform.engine import limits
from closedform.engine.posterior import Posterior
from closedform.engine.solved import Solved
from closedform.errors import ImpossibleData, NoClosedForm
from closedform.graph.description import Description
from closedform.information.divergence import BIT, kl_divergence
from closedform.information.gain import learnt

# Each outcome takes some milliseconds, so this many take some seconds.
_MAX_OUTCOMES = 5_000
# Outcomes less probable than this are left out.
_NEGLIGIBLE = 1e-10
# A continuous outcome is averaged over its normal scores up to this one, in so many pieces at most.
_REACH, _PIECES = 6.0, 15
# The error allowed in that average in nats, and the probability that a list may fail to cover.
_TOLERANCE = 1e-4

type Outcome = dict[str, np.ndarray]


def is_experiment(posterior: Posterior, unknowns: list[str], unseen: list[str]) -> bool:
    """Whether `unseen` names variables on which nothing depends, other than `unknowns`."""
    solved = posterior.solved
    used = {parent for site in solved.description.sites.values() for parent in site.parents}
    is_leaf = (x in posterior.variables and x not in used | set(unknowns) for x in unseen)
    return all(is_leaf) and all(name in posterior.variables for name in unknowns)


def expected_gain(posterior: Posterior, unknowns: list[str], unseen: list[str]) -> float:
    """The mutual information in nats."""
    sites = posterior.solved.description.sites
    gain = _gain(posterior, unknowns, unseen)
    if all(sites[name].discrete for name in unseen):
        return max(sum(chance * gain(after) for chance, after in _listed(posterior, unseen)), 0.0)
    name = unseen[0]
    if len(unseen) > 1 or sites[name].size > 1 or not posterior[name].exact:
        raise NoClosedForm(
            f"{unseen} are several continuous numbers, or one with no exact predictive",
            "Use one number that sums the experiment up, such as the mean of the measurements.",
        )

    def term(score: float) -> float:
        value = np.asarray(posterior[name].ppf(special.ndtr(score)))
        return stats.norm.pdf(score) * gain(_after(posterior, {name: value}))

    # With full output, SciPy leaves it to us to say that the integral did not converge.
    result, error, *_ = integrate.quad(
        term, -_REACH, _REACH, epsabs=_TOLERANCE / 10, limit=_PIECES, full_output=True
    )
    if not error < _TOLERANCE * (1 + result):
        raise NoClosedForm(
            f"the average over the values of '{name}' does not settle",
            "Estimate it from cf.exact(model).draw(n).",
        )
    return max(result, 0.0)


def _gain(
    posterior: Posterior, unknowns: list[str], unseen: list[str]
) -> Callable[[Solved], float]:
    """A function of the model after an outcome, whose mean over the outcomes is the information."""
    solved, sites = posterior.solved, posterior.solved.description.sites
    parents = frozenset().union(*(sites[name].parents for name in unseen))
    if parents <= set(unknowns) and _has_plain_prior(solved.description):
        # The other unknowns add nothing, so this is the growth of all that has been learnt.
        before = learnt(solved)
        return lambda after: learnt(after) - before
    name = unknowns[0]
    if len(unknowns) > 1 or (sites[name].size > 1 and posterior[name].family != "Dirichlet"):
        raise NoClosedForm(
            f"the information about {unknowns} needs their joint density",
            f"Ask about one number, or about all of {sorted(parents)}.",
        )
    return lambda after: float(np.sum(kl_divergence(Posterior(after)[name], posterior[name]))) * BIT


def _has_plain_prior(description: Description) -> bool:
    """Whether there is no hidden label of a mixture, and no Potential, to blur what is learnt."""
    return all(site.variable is not None and not site.gap for site in description.sites.values())


def _after(posterior: Posterior, outcome: Outcome) -> Solved:
    description = posterior.solved.description
    for name, value in outcome.items():
        description = description.observing(name, value)
    return Solved(description)


def _listed(posterior: Posterior, unseen: list[str]) -> Iterator[tuple[float, Solved]]:
    """Each possible outcome's probability, and the model solved with it as data."""
    lists = []
    for marginal in (posterior[name] for name in unseen):
        for element in (marginal.take(np.array(i)) for i in range(marginal.size)):
            try:
                states = element.states(_NEGLIGIBLE)
            except NoClosedForm as refusal:
                raise NoClosedForm(
                    f"the outcomes of {unseen} have too long a tail to list",
                    "Estimate it from cf.exact(model).draw(n).",
                ) from refusal
            lists.append(states[element.pmf(states) > _NEGLIGIBLE])
    limits.require(math.prod(map(len, lists)), _MAX_OUTCOMES, "the experiment has {} outcomes")
    sites = [posterior.solved.description.sites[name] for name in unseen]
    starts = np.cumsum([site.size for site in sites])[:-1]
    before, covered = sum(part.log_evidence for part in posterior.solved.parts), 0.0
    for values in product(*lists):
        pieces = zip(sites, np.split(np.array(values), starts), strict=True)
        try:
            after = _after(posterior, {site.name: x.reshape(site.shape) for site, x in pieces})
        except ImpossibleData:
            continue
        chance = math.exp(sum(part.log_evidence for part in after.parts) - before)
        covered += chance
        yield chance, after
    if abs(covered - 1) > _TOLERANCE:
        raise NoClosedForm(
            f"the outcomes of {unseen} that could be listed have the probability {covered:.4f}",
            "Estimate it from cf.exact(model).draw(n).",
        )
