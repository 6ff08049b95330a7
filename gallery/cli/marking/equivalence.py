"""Whether a student's model has the solution's posterior, however it is spelled.

Two posteriors are the same just when the models' joint densities are proportional. So the unknowns
are matched up, and PyMC's own log densities are compared at draws from each model and in their
tails. This needs no exact answer, and sees the joint distribution. Where the two models' unknowns
are not a change of variables of each other, their exact posteriors are compared instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from gallery.cli.marking.entry import Element, Entry
from gallery.cli.marking.marginals import same_exact_posterior
from gallery.cli.marking.matching import Counterpart, Match, propose
from gallery.cli.marking.ratio import Ratio, Trials

# Enough points to tell which of several failed matches came nearest.
POINTS_TO_RANK = 5
# Enough points to tell two quantities apart by their values.
POINTS_TO_IDENTIFY = 200


@dataclass
class Equivalence:
    """How a student's model stands to the solution's.

    Attributes
    ----------
    same : bool or None
        Whether it has the solution's posterior; None if that could not be decided.
    differs : list of str
        What differs: "prior", "data", or "model" where the unknowns themselves do.
    counterparts : dict
        For each element that the solution claims, the student's elements that stand for it.
    """

    same: bool | None
    differs: list[str] = field(default_factory=list)
    counterparts: dict[Element, list[Counterpart]] = field(default_factory=dict)


@np.errstate(all="ignore")  # some trial points lie outside the support
def compare_models(student: Entry, solution: Entry) -> Equivalence:
    """Decide whether the student's model has the solution's posterior, and if not, what differs."""
    if not student.unknowns:
        return Equivalence(False, ["model"])
    trials = cache(lambda entry, unknowns: Trials(entry, list(unknowns)))

    def ratio(source: Entry, target: Entry, match: Match) -> Ratio:
        needed = source.needed_for([other.element.name for other in match.values()])
        return Ratio(source, target, match, trials(source, tuple(needed)))

    failed: list[list[Ratio]] = []
    undecided = False
    for source, target, match in _proposals(student, solution):
        forward = ratio(source, target, match)
        if not forward.is_one_to_one:
            continue
        if source is solution and forward.source_unknowns != solution.unknowns:
            continue  # the student's model lacks one of the solution's unknowns
        both_ways = [forward]
        if not forward.uses_deterministics:
            both_ways.append(ratio(target, source, _inverse(match)))
        if not all(each.is_constant() for each in both_ways):
            failed.append(both_ways)
        elif not forward.uses_deterministics or forward.has_equal_priors():
            own = match if source is student else _inverse(match)
            return _unless_copied(student, solution, own, _by_value(forward, student, solution))
        else:
            undecided = True
    # A failed match of same-named unknowns settles it. A guessed one may only be a wrong guess.
    if undecided or not any(_keeps_names(ratios[0].match) for ratios in failed):
        same, match = same_exact_posterior(student, solution)
        if same:
            return _unless_copied(student, solution, match, _by_match(match, student, solution))
        if undecided or not failed:
            differs = ["model"] if same is False else []
            return Equivalence(same, differs, _by_match(match, student, solution))
    nearest = min(failed, key=_remoteness)
    prior, data = np.any([each.differing_parts() for each in nearest], axis=0)
    differs = [part for part, does in (("prior", prior), ("data", data)) if does] or ["model"]
    match = nearest[0].match if nearest[0].source is student else _inverse(nearest[0].match)
    return Equivalence(False, differs, _by_match(match, student, solution))


def _unless_copied(
    student: Entry, solution: Entry, match: Match, counterparts: dict[Element, list[Counterpart]]
) -> Equivalence:
    """Accept the same posterior, unless it was written in as a prior that meets no data."""
    is_learned = solution.model.observed_RVs and solution.has_data_on(solution.unknowns)
    if is_learned and not student.has_data_on([other.element.name for other in match.values()]):
        return Equivalence(False, ["data"], counterparts)
    return Equivalence(True, [], counterparts)


def _proposals(student: Entry, solution: Entry) -> Iterator[tuple[Entry, Entry, Match]]:
    """Yield (source, target, match), reading either model's unknowns off the other's variables."""
    for match in propose(student, solution, solution.unknowns):
        yield student, solution, match
    for match in propose(solution, student, student.needed_for([]) or student.unknowns):
        if any(other.element.name not in solution.unknowns for other in match.values()):
            yield solution, student, match


def _inverse(match: Match) -> Match:
    return {other.element: Counterpart(each, 1 / other.power) for each, other in match.items()}


def _keeps_names(match: Match) -> bool:
    return all(each.name == other.element.name for each, other in match.items())


def _remoteness(ratios: list[Ratio]) -> tuple[int, bool]:
    """Rank a failed match by how many parts differ, and then by whether it needs powers."""
    powers = any(other.power != 1 for other in ratios[0].match.values())
    return sum(ratios[0].differing_parts(POINTS_TO_RANK)), powers


def _by_match(match: Match, student: Entry, solution: Entry) -> dict[Element, list[Counterpart]]:
    """Return the counterparts that a match gives, or else the elements of the same label."""
    by_label = {student.label(each): Counterpart(each) for each in student.claimed}
    found = {each: match.get(each, by_label.get(solution.label(each))) for each in solution.claimed}
    return {each: [other] if other else [] for each, other in found.items()}


def _by_value(ratio: Ratio, student: Entry, solution: Entry) -> dict[Element, list[Counterpart]]:
    """Return as counterparts the elements that take the same values, Deterministics included."""
    points = ratio.trials.points[:POINTS_TO_IDENTIFY]
    values = {
        ratio.source: [ratio.source.density.with_deterministics(each) for each in points],
        ratio.target: [
            ratio.target.density.with_deterministics(ratio.translate(p)) for p in points
        ],
    }

    @cache
    def series(entry: Entry, element: Element) -> np.ndarray:
        return np.array([point[element.name][element.position] for point in values[entry]])

    match = ratio.match if ratio.source is student else _inverse(ratio.match)
    counterparts = {}
    for each in solution.claimed:
        if each in match and match[each].element in student.claimed and match[each].power == 1:
            counterparts[each] = [match[each]]
            continue
        wanted = series(solution, each)
        counterparts[each] = [match[each]] if each in match else []
        counterparts[each] += [
            Counterpart(own)
            for own in student.claimed
            if np.allclose(series(student, own), wanted, rtol=1e-6, atol=0, equal_nan=True)
        ]
    return counterparts
