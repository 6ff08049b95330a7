"""Holds draws of variables made from their parents against PyMC's own draws.

At each point PyMC draws the variable twice more from the same parents: a rival and a yardstick. If
our draw is right it is exchangeable with the rival, so any statistic of (ours, yardstick) less the
same statistic of (rival, yardstick) is symmetric about zero. That gives a randomisation test.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from closedform.audit.expression import Rejected
from closedform.audit.factors import Point, Snapshot
from closedform.errors import AuditFailed, InvalidModel

# For independent symmetric terms d, Hoeffding's inequality (1963) bounds the chance that
# |sum(d)| > t * sqrt(sum(d^2)) by 2 exp(-t^2 / 2). At 6.5 that is about one in a billion.
THRESHOLD = 6.5
# Enough to see a shift of one sd in a scalar, and far less in a vector, in some 30 ms.
MAX_POINTS = 400
# The elements drawn for one variable, which bounds the time for a long vector.
MAX_ELEMENTS = 1_000_000
# Densities are slower than draws, and a draw outside the support is seldom rare.
POINTS_FOR_SUPPORT = 16
# A seed that no caller would use. From the caller's own, PyMC would repeat the draws under test.
SEED = list(b"the audit's own draws")


def check_draws(snapshot: Snapshot, points: Sequence[Point], names: Sequence[str]) -> None:
    """Raise `AuditFailed` unless each named variable follows PyMC's law given its parents."""
    generator = np.random.default_rng(SEED)
    earlier: tuple[str, np.ndarray] | None = None
    for name in (name for name in snapshot.free if name in names):
        used = points[: max(1, MAX_ELEMENTS // max(1, np.size(points[0][name])))]
        redrawn = _redrawn(snapshot, name, used, generator)
        if redrawn is None:
            continue
        rival, yardstick = redrawn
        ours = np.array([point[name] for point in used], dtype=float)
        if ours.shape != rival.shape:
            raise AuditFailed(
                f"Our draws of '{name}' have shape {ours.shape[1:]}, and PyMC's {rival.shape[1:]}"
            )
        if ours.size == 0:
            continue
        _check_support(snapshot, name, used[:POINTS_FOR_SUPPORT], rival)
        ours, rival, yardstick = (x.reshape(len(used), -1) for x in (ours, rival, yardstick))
        for feature, differences in _differences(ours, rival, yardstick):
            if _is_lopsided(differences):
                raise AuditFailed(f"Our draws of '{name}' differ from PyMC's in their {feature}")

        # Given its parents, a variable is independent of every variable before it.
        direction = (_compared(ours, rival) + _compared(ours, yardstick)).mean(axis=1)
        if earlier is not None:
            count = min(len(direction), len(earlier[1]))
            if _is_lopsided(direction[:count] * earlier[1][:count]):
                raise AuditFailed(
                    f"Our draws of '{name}' follow those of '{earlier[0]}' more closely than the "
                    "model allows"
                )
        earlier = name, direction


def _redrawn(
    snapshot: Snapshot, name: str, points: Sequence[Point], generator: np.random.Generator
) -> np.ndarray | None:
    """Two draws by PyMC at each point, or None if it cannot draw there without compiling."""
    draw = snapshot.draw(name)
    if draw.has_loop:
        return None
    try:
        return np.array([[draw(point, generator) for point in points] for _ in range(2)], float)
    except Rejected:
        # NumPy refuses some parameters, such as a huge Poisson rate, that have a density.
        return None


def _check_support(
    snapshot: Snapshot, name: str, points: Sequence[Point], rivals: np.ndarray
) -> None:
    """Raise `AuditFailed` for a draw of density zero that rounding does not explain."""
    try:
        (factor,) = snapshot.factors([name])
    except InvalidModel:
        # A variable that PyMC can only simulate has no density to hold its draws against.
        return
    for point, rival in zip(points, rivals, strict=False):
        value = np.asarray(point[name])
        impossible = factor(point) == -np.inf
        if not impossible.any():
            continue
        if value.dtype.kind == "f":
            if np.any(value == 0) or not np.isfinite(value).all():
                continue
            for side in (-np.inf, np.inf):
                impossible &= factor({**point, name: np.nextafter(value, side)}) == -np.inf
        if np.any(impossible & (factor({**point, name: rival}) > -np.inf)):
            raise AuditFailed(f"We drew a value of '{name}' to which PyMC gives density zero")


def _compared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """1 where the first is greater, -1 where it is less, and otherwise 0."""
    return (first > second).astype(float) - (first < second)


def _differences(
    ours: np.ndarray, rival: np.ndarray, yardstick: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """For each feature of a distribution, a number for each point that should be symmetric."""
    with np.errstate(invalid="ignore", over="ignore"):
        further = _compared(np.abs(ours - yardstick), np.abs(rival - yardstick))
    yield "location", _compared(ours, rival).mean(axis=1)
    yield "spread", further.mean(axis=1)
    if ours.shape[1] > 1:
        sides = [_compared(draws, yardstick) for draws in (ours, rival)]
        agreement = [(side[:, 1:] * side[:, :-1]).mean(axis=1) for side in sides]
        yield "correlation", agreement[0] - agreement[1]


def _is_lopsided(differences: np.ndarray) -> bool:
    return bool(abs(differences.sum()) > THRESHOLD * np.linalg.norm(differences))
