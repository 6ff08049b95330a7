"""Finds a network's marginals one at a time, each from its own ancestors and those of the data.

A variable with no observed descendant is barren (Shachter, 1986): its table sums to one, so it can
be left out of any question that is not about it or its descendants. Where the barren variables are
what makes a network's tables large, many small eliminations beat the one that serves them all.
"""

from collections.abc import Sequence

import numpy as np

from closedform.engine.discrete import elimination
from closedform.engine.discrete.elimination import Elimination, Factor, Scope

# Eliminating one variable takes about as long as this many table entries.
ENTRIES_PER_STEP = 2_000
# Among a variable's ancestors, this stands for all the variables that are not barren.
_CORE = -1


class Ancestry:
    """Splits a network into its barren variables and the rest, its core.

    `conditionals` are factors, parents first, whose probabilities sum to one along their last
    axis. `others` are all the remaining factors.
    """

    def __init__(
        self, conditionals: list[Factor], others: list[Factor], sizes: Sequence[int]
    ) -> None:
        self.sizes, self.core = sizes, list(others)
        needed = {variable for scope, _ in others for variable in scope}
        for scope, table in reversed(conditionals):
            if scope[-1] in needed:
                needed.update(scope)
                self.core.append((scope, table))
        self.barren = {
            scope[-1]: (scope, x) for scope, x in conditionals if scope[-1] not in needed
        }
        # For each barren variable: itself and its ancestors.
        self.lines: dict[int, set[int]] = {}
        self.with_loops: set[int] = set()
        for variable, (scope, _) in self.barren.items():
            lines = [self.lines.get(parent, {_CORE}) for parent in scope[:-1]]
            self.lines[variable] = {variable}.union(*lines)
            if len(self.lines[variable]) <= sum(map(len, lines)):
                self.with_loops.add(variable)
        self.order, entries = elimination.order([scope for scope, _ in self.core], sizes)
        core = entries + ENTRIES_PER_STEP * len(needed)
        lines = [self.lines[variable] for variable in self.with_loops]
        self.cost = core + sum(ENTRIES_PER_STEP * len(x) + core * (_CORE in x) for x in lines)

    def solve(self) -> float:
        """Eliminate the core, and return the log evidence."""
        self.solved = Elimination(self.core, self.sizes, self.order)
        self._marginals: dict[int, np.ndarray] = {}
        return float(self.solved.rest)

    def marginal(self, variable: int) -> np.ndarray:
        """Give the probabilities of one variable's states."""
        if variable not in self.barren:
            found = self.solved.joint((variable,))
            assert found is not None
            return found
        if not self._marginals:
            # Parents first, so that each finds its parents' marginals.
            for own, (scope, table) in self.barren.items():
                self._marginals[own] = self._of_barren(scope, table)
        return self._marginals[variable]

    def _of_barren(self, scope: Scope, table: np.ndarray) -> np.ndarray:
        *parents, variable = scope
        if variable in self.with_loops:
            line = sorted(self.lines[variable])
            factors = [
                x for own in line for x in (self.core if own == _CORE else [self.barren[own]])
            ]
            sequence, _ = elimination.order([own for own, _ in factors], self.sizes, (variable,))
            rest = Elimination(factors, self.sizes, sequence, (variable,)).rest
            return np.exp(rest - elimination.log_sum(rest))
        # Parents with no ancestor in common are independent.
        chances = np.exp(table)
        for parent in parents:
            chances = self.marginal(parent) @ chances.reshape(self.sizes[parent], -1)
        return chances
