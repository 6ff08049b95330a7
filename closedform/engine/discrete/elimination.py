"""Variable elimination in logs: one pass up for the evidence, one down for the marginals.

This is bucket elimination (Dechter, 1999). A scope lists variables by number, and a factor is a
scope with a table of logs that has an axis for each of them. All tables may have the same further
axes after those, the batch, along which many problems of one shape are solved at once.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, override

import numpy as np

from closedform.engine import limits

type Scope = tuple[int, ...]
type Factor = tuple[Scope, np.ndarray]
# Three variables, of which the last one's state is the sum of the first two's. It needs no table.
type Addition = tuple[int, int, int]
# Chooses a state along the first axis of a table of conditional probabilities.
type Pick = Callable[[np.ndarray], np.ndarray]

# Subtracted in place of log 0, so that an impossible entry stays impossible and is not NaN.
LOG_FLOOR = -1e300
# A variable with more neighbours than this has a hopeless table, so its links are not counted.
_MOST_NEIGHBOURS = 64
# Below this size, one call of `logaddexp` beats the several that shifting by the maximum takes.
_SMALL_TABLE = 200
# From this size on, NumPy's short inner loops matter: first axes are summed first, one at a time.
_LARGE_TABLE = 1_000


def order(
    scopes: Sequence[Scope],
    sizes: Sequence[int],
    keep: Scope = (),
    additions: Sequence[Addition] = (),
) -> tuple[list[int], int]:
    """Give the order in which to eliminate all variables but `keep`, and its tables' entries.

    By the min-fill rule, the next one is always that whose removal links the fewest new pairs of
    its neighbours. Refuses if the tables would get too large.
    """
    near: dict[int, set[int]] = {}
    for scope in (*scopes, *additions):
        for variable in scope:
            near.setdefault(variable, set()).update(scope)
    sums: dict[int, list[Addition]] = {}
    for addition in additions:
        for variable in addition:
            sums.setdefault(variable, []).append(addition)

    def entries_of(variable: int) -> int:
        entries = math.prod([sizes[other] for other in near[variable]])
        if variable in sums and sum(all(x in near for x in own) for own in sums[variable]) == 1:
            return entries // sizes[variable]
        return entries

    def score(variable: int) -> tuple[float, int, int]:
        around = near[variable]
        if len(around) > _MOST_NEIGHBOURS:
            return math.inf, len(around), variable
        fill = sum([len(around - near[other]) for other in around]) if len(around) > 2 else 0
        return fill, entries_of(variable), variable

    scores = {variable: score(variable) for variable in near if variable not in keep}
    heap = sorted(scores.values())
    chosen, entries = [], math.prod(sizes[variable] for variable in keep)
    while heap:
        best = heapq.heappop(heap)
        if scores.get(variable := best[-1]) != best:
            continue
        del scores[variable]
        chosen.append(variable)
        entries += entries_of(variable)
        if entries > limits.TABLE_ENTRIES:
            break
        around = near.pop(variable)
        around.discard(variable)
        for other in around:
            near[other] |= around
            near[other].discard(variable)
        for other in around & scores.keys():
            scores[other] = score(other)
            heapq.heappush(heap, scores[other])
    limits.require(entries, limits.TABLE_ENTRIES, "the discrete variables need {} table entries")
    return chosen, entries


def log_sum(table: np.ndarray) -> np.ndarray:
    """Sum the first axis out of a table of logs."""
    if table.size < _SMALL_TABLE:
        return np.logaddexp.reduce(table, axis=0)
    top = np.maximum(table.max(axis=0), LOG_FLOOR)
    shifted = table - top
    return top + np.log(np.exp(shifted, out=shifted).sum(axis=0))


def log_max(table: np.ndarray) -> np.ndarray:
    """Maximise over the first axis, which gives the most probable state in place of a sum."""
    return table.max(axis=0)


def at_random(rng: np.random.Generator, shape: tuple[int, ...]) -> Pick:
    """Make the rule that draws states in proportion to their probabilities."""

    def pick(chances: np.ndarray) -> np.ndarray:
        edges = chances.cumsum(axis=0)
        levels = rng.random(shape) * edges[-1]
        if edges.ndim == 1:
            return np.searchsorted(edges, levels, side="right")
        return (levels >= edges).sum(axis=0)

    return pick


class Bucket:
    """The product of all that mentions `scope[0]` when its turn comes, and what it passes on."""

    def __init__(self, scope: Scope, table: np.ndarray, message: np.ndarray) -> None:
        self.scope, self.table, self.message = scope, table, message

    @property
    def entries(self) -> int:
        """How many numbers the bucket holds."""
        return self.table.size

    def log_conditional(self, state: Any, given: tuple) -> np.ndarray:
        """Give log P(first variable | the others) at an index of each, and of the batch."""
        return self.table[state, *given] - np.maximum(self.message[given], LOG_FLOOR)

    def choose(self, pick: Pick, given: tuple) -> np.ndarray:
        """Pick the first variable's state, at an index of the others and of the batch."""
        return pick(np.exp(self.log_conditional(slice(None), given)))

    def belief(self, given: Any) -> np.ndarray:
        """Extend the probabilities of the other variables to the first, for `margin`."""
        return np.exp(self.table - np.maximum(self.message, LOG_FLOOR)) * given

    def best(self, given: Any, slack: Any) -> np.ndarray:
        """Extend marks on the other variables' best states to the first, for `margin`."""
        return (self.table >= self.message - slack) & (self.table > -np.inf) & (given > 0)

    def margin(self, belief: np.ndarray, keep: Scope) -> np.ndarray:
        """Sum all variables but `keep` out of a belief."""
        return _margin(belief, self.scope, keep)


