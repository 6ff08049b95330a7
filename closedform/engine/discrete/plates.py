"""Sums the discrete unknowns out at many points at once, and look-alike groups of them together.

Given the continuous unknowns, the discrete ones fall into independent groups: one for each
observation's indicator, or one for each hidden Markov chain. Groups of the same shape form a
plate, and one elimination serves a whole plate at all the points.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from closedform.engine.discrete import elimination
from closedform.engine.discrete.elimination import Addition, Elimination, Factor, Pick, Scope
from closedform.engine.discrete.factor_graph import FactorGraph
from closedform.engine.discrete.scopes import Grid
from closedform.engine.discrete.tables import tables


@dataclass
class Plate:
    """Independent groups of one shape, in which the variables are numbered from 0.

    `ids` gives each variable's number in the whole graph, with a column for each group. In place
    of logs, `factors` hold the numbers of table entries, with a last axis for the groups.
    """

    ids: np.ndarray
    sizes: list[int]
    factors: list[Factor]
    additions: list[Addition]
    orders: dict[Scope, tuple[list[int], int]] = field(default_factory=dict)

    def order(self, keep: Scope = ()) -> tuple[list[int], int]:
        """Give the order of elimination, and the entries in one group's tables."""
        if keep not in self.orders:
            scopes = [scope for scope, _ in self.factors]
            self.orders[keep] = elimination.order(scopes, self.sizes, keep, self.additions)
        return self.orders[keep]

    def eliminate(self, logs: np.ndarray, combine: Callable, keep: Scope = ()) -> Elimination:
        """Eliminate with these (entries, points). The batch is (groups, points)."""
        factors = [(scope, logs[entries]) for scope, entries in self.factors]
        return Elimination(factors, self.sizes, self.order(keep)[0], keep, combine, self.additions)

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Index every group at each of these points."""
        return np.arange(self.ids.shape[1])[:, None], rows[None]


class Plates:
    """All that can be worked out about a factor graph before any point is known.

    Attributes
    ----------
    tables : dict
        Each table, with one of its factors. Their entries are laid end to end.
    constant : ndarray
        The entries that involve no discrete unknown.
    place : ndarray
        For each variable: its plate, its number there, and its group.
    cost : int
        Roughly how many numbers one point takes.
    """

    def __init__(self, graph: FactorGraph) -> None:
        self.graph, self.states = graph, graph.states
        self.tables, starts = tables(graph)
        sizes, factors = self.states.sizes, list[Factor]()
        for site, grid in graph.grids.items():
            entries = starts[site] + np.arange(grid.size * len(grid.scopes)).reshape(grid.size, -1)
            for column, scope in zip(entries.T, grid.scopes, strict=True):
                factors.append((scope, grid.table(column, scope, sizes)))
        self.constant = np.array([entry for scope, entry in factors if not scope], dtype=int)
        self.plates = _gather(sizes, [x for x in factors if x[0]], self.states.additions)
        self.place = np.zeros((len(sizes), 3), dtype=int)
        for number, plate in enumerate(self.plates):
            self.place[plate.ids] = np.stack(
                [np.full_like(plate.ids, number), *np.indices(plate.ids.shape)], -1
            )
        self.cost = sum(table.cost + table.entries for table in self.tables)
        self.cost += sum(3 * plate.order()[1] * plate.ids.shape[1] for plate in self.plates)


def _gather(sizes: list[int], factors: list[Factor], additions: list[Addition]) -> list[Plate]:
    """Find the independent groups, and stack those of the same shape."""
    scopes = [*(scope for scope, _ in factors), *additions]
    edges = np.array([(scope[0], x) for scope in scopes for x in scope], dtype=int).reshape(-1, 2)
    links = coo_array((np.ones(len(edges)), edges.T), shape=(len(sizes),) * 2)
    count, labels = connected_components(links, directed=False)
    group_of = labels.tolist()
    groups: list[tuple[list[int], list[Factor], list[Addition]]] = [
        ([], [], []) for _ in range(count)
    ]
    local = []
    for variable, group in enumerate(group_of):
        local.append(len(groups[group][0]))
        groups[group][0].append(variable)
    for scope, entries in factors:
        groups[group_of[scope[0]]][1].append((tuple([local[x] for x in scope]), entries))
    for first, second, total in additions:
        groups[group_of[first]][2].append((local[first], local[second], local[total]))
    alike: dict[tuple, list] = {}
    for ids, own, sums in groups:
        shape = tuple([sizes[x] for x in ids]), tuple([scope for scope, _ in own]), tuple(sums)
        alike.setdefault(shape, []).append((ids, own))
    return [
        Plate(
            np.array([ids for ids, _ in members]).T,
            list(lengths),
            [
                (scope, np.stack([own[position][1] for _, own in members], axis=-1))
                for position, scope in enumerate(own_scopes)
            ],
            list(sums),
        )
        for (lengths, own_scopes, sums), members in alike.items()
    ]


class Summed:
    """The result of eliminating every plate, given all tables as an array of (entries, points).

    In what the methods return, the points run along the last axis.
    """

    def __init__(
        self, plates: Plates, logs: np.ndarray, combine: Callable = elimination.log_sum
    ) -> None:
        self.plates, self.logs = plates, logs
        self.solved = [(plate, plate.eliminate(logs, combine)) for plate in plates.plates]
        self.total = logs[plates.constant].sum(axis=0) + sum(
            x.rest.sum(axis=0) for _, x in self.solved
        )
        self._joints: dict[tuple[int, Scope], np.ndarray] = {}

    def _in_plate(self, number: int, scope: Scope) -> np.ndarray:
        """Give the probabilities over a scope of a plate's own numbers, for all its groups."""
        if (number, scope) not in self._joints:
            plate, solved = self.solved[number]
            found = solved.joint(scope)
            if found is None:
                rest = plate.eliminate(self.logs, elimination.log_sum, scope).rest
                found = np.exp(rest - np.maximum(solved.rest, elimination.LOG_FLOOR))
            self._joints[number, scope] = found
        return self._joints[number, scope]

    def joint(self, scope: Scope) -> np.ndarray:
        """Give the joint probabilities of these elements, with an axis for each."""
        groups: dict[tuple[int, int], dict[int, int]] = {}
        for variable, (number, own, group) in zip(
            scope, self.plates.place[list(scope)].tolist(), strict=True
        ):
            groups.setdefault((number, group), {})[variable] = own
        result, sizes = np.ones(len(self.total)), self.plates.states.sizes
        for (number, group), members in groups.items():
            table = self._in_plate(number, tuple(members.values()))[..., group, :]
            result = result * table.reshape(*(sizes[x] if x in members else 1 for x in scope), -1)
        return result

    def marginals(self, ids: np.ndarray) -> np.ndarray:
        """Give the probabilities of each of these elements: (states, elements, points)."""
        place = self.plates.place[ids]
        width = max((self.plates.states.sizes[x] for x in ids.tolist()), default=1)
        result = np.zeros((width, len(ids), len(self.total)))
        columns: dict[tuple[int, int], list[int]] = {}
        for column, (number, own) in enumerate(place[:, :2].tolist()):
            columns.setdefault((number, own), []).append(column)
        for (number, own), chosen in columns.items():
            table = self._in_plate(number, (own,))
            result[: len(table), chosen] = table[:, place[chosen, 2]]
        return result

    def on_grid(self, grid: Grid) -> np.ndarray:
        """Give the probability of each row for each scope: (rows, scopes, points)."""
        if all(len(scope) == 1 for scope in grid.scopes):
            return self.marginals(np.ravel(grid.scopes))
        return np.stack([grid.rows(self.joint(scope), scope) for scope in grid.scopes], axis=1)

    def trace(self, pick: Callable[[tuple[int, int]], Pick], rows: np.ndarray) -> np.ndarray:
        """Pick a joint state at each of these points; `pick` makes the rule for a given shape."""
        states = np.zeros((len(self.plates.place), len(rows)), dtype=int)
        for plate, solved in self.solved:
            shape = plate.ids.shape[1], len(rows)
            states[plate.ids] = solved.trace(pick(shape), shape, plate.batch(rows))
        return states

    def log_probability(self, states: np.ndarray) -> np.ndarray:
        """Give the log probability of each joint state (a column) at its own point."""
        rows = np.arange(states.shape[1]) % len(self.total)
        terms = [
            x.log_probability(states[plate.ids], plate.batch(rows)) for plate, x in self.solved
        ]
        return np.concatenate(terms).sum(axis=0)

    def tied(self, slack: float) -> np.ndarray:
        """After `log_max`, tell for each element whether it has several best states."""
        result = np.zeros((len(self.plates.place), len(self.total)), dtype=bool)
        for plate, solved in self.solved:
            result[plate.ids] = [best.sum(axis=0) > 1 for best in solved.best_states(slack)]
        return result
