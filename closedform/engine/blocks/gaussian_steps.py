"""The formulas of a linear-Gaussian update, for the worked steps."""

import numpy as np

from closedform.engine.blocks.least_squares import Residuals
from closedform.engine.notation import Formula, Step, equation, number
from closedform.graph import algebra

# The worked steps show matrices up to this size, if their condition number leaves six digits.
_MAX_SHOWN, _MAX_CONDITION = 4, 1e7

IN_SYMBOLS = Formula(
    "precision = prior precision + X' noise^-1 X;  "
    "mean = prior mean + precision^-1 X' noise^-1 (y - X prior mean)",
    r"\Lambda = \Lambda_0 + X^\top N^{-1} X, \quad "
    r"m = m_0 + \Lambda^{-1} X^\top N^{-1} (y - X m_0)",
)


def update_formulas(
    prior_mean: np.ndarray,
    root: np.ndarray,
    flat: np.ndarray,
    residuals: list[Residuals],
    mean: np.ndarray,
) -> list[Step]:
    """Write the update with its numbers if they are few, and else in symbols.

    `root` is a square root of the prior covariance, and `flat` marks the unknowns with no prior.
    """
    if len(root) > _MAX_SHOWN or not np.linalg.cond(root) < _MAX_CONDITION:
        return [IN_SYMBOLS]
    whitened = algebra.inverse(root) * ~flat[:, None]
    prior = whitened.T @ whitened
    data = sum((x.design[0].T @ x.design[0] for x in residuals), np.zeros(prior.shape))
    pull = sum((x.design[0].T @ x.target[0] for x in residuals), np.zeros(len(root)))
    precisions = (number(x.squeeze()) for x in (prior, data, prior + data))
    means = (number(x.squeeze()) for x in (prior @ prior_mean, pull, mean))
    sums = "({} + {}) = {}".format(*means)
    return [
        equation("precision", r"\Lambda", "{} + {} = {}".format(*precisions)),
        Formula(f"mean = precision^-1 {sums}", rf"m = \Lambda^{{-1}} {sums}"),
    ]
