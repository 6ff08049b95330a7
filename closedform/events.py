"""Collections of events on a finite sample space."""

from collections.abc import Hashable, Iterable
from itertools import combinations

type Event = frozenset[Hashable]

# A field on n indivisible events has 2^n members.
MAX_ATOMS = 16


def missing_events(space: Iterable[Hashable], events: Iterable[Iterable[Hashable]]) -> set[Event]:
    """What the axioms of a sigma-field ask for and `events` lacks; empty if it is one.

    The axioms ask for the whole space, each event's complement and each pair's union.
    On a finite space, pairs are enough to give every countable union.
    """
    whole, given = _as_sets(space, events)
    complements = {whole - event for event in given}
    unions = {first | second for first, second in combinations(given, 2)}
    return ({whole} | complements | unions) - given


def generated_field(space: Iterable[Hashable], events: Iterable[Iterable[Hashable]]) -> set[Event]:
    """The smallest sigma-field that holds `events`.

    Outcomes that no event tells apart form an atom, and the field is every union of atoms.
    """
    whole, given = _as_sets(space, events)
    atoms: dict[tuple[bool, ...], set[Hashable]] = {}
    for outcome in whole:
        atoms.setdefault(tuple(outcome in event for event in given), set()).add(outcome)
    if len(atoms) > MAX_ATOMS:
        raise ValueError(
            f"events generate a field of 2^{len(atoms)} members; the limit is 2^{MAX_ATOMS}"
        )
    field: set[Event] = {frozenset()}
    for atom in atoms.values():
        field |= {event | atom for event in field}
    return field


def _as_sets(
    space: Iterable[Hashable], events: Iterable[Iterable[Hashable]]
) -> tuple[Event, set[Event]]:
    whole, given = frozenset(space), {frozenset(event) for event in events}
    if strangers := set().union(*given) - whole:
        raise ValueError(f"events hold outcomes that are not in the space: {strangers}")
    return whole, given
