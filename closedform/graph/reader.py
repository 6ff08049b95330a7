"""Turns a PyMC model into a `Description`, or refuses what could change its posterior unseen."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import InterpolatedRV
from pymc.logprob.basic import conditional_logp
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from closedform.errors import InvalidModel, NoClosedForm
from closedform.graph.description import Description, Site, parents_first
from closedform.graph.families import (
    AUTOREGRESSION,
    BY_NAME,
    OTHER,
    POTENTIAL,
    RANDOM_WALK,
    Family,
    family_of,
)
from closedform.graph.guard import outside_change
from closedform.graph.operations import VaryingLength, scalar_name
from closedform.graph.support import support
from closedform.graph.transforms import Transform, is_ordering, joint_default
from closedform.graph.validation import check_shapes


def read(model: pm.Model, *, max_labelings: int = 0) -> Description:
    """Describe `model`.

    A `pm.Mixture` with at most `max_labelings` ways to label its values is read as a label and
    its components. Any other keeps its summed density.
    """
    for variable in model.basic_RVs:
        if not isinstance(variable.type, pt.TensorType):
            raise NoClosedForm(f"'{variable.name}' comes from pymc.dims, whose graphs are not read")
    ordered = {x: rule for x, rule in model.rvs_to_transforms.items() if is_ordering(x, rule)}
    if change := outside_change(model, ordered):
        reason, remedy = change
        raise NoClosedForm(reason, f"{remedy}, or use cf.sample(model).")
    description = _outline(model)
    sites = []
    for variable in model.basic_RVs:
        sites += _sites(variable, description, 0 if variable in ordered else max_labelings)
        sites[-1].transform = _transform(sites[-1], ordered.get(variable), description)
    sites += [_potential(potential, description) for potential in model.potentials]
    for site in sites:
        site.parents = description.parents(site.parameters) - {site.name}
    description.sites = parents_first(sites)
    return description


def read_prediction(variable: Variable, description: Description) -> Site:
    """Describe a random variable that is not in the model, but whose parents are."""
    description.names[variable] = variable.name
    try:
        (site,) = _sites(variable, description, 0)
        site.parents = description.parents(site.parameters) - {site.name}
    finally:
        # Shapes are looked up by name, and the next variable of this name may have another.
        for own in [x for x, name in description.names.items() if name == variable.name]:
            del description.names[own]
    return site


def require_valid_shapes(model: pm.Model) -> None:
    """Raise `InvalidModel` if PyMC would reject the shapes of the model's data or parameters."""
    if all(isinstance(variable.type, pt.TensorType) for variable in model.basic_RVs):
        _outline(model)


def _outline(model: pm.Model) -> Description:
    """The model's names and a copy of its data, with the shapes checked, but no sites yet."""
    description = Description(
        names={variable: variable.name for variable in model.free_RVs},
        observed={variable: variable.name for variable in model.observed_RVs},
        data={variable.name: variable for variable in model.data_vars},
        no_evidence=getattr(model, "no_evidence", None),
        dims=dict(model.named_vars_to_dims),
        coords={dim: values for dim, values in model.coords.items() if values is not None},
        deterministics={variable.name: variable for variable in model.deterministics},
    )
    for variable in model.observed_RVs:
        description.constants[variable] = _data(variable, model, description)
    # Variables are registered after their parents, but a model that was transformed need not be.
    for variable in model.basic_RVs:
        description.parents(variable.owner.inputs)
    description.parents([*model.deterministics, *model.potentials])
    check_shapes(description, [*model.basic_RVs, *model.potentials])
    return description


def _potential(term: Variable, description: Description) -> Site:
    name = term.name
    try:
        description.shape(term)
    except VaryingLength:
        term = term.sum()
    return Site(name, POTENTIAL, [term], (), description.stabiliser, data=np.zeros(()))


def _data(variable: Variable, model: pm.Model, description: Description) -> np.ndarray:
    value = model.rvs_to_values[variable]
    if description.parents([value]):
        raise NoClosedForm(f"the observations of '{variable.name}' depend on an unknown")
    evaluate = description.evaluator()
    data = evaluate(value)
    cut = value.owner and scalar_name(value.owner.op) == "Cast" and data.dtype.kind == "i"
    if cut and np.any(evaluate(value.owner.inputs[0]) != data):
        raise ValueError(f"'{variable.name}' takes whole numbers, but its data are fractional")
    return data


