"""The compiled density that NUTS samples: continuous, unconstrained and checked against PyMC."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.sampling.backend.kernel import Kernel
from closedform.sampling.backend.program import Program
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.summation import Summation
from closedform.sampling.discrete.supports import Support
from closedform.sampling.nuts.collapse import collapsed, linear_in_data
from closedform.sampling.nuts.coordinates import Coordinates, coordinates
from closedform.sampling.nuts.edges import Edges, find_edges, orderings, within
from closedform.sampling.points import Points, Unsupported, Values, batches, gather, substitute
from closedform.sampling.relabel.components import log_shares, mixtures

# Table entries that may be summed in each gradient, which then takes a few milliseconds.
MAX_CELLS = 500_000
# More variables than this would not fit a line of the report, and are counted there.
MAX_NAMED = 6


class Target:
    """A model's informed continuous variables as one vector, with the discrete ones summed out.

    Attributes
    ----------
    kernel
        The log density and its gradient.
    coordinates, spans
        For each continuous variable, its coordinates and their part of a position.
    start, is_transformed
        A position to begin from, and which of its entries are logarithms, logits or the like.
    edges
        The hard edges that were transformed away, by the name of their variable.
    settings
        The kernel's inputs that can be changed in place.
    summation
        The sum over the discrete variables, or None.
    assignments
        For each mixture, its data and a (point, component) array that is added to the log weights.
        Writing to the array ties points to components; it is all zeros for sampling.
    cost, full_cost
        About how many numbers one gradient works out, and would with every row of the data.
    notes
        What was rewritten, in words.
    """

    def __init__(
        self, density: Density, supports: dict[str, Support], announce: Callable[[str], None]
    ) -> None:
        self.density = density
        self.notes: list[str] = []
        self.settings: Values = {}
        self.assignments: list[tuple[np.ndarray, np.ndarray]] = []
        self._weights: list[Variable] = []
        self._memo: dict[Variable, Variable] = {}
        self._lay_out(supports)
        self.start = np.concatenate([each.start.ravel() for each in self.coordinates.values()])
        self._log_jacobian = self.lower(
            pt.add(*(each.log_jacobian for each in self.coordinates.values()), 0.0)
        )
        logp = self.lower(self._log_density(supports)) + self._log_jacobian

        free = {each.free: each.start[None] for each in self.coordinates.values()}
        points = Points(density.constants, free | self.settings)
        points(logp)
        program = Program(logp, list(free), list(self.settings), points)
        self.cost = self.full_cost = float(points.cells)
        if (arrays := collapsed(program, self._weights)) is not None:
            self.cost *= sum(x.size for x in arrays) / sum(x.size for x in program.arrays)
            self.notes.append("observations collapsed to sufficient statistics")
        self.kernel = Kernel(program, program.arrays if arrays is None else arrays, announce)
        self.spans = dict(zip(self.coordinates, self.kernel.spans, strict=True))
        self.is_transformed = np.concatenate(
            [np.full(each.start.size, each.is_transformed) for each in self.coordinates.values()]
        )

    def _lay_out(self, supports: dict[str, Support]) -> None:
        """Choose each continuous variable's coordinates, parents first."""
        density = self.density
        start, required = density.initial(transformed=True), orderings(density)
        self.coordinates: dict[str, Coordinates] = {}
        self.edges: dict[str, Edges] = {}
        for name in (name for name in density.informed if name not in supports):
            each = coordinates(density, name, start[name][0])
            if edges := find_edges(density, name, each, required.get(name, [])):
                each, self.edges[name] = within(density, name, edges), edges
                self.notes.append(f"a hard edge of {name} transformed away")
            self.coordinates[name] = each
            value, symbol = self.lower(each.value), density.symbols[name]
            if density.involved(value):
                raise Unsupported(f"the bounds of '{name}' depend on a discrete variable")
            same = value.type == symbol.type or not value.ndim
            self._memo[symbol] = value if same else pt.specify_shape(value, symbol.type.shape)
            self.settings |= each.settings

    def lower(self, expression: Variable) -> Variable:
        """Turn an expression in the model's variables into one in the coordinates."""
        return substitute([expression], self._memo)[0]

    def _log_density(self, supports: dict[str, Support]) -> Variable:
        """The sum of the model's terms, each in the form that suits it best."""
        density = self.density
        plain: list[Variable] = []
        tables = {}
        for name, term in density.terms.items():
            if name in supports or not supports.keys().isdisjoint(density.involved(term)):
                tables[name] = term
            elif name in self.coordinates and self.coordinates[name].prior is not None:
                plain.append(self.coordinates[name].prior)
            elif name in mixtures(density):
                shares = log_shares(density, name)
                offset = pt.tensor(dtype="float64", shape=density.shape(shares))
                self._assign(name, self._setting(offset).T)
                plain.append(pt.logsumexp(shares + offset, axis=0))
            elif name in density.observed and term.ndim and not supports:
                self._weights.append(density.number(np.ones(density.shape(term)[0])))
                rows = linear_in_data(density, name)
                plain.append(self._weights[-1] * rows.sum(axis=tuple(range(1, term.ndim))))
            else:
                plain.append(term)

        self.summation = None
        if supports:
            self.summation = Summation(density, [*tables.values()], supports, MAX_CELLS)
            plain.append(self.summation.total)
            names = [*supports]
            named = names if len(names) <= MAX_NAMED else [f"{len(names)} discrete variables"]
            self.notes.append(f"{', '.join(named)} summed out and drawn again")
            for label, offset in self.summation.offsets.items():
                array = self._setting(offset).T
                children = [
                    x for x in density.observed if label in density.involved(density.terms[x])
                ]
                if children:
                    self._assign(children[0], array)
        return pt.add(*(term.sum() for term in plain), 0.0)

    def _setting(self, symbol: Variable) -> np.ndarray:
        """Make the symbol a setting, and return its array of zeros."""
        self.settings[symbol] = np.zeros((1, *symbol.type.shape))
        return self.settings[symbol][0]

    def _assign(self, name: str, array: np.ndarray) -> None:
        """Record that the array ties the points of this observed variable to components."""
        data = self.density.constants[self.density.symbols[name]][0]
        if len(data) == len(array):
            self.assignments.append((data, array))

    def known(self, positions: np.ndarray) -> Values:
        """Return the graph's inputs at each row of `positions`."""
        free = (each.free for each in self.coordinates.values())
        return dict(zip(free, self.kernel.split(positions), strict=True)) | self.settings

    def continuous(self, positions: np.ndarray, *, floored: bool = False) -> Draws:
        """Return the continuous variables at each position, with their floors if `floored`."""
        graphs = {
            name: self.lower(each.value if floored or each.reported is None else each.reported)
            for name, each in self.coordinates.items()
        }
        parts = batches(self.density.constants, self.known(positions), len(positions))
        return gather(parts, lambda points: {name: points(x) for name, x in graphs.items()})

    def discrete(self, values: Draws, generator: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """Draw the discrete variables at each point, and return the log probabilities too."""
        count = len(next(iter(values.values())))
        if self.summation is None:
            return {}, np.zeros(count)
        return self.summation.draw(values, count, generator)

    def log_jacobian(self, positions: np.ndarray) -> np.ndarray:
        """Return what the change of coordinates adds to the log density at each position."""
        points = Points(self.density.constants, self.known(positions), len(positions))
        return points(self._log_jacobian)