class SumBucket(Bucket):
    """A bucket whose first variable follows from two others by an `Addition`.

    Its beliefs have no axis for that variable, and its message is a look-up in place of a sum.
    """

    def __init__(
        self, scope: Scope, table: np.ndarray, addition: Addition, sizes: Sequence[int]
    ) -> None:
        self.size, lengths = sizes[scope[0]], [sizes[x] for x in scope[1:]]
        self.axes = np.ogrid[tuple(map(slice, lengths))]
        states = dict(zip(scope[1:], self.axes, strict=True))
        first, second, total = (states.get(x, 0) for x in addition)
        wanted = first + second if scope[0] == addition[2] else total - first - second
        self.state = np.broadcast_to(np.clip(wanted, 0, self.size - 1), lengths)
        table = np.broadcast_to(table, (self.size, *lengths, *table.shape[len(scope) :]))
        message = table[self.state, *self.axes]
        message[self.state != wanted] = -np.inf
        super().__init__(scope, table, message)

    @property
    @override
    def entries(self) -> int:
        return self.message.size

    @override
    def log_conditional(self, state: Any, given: tuple) -> np.ndarray:
        return np.where(state == self.state[given[: self.state.ndim]], 0, -np.inf)

    @override
    def choose(self, pick: Pick, given: tuple) -> np.ndarray:
        return self.state[given[: self.state.ndim]]

    @override
    def belief(self, given: Any) -> np.ndarray:
        return given

    @override
    def best(self, given: Any, slack: Any) -> np.ndarray:
        return given > 0

    @override
    def margin(self, belief: np.ndarray, keep: Scope) -> np.ndarray:
        if self.scope[0] not in keep:
            return _margin(belief, self.scope[1:], keep)
        kept = [axis for axis, x in zip(self.axes, self.scope[1:], strict=True) if x in keep]
        result = np.zeros((self.size, *(x.size for x in kept), *belief.shape[self.state.ndim :]))
        np.add.at(result, (self.state, *kept), belief)
        return result