def _sites(variable: Variable, description: Description, max_labelings: int) -> list[Site]:
    name, kind = variable.name, type(variable.owner.op).__name__
    data = description.constants[variable][0] if variable in description.constants else None
    try:
        shape = description.shape(variable) if data is None else data.shape
    except NoClosedForm as refusal:
        raise NoClosedForm(f"the shape of '{name}' cannot be read: {refusal.reason}") from refusal
    discrete = not variable.type.dtype.startswith("float")
    site = Site(name, OTHER, [], shape, description.stabiliser, discrete, data, variable=variable)

    family, parameters = family_of(variable)
    if family is not None:
        site.draw = variable.owner
        return [_with_family(site, family, parameters)]
    if kind == "PartialObservedRV":
        return [_with_gaps(site, description)]
    if kind == "RandomWalkRV" and (walk := _random_walk(site)):
        return [walk]
    if kind == "AutoRegressiveRV" and site.free and (series := _autoregression(site)):
        return [series]
    if kind == "MixtureRV":
        site.mixture = _mixture(site, description)
        if site.mixture and max_labelings and (pair := _labelled(site, description, max_labelings)):
            return pair
    return [_by_pymc(site, description)]


def _transform(site: Site, ordering: Any, description: Description) -> Transform | None:
    """The transform of an unknown whose elements limit each other. A Dirichlet needs none."""
    assert site.variable is not None
    if ordering is not None:
        if description.parents(x for x in site.bounds if isinstance(x, Variable)):
            raise NoClosedForm(f"'{site.name}' is ordered between ends that are unknown too")
        return Transform(ordering, site.variable, site.shape, description.evaluator, True)
    if site.free and site.family.name != "Dirichlet" and (rule := joint_default(site.variable)):
        return Transform(rule, site.variable, site.shape, description.evaluator, False)
    return None


def _with_family(site: Site, family: Family, parameters: list[Variable]) -> Site:
    site.family, site.parameters = family, parameters
    if site.free and not family.has_probability_rows:
        site.bounds = family.support(*parameters)
    return site


def _with_gaps(site: Site, description: Description) -> Site:
    """A MvNormal's missing entries are unknowns with a flat prior that move its mean."""
    assert site.variable is not None
    node = site.variable.owner
    family, parameters = family_of(node.inputs[0])
    if family is not BY_NAME["MvNormal"]:
        raise NoClosedForm(
            f"'{site.name}' belongs to data with gaps, which PyMC cannot take out of a "
            "distribution of this kind"
        )
    if site.data is None:
        return replace(site, family=BY_NAME["Flat"], gap=True)
    missing = description.evaluator()(node.inputs[1])[0]
    data = np.zeros(missing.shape)
    data[~missing] = site.data
    filled = pt.set_subtensor(pt.zeros(missing.shape)[missing], node.outputs[1])
    shifted = [parameters[0] - filled, parameters[1]]
    return replace(
        site,
        family=family,
        parameters=shifted,
        shape=data.shape,
        data=data,
        draw=node.inputs[0].owner,
        drawable=False,
    )


def _random_walk(site: Site) -> Site | None:
    assert site.variable is not None
    (first, start), (later, step) = map(family_of, site.variable.owner.inputs[:2])
    if first is not BY_NAME["Normal"] or later is not first:
        return None
    *batch, length = site.shape

    def along_time(parameter: Variable, steps: int) -> Variable:
        return pt.moveaxis(pt.broadcast_to(parameter, (steps, *batch)), 0, -1)

    parameters = [
        pt.concatenate([along_time(a, 1), along_time(b, length - 1)], axis=-1)
        for a, b in zip(start, step, strict=True)
    ]
    return replace(site, family=RANDOM_WALK, parameters=parameters)


