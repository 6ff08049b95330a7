"""The rates of many related groups, partly pooled."""

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Labels, Outcomes
from models.groups import tally

# The rats with a tumour, and all the rats, in the control groups of 71 experiments
# (Tarone 1982, as used in Gelman et al., Bayesian Data Analysis, section 5.3).
TUMOURS = (
    *(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2),
    *(2, 2, 2, 2, 2, 2, 2, 1, 5, 2, 5, 3, 2, 7, 7, 3, 3, 2, 9, 10, 4, 4, 4, 4),
    *(4, 4, 4, 10, 4, 4, 4, 5, 11, 12, 5, 5, 6, 5, 6, 6, 6, 6, 16, 15, 15, 9, 4),
)
RATS = (
    *(20, 20, 20, 20, 20, 20, 20, 19, 19, 19, 19, 18, 18, 17, 20, 20, 20, 20, 19, 19, 18, 18, 25),
    *(24, 23, 20, 20, 20, 20, 20, 20, 10, 49, 19, 46, 27, 17, 49, 47, 20, 20, 13, 48, 50, 20, 20),
    *(20, 20, 20, 20, 20, 48, 19, 19, 19, 22, 46, 49, 20, 20, 23, 19, 22, 20, 20, 20, 52, 46, 47),
    *(24, 14),
)
# Each group's rate is sampled and tested, which takes minutes for more than this many.
MAX_GROUPS = 1_000


def build_model(
    successes: ArrayLike,
    trials: ArrayLike,
    groups: list[str],
    a: float,
    b: float,
    spread_scale: float,
) -> pm.Model:
    """Return the model in which the groups' rates come from one Beta distribution."""
    with pm.Model(coords={"group": groups}) as model:
        mean = pm.Beta("mean", a, b)
        spread = pm.HalfNormal("spread", spread_scale)
        alpha, beta = mean / spread**2, (1 - mean) / spread**2
        rate = pm.Beta("rate", alpha, beta, dims="group")
        pm.Binomial("successes", trials, rate, observed=successes, dims="group")
        pm.Beta("new_rate", alpha, beta)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    successes, trials = TUMOURS, RATS
    groups = [str(number) for number in range(1, len(trials) + 1)]

    # The prior of the groups' mean rate, and that of their spread
    a, b = 1, 1
    spread_scale = 1
    return build_model(successes, trials, groups, a, b, spread_scale)


def hierarchical_binomial(
    successes: Outcomes | None = None,
    trials: ArrayLike | None = None,
    groups: Labels | None = None,
    weights: ArrayLike | None = None,
    *,
    a: float = 1,
    b: float = 1,
    spread_scale: float = 1,
    success: str | None = None,
) -> pm.Model:
    """Related rates: rate ~ Beta(alpha, beta), successes ~ Binomial(trials, rate).

    The groups share alpha and beta, which are learnt too: mean = alpha / (alpha + beta) ~
    Beta(a, b), and spread = 1 / sqrt(alpha + beta) ~ HalfNormal(spread_scale). The rows of one
    group are added up. With no data: tumours in 71 groups of rats (Tarone 1982).

    Parameters
    ----------
    successes : array_like
        The number of successes in each row. Without trials, single outcomes such as yes/no or 1/0.
    trials : int or array_like, optional
        The number of trials, for all rows or for each.
    groups : array_like, optional
        Each row's group. By default each row is a group, and they are numbered from 1.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    a, b : float
        A parameter of the Beta prior of the mean rate.
    spread_scale : float
        The scale of the spread's prior. At a spread of 0 all rates are equal, at 0.1 the other
        groups count like 100 trials, and at 1 like a single trial.
    success : str, optional
        The word that counts as a success, where the single outcomes are other words.

    Returns
    -------
    pm.Model
        With `mean`, `spread`, `rate` (by group), and `new_rate`, that of a group not yet seen.
    """
    if checks.none_given(successes, trials, groups, weights):
        successes, trials = TUMOURS, RATS
    table = tally(successes, trials, groups, weights, success)
    named_by = "successes" if groups is None else "groups"
    checks.sized(named_by, len(table), "groups", least=2, most=MAX_GROUPS)
    heads, sizes = table.to_numpy().T
    a, b = checks.positive("a", a), checks.positive("b", b)
    spread_scale = checks.positive("spread_scale", spread_scale)
    return build_model(heads, sizes.astype(int), list(table.index), a, b, spread_scale)
