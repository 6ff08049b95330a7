"""Students who line up at random."""

import numpy as np
import pymc as pm

from closedform import checks

# Eight students have 40,320 orders, and each further one multiplies that.
MAX_STUDENTS = 8


def build_model(students: int, team: int) -> pm.Model:
    """Return the model of the order, by how many waiting students each place skips."""
    with pm.Model() as model:
        skipped = pm.DiscreteUniform("skipped", 0, np.arange(students - 1, 0, -1))
        pm.Deterministic("in_order", pm.math.eq(skipped, 0).all())
        pm.Deterministic("in_team", (skipped[:team] < np.arange(team, 0, -1)).all())
        pm.Deterministic("inversions", skipped.sum())
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # How many line up, and how many at the front form the first team
    students, team = 6, 3
    return build_model(students, team)


def line_up(*, students: int = 6, team: int = 3) -> pm.Model:
    """A random order: each place in the line goes to any one of the students still waiting.

    Parameters
    ----------
    students : int
        How many line up. They are numbered from 0.
    team : int
        How many at the front form the first team.

    Returns
    -------
    pm.Model
        With `skipped` (for each place but the last, how many waiting students have a lower number),
        `in_order` (all stand by number), `in_team` (the lowest numbers form the first team) and
        `inversions` (the number of pairs in the wrong order).
    """
    students = checks.integer("students", students, minimum=2, maximum=MAX_STUDENTS)
    team = checks.integer("team", team, maximum=students - 1)
    return build_model(students, team)
