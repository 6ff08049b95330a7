"""Draws a site given its parents: for predictions, and for marginals that have no exact form."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from closedform.engine import limits
from closedform.errors import InvalidModel, NoClosedForm
from closedform.graph.algebra import NamedValues, square_root
from closedform.graph.description import Description, Site


def simulate(
    description: Description, site: Site, values: NamedValues, count: int, rng: np.random.Generator
) -> np.ndarray:
    """One draw of the site for each of `count` joint values of its parents."""
    if not site.drawable:
        return _by_pymc(description, site, values, count, rng)
    step = max(
        limits.CHUNK // (site.size * (site.shape[-1] if site.family.value_ndim else 1) + 1), 1
    )
    chunks = []
    for start in range(0, count, step if site.parents else count):
        some = {name: values[name][start : start + step] for name in site.parents}
        rows = max(map(len, some.values()), default=count)
        arguments = site.arguments(description.evaluator(some))
        with _drawing(site):
            chunks.append(site.family.sample(rng, (rows, *site.shape), *arguments))
    return np.concatenate(chunks)


@contextmanager
def _drawing(site: Site) -> Iterator[None]:
    """Refuse where NumPy will not draw with some parameters, such as a Poisson rate of 1e20."""
    try:
        yield
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise NoClosedForm(
            f"'{site.name}' cannot be drawn at some values of its parents ({cause})",
            "Give them priors with lighter tails.",
        ) from error


def _by_pymc(
    description: Description, site: Site, values: NamedValues, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a site by PyMC's own code, once for each of `count` values of its parents."""
    assert site.variable is not None
    named = description.names.keys() | description.observed.keys()
    sources = list(ancestors(site.variable.owner.inputs, blockers=named))
    parents = [x for x in sources if x in description.names]
    inputs = {x: x.type() for x in parents}
    known = {
        x: x.type.make_constant(description.constants[x][0].astype(x.type.dtype))
        for x in sources
        if description.constants.get(x) is not None
        and (isinstance(x, SharedVariable) or x in named)
    }
    replaced = inputs | known
    variable = graph_replace(site.variable, replaced, strict=False) if replaced else site.variable
    try:
        mode = Mode(linker="py", optimizer=None)
        function = pm.compile(
            list(inputs.values()), variable, mode=mode, random_seed=int(rng.integers(2**62))
        )
        rows = ([values[description.names[x]][i] for x in parents] for i in range(count))
        with _drawing(site):
            return np.stack([function(*row) for row in rows])
    except NotImplementedError as error:
        raise NoClosedForm(f"PyMC cannot draw '{site.name}' ({error})") from error


def require_valid(description: Description, site: Site, values: NamedValues) -> None:
    """Leaving a prediction out is right only if its parameters are valid wherever its parents go.

    Otherwise PyMC gives those places density zero, and the prediction restricts its parents.
    """
    if not site.drawable:
        return
    evaluate = description.evaluator(values)
    arguments, name = site.arguments(evaluate), site.family.name
    if site.family.law is not None:
        valid = ~np.isnan(site.family.law(*arguments)("support")[0])
    elif name == "MvNormal":
        # Far in the tails, rounding can spoil a Gaussian process's conditional covariance.
        valid = np.mean(np.isnan(square_root(arguments[1][:8]))) < 0.3
    elif name in ("Categorical", "Multinomial"):
        rows = arguments[-1]
        valid = (rows.min(axis=-1) >= 0) & (np.abs(rows.sum(axis=-1) - 1) <= 1.001e-5)
    else:
        # The sd of a series, or else the weights of a Dirichlet or the degrees of a Wishart.
        valid = arguments[name in ("RandomWalk", "AR")] > 0
    if evaluate.broken.any():
        raise InvalidModel(f"'{site.name}' has an index that can be out of range")
    if not np.all(valid):
        where = f" for some values of '{min(site.parents)}'" if site.parents else ""
        raise NoClosedForm(
            f"the parameters of '{site.name}' are invalid{where}", "Check the model."
        )