def _autoregression(site: Site) -> Site | None:
    """A hidden `pm.AR`, by the mean, the sd and the weights of earlier values at each time."""
    assert site.variable is not None
    node = site.variable.owner
    rho, sigma, first = node.inputs[:3]
    family, start = family_of(first)
    if family is not BY_NAME["Normal"]:
        return None
    *batch, length = site.shape
    order = node.op.ar_order
    constant = rho[..., :1] if node.op.constant_term else pt.zeros(1)
    mean, sd = (
        pt.concatenate(
            [pt.broadcast_to(a, (*batch, order)), pt.broadcast_to(b, (*batch, length - order))], -1
        )
        for a, b in zip(start, (constant, sigma[..., None]), strict=True)
    )
    # The first values come from the initial distribution alone.
    lags = rho[..., None, -order:] * (np.arange(length) >= order)[:, None]
    return replace(site, family=AUTOREGRESSION, parameters=[mean, sd, lags])


def _mixture(site: Site, description: Description) -> list[Site]:
    """The weights as a Categorical site, then a site for each component; or nothing."""
    assert site.variable is not None
    _, weights, *variables = site.variable.owner.inputs
    count = description.shape(weights)[-1]
    components = []
    for k in range(count):
        component = variables[k % len(variables)]
        family, parameters = family_of(component)
        if family is None:
            return []
        if len(variables) == 1:
            parameters = [
                _component(x, k, family.parameter_ndim(position), description)
                for position, x in enumerate(parameters)
            ]
        components.append(replace(site, family=family, parameters=parameters, draw=component.owner))
    name, shape = f"component of {site.name}", components[0].batch_shape
    label = Site(name, BY_NAME["Categorical"], [weights], shape, site.stabiliser, discrete=True)
    return [label, *components]


def _component(stacked: Variable, k: int, core: int, description: Description) -> Variable:
    if stacked.type.ndim <= core:
        return stacked
    return stacked[..., k % description.shape(stacked)[-core - 1], *(slice(None),) * core]


def _labelled(site: Site, description: Description, max_labelings: int) -> list[Site] | None:
    """A mixture of one family, as a hidden label that picks the parameters."""
    hidden, first, *others = site.mixture
    if any(other.family is not first.family for other in others):
        return None
    if hidden.size * math.log(1 + len(others)) > math.log(max_labelings) + 1e-9:
        return None
    label = pt.tensor(dtype="int64", shape=hidden.shape)
    description.names[label] = hidden.name
    picked = list(first.parameters)
    for k, other in enumerate(others, start=1):
        for position, choice in enumerate(other.parameters):
            chooser = pt.shape_padright(label, first.family.parameter_ndim(position))
            picked[position] = pt.switch(pt.eq(chooser, k), choice, picked[position])
    # Given its label, an unknown is a plain draw; a new observation needs a new label.
    site = replace(
        site, draw=first.draw, drawable=site.free, mixture=[] if site.free else site.mixture
    )
    return [hidden, _with_family(site, first.family, picked)]


def _by_pymc(site: Site, description: Description) -> Site:
    """Any other distribution, through the expression of PyMC's own log density."""
    variable = site.variable
    assert variable is not None
    node = variable.owner
    known = description.names.keys() | description.observed.keys()
    sources = list(ancestors(node.inputs, blockers=known))
    named = [x for x in sources if x in known]
    if not any(isinstance(x.type, RandomType) for x in sources):
        raise InvalidModel(
            f"'{site.name}' is observed, but it is a function of other variables, "
            "and PyMC has no density for that",
            f"For whole numbers, write pm.DiracDelta('{site.name}', expression, observed=...).",
        )
    # PyMC may copy the graph while it derives a density; plain inputs survive that.
    stand_ins = {x: x.type() for x in named if x.owner is not None}
    value = variable.type()
    for original, stand_in in [*stand_ins.items(), (variable, value)]:
        if original in description.observed:
            description.observed[stand_in] = description.observed[original]
            description.constants[stand_in] = description.constants[original]
        else:
            description.names[stand_in] = description.names[original]
    try:
        alone = graph_replace(variable, stand_ins, strict=False) if stand_ins else variable
        if isinstance(node.op, InterpolatedRV):
            # It reads its table from a constant, which only this function's rewrites lay bare.
            site.parameters = [conditional_logp({alone: value}, warn_rvs=False)[value]]
        else:
            site.parameters = [pm.logp(alone, value, warn_rvs=False)]
    except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise NoClosedForm(f"PyMC gives no log density for '{site.name}' ({error})") from error
    site.drawable = False
    if site.free:
        site.bounds = support(variable)
    return site
