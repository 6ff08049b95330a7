"""Variable elimination in logs: one pass up for the evidence, one down for the marginals.

This is bucket elimination (Dechter, 1999). A scope lists variables by number, and a factor is a
scope with a table of logs that has an axis for each of them.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closedform.engine import limits

type Scope = tuple[int, ...]
type Factor = tuple[Scope, np.ndarray]

# Subtracted in place of log 0, so that an impossible entry stays impossible and is not NaN.
LOG_FLOOR = -1e300
# A variable with more neighbours than this has a hopeless table, so its links are not counted.
_MOST_NEIGHBOURS = 64
# Below this size, one call of `logaddexp` beats the several that shifting by the maximum takes.
_SMALL_TABLE = 200


def order(scopes: Sequence[Scope], sizes: Sequence[int], keep: Scope = ()) -> list[int]:
    """The order in which to eliminate all variables but `keep`, by the min-fill rule.

    The next one is always that whose removal links the fewest new pairs of its neighbours.
    Refuses if the tables would get too large.
    """
    near: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            near.setdefault(variable, set()).update(scope)

    def score(variable: int) -> tuple[float, int, int]:
        around = near[variable]
        if len(around) > _MOST_NEIGHBOURS:
            return math.inf, len(around), variable
        fill = sum(len(around - near[other]) for other in around) if len(around) > 2 else 0
        return fill, math.prod([sizes[other] for other in around]), variable

    scores = {variable: score(variable) for variable in near if variable not in keep}
    heap = sorted(scores.values())
    chosen, entries = [], math.prod(sizes[variable] for variable in keep)
    while heap:
        best = heapq.heappop(heap)
        if scores.get(variable := best[-1]) != best:
            continue
        del scores[variable]
        chosen.append(variable)
        around = near.pop(variable)
        entries += math.prod([sizes[other] for other in around])
        if entries > limits.TABLE_ENTRIES:
            break
        around.discard(variable)
        for other in around:
            near[other] |= around
            near[other].discard(variable)
        for other in around & scores.keys():
            scores[other] = score(other)
            heapq.heappush(heap, scores[other])
    limits.require(entries, limits.TABLE_ENTRIES, "the discrete variables need {} table entries")
    return chosen


def log_sum(table: np.ndarray) -> np.ndarray:
    """Sum the first axis out of a table of logs."""
    if table.size < _SMALL_TABLE:
        return np.logaddexp.reduce(table, axis=0)
    top = np.maximum(table.max(axis=0), LOG_FLOOR)
    return top + np.log(np.exp(table - top).sum(axis=0))


def log_max(table: np.ndarray) -> np.ndarray:
    """Maximise over the first axis, which gives the most probable state in place of a sum."""
    return table.max(axis=0)


@dataclass
class Bucket:
    """The product of all that mentions `scope[0]` when its turn comes, and what it passes on."""

    scope: Scope
    table: np.ndarray
    message: np.ndarray

    @cached_property
    def conditional(self) -> np.ndarray:
        """P(first variable | the others); zero where the others are impossible."""
        return np.exp(self.table - np.maximum(self.message, LOG_FLOOR))


class Elimination:
    """Eliminates the variables of `sequence`; `rest` is the table over `keep` that remains."""

    def __init__(
        self,
        factors: Sequence[Factor],
        sizes: Sequence[int],
        sequence: list[int],
        keep: Scope = (),
        combine: Callable[[np.ndarray], np.ndarray] = log_sum,
    ) -> None:
        self.sizes = sizes
        self.rank = {variable: rank for rank, variable in enumerate([*sequence, *keep])}
        last = len(sequence)
        waiting: list[list[Factor]] = [[] for _ in range(last + 1)]
        for scope, table in factors:
            axes = sorted(range(len(scope)), key=lambda axis: self.rank[scope[axis]])
            ordered = tuple([scope[axis] for axis in axes])
            turn = min(self.rank[ordered[0]], last) if scope else last
            waiting[turn].append((ordered, table.transpose(axes)))
        self.buckets: list[Bucket] = []
        for turn in range(last):
            members = {variable for scope, _ in waiting[turn] for variable in scope}
            scope = tuple(sorted(members, key=self.rank.__getitem__))
            table = self._product(waiting[turn], scope)
            self.buckets.append(Bucket(scope, table, combine(table)))
            following = min(self.rank[scope[1]], last) if len(scope) > 1 else last
            waiting[following].append((scope[1:], self.buckets[-1].message))
        self.rest = self._product(waiting[last], keep)

    def _product(self, factors: list[Factor], scope: Scope) -> np.ndarray:
        if len(factors) == 1:
            return factors[0][1]
        product = np.zeros(())
        for own, table in factors:
            product = product + table.reshape([self.sizes[x] if x in own else 1 for x in scope])
        return product

    @cached_property
    def beliefs(self) -> list[np.ndarray]:
        """The joint probabilities of each bucket's variables."""
        beliefs = [np.ones(())] * len(self.buckets)
        for turn, bucket in reversed(list(enumerate(self.buckets))):
            beliefs[turn] = bucket.conditional
            if others := bucket.scope[1:]:
                source = self.rank[others[0]]
                given = _margin(beliefs[source], self.buckets[source].scope, others)
                beliefs[turn] = bucket.conditional * given
        return beliefs

    def joint(self, scope: Scope) -> np.ndarray | None:
        """The probabilities over `scope`, if one bucket holds all of it."""
        if not scope:
            return np.ones(())
        ordered = sorted(scope, key=self.rank.__getitem__)
        turn = self.rank[ordered[0]]
        if not set(scope).issubset(self.buckets[turn].scope):
            return None
        margin = _margin(self.beliefs[turn], self.buckets[turn].scope, scope)
        return margin.transpose([ordered.index(variable) for variable in scope])

    def trace(self, pick: Callable[[Bucket, tuple], np.ndarray], count: int) -> np.ndarray:
        """Walk back through the buckets, picking each variable's state given the later ones."""
        states = np.zeros((count, len(self.sizes)), dtype=int)
        for bucket in reversed(self.buckets):
            given = tuple(states[:, variable] for variable in bucket.scope[1:])
            states[:, bucket.scope[0]] = pick(bucket, (slice(None), *given))
        return states


def _margin(table: np.ndarray, scope: Scope, keep: Scope) -> np.ndarray:
    axes = tuple([axis for axis, variable in enumerate(scope) if variable not in keep])
    return table.sum(axis=axes) if axes else table
