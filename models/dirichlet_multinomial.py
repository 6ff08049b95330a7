"""The shares of several named categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Labels

# A CBS News poll before the 1988 US election (Gelman et al., Bayesian Data Analysis, section 3.4).
POLL = {"Bush": 727, "Dukakis": 583, "other": 137}
# More than this are measurements or identifiers, given by mistake.
MAX_CATEGORIES = 10_000


def build_model(counts: Any, names: list[str], alpha: ArrayLike) -> pm.Model:
    """Return the Dirichlet-Multinomial model of one count for each category."""
    with pm.Model(coords={"category": names}) as model:
        theta = pm.Dirichlet("theta", alpha, dims="category")
        pm.Multinomial("counts", np.int64(np.sum(counts)), theta, observed=counts, dims="category")
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    names, counts = list(POLL), list(POLL.values())

    # The prior
    alpha = [1, 1, 1]
    return build_model(counts, names, alpha)


def dirichlet_multinomial(
    counts: ArrayLike | Mapping[str, int] | None = None,
    categories: Labels | None = None,
    weights: ArrayLike | None = None,
    *,
    alpha: ArrayLike = 1,
) -> pm.Model:
    """Shares of named categories: theta ~ Dirichlet(alpha), counts ~ Multinomial(n, theta).

    With no data: a poll of 1,447 voters before the 1988 US election.

    Parameters
    ----------
    counts : array_like or dict, optional
        The count of each category. Without it, each entry of categories counts once.
    categories : array_like, optional
        The names. Rows of one name are added up, and names keep the order they first appear in.
    weights : array_like, optional
        How often each row was seen, for a frequency table: another name for counts.
    alpha : float or array_like
        The Dirichlet prior's parameters, which count like earlier observations: one for all
        categories, or one for each in the order in which they first appear.

    Returns
    -------
    pm.Model
        With `theta`, the probability of each category.
    """
    if checks.none_given(counts, categories, weights):
        counts = POLL
    if isinstance(counts, Mapping):
        checks.left_out("when counts has names", categories=categories)
        counts, categories = list(counts.values()), list(counts)
    if weights is not None:
        checks.left_out("together with weights: give categories instead", counts=counts)
        counts = checks.counts("weights", weights, ndim=1)
    if counts is None:
        counts = np.ones(np.asarray(categories).size)
    counts = checks.counts("counts", counts, ndim=1)
    names = checks.labels("categories", range(len(counts)) if categories is None else categories)
    names = checks.one_each("categories", names, len(counts), "count")
    totals = pd.Series(counts).groupby(names, sort=False).sum()
    at_fault = "counts" if categories is None else "categories"
    checks.sized(at_fault, len(totals), "categories", least=2, most=MAX_CATEGORIES)
    alpha = checks.positive("alpha", alpha, ndim=1)
    alpha = checks.one_each("alpha", alpha, len(totals), "category", shared=True)
    model = build_model(totals.to_numpy(), list(totals.index), alpha)
    if np.ptp(alpha):  # the command then shows which category each value went to
        model.settings = {f"alpha[{name}]": a for name, a in zip(totals.index, alpha, strict=True)}
    return model
