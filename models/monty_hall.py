"""The Monty Hall game, which is also the puzzle of the three prisoners."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks

# The exact answer lists up to the cube of this many cases.
MAX_DOORS = 100


def build_model(picked: int, opened: int | None, doors: int, liking: np.ndarray) -> pm.Model:
    """Return the model of the prize, the host's choice and the guest's switch."""
    # Row i marks the doors that are neither door i nor the guest's.
    others = (1 - np.eye(doors)) * (np.arange(doors) != picked)
    host = pt.constant(others * liking / (others @ liking)[:, None])
    guest = pt.constant(others / others.sum(axis=1, keepdims=True))

    with pm.Model() as model:
        prize = pm.Categorical("prize", np.full(doors, 1 / doors))
        shown = pm.Categorical("opened", host[prize], observed=opened)
        switched = pm.Categorical("switched", guest[shown if opened is None else opened])
        pm.Deterministic("switch_wins", pm.math.eq(switched, prize))
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the guest's door and the one that the host opened, numbered from 0
    picked, opened = 2, 1

    # The number of doors, and how much the host likes each
    doors = 3
    liking = np.array([1, 1, 1])
    return build_model(picked, opened, doors, liking)


def monty_hall(
    picked: int | None = None,
    opened: int | None = None,
    *,
    doors: int = 3,
    liking: ArrayLike = 1,
) -> pm.Model:
    """A prize behind a door: the host opens one that hides nothing, and the guest may switch.

    With no data: the guest picks door 2, and the host opens door 1.

    Parameters
    ----------
    picked : int
        The guest's door. Doors are numbered from 0.
    opened : int, optional
        The door that the host opened. Without it, he has yet to open one.
    doors : int
        The number of doors.
    liking : float or array_like
        How much the host likes each door. Of those that he may open, he chooses in proportion.

    Returns
    -------
    pm.Model
        With `prize`, `switched` (a closed door other than the guest's, at random) and
        `switch_wins`.
    """
    if checks.none_given(picked, opened):
        picked, opened = 2, 1
    doors = checks.integer("doors", doors, minimum=3, maximum=MAX_DOORS)
    picked = checks.integer("picked", picked, minimum=0, maximum=doors - 1)
    if opened is not None:
        opened = checks.integer("opened", opened, minimum=0, maximum=doors - 1)
        checks.require("opened", opened, opened != picked, "must differ from picked")
    liking = checks.positive("liking", liking, ndim=1)
    liking = checks.one_each("liking", liking, doors, "door", shared=True)
    return build_model(picked, opened, doors, liking)
