"""Turns a PyMC model into a `Description`, or refuses what could change its posterior unseen."""

import math
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from closedform.errors import NoClosedForm
from closedform.graph.description import Description, Site
from closedform.graph.families import (
    BY_NAME,
    LOGIT_FAMILIES,
    OTHER,
    POTENTIAL,
    RANDOM_WALK,
    Family,
    family_of,
)
from closedform.graph.guard import outside_change
from closedform.graph.operations import UNCHANGED, scalar_name
from closedform.graph.support import support


def read(model: pm.Model, *, max_labelings: int = 0) -> Description:
    """Describe `model`.

    A `pm.Mixture` with at most `max_labelings` ways to label its values is read as a label and
    its components. Any other keeps its summed density.
    """
    for variable in model.basic_RVs:
        if not isinstance(variable.type, pt.TensorType):
            raise NoClosedForm(f"'{variable.name}' comes from pymc.dims, whose graphs are not read")
    if change := outside_change(model):
        reason, remedy = change
        raise NoClosedForm(reason, f"{remedy}, or use cf.sample(model).")
    description = Description(
        names={variable: variable.name for variable in model.free_RVs},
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

    sites = []
    for variable in model.basic_RVs:
        sites += _sites(variable, model, description, max_labelings)
    for potential in model.potentials:
        sites.append(Site(potential.name, POTENTIAL, [potential], (), data=np.zeros(())))
    for site in sites:
        site.parents = description.parents(site.parameters) - {site.name}
    description.sites = _parents_first(sites)
    return description


def _parents_first(sites: list[Site]) -> dict[str, Site]:
    ordered: dict[str, Site] = {}
    while len(ordered) < len(sites):
        before = len(ordered)
        for site in sites:
            if site.name not in ordered and all(name in ordered for name in site.parents):
                ordered[site.name] = site
        if len(ordered) == before:
            raise NoClosedForm("the model's variables depend on each other in a circle")
    return ordered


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


def _sites(
    variable: Variable, model: pm.Model, description: Description, max_labelings: int
) -> list[Site]:
    name, kind = variable.name, type(variable.owner.op).__name__
    data = description.constants[variable][0] if variable in description.constants else None
    try:
        shape = description.shape(variable) if data is None else data.shape
    except NoClosedForm as refusal:
        raise NoClosedForm(
            f"'{name}' has the distribution {kind.removesuffix('RV')}, which is not read"
        ) from refusal
    discrete = not variable.type.dtype.startswith("float")
    site = Site(name, OTHER, [], shape, discrete, data, variable=variable)

    family, parameters = family_of(variable)
    if family is not None:
        return [_with_family(site, family, parameters)]
    if kind == "PartialObservedRV":
        return [_with_gaps(site, description)]
    if kind == "RandomWalkRV" and (walk := _random_walk(site)):
        return [walk]
    if kind == "MixtureRV":
        site.mixture = _mixture(site, description)
        if site.mixture and max_labelings and (pair := _labelled(site, description, max_labelings)):
            return pair
    return [_by_pymc(site, description)]


def _with_family(site: Site, family: Family, parameters: list[Variable]) -> Site:
    if family.name in LOGIT_FAMILIES:
        source = parameters[-1]
        while source.owner and isinstance(source.owner.op, UNCHANGED):
            source = source.owner.inputs[0]
        if source.owner and scalar_name(source.owner.op) == "Sigmoid":
            family, parameters = (
                LOGIT_FAMILIES[family.name],
                [*parameters[:-1], source.owner.inputs[0]],
            )
    site.family, site.parameters = family, parameters
    if site.free and not family.core or family.name == "Dirichlet":
        site.bounds = family.support(*parameters)
    return site


def _with_gaps(site: Site, description: Description) -> Site:
    """A MvNormal's missing entries are unknowns with a flat prior that move its mean."""
    assert site.variable is not None
    node = site.variable.owner
    family, parameters = family_of(node.inputs[0])
    if family is not BY_NAME["MvNormal"]:
        raise NoClosedForm(f"'{site.name}' has gaps inside a multivariate observation")
    if site.data is None:
        return replace(site, family=BY_NAME["Flat"], gap=True)
    missing = description.evaluator()(node.inputs[1])[0]
    data = np.zeros(missing.shape)
    data[~missing] = site.data
    filled = pt.set_subtensor(pt.zeros(missing.shape)[missing], node.outputs[1])
    shifted = [parameters[0] - filled, parameters[1]]
    return replace(
        site, family=family, parameters=shifted, shape=data.shape, data=data, drawable=False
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


def _mixture(site: Site, description: Description) -> list[Site]:
    """The weights as a Categorical site, then a site for each component; or nothing."""
    assert site.variable is not None
    _, weights, *variables = site.variable.owner.inputs
    count = description.shape(weights)[-1]
    components = []
    for k in range(count):
        family, parameters = family_of(variables[k % len(variables)])
        if family is None:
            return []
        if len(variables) == 1:
            parameters = [
                _component(x, k, family.parameter_ndim(position), description)
                for position, x in enumerate(parameters)
            ]
        components.append(replace(site, family=family, parameters=parameters))
    name, shape = f"component of {site.name}", components[0].batch_shape
    return [Site(name, BY_NAME["Categorical"], [weights], shape, discrete=True), *components]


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
    site = replace(site, drawable=site.free, mixture=[] if site.free else site.mixture)
    return [hidden, _with_family(site, first.family, picked)]


def _by_pymc(site: Site, description: Description) -> Site:
    """Any other distribution, through the expression of PyMC's own log density."""
    variable = site.variable
    assert variable is not None
    node = variable.owner
    named = [
        x
        for x in ancestors(node.inputs, blockers=_named(description))
        if is_model_variable(x, description)
    ]
    # PyMC may copy the graph while it derives a density; plain inputs survive that.
    stand_ins = {x: x.type() for x in named if x.owner is not None}
    value = variable.type()
    for original, stand_in in [*stand_ins.items(), (variable, value)]:
        if original in description.constants:
            description.constants[stand_in] = description.constants[original]
        else:
            description.names[stand_in] = description.names[original]
    try:
        alone = graph_replace(variable, stand_ins, strict=False) if stand_ins else variable
        site.parameters = [pm.logp(alone, value, warn_rvs=False)]
    except Exception as error:
        raise NoClosedForm(f"PyMC gives no log density for '{site.name}' ({error})") from error
    site.drawable = False
    if site.free:
        site.bounds = support(variable)
    return site


def _named(description: Description) -> list[Variable]:
    return [
        x for x in (*description.names, *description.constants) if is_model_variable(x, description)
    ]


def is_model_variable(variable: Variable, description: Description) -> bool:
    """Whether this is one of the model's random variables, observed or not."""
    random = variable.owner is not None and isinstance(variable.owner.op, RNGConsumerOp)
    return variable in description.names or (random and variable in description.constants)
