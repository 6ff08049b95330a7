from itertools import combinations

import pytest

from closedform.events import generated_field, missing_events


def subsets(items):
    return [frozenset(s) for size in range(len(items) + 1) for s in combinations(items, size)]


@pytest.mark.parametrize(("size", "bell_number"), [(1, 1), (2, 2), (3, 5)])
def test_there_is_one_field_for_each_partition(size, bell_number):
    space = range(size)
    fields = [each for each in subsets(subsets(space)) if not missing_events(space, each)]
    assert len(fields) == bell_number


def test_the_generated_field_is_the_smallest_that_holds_the_events():
    space = "abc"
    collections = subsets(subsets(space))
    fields = [each for each in collections if not missing_events(space, each)]
    for events in collections:
        assert generated_field(space, events) == min((f for f in fields if events <= f), key=len)


def test_what_is_missing_is_named():
    events = [(), (1, 2), (3, 4), (1, 2, 3, 4), (1,)]
    assert missing_events({1, 2, 3, 4}, events) == {frozenset({2, 3, 4}), frozenset({1, 3, 4})}


@pytest.mark.parametrize("function", [missing_events, generated_field])
def test_an_outcome_outside_the_space_is_refused(function):
    with pytest.raises(ValueError, match=r"not in the space: \{5\}"):
        function({1, 2}, [{1, 5}])


def test_a_huge_field_is_refused():
    with pytest.raises(ValueError, match=r"2\^40 members"):
        generated_field(range(40), [{i} for i in range(40)])