class Elimination:
    """Eliminates the variables of `sequence`; `rest` is the table over `keep` that remains."""

    def __init__(
        self,
        factors: Sequence[Factor],
        sizes: Sequence[int],
        sequence: list[int],
        keep: Scope = (),
        combine: Callable[[np.ndarray], np.ndarray] = log_sum,
        additions: Sequence[Addition] = (),
    ) -> None:
        self.sizes = sizes
        self.batch = factors[0][1].shape[len(factors[0][0]) :] if factors else ()
        self.rank = rank = {variable: turn for turn, variable in enumerate([*sequence, *keep])}
        last = len(sequence)
        waiting: list[list[Factor]] = [[] for _ in range(last + 1)]
        sums: dict[int, list[Addition]] = {}
        for scope, table in factors:
            scope, table = self._in_order(scope, table)
            waiting[min(rank[scope[0]], last) if scope else last].append((scope, table))
        for addition in additions:
            sums.setdefault(min(last, *map(rank.__getitem__, addition)), []).append(addition)
        self.buckets: list[Bucket] = []
        for turn in range(last):
            own, used = waiting[turn], sums.get(turn, ())
            members = set().union(*[scope for scope, _ in own], *used)
            scope = tuple(sorted(members, key=rank.__getitem__))
            if used:
                table = self._product(own + [self._written_out(x) for x in used[1:]], scope)
                bucket: Bucket = SumBucket(scope, table, used[0], sizes)
            else:
                table = self._product(own, scope)
                bucket = Bucket(scope, table, combine(table))
            self.buckets.append(bucket)
            following = min(rank[scope[1]], last) if len(scope) > 1 else last
            waiting[following].append((scope[1:], bucket.message))
        self.rest = self._product(
            waiting[last] + [*map(self._written_out, sums.get(last, ()))], keep
        )

    def _in_order(self, scope: Scope, table: np.ndarray) -> Factor:
        """Sort a factor's axes by the variables' turns."""
        if len(scope) < 2:
            return scope, table
        ordered = sorted(scope, key=self.rank.__getitem__)
        return tuple(ordered), table.transpose(
            *map(scope.index, ordered), *range(len(scope), table.ndim)
        )

    def _written_out(self, addition: Addition) -> Factor:
        first, second, total = np.ogrid[tuple(slice(self.sizes[x]) for x in addition)]
        table = np.where(first + second == total, 0, -np.inf)[..., *(None,) * len(self.batch)]
        return self._in_order(addition, np.broadcast_to(table, (*table.shape[:3], *self.batch)))

    def _product(self, factors: list[Factor], scope: Scope) -> np.ndarray:
        product = None
        # The small tables first, so that few of the additions are of full size.
        for own, table in sorted(factors, key=_entries) if len(factors) > 2 else factors:
            if len(own) < len(scope):
                table = table.reshape(
                    *[self.sizes[x] if x in own else 1 for x in scope], *self.batch
                )
            product = table if product is None else product + table
        return np.zeros((1,) * len(scope) + self.batch) if product is None else product

    def _pass_down(self, extend: Callable[[Bucket, Any], np.ndarray]) -> list[Any]:
        """Go back through the buckets, extending what is known of the later variables to each."""
        found: list[Any] = [None] * len(self.buckets)
        for turn, bucket in reversed(list(enumerate(self.buckets))):
            given: Any = 1
            if others := bucket.scope[1:]:
                source = self.rank[others[0]]
                given = self.buckets[source].margin(found[source], others)
            found[turn] = extend(bucket, given)
        return found

    @cached_property
    def beliefs(self) -> list[np.ndarray]:
        """The joint probabilities of each bucket's variables."""
        return self._pass_down(lambda bucket, given: bucket.belief(given))

    def best_states(self, slack: float) -> list[np.ndarray]:
        """After `log_max`, mark each variable's states that are part of some best joint state.

        Logs count as equal if they differ by no more than `slack` and their rounding.
        """
        allowed = slack + 1e-14 * np.abs(self.rest)
        marks = self._pass_down(lambda bucket, given: bucket.best(given, allowed))
        turns = map(self.rank.__getitem__, range(len(self.sizes)))
        return [self.buckets[t].margin(marks[t], (x,)) > 0 for x, t in enumerate(turns)]

    def joint(self, scope: Scope) -> np.ndarray | None:
        """Give the probabilities over `scope`, if one bucket holds all of it."""
        if not scope:
            return np.ones(self.batch)
        ordered = sorted(scope, key=self.rank.__getitem__)
        turn = self.rank[ordered[0]]
        if not set(scope).issubset(self.buckets[turn].scope):
            return None
        margin = self.buckets[turn].margin(self.beliefs[turn], scope)
        return margin.transpose(*map(ordered.index, scope), *range(len(scope), margin.ndim))

    def trace(self, pick: Pick, shape: tuple[int, ...], batch: tuple = ()) -> np.ndarray:
        """Walk back through the buckets, picking each variable's state given the later ones.

        The result has an array of this shape for each variable. `batch` indexes the batch with
        arrays that broadcast to it.
        """
        states = np.zeros((len(self.sizes), *shape), dtype=int)
        for bucket in reversed(self.buckets):
            given = (*(states[variable] for variable in bucket.scope[1:]), *batch)
            states[bucket.scope[0]] = bucket.choose(pick, given)
        return states

    def log_probability(self, states: np.ndarray, batch: tuple = ()) -> np.ndarray:
        """Multiply the buckets' conditionals at states like those of `trace`, in logs."""
        result = np.zeros(states.shape[1:])
        for bucket in self.buckets:
            own, *others = (states[variable] for variable in bucket.scope)
            result += bucket.log_conditional(own, (*others, *batch))
        return result


def _entries(factor: Factor) -> int:
    return factor[1].size


def _margin(table: np.ndarray, scope: Scope, keep: Scope) -> np.ndarray:
    axes = tuple([axis for axis, variable in enumerate(scope) if variable not in keep])
    if table.size < _LARGE_TABLE:
        return np.add.reduce(table, axis=axes) if axes else table
    for done, axis in enumerate(axes):
        table = np.add.reduce(table, axis=axis - done)
    return table
