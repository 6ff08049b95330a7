"""PyMC's own log density and Deterministics of a program, at many points at once."""

from functools import cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace, vectorize_graph

from fuzz.interpreter import run
from fuzz.programs import Program

type Values = dict[str, np.ndarray]

# What PyTensor raises for shapes that do not match and for an index out of range.
_REJECTIONS = (ValueError, IndexError, AssertionError)
# So many points are tried one by one, to find one at which the plain graph fails.
POINTS_FOR_A_REJECTION = 500


class Untrusted(Exception):
    """Brute force cannot vouch for its own answer to this program."""


class Rejected(Exception):
    """PyMC cannot evaluate the named variable at a point that the rest of the model allows."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(f"PyMC rejects '{name}' ({str(cause).splitlines()[0][:80]})")
        self.name = name


class Density:
    """A program's factors and Deterministics, with the rewrites that PyMC applies to compile them.

    The model is built with 64-bit constants, so that its numbers are the ones that were meant.
    """

    def __init__(self, program: Program) -> None:
        self._ragged = program.ragged
        with pytensor.config.change_flags(cast_policy="numpy+floatX"):
            model = program.build()
        self.priors = [rv.name for rv in model.free_RVs]
        self.likelihoods = [x.name for x in model.observed_RVs + model.potentials]
        self.deterministics = [x.name for x in model.deterministics]
        self._symbols = {rv.name: rv.type(rv.name) for rv in model.free_RVs}
        given = {rv: self._symbols[rv.name] for rv in model.free_RVs}
        given |= {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        try:
            terms = list(conditional_logp(given).values())
        except ValueError as error:
            raise Rejected("the model", error) from error
        others = clone_replace(model.potentials + model.deterministics, given, rebuild_strict=False)
        count = len(model.potentials)
        outputs = [pt.sum(term) for term in terms + others[:count]] + others[count:]
        graph = FunctionGraph(outputs=outputs, copy_inputs=False)
        _rewriter().rewrite(graph)
        names = self.priors + self.likelihoods + self.deterministics
        self._single = dict(zip(names, graph.outputs, strict=True))
        self._columns = {
            name: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape))
            for name, x in self._symbols.items()
        }
        self._batched: dict[str, Variable] = {}

    def evaluate(self, name: str, values: Values) -> np.ndarray:
        """A factor's log density, or a Deterministic, at each point."""
        count = len(next(iter(values.values())))
        if self._ragged:
            return np.array([self._at_one_point(name, values, i) for i in range(count)], float)
        if name not in self._batched:
            columns = {self._symbols[x]: column for x, column in self._columns.items()}
            self._batched[name] = vectorize_graph(self._single[name], columns)
        inputs = {x: values[key].astype(x.dtype, copy=False) for key, x in self._columns.items()}
        try:
            result = run(self._batched[name], inputs).astype(float)
        except _REJECTIONS as error:
            # Only an error of the plain graph shows that PyMC rejects the model.
            for index in np.random.default_rng(0).permutation(count)[:POINTS_FOR_A_REJECTION]:
                self._at_one_point(name, values, index)
            raise Untrusted("the density cannot be vectorised") from error
        if result.ndim == self._single[name].ndim:
            result = result[None]
        result = np.broadcast_to(result, (count, *result.shape[1:]))
        check = self._at_one_point(name, values, count // 2)
        if not np.allclose(result[count // 2], check, equal_nan=True):
            raise Untrusted("the vectorised density is not the plain one")
        return result

    def log_terms(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log prior and the log likelihood. Where one is minus infinity, the other is partial.

        A factor that PyMC cannot evaluate is tried again at only the points that the others allow.
        """
        count = len(next(iter(values.values())))
        prior, likelihood = np.zeros((2, count))
        possible = np.arange(count)
        queue = [(name, False) for name in self.priors + self.likelihoods]
        while queue and possible.size:
            name, is_retry = queue.pop(0)
            try:
                terms = self.evaluate(name, values)
            except _REJECTIONS as error:
                if is_retry:
                    raise Rejected(name, error) from error
                queue.append((name, True))
                continue
            total = prior if name in self.priors else likelihood
            allowed = terms != -np.inf
            total[possible] = np.where(allowed, total[possible] + terms, -np.inf)
            if not allowed.all():
                possible, values = possible[allowed], {k: x[allowed] for k, x in values.items()}
        return prior, likelihood

    def completed(self, values: Values) -> Values:
        """The values, with the Deterministics added."""
        result = dict(values)
        for name in self.deterministics:
            try:
                result[name] = self.evaluate(name, values)
            except _REJECTIONS as error:
                raise Rejected(name, error) from error
        return result

    def _at_one_point(self, name: str, values: Values, index: int) -> np.ndarray:
        inputs = {x: np.asarray(values[key][index], x.dtype) for key, x in self._symbols.items()}
        return run(self._single[name], inputs)


@cache
def _rewriter() -> Any:
    mode = Mode("py", "fast_run").including("local_check_parameter_to_ninf_switch")
    # In PyTensor 3.4 this rewrite takes the wrong element of a reversed array.
    mode = mode.excluding("local_dimshuffle_subtensor")
    for_compilers = "fusion", "inplace", "cxx_only", "BlasOpt", "local_pow_to_nested_squaring"
    return mode.excluding(*for_compilers).optimizer
