"""Calls from several threads take turns, so none restores another's change to the filters."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pymc as pm
import pytest

import closedform as cf


@pytest.mark.parametrize("name", ["exact", "estimates", "evidence"])
def test_threads_leave_no_warnings_filter_behind(monkeypatch, name):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a"), observed=[1, 0, 1])
    call, leave = getattr(cf, name), warnings.catch_warnings.__exit__
    call(model)

    def leave_slowly(*arguments):
        time.sleep(0.002)
        leave(*arguments)

    before = list(warnings.filters)
    monkeypatch.setattr(warnings.catch_warnings, "__exit__", leave_slowly)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, [model] * 3))
    assert warnings.filters == before
