"""Entropy, mutual information and independence, in bits, from the exact posterior."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from closedform.engine.posterior import Posterior, exact, quietly
from closedform.errors import NoClosedForm
from closedform.information.divergence import BIT
from closedform.information.experiment import expected_gain, is_experiment
from closedform.information.joints import Given, Names, joint_of, listed
from closedform.threads import one_at_a_time


@quietly
@one_at_a_time
def entropy(
    model: pm.Model | Names | None, x: Names | None = None, *, given: Given = None
) -> float:
    """H(x | given), given the observed data; differential for a continuous variable.

    Parameters
    ----------
    model : pm.Model
        May be left out inside ``with pm.Model()``.
    x : str or list of str
        An array, or several names, gives the joint entropy.
    given : str, list of str or dict, optional
        Names to average over, or a dict of fixed values.
    """
    posterior, (names,) = _arguments(model, x)
    if len(names) == 1 and not given and names[0] in posterior:
        marginal = posterior[names[0]]
        if marginal.family == "Dirichlet":
            rows = marginal.parameters[0].reshape(-1, marginal.shape[-1])
            return float(sum(stats.dirichlet.entropy(row) for row in rows) / BIT)
        if marginal.size == 1 and marginal.exact:
            return float(np.sum(marginal.entropy()) / BIT)
    return joint_of(posterior, names, given).entropy(names) / BIT


@quietly
@one_at_a_time
def mutual_information(
    model: pm.Model | Names | None, x: Names, y: Names | None = None, *, given: Given = None
) -> float:
    """I(x; y | given) = H(x | given) - H(x | y, given). The arguments are as for `entropy`.

    The variables are all discrete, or jointly Gaussian, or else one of them is data not yet seen:
    a variable with no `observed` on which nothing depends. The result is then what that experiment
    is expected to teach about the other, and is integrated numerically, to about five digits.
    """
    posterior, (first, second) = _arguments(model, x, y)
    try:
        joint = joint_of(posterior, first + second, given)
    except NoClosedForm:
        for unknowns, unseen in () if given else ((first, second), (second, first)):
            if is_experiment(posterior, unknowns, unseen):
                return expected_gain(posterior, unknowns, unseen) / BIT
        raise
    return 0.0 if joint.independent(first, second) else joint.shared(first, second) / BIT


@quietly
@one_at_a_time
def independent(
    model: pm.Model | Names | None, x: Names, y: Names | None = None, *, given: Given = None
) -> bool:
    """Whether x and y are independent, given the data and `given`. See `entropy` for arguments.

    This tests the distribution itself, not the graph: X is independent of X xor Y for a fair Y.
    """
    posterior, (first, second) = _arguments(model, x, y)
    return joint_of(posterior, first + second, given).independent(first, second)


def _arguments(model: Any, *groups: Any) -> tuple[Posterior, list[list[str]]]:
    if groups[-1] is None and not isinstance(model, pm.Model):
        model, groups = None, (model, *groups[:-1])
    names = [listed(group) for group in groups]
    if not all(names):
        raise TypeError("name the variables to measure")
    return exact(model), names
