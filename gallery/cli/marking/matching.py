"""Which variable of one model stands for which unknown of another.

These are only proposals, the likeliest first. The log densities decide between them.
"""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gallery.cli.marking.entry import Element, Entry

# Between a standard deviation, a variance and a precision.
POWERS = (-1.0, 2.0, -2.0, 0.5, -0.5)
# Trying a wrong match takes a few milliseconds, so this is about a second's work.
MOST_MATCHES = 300
# Proposals that use one variable twice are passed over, up to this many.
MOST_COMBINATIONS = 100_000
QUARTILES = (0.25, 0.5, 0.75)


class Counterpart(NamedTuple):
    """An element of the other model, and the power that turns it into the one it stands for."""

    element: Element
    power: float = 1.0


# For each element of the target model's unknowns, its counterpart in the source model.
type Match = dict[Element, Counterpart]


def propose(source: Entry, target: Entry, unknowns: list[str]) -> Iterator[Match]:
    """Yield ways to read the target's `unknowns` off the source's variables.

    A name that both models use means the same in both. The other unknowns are paired as whole
    variables, and lastly element by element, as when one model has a vector for two scalars.
    """
    named = [
        name for name in unknowns if name in source.draws and _fits(source, name, target, name)
    ]
    fixed: Match = {}
    for name in named:
        fixed |= _pair(source, name, target, name)
    left = [name for name in unknowns if name not in named]
    spare = [name for name in source.draws if name not in named]
    options = [_options(source, spare, target, name) for name in left]
    distinct = (
        pairs
        for pairs in islice(product(*options), MOST_COMBINATIONS)
        if len({name for name, _ in pairs}) == len(pairs)
    )
    for pairs in islice(distinct, MOST_MATCHES):
        yield fixed | {element: other for _, pair in pairs for element, other in pair.items()}
    spare_unknowns = [name for name in spare if name in source.unknowns]
    if left and (assigned := _assign(source, spare_unknowns, target, left)):
        yield fixed | assigned


def _fits(source: Entry, own: str, target: Entry, name: str) -> bool:
    same_size = len(source.labels[own]) == len(target.labels[name])
    return same_size and source.is_discrete(own) == target.is_discrete(name)


def _pair(source: Entry, own: str, target: Entry, name: str, power: float = 1.0) -> Match:
    """Pair two variables' elements: by their coordinates if both have the same, else in order."""
    have = {label.removeprefix(own): i for i, label in enumerate(source.labels[own])}
    wanted = [label.removeprefix(name) for label in target.labels[name]]
    same_coordinates = len(have) == len(wanted) and set(have) == set(wanted)
    return {
        Element(name, i): Counterpart(Element(own, have[at] if same_coordinates else i), power)
        for i, at in enumerate(wanted)
    }


def _options(source: Entry, spare: list[str], target: Entry, name: str) -> list[tuple[str, Match]]:
    """Return the spare variables that could be the target's `name`, the closest first."""
    options = []
    for own in spare:
        if _fits(source, own, target, name):
            positive = (source.draws[own] > 0).all() and (target.draws[name] > 0).all()
            powers = POWERS if positive and not target.is_discrete(name) else ()
            options += [(own, _pair(source, own, target, name, power)) for power in (1.0, *powers)]

    def distance(option: tuple[str, Match]) -> float:
        return sum(_distance(source, other, target, each) for each, other in option[1].items())

    return sorted(options, key=distance)


def _assign(source: Entry, spare: list[str], target: Entry, left: list[str]) -> Match:
    """Pair single elements so that their posteriors are closest overall (the Hungarian method)."""
    wanted, have = target.elements(left), source.elements(spare)
    if not len(wanted) <= len(have) <= MOST_MATCHES // len(wanted):
        return {}
    costs = [[_distance(source, Counterpart(own), target, each) for own in have] for each in wanted]
    pairs = [(wanted[i], have[j]) for i, j in zip(*linear_sum_assignment(costs), strict=True)]
    if any(target.is_discrete(each.name) != source.is_discrete(own.name) for each, own in pairs):
        return {}
    return {each: Counterpart(own) for each, own in pairs}


def _distance(source: Entry, other: Counterpart, target: Entry, element: Element) -> float:
    """Return how far apart two elements' posterior quartiles are, from 0 to 1."""
    name, position = other.element
    first = np.quantile(source.draws[name][:, position] ** other.power, QUARTILES)
    second = np.quantile(target.draws[element.name][:, element.position], QUARTILES)
    gap, spread = np.abs(first - second).max(), np.ptp(second)
    return float(np.nan_to_num(gap / (gap + spread), nan=1.0)) if gap else 0.0
