import datetime

import numpy as np
import pandas as pd
import pytest

import msgpass as mp
from tests.support.resumable import leak, weather


def round_trip(thing, folder):
    mp.save(thing, folder / "trace.msgpass")
    return mp.load(folder / "trace.msgpass")


@pytest.mark.slow
def test_fields_that_were_never_read_come_back_too(tmp_path):
    y = [0.3, None, 0.5]
    loaded, trace = round_trip(mp.run(leak(), {"y": y}, dt=0.5), tmp_path), mp.run(leak(), {"y": y}, dt=0.5)
    np.testing.assert_equal(loaded.all_fields(), trace.all_fields())
    np.testing.assert_array_equal(loaded.std("x0", order=1), trace.std("x0", order=1))
    assert (loaded.units, loaded.summary(), loaded.free_action) == (trace.units, trace.summary(), trace.free_action)


def test_a_batch_comes_back(tmp_path):
    traces = round_trip(mp.run(weather(), mp.Batch([{"o": [0]}, {"o": [1, 1]}, {"o": []}])), tmp_path)
    assert [len(trace) for trace in traces] == [1, 2, 0]
    assert traces.log_evidence == pytest.approx(-2.046007, abs=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-30", periods=3),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo"),
        pd.date_range("2024-03-30", periods=3, tz="UTC"),
        pd.date_range("2024-03-30", periods=3, tz=datetime.timezone(datetime.timedelta(hours=-5))),
        pd.to_timedelta([0, 10, 20], "ms"),
        pd.period_range("2024-01", periods=3, freq="M"),
    ],
)
def test_dates_come_back(tmp_path, index):
    loaded = round_trip(mp.run(weather(), pd.Series([0, 1, 1], index)), tmp_path)
    assert list(map(str, loaded.index)) == list(map(str, index))


def test_a_circuit_is_not_saved(tmp_path):
    with pytest.raises(mp.StorageError, match="keep the Python file"):
        mp.save(weather(), tmp_path / "circuit")
