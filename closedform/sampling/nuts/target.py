"""The compiled density that NUTS samples: continuous, unconstrained and checked against PyMC."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.sampling.backend.kernel import Kernel
from closedform.sampling.backend.matrices import with_loops
from closedform.sampling.backend.program import Program
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.summation import Summation
from closedform.sampling.discrete.supports import Support
from closedform.sampling.nuts.collapse import collapsed
from closedform.sampling.nuts.coordinates import Coordinates, coordinates
from closedform.sampling.nuts.edges import Edges, within
from closedform.sampling.points import Points, Unsupported, Values, batches, gather, substitute
from closedform.sampling.relabel.components import log_shares, mixtures

# Table entries summed in each gradient.
MAX_CELLS = 500_000


class Target:
    """A model's informed continuous variables as one vector, with the discrete ones summed out.

    Attributes
    ----------
    kernel
        The log density and its gradient.
    start
        A position to begin from.
    assignments
        For each mixture, its data and a (point, component) array that is added to the log weights.
        Writing to the array ties points to components; it is all zeros for sampling.
    cost
        About how many numbers one gradient works out.
    notes
        What was rewritten, in words.
    """

    def __init__(
        self,
        density: Density,
        supports: dict[str, Support],
        announce: Callable[[str], None],
        edges: Edges | None = None,
    ) -> None:
        self.density = density
        self.notes: list[str] = []
        self.settings: Values = {}
        self.assignments: list[tuple[np.ndarray, np.ndarray]] = []
        self._weights: list[Variable] = []
        self._memo: dict[Variable, Variable] = {}
        self._lay_out(supports, edges)
        self.start = np.concatenate([each.start.ravel() for each in self.coordinates.values()])
        self._log_jacobian = self.lower(
            pt.add(*(each.log_jacobian for each in self.coordinates.values()), 0.0)
        )
        logp = self.lower(self._log_density(supports)) + self._log_jacobian

        free = {each.free: each.start[None] for each in self.coordinates.values()}
        logp = with_loops(logp, Points(density.constants, free | self.settings))
        points = Points(density.constants, free | self.settings)
        points(logp)
        self.program = Program(logp, list(free), list(self.settings), points)
        self.kernel = Kernel(self.program, announce)
        self.cost = float(points.cells)
        self._full_cost = self.cost
        if (arrays := collapsed(self.program, self._weights)) is not None:
            self.kernel.bind(arrays)
            self.cost *= sum(x.size for x in arrays) / sum(x.size for x in self.program.arrays)
            self.notes.append(_COLLAPSED)

    def _lay_out(self, supports: dict[str, Support], edges: Edges | None) -> None:
        density = self.density
        start = density.initial(transformed=True)
        self.coordinates: dict[str, Coordinates] = {}
        end = 0
        for name in (name for name in density.informed if name not in supports):
            each = coordinates(density, name, start[name][0])
            span, end = slice(end, end + each.start.size), end + each.start.size
            if edges and edges[span].suit(each):
                each = within(density, each, edges[span])
                self.notes.append(f"a hard edge of {name} transformed away")
            self.coordinates[name] = each
            value, symbol = self.lower(each.value), density.symbols[name]
            if density.involved(value):
                raise Unsupported(f"the bounds of {name} depend on a discrete variable")
            same = value.type == symbol.type or not value.ndim
            self._memo[symbol] = value if same else pt.specify_shape(value, symbol.type.shape)
            self.settings |= each.settings

    def lower(self, expression: Variable) -> Variable:
        """An expression in the model's variables, as one in the coordinates."""
        return substitute([expression], self._memo)[0]

    def _log_density(self, supports: dict[str, Support]) -> Variable:
        density = self.density
        somewhere = density.initial(jittered=1)
        at = density.at(somewhere)
        plain: list[Variable] = []
        tables = {}
        for name, term in density.terms.items():
            if name in supports or not supports.keys().isdisjoint(density.involved(term)):
                tables[name] = term
            elif name in self.coordinates and self.coordinates[name].prior is not None:
                plain.append(self.coordinates[name].prior)
            elif name in mixtures(density):
                shares = log_shares(density, name)
                offset = pt.tensor(dtype="float64", shape=at(shares).shape[1:])
                self._assign(name, self._setting(offset).T)
                plain.append(pt.logsumexp(shares + offset, axis=0))
            elif name in density.observed and term.ndim and not supports:
                self._weights.append(density.number(np.ones(at(term).shape[1])))
                plain.append(self._weights[-1] * term.sum(axis=tuple(range(1, term.ndim))))
            else:
                plain.append(term)

        self.summation = None
        if supports:
            self.summation = Summation(density, [*tables.values()], supports, MAX_CELLS)
            plain.append(self.summation.total)
            self.notes.append(f"{', '.join(supports)} summed out and drawn again")
            for label, offset in self.summation.offsets.items():
                array = self._setting(offset).T
                children = [
                    x for x in density.observed if label in density.involved(density.terms[x])
                ]
                if children:
                    self._assign(children[0], array)
        return pt.add(*(term.sum() for term in plain), 0.0)

    def _setting(self, symbol: Variable) -> np.ndarray:
        self.settings[symbol] = np.zeros((1, *symbol.type.shape))
        return self.settings[symbol][0]

    def _assign(self, name: str, array: np.ndarray) -> None:
        data = self.density.constants[self.density.symbols[name]][0]
        if len(data) == len(array):
            self.assignments.append((data, array))

    def known(self, positions: np.ndarray) -> Values:
        """The graph's inputs at each row of `positions`."""
        free = (each.free for each in self.coordinates.values())
        return dict(zip(free, self.kernel.split(positions), strict=True)) | self.settings

    def continuous(self, positions: np.ndarray) -> Draws:
        """The model's continuous variables at each row of `positions`."""
        graphs = {
            name: self.lower(each.value if each.reported is None else each.reported)
            for name, each in self.coordinates.items()
        }
        parts = batches(self.density.constants, self.known(positions), len(positions))
        return gather(parts, lambda points: {name: points(x) for name, x in graphs.items()})

    def discrete(self, values: Draws, generator: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """A draw of the discrete variables at each point, and its log probability."""
        count = len(next(iter(values.values())))
        if self.summation is None:
            return {}, np.zeros(count)
        return self.summation.draw(values, count, generator)

    def verify(self, positions: np.ndarray, generator: np.random.Generator) -> None:
        """Raise `AuditFailed` unless the kernel, with every rewrite undone, is PyMC's density."""
        points = Points(self.density.constants, self.known(positions), len(positions))
        values = self.continuous(positions)
        states, log_probability = self.discrete(values, generator)
        claimed = [self.kernel(position)[0] for position in positions]
        undone = claimed - points(self._log_jacobian) + log_probability
        self.density.audit.check_density(values | states, undone)

    def expand(self) -> bool:
        """Go back to every row of the data. False if they were all in use already."""
        if _COLLAPSED not in self.notes:
            return False
        self.notes.remove(_COLLAPSED)
        self.kernel.bind(self.program.arrays)
        self.cost = self._full_cost
        return True


_COLLAPSED = "observations collapsed to sufficient statistics"
