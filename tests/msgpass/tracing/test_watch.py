import types

import numpy as np
import pytest

from msgpass.tracing.watch import Surroundings

RATE = 1.0


def helper(x):
    return RATE * x if x < 1 else helper(x - 1)


def test_a_global_behind_a_helper(monkeypatch):
    watch = Surroundings(lambda x: np.sin(helper(x)))
    assert watch.is_unchanged()
    monkeypatch.setitem(globals(), "RATE", 2.0)
    assert not watch.is_unchanged()


def test_an_array_changed_in_place_and_a_rebound_variable():
    weights, scale = np.eye(2), 1.0
    in_place, rebound = Surroundings(lambda x, w=weights: w @ x), Surroundings(lambda x: scale * x)
    assert in_place.is_unchanged() and rebound.is_unchanged()
    weights[0, 1] = scale = 2.0
    assert not in_place.is_unchanged() and not rebound.is_unchanged()


@pytest.mark.parametrize("held", [types.SimpleNamespace(k=1), {"k": 1}, [1], (1, [2])])
def test_what_cannot_be_watched_is_never_vouched_for(held):
    assert not Surroundings(lambda x: (x, held)).is_unchanged()


def test_only_what_reads_more_than_the_libraries_may_change():
    weights = np.eye(2)
    for constant in (lambda x: np.sin(x), lambda x, k=2.0, *, power=2: k * x**power):
        assert not Surroundings(constant).may_change
    for changing in (lambda x: RATE * x, lambda x: helper(x), lambda x: weights @ x, lambda x, *, w=weights: w @ x):
        assert Surroundings(changing).may_change
