"""The outer rule for up to three continuous scalars: the trapezoid rule on adaptive lattices."""

import copy
from functools import cached_property

import numpy as np
from scipy import special

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.outer import rejection, tails
from closedform.engine.outer.axes import Axis, inside, is_simplex
from closedform.engine.outer.curve import BoxCurve, Curve
from closedform.engine.outer.integral import TOLERANCE, Integral
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.partition import Partition
from closedform.engine.outer.rule import OuterRule, TooManyNodes
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site
from closedform.graph.pickling import HoldsGraph

# By the number of axes: about the fewest points that a search and a lattice take.
_FEWEST_POINTS = (400, 1_500, 6_000)
# The probability of each discrete state is checked for convergence, up to this many states.
_STATES_CHECKED = 1024
# Outer points that are lighter than this are dropped; even a heavy tail's variance can spare them.
_LEAST_WEIGHT = 1e-34
# Boxes that are lighter than this do not show in a distribution function.
_LEAST_SHARE = 1e-12
# About one proposal in this many is accepted; the draws' states are found so many at a time.
_PROPOSALS_PER_DRAW, _DRAWS_AT_ONCE = 3, 1_000
# A density's limit at an end is taken this close to it, where a square does not yet underflow.
_CLOSE_TO_END = 1e-150


class Quadrature(OuterRule):
    """Cuts the range into boxes where the density is smooth, and sums over a lattice in each."""

    max_scalars = len(_FEWEST_POINTS)

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        integrand.require_work(_FEWEST_POINTS[len(integrand.axes) - 1])
        self.methods = ["quadrature", "enumeration"] if integrand.states.sites else ["quadrature"]
        self.draw_cost = integrand.cost * integrand.state_count * _PROPOSALS_PER_DRAW
        self.partition = Partition(integrand)
        if self.partition.undefined:
            raise NoClosedForm(
                f"the density is undefined at values of {integrand.names} that can occur",
                "Look for an index out of range, or the log or the root of a negative number.",
            )
        tails.require_decay(integrand, self.partition.top)
        try:
            self.integral = Integral(self.partition)
        except TooManyNodes as refusal:
            if len(self.partition.boxes) > 1 or len(self.partition.narrow):
                # Another rule would not know of the jumps and spikes, and could miss them.
                raise NoClosedForm(refusal.reason) from None
            raise
        self._curves: dict[int, Curve | NoClosedForm] = {}
        self._weigh()
        while 1 < integrand.state_count <= _STATES_CHECKED and self._refine(
            self.weights, TOLERANCE
        ):
            pass

    def _weigh(self) -> None:
        """Take over the integral's nodes, and share each one's weight among the discrete states."""
        integral, states = self.integral, self.integrand.state_count
        self.nodes, self.error = integral.values, integral.error
        self.log_evidence = integral.log_integral
        limits.require(len(self.nodes) * states, limits.TABLE_ENTRIES, "there are {} outer points")
        weights = integral.weights[:, None]
        if states > 1:
            weights = weights * special.softmax(self.integrand.by_state(self.nodes), axis=1)
        self.weights = np.where(weights > _LEAST_WEIGHT, weights, 0)

    def converges(self, terms: np.ndarray) -> np.ndarray:
        """Tell for each sum whether its terms have died away at the last nodes."""
        return self.integral.truncation_error(terms) <= TOLERANCE

    def refine_for(self, terms: np.ndarray) -> bool:
        """Halve steps if the sums need it. The estimate is cautious, so they get twice the room."""
        return self._refine(terms, 2 * TOLERANCE)

    def _refine(self, terms: np.ndarray, tolerance: float) -> bool:
        errors = self.integral.discretisation_errors(terms)
        if errors.sum() < tolerance:
            return False
        self.integral.refine(errors)
        self._weigh()
        return True

    def excludes(self, values: NamedValues) -> np.ndarray:
        """Tell which points lie inside a box where no positive density was found."""
        axes = self.integrand.axes
        if not self.partition.empty or any(is_simplex(axis.site) for axis in axes):
            return super().excludes(values)
        columns = [flatten(values[x.site.name], x.site.shape)[:, x.element] for x in axes]
        x = np.stack(np.broadcast_arrays(*columns), axis=1)
        return np.any([inside(box, x) for box in self.partition.empty], axis=0)

    def describe(self) -> list[str]:
        """Say how many points were summed, and with what error."""
        names, boxes = self.integrand.names.replace("'", ""), len(self.partition.boxes)
        sentences = [
            f"No formula integrates over {names}. Prior times likelihood is summed over "
            f"{len(self.nodes):,} points around its peak, with an error of about {self.error:.0e}."
        ]
        if boxes > 1:
            sentences.append(f"It has jumps or spikes, so the range is summed in {boxes} parts.")
        return sentences + self.integrand.describe_states()

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Pick a box, draw the values by rejection, and then the state given the values."""
        lattices, shares = self.integral.lattices, self.integral.shares
        picked = rng.choice(len(shares), count, p=shares / shares.sum())
        x, state = np.empty((count, len(self.integrand.axes))), np.zeros(count, dtype=int)
        for box, number in zip(*np.unique(picked, return_counts=True), strict=True):
            x[picked == box] = rejection.draw(lattices[box], number, rng)
        if self.integrand.state_count > 1:
            for start in range(0, count, _DRAWS_AT_ONCE):
                self.integrand.work.spent = 0
                logs = self.integrand.by_state(x[start : start + _DRAWS_AT_ONCE])
                # The Gumbel-max trick picks each state in proportion to its weight.
                state[start : start + len(logs)] = (logs + rng.gumbel(size=logs.shape)).argmax(
                    axis=1
                )
        return x, state

    def marginal(self, site: Site) -> Marginal:
        """Give the marginal of an unknown whose elements are axes."""
        columns = [i for i, axis in enumerate(self.integrand.axes) if axis.site is site]
        if not is_simplex(site):
            return QuadratureMarginal([(self, column) for column in columns], site.shape)
        # Only the first share of a stick is an element itself, so each element goes first in turn.
        length = site.shape[-1]
        turns = [self, *(Quadrature(Integrand(self.integrand.plan, k)) for k in range(1, length))]
        sources = [(rule, first) for first in columns[:: length - 1] for rule in turns]
        return QuadratureMarginal(sources, site.shape)

    @cached_property
    def moments(self) -> np.ndarray:
        """The mean and the variance (rows) of each axis; NaN where a tail is too heavy."""
        self.integrand.work.spent = 0
        exist = tails.finite_moments(self.integrand, self.partition.top)
        return np.where(exist, self.integral.moments()[:2], np.nan)

    def support(self, column: int) -> tuple[float, float]:
        """Give the ends of an axis, without the outer boxes whose density is proved to be zero."""
        axes = [box[column] for box in self._possible_boxes]
        return min(axis.low for axis in axes), max(axis.high for axis in axes)

    @cached_property
    def _possible_boxes(self) -> list[list[Axis]]:
        unproved = [x for x in self.partition.empty if not self.integrand.within(x).is_zero()]
        return [box.integrand.axes for box in self.partition.boxes] + unproved

    def curve(self, column: int) -> Curve:
        """Give an axis's marginal. Any but the first axis needs lattices of its own."""
        if column not in self._curves:
            try:
                self._curves[column] = self._fit_curve(column)
            except NoClosedForm as refusal:
                # It took seconds to reach, and a summary asks several times.
                self._curves[column] = refusal
        if isinstance(found := self._curves[column], NoClosedForm):
            raise found
        return found

    def _fit_curve(self, column: int) -> Curve:
        self.integrand.work.spent = 0
        integral = Integral(self.partition, column, for_cdf=True) if column else self.integral
        # Copies, because a curve may refine its lattice.
        curves = [
            BoxCurve(copy.copy(lattice), column, share)
            for lattice, share in zip(integral.lattices, integral.shares, strict=True)
            if share > _LEAST_SHARE
        ]
        return Curve(curves)

    def pdf(self, column: int, x: np.ndarray) -> np.ndarray:
        """Give an axis's marginal density. With one axis, that is the integrand itself."""
        if len(self.integrand.axes) > 1:
            return self.curve(column).pdf(x)
        self.integrand.work.spent = 0
        low, high = self.support(column)
        logs = self.integrand.at_values(np.clip(x, low, high)[:, None])
        for end, inwards in ((low, 1), (high, -1)):
            if np.isfinite(end) and np.any(x == end):
                logs[x == end] = self._log_limit(end, inwards)
        within = (x >= low) & (x <= high) & ~np.isnan(logs)
        return np.where(within, np.exp(logs - self.log_evidence), 0)

    def _log_limit(self, end: float, inwards: int) -> float:
        """Give the limit of the log integrand at an end, where it may itself be undefined."""
        distance = max(16 * np.spacing(abs(end)), _CLOSE_TO_END)
        nearer, near = self.integrand.at_values(end + inwards * distance * np.array([[1], [16]]))
        # A density that still changes by a hundredth there goes as a power of the distance.
        return nearer if not abs(nearer - near) > 0.01 else np.sign(nearer - near) * np.inf


