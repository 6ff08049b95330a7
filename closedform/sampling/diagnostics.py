"""R-hat, effective sample size (ESS) and divergences of any sampler's draws, and their limits.

The statistics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-
normalization, folding, and localization: an improved R-hat", as ArviZ computes them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import ndtri

from closedform.threads import one_at_a_time

# Past these limits `diagnose` reports a problem. The first is the one that Vehtari et al. advise.
MAX_R_HAT = 1.01
# With fewer effective draws, the error of a mean is over a tenth of the sd, and is itself unsure.
MIN_ESS = 100
# With more divergences than this, the chains have plainly been kept out of some region.
MAX_DIVERGENT_SHARE = 0.05

# The sampler aims higher, and runs again until it gets there or its budget is spent. Vehtari et al.
# ask for this ESS, and even a few divergences can mean a region that the chains avoid.
TARGET_ESS = 400
TARGET_DIVERGENT_SHARE = 0.002

# The verdict shares MIN_ESS and MAX_DIVERGENT_SHARE. Its limit on R-hat is looser, because healthy
# chains of another sampler often pass 1.01 by chance, and its own tests allow for slow mixing.
VERDICT_MAX_R_HAT = 1.05

# ArviZ needs four draws in each half of a chain.
MIN_DRAWS = 8
# The tail ESS is the lower of those for the quantiles that cut off this probability at either end.
TAIL_PROBABILITY = 0.05
# Elements are checked in blocks of about this many numbers, which bounds the memory.
BLOCK_SIZE = 1_000_000


@dataclass(frozen=True)
class Diagnostics:
    """The health of a set of chains.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail : float
        The worst value over all elements of the variables. Constant elements are left out.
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


@one_at_a_time
def diagnose_arrays(draws: dict[str, np.ndarray], divergent_share: float) -> Diagnostics:
    """Do as `diagnose` does, for arrays whose leading axes are chain and draw."""
    problems = [
        f"some draws of {name} are NaN" for name, values in draws.items() if np.isnan(values).any()
    ]
    chains, length = next(iter(draws.values())).shape[:2] if draws else (0, 0)
    if length < MIN_DRAWS:
        return Diagnostics(np.nan, 0, 0, divergent_share, ["there are too few draws to check"])

    names, rows = [], []
    for name, values in draws.items():
        for block in _moving_elements(values):
            r_hats, bulks, tails = _statistics(block)
            names.append(name)
            rows.append((r_hats.max(), bulks.min(), tails.min()))
    r_hat, bulk, tail = 1.0, float(chains * length), float(chains * length)
    if rows:
        r_hats, bulks, tails = np.transpose(rows)
        r_hat, bulk, tail = float(r_hats.max()), float(bulks.min()), float(tails.min())
        if r_hat > MAX_R_HAT:
            problems.append(f"the chains disagree on {names[r_hats.argmax()]} (R-hat {r_hat:.3f})")
        if min(bulk, tail) < MIN_ESS:
            slowest = names[np.minimum(bulks, tails).argmin()]
            problems.append(f"{slowest} has only {min(bulk, tail):.0f} effective draws")
    if divergent_share > MAX_DIVERGENT_SHARE:
        problems.append(f"{divergent_share:.0%} of the draws diverged")
    return Diagnostics(r_hat, bulk, tail, divergent_share, problems)


def _moving_elements(values: np.ndarray) -> Iterator[np.ndarray]:
    """The elements of one variable that vary, in blocks with the axes (element, chain, draw)."""
    chains, length = values.shape[:2]
    elements = np.moveaxis(values.reshape(chains, length, -1), -1, 0)
    step = max(1, BLOCK_SIZE // (chains * length))
    for start in range(0, len(elements), step):
        block = np.ascontiguousarray(elements[start : start + step], dtype=float)
        block = block[block.max(axis=(1, 2)) > block.min(axis=(1, 2))]
        if len(block):
            # A quantile between two infinite draws would be NaN.
            yield np.clip(block, -1e307, 1e307)


def _statistics(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R-hat, the bulk ESS and the tail ESS of each element of a block.

    Most of ArviZ's time goes into ranking the elements one by one. So the whole block is split and
    ranked here, and ArviZ takes it from there.
    """
    half = block.shape[-1] // 2
    halves = np.concatenate([block[..., :half], block[..., -half:]], axis=1)
    with np.errstate(all="ignore"):
        scores = _normal_scores(halves)
        distances = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        r_hats = np.fmax(
            array_stats.rhat(scores, method="identity"),
            array_stats.rhat(_normal_scores(distances), method="identity"),
        )
        bulks = array_stats.ess(scores, method="identity")
        cuts = np.quantile(block, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], (1, 2), keepdims=True)
        tails = array_stats.ess(halves <= cuts, method="identity").min(axis=0)
    return np.nan_to_num(r_hats, nan=1.0, posinf=np.inf), bulks, np.fmin(tails, block[0].size)


def _normal_scores(block: np.ndarray) -> np.ndarray:
    """Replace each element's draws by the Normal quantiles of their ranks (Blom, 1958)."""
    flat = block.reshape(len(block), -1)
    count, order = flat.shape[1], np.argsort(flat, axis=1)
    # This is scipy.stats.rankdata without its stable sort, which takes most of the time.
    # Tied draws share the mean of their ranks, which is a whole number or half way between two.
    starts = np.diff(np.take_along_axis(flat, order, axis=1), prepend=-np.inf) != 0
    first = np.flatnonzero(starts)
    ties = np.diff(first, append=flat.size)
    table = ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    ranked = np.repeat(table[2 * (first % count) + ties - 1], ties).reshape(flat.shape)
    np.put_along_axis(scores, order, ranked, axis=1)
    return np.where(np.isnan(flat).any(axis=1, keepdims=True), np.nan, scores).reshape(block.shape)
