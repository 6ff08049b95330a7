"""Refuses the keywords that PyMC would drop without a word while a model is built.

``pm.Normal("mu", 170, sd=10)`` has a standard deviation of 1, and with ``obs=`` for ``observed=``
a model has no data. The finished model holds no trace of either.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any
from unittest.mock import patch

import pymc as pm
from pytensor.tensor.random.op import RandomVariable


@contextmanager
def refusing_ignored_keywords() -> Iterator[None]:
    """Make PyMC's calls raise `TypeError`, so that the error points at the user's line."""
    dist = vars(pm.Distribution)["dist"].__func__

    # Each family passes on to this method the keywords that it does not know itself.
    def checked(family: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(family.rv_op, RandomVariable):
            known = {*_keywords(dist), *_keywords(RandomVariable.__call__)}
            known |= {*_keywords(family.rv_op.__call__), "initval", "dims"}
            if ignored := [name for name in keywords if name not in known]:
                raise TypeError(_explain(family, ignored[0]))
        return dist(family, *arguments, **keywords)

    with patch.object(pm.Distribution, "dist", classmethod(checked)):
        yield


def _keywords(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _explain(family: Any, keyword: str) -> str:
    own = _keywords(family.dist)
    close = get_close_matches(keyword, [*own, "observed", "shape", "dims"], n=1, cutoff=0.5)
    advice = f"Did you mean {close[0]}?" if close else f"Its parameters are {', '.join(own)}."
    return (
        f"{family.__name__} has no parameter {keyword}, which PyMC would silently ignore. "
        f"{advice if own or close else ''}"
    ).strip()
