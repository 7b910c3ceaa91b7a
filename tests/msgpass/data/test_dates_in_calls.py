"""Dates through the calls other than `run`."""

import pandas as pd
import pytest

import graphs
import msgpass as mp
from tests.support.resumable import weather

MONTHS = pd.date_range("2024-01-31", periods=5, freq="ME")


def walk():
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], variance=1.0))
    return graphs.hierarchy([level], orders=1, smoothness=0)


@pytest.mark.parametrize("build", [walk, weather])
def test_smoothing_keeps_the_dates_and_a_forecast_continues_them(build):
    record = pd.Series([0, 1, 1], MONTHS[:3])
    assert list(mp.smooth(build(), record).index) == list(MONTHS[:3])
    assert list(mp.forecast(build(), record, 2).index) == list(MONTHS[3:])


def test_a_batch_whose_dates_count_different_units_is_refused():
    records = [pd.Series([0, 1], pd.date_range("2024", periods=2, freq=step)) for step in ("30s", "2min")]
    with pytest.raises(mp.InputError, match="seconds in record 0 and minutes in record 1"):
        mp.Batch(records)


def test_simulate_takes_known_inputs_as_a_frame():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])], orders=1)
    world = mp.World(f=lambda x: 0 * x, g=lambda x: x, x=[0.0])
    assert mp.simulate(circuit, world, 2, data=pd.DataFrame({"prior": [0.0, 3.0]})).mean("v0")[1] > 1
