"""Compares two exact posteriors, for models that hold different sets of unknowns.

One model may sum out a latent variable that the other keeps, or write a Beta as a Dirichlet.
"""

from itertools import islice
from typing import Any

import numpy as np

import closedform as cf
from gallery.cli.marking.entry import Element, Entry
from gallery.cli.marking.matching import Match, propose

LEVELS = np.linspace(0.001, 0.999, 21)
# The largest gap between two CDFs that are the same: for closed forms, and for quadratures.
CLOSED_FORM_TOLERANCE, NUMERICAL_TOLERANCE = 1e-6, 2e-4
# The proposals come closest first, so a right one is among the first few.
MOST_MATCHES = 5
# Independent draws for the test of the joint distribution, which then sees 0.03 in a correlation.
JOINT_DRAWS = 40_000


def same_exact_posterior(student: Entry, solution: Entry) -> tuple[bool | None, Match]:
    """Return whether the posteriors are the same, or None if unknown, and the match that was used.

    The marginals are compared exactly, and the dependence between them by the verdict on draws.
    """
    matches = list(islice(propose(student, solution, solution.unknowns), MOST_MATCHES))
    shared = [name for name in solution.unknowns if name in student.draws]
    is_partial = not matches
    if is_partial:
        matches = list(islice(propose(student, solution, shared), 1)) if shared else []
        if not matches:
            return False, {}
    own, expected = student.posterior, solution.posterior
    if own is None or expected is None:
        return None, matches[0]
    for match in matches:
        verdicts = {_same_marginal(student, solution, each, match) for each in match}
        if False in verdicts:
            continue
        if None in verdicts or is_partial:
            return None, match
        return len(match) == 1 or _same_dependence(own, expected, solution, match), match
    return False, matches[0]


def _same_marginal(student: Entry, solution: Entry, element: Element, match: Match) -> bool | None:
    """Return whether an element has the same marginal in both; None if one is not exact."""
    other, power = match[element]
    first, second = student.marginal(other), solution.marginal(element)
    if not (first.exact and second.exact):
        return None
    points = second.states() if second.discrete else second.ppf(LEVELS)
    below = first.cdf(points ** (1 / power)) if power > 0 else first.sf(points ** (1 / power))
    error = student.posterior.error + solution.posterior.error
    tolerance = max(NUMERICAL_TOLERANCE, 10 * error) if error else CLOSED_FORM_TOLERANCE
    return bool(np.abs(below - second.cdf(points)).max() <= tolerance)


def _same_dependence(own: Any, expected: Any, solution: Entry, match: Match) -> bool | None:
    """Hold exact draws from the student's posterior against the solution's."""
    drawn = own.draw(JOINT_DRAWS, random_seed=0)["posterior"]
    draws = expected.draw(JOINT_DRAWS, random_seed=1)["posterior"].to_dataset()[solution.unknowns]
    for name in solution.unknowns:
        columns = [
            drawn[other.name].values.reshape(JOINT_DRAWS, -1)[:, other.position] ** power
            for other, power in map(match.__getitem__, solution.elements([name]))
        ]
        draws[name].values = np.stack(columns, axis=1).reshape(draws[name].shape)
    verdict = cf.compare(solution.model, draws, exact=expected).verdict
    return {"agree": True, "disagree": False}.get(verdict)
