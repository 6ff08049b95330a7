"""A chain of hidden states, each seen only through a noisy observation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

import closedform as cf
from closedform import checks
from models.columns import Labels, WithGaps

# Made-up rolls from the occasionally dishonest casino (Durbin et al., Biological Sequence
# Analysis, section 3.2), which now and then swaps a fair die for one that favours six.
ROLLS = "3152416234512436626661646636625314251342"
TRANSITION = ((0.95, 0.05), (0.1, 0.9))
EMISSION = ((1 / 6,) * 6, (0.1, 0.1, 0.1, 0.1, 0.1, 0.5))
# Each step is a variable of its own, and the work of each grows with the square of the states.
MAX_STEPS, MAX_STATES = 300, 20


def build_model(
    seen: Sequence[int | None], start: ArrayLike, transition: ArrayLike, emission: ArrayLike
) -> pm.Model:
    """Return the model of a sequence of symbols, which like the states are numbered from 0."""
    with pm.Model() as model:
        moves, symbols = pt.as_tensor(transition), pt.as_tensor(emission)
        chain = [pm.Categorical("state_0", start)]
        for step in range(1, len(seen)):
            chain.append(pm.Categorical(f"state_{step}", moves[chain[-1]]))
        for step, symbol in enumerate(seen):
            if symbol is not None:
                pm.Categorical(f"seen_{step}", symbols[chain[step]], observed=symbol)
        pm.Deterministic("state", pt.stack(chain))
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data, with the faces numbered from 0
    seen = [int(roll) - 1 for roll in ROLLS]

    # The probabilities of the first state; and in a row for each, of the next and of the symbols
    start, transition, emission = [0.5, 0.5], TRANSITION, EMISSION
    return build_model(seen, start, transition, emission)


def hidden_markov(
    seen: WithGaps[Labels] | None = None,
    *,
    transition: ArrayLike | None = None,
    emission: ArrayLike | None = None,
    start: ArrayLike | None = None,
    symbols: Labels | None = None,
) -> pm.Model:
    """A hidden Markov model: state ~ transition[the state before], seen ~ emission[state].

    The states are numbered from 0, so with two of them the mean of `state` is the probability of
    the second. With no data: 40 made-up rolls from a casino that swaps a fair die (state 0) for
    one that shows six half of the time (state 1).

    Parameters
    ----------
    seen : str or array_like
        The symbols in the order in which they were seen: a list, or one word such as HHTH. A gap
        is a step at which nothing was seen.
    transition : array_like
        A row for each state, with the probabilities of the next state.
    emission : array_like
        A row for each state, with the probabilities of the symbols.
    start : array_like, optional
        The probabilities of the first state. By default they are equal.
    symbols : array_like, optional
        The symbols, in the order of emission's columns. Needed unless they are numbers or single
        letters, which are by default those that were seen, sorted.

    Returns
    -------
    pm.Model
        With `state`, which has an element for each step, and those as `state_0`, `state_1`, ...
    """
    if seen is None:
        seen, symbols = ROLLS, list("123456") if symbols is None else symbols
        transition = TRANSITION if transition is None else transition
        emission = EMISSION if emission is None else emission
    is_word = isinstance(seen, str) and not (symbols is not None and seen in np.ravel(symbols))
    steps = np.array(list("".join(str(seen).split())) if is_word else seen, dtype=object, ndmin=1)
    checks.sized("seen", len(steps), "steps", least=1, most=MAX_STEPS)
    is_gap = pd.isna(steps)
    steps = checks.labels("seen", np.where(is_gap, "", steps) if is_gap.any() else steps.tolist())
    transition = np.atleast_2d(checks.distribution("transition", transition, ndim=2))
    states = transition.shape[1]
    checks.sized("transition", states, "states", least=2, most=MAX_STATES)
    if len(transition) != states:
        raise checks.InputError("transition", f"must have a row for each of its {states} columns")
    emission = np.atleast_2d(checks.distribution("emission", emission, ndim=2))
    if len(emission) != states:
        raise checks.InputError("emission", f"must have a row for each of the {states} states")
    start = checks.distribution("start", np.full(states, 1 / states) if start is None else start)
    checks.one_each("start", start, states, "state")
    known = _sorted(steps[~is_gap]) if symbols is None else checks.distinct("symbols", symbols)
    if len(known) != emission.shape[1]:
        problem = f"has {emission.shape[1]} columns, but the symbols are {', '.join(known[:20])}"
        raise checks.InputError("emission", f"{problem}: give symbols, one for each column")
    is_known = np.isin(steps, known) | is_gap
    checks.require("seen", steps, is_known, f"must be one of {', '.join(known)}")

    codes = [None if gap else known.index(each) for each, gap in zip(steps, is_gap, strict=True)]
    model = build_model(codes, start, transition, emission)
    model.settings = {"symbols": " ".join(known)}
    model.auxiliary = [variable.name for variable in model.free_RVs]  # `state` holds them all
    model.conclusions = partial(_likeliest_states, model, states)
    return model


def _sorted(seen: np.ndarray) -> list[str]:
    """Return the symbols that were seen, if they have an order that goes without saying."""
    known = checks.in_order(seen)
    if max(map(len, known), default=0) > 1 and pd.isna(pd.to_numeric(known, errors="coerce")).any():
        problem = f"may have its columns in any order of {', '.join(known[:20])}"
        raise checks.InputError("emission", f"{problem}: give symbols, one for each column")
    return known


def _likeliest_states(model: pm.Model, states: int) -> list[str]:
    """Name the most probable state of each step. Together they need not be a likely path."""
    chances = cf.exact(model)["state"].pmf(np.arange(states)[:, None])
    return ["Each step's most probable state: " + " ".join(map(str, chances.argmax(axis=0)))]