class QuadratureMarginal(Marginal, HoldsGraph):
    """The marginal of a variable. `sources` names a rule and one of its axes for each element."""

    title = "A density found by quadrature"

    def __init__(self, sources: list[tuple[Quadrature, int]], shape: tuple[int, ...]) -> None:
        self.sources, self.shape = sources, shape
        self.error = max(rule.error for rule, _ in sources)

    def _graph(self) -> Description:
        return self.sources[0][0].integrand.plan.description

    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        """Give `cdf`, `sf` or `pdf` at each x, for the flat element beside it."""
        result = np.empty(len(x))
        for index in np.unique(element):
            (rule, column), where = self.sources[index], element == index
            if method == "pdf":
                result[where] = rule.pdf(column, x[where])
            else:
                result[where] = rule.curve(column).cdf(x[where])
        return np.where(np.isnan(x), np.nan, 1 - result if method == "sf" else result)

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        """Give the quantile at each q, for the flat element beside it."""
        low, high = (end[element] for end in self.ends)
        result = np.where(q == 0, low, np.where(q == 1, high, np.nan))
        for index in np.unique(element):
            (rule, column), where = self.sources[index], (element == index) & (q > 0) & (q < 1)
            result[where] = rule.curve(column).quantile(q[where])
        return result

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each flat element's mean and variance."""
        with np.errstate(all="ignore"):
            mean, variance = np.array([rule.moments[:, column] for rule, column in self.sources]).T
        return mean, variance

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each flat element's support."""
        low, high = np.array([rule.support(column) for rule, column in self.sources]).T
        return low, high
