"""The names that tables and messages give to a variable's elements."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any


def axis_labels(
    dims: Sequence[str | None] | None, coords: Mapping[str, Any], shape: tuple[int, ...]
) -> list[Any]:
    """The coordinates along each axis of a variable with these dims, or else the positions."""
    coordinates = [coords.get(dim or "") for dim in dims or [None] * len(shape)]
    return [
        labels if labels is not None and len(labels) == length else range(length)
        for labels, length in zip(coordinates, shape, strict=True)
    ]


def element_labels(name: str, axes: Sequence[Any]) -> list[str]:
    """Name each element as ArviZ does: `p`, `theta[Bush]`, `means[0, 1]`."""
    if not axes:
        return [name]
    return [f"{name}[{', '.join(map(str, position))}]" for position in product(*axes)]


def listing(labels: Iterable[str], most: int = 3) -> str:
    """The first `most` labels with commas between them, and how many are left out."""
    labels = list(labels)
    more = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + more


def require_names(*names: object) -> None:
    """Raise `TypeError` where a variable, or a list, was given in place of a name."""
    for name in names:
        if not isinstance(name, str):
            example = getattr(name, "name", None) or "x"
            raise TypeError(f"give a name in quotes, as in {example!r}, and not {name!r}")
