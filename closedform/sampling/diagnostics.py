"""R-hat, effective sample size and divergences of any sampler's draws, from ArviZ."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy.stats import rankdata

MAX_R_HAT = 1.01
MIN_ESS = 100
MAX_DIVERGENT_SHARE = 0.05
MIN_DRAWS = 8
# ArviZ takes milliseconds an element, so beyond this many only the slowest to mix are passed on.
MAX_ELEMENTS = 100


@dataclass(frozen=True)
class Diagnostics:
    """The health of a set of chains.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail : float
        The worst value over the elements of the variables. Constant elements are left out.
    divergent_share : float
        The share of draws whose trajectory diverged; 0 if the sampler records none.
    problems : list of str
        What is wrong, in words. Empty for healthy chains.
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergent_share: float
    problems: list[str]

    def __str__(self) -> str:
        figures = (
            f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:.0f}, "
            f"tail ESS {self.ess_tail:.0f}, {self.divergent_share:.1%} divergent"
        )
        return "; ".join([figures, *self.problems])


def diagnose(tree: xr.DataTree, names: Iterable[str] | None = None) -> Diagnostics:
    """Check the chains of any sampler.

    Parameters
    ----------
    tree : xarray.DataTree
        Draws with a ``posterior`` group, and optionally ``sample_stats["diverging"]``.
    names : iterable of str, optional
        The variables to check. By default, all of them.

    Returns
    -------
    Diagnostics
    """
    posterior = tree.children["posterior"].dataset
    draws = {
        name: posterior[name].transpose("chain", "draw", ...).values
        for name in map(str, posterior.data_vars if names is None else names)
    }
    divergent_share = 0.0
    if "sample_stats" in tree.children and "diverging" in tree["sample_stats"]:
        divergent_share = float(np.mean(tree.children["sample_stats"].dataset["diverging"].values))
    return diagnose_arrays(draws, divergent_share)


def diagnose_arrays(draws: dict[str, np.ndarray], divergent_share: float) -> Diagnostics:
    """As `diagnose`, for arrays whose leading axes are chain and draw."""
    problems = [
        f"some draws of {name} are NaN" for name, values in draws.items() if np.isnan(values).any()
    ]
    chains, length = next(iter(draws.values())).shape[:2] if draws else (0, 0)
    if length < MIN_DRAWS:
        return Diagnostics(np.nan, 0, 0, divergent_share, ["there are too few draws to check"])

    owners, series = _moving_elements(draws)
    r_hat, bulk, tail = 1.0, float(chains * length), float(chains * length)
    if len(series):
        r_hats, bulks, tails = _statistics(series)
        r_hat, bulk, tail = float(r_hats.max()), float(bulks.min()), float(tails.min())
        if r_hat > MAX_R_HAT:
            problems.append(f"the chains disagree on {owners[r_hats.argmax()]} (R-hat {r_hat:.3f})")
        if min(bulk, tail) < MIN_ESS:
            slowest = owners[np.minimum(bulks, tails).argmin()]
            problems.append(f"{slowest} has only {min(bulk, tail):.0f} effective draws")
    if divergent_share > MAX_DIVERGENT_SHARE:
        problems.append(f"{divergent_share:.0%} of the draws diverged")
    return Diagnostics(r_hat, bulk, tail, divergent_share, problems)


def _statistics(series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A lone chain is compared with its own second half.
    half = series.shape[-1] // 2
    compared = series if series.shape[1] > 1 else series[..., : 2 * half].reshape(-1, 2, half)
    with np.errstate(all="ignore"):
        r_hats = array_stats.rhat(compared)
        bulks = array_stats.ess(series, method="bulk")
        tails = array_stats.ess(series, method="tail", prob=0.05)
    return np.nan_to_num(r_hats, nan=1.0, posinf=np.inf), bulks, np.fmin(tails, series[0].size)


def _moving_elements(draws: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The elements that vary, as (element, chain, draw), and the variable that each belongs to."""
    owners: list[str] = []
    blocks = []
    for name, values in draws.items():
        block = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0).astype(float)
        block = block[block.max(axis=(1, 2)) > block.min(axis=(1, 2))]
        # Quantiles between two infinite draws would be NaN.
        blocks.append(np.clip(block, -1e307, 1e307))
        owners += [name] * len(block)
    series = np.concatenate(blocks)
    if len(series) <= MAX_ELEMENTS:
        return np.array(owners), series
    kept = np.argsort(-_stickiness(series))[:MAX_ELEMENTS]
    return np.array(owners)[kept], series[kept]


def _stickiness(series: np.ndarray) -> np.ndarray:
    """How much the location or spread of an element's ranks differs between parts of the run."""
    count, chains, length = series.shape
    ranks = rankdata(series.reshape(count, -1), axis=1).reshape(series.shape)[..., length % 8 :]
    shares = []
    for values in (ranks, np.abs(ranks - chains * length / 2)):
        between = values.reshape(count, chains * 8, -1).mean(axis=-1).var(axis=-1)
        shares.append(between / (values.var(axis=(1, 2)) + 1e-12))
    return np.maximum(*shares)
