"""Data in every container, and times from a pandas index."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import graphs
import msgpass as mp
from msgpass.data.clock import Clock
from msgpass.data.dates import later_dates
from tests.support.resumable import leak, weather

Y = [0.5, np.nan, 1.25, -2.0]


def assert_same(trace, expected, unit="x0"):
    np.testing.assert_allclose(trace.mean(unit), expected.mean(unit), rtol=1e-10)
    np.testing.assert_allclose(trace.intervals, expected.intervals, rtol=1e-10)


@pytest.mark.parametrize(
    "data",
    [
        {"y": tuple(Y)},
        {"y": jnp.array(Y)},
        {"y": pd.Series(Y)},
        {"y": pd.Series(Y, list("abcd"))},
        {"y": pd.Series(Y, dtype="Float64")},
        {"y": pd.DataFrame({"level": Y})},
        pd.Series(Y, name="level"),
        pd.DataFrame({"note": list("abcd"), "y": Y}),
    ],
)
def test_containers(data):
    assert_same(mp.run(leak(), data, dt=0.5), mp.run(leak(), {"y": np.array(Y)}, dt=0.5))


@pytest.mark.parametrize(
    "record",
    [jnp.array([0, np.nan, 1]), pd.Series([0, None, 1], dtype="Int64"), pd.Series([0, None, 1], dtype="category")],
)
def test_containers_of_outcomes(record):
    assert mp.run(weather(), {"o": record}).log_evidence == pytest.approx(-1.642478, abs=1e-6)


@pytest.mark.parametrize(
    ("index", "dt", "times", "unit"),
    [
        ([0.5, 1.0, 2.0, 2.5], None, [0.5, 1, 2, 2.5], None),
        ([0.5, 1.0, 2.0, 2.5], 0.5, [0.5, 1, 2, 2.5], None),
        ([1871, 1872, 1874, 1875], None, [1871, 1872, 1874, 1875], None),
        ([0, 1, 3, 4], 0.1, [0, 0.1, 0.3, 0.4], None),  # row numbers, as dropna leaves them
        (pd.to_datetime(["2024-02-27", "2024-02-28", "2024-03-01", "2024-03-02"]), None, [0, 1, 3, 4], "1 day"),
        (pd.date_range("2024-03-29", periods=4, tz="Europe/Oslo"), None, [0, 1, 2, 3], "1 day"),
        (pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Oslo"), None, [0, 1, 2, 3], "1 hour"),
        (pd.date_range("2024", periods=4, freq="W"), None, [0, 7, 14, 21], "1 day"),
        (pd.date_range("2024", periods=4, freq="W"), 1, [0, 1, 2, 3], "7 days"),
        (pd.date_range("2024", periods=4, freq="ME"), None, [0, 1, 2, 3], "1 month"),
        (pd.period_range("2024", periods=4, freq="Y"), None, [0, 1, 2, 3], "1 year"),
        (pd.date_range("2024", periods=4, freq="10ms"), None, [0, 0.01, 0.02, 0.03], "1 second"),
        (pd.to_timedelta([0, 5, 10, 20], "min"), None, [0, 5, 10, 20], "1 minute"),
        (pd.date_range("2024", periods=4).date, None, [0, 1, 2, 3], "1 day"),
    ],
)
def test_the_index_gives_the_times(index, dt, times, unit):
    rule = mp.Flow(gain=1)
    trace = mp.run(leak(), {"y": pd.Series(Y, index)}, dt, rule=rule)
    assert_same(trace, mp.run(leak(), {"y": Y}, times=times, rule=rule))
    np.testing.assert_allclose(trace.times, times)
    if unit:
        assert f"one unit of time: {unit}\n" in trace.summary()
        assert str(trace.to_pandas().index[-1]).startswith(str(index[-1]))


def test_times_may_be_dates_and_take_the_place_of_an_index():
    days = np.array(["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-05"], "datetime64[D]")
    expected = mp.run(leak(), {"y": Y}, times=[0, 1, 3, 4])
    for times in (days, list(days), days.tolist(), pd.Series(days)):
        assert_same(mp.run(leak(), {"y": pd.Series(Y, [4, 3, 2, 1])}, times=times), expected)


def pair():
    circuit = mp.Circuit(orders=1)
    circuit.add("x0", mp.Cause([0.0, 0.0]))
    circuit.add("eyes", mp.Observation(2, labels=["left", "right"]))
    circuit.add("ear", mp.Observation())
    circuit.add("e_eyes", mp.Error("eyes", "x0"))
    circuit.add("e_ear", mp.Error("ear", lambda x0: x0[:1]))
    return circuit


def test_records_are_joined_by_time_and_channels_by_name():
    eyes = pd.DataFrame({"right": [5.0, 6, 7, 8], "left": [1.0, 2, 3, 4]}, 0.1 * np.arange(4))
    ear = pd.Series([9.0, 10], [0.1, 0.3])  # 0.1 * 3 is not quite 0.3
    expected = mp.run(pair(), {"eyes": [[1, 5], [2, 6], [3, 7], [4, 8]], "ear": [None, 9, None, 10]}, dt=0.1)
    assert_same(mp.run(pair(), {"eyes": eyes, "ear": ear}), expected)
    assert_same(mp.run(pair(), eyes.assign(ear=[None, 9, None, 10])), expected)


@pytest.mark.parametrize(
    ("data", "dt", "reason"),
    [
        ({"y": pd.Series(Y, [0.0, 0.5, 1, 1.5])}, 0.1, "dt is 0.1, but the pandas index gives times 0.5 apart"),
        ({"y": pd.Series(Y, [0, 1, 0, 1])}, None, "sample 2 .*out of order.*to_numpy"),
        ({"y": pd.Series(Y, pd.to_datetime(["2024-01-01"] * 4))}, None, "repeats the time 2024-01-01"),
        ({"y": pd.Series([1, 2], pd.to_datetime(["2024-01-01", None]))}, None, "Sample 1 has no time"),
        ({"y": pd.Series([1], [0.5]), "prior": pd.Series([1], pd.to_datetime(["2024"]))}, None, "kinds of time"),
        (pd.DataFrame({"a": Y, "b": Y}), None, "None of the columns 'a', 'b'"),
        (pd.DataFrame({"y": Y, "Prior": Y}), None, "Did you mean 'prior'"),
    ],
)
def test_refusals(data, dt, reason):
    with pytest.raises(mp.InputError, match=reason):
        mp.run(leak(), data, dt)


def test_to_pandas_names_its_columns():
    trace = mp.run(pair(), {"eyes": [[1, 5], [2, 6]], "ear": [9, None]})
    assert list(trace.to_pandas()) == ["x0[0]", "x0[1]", "x0[0]_std", "x0[1]_std", "free_energy"]
    assert trace.to_pandas("eyes")["eyes[right]"].tolist() == [5, 6]
    np.testing.assert_array_equal(trace.to_pandas(fields="error")["e_eyes[1]_error"], trace.error("e_eyes")[:, 1])
    for options in ({"units": "x9"}, {"fields": "eror"}, {"units": ["x0", "e_ear"]}):
        with pytest.raises(mp.UnknownNameError):
            trace.to_pandas(**options)


def test_to_xarray_has_labels_orders_and_dates():
    chain = graphs.hmm([[0.8, 0.3], [0.2, 0.7]], [[0.9, 0.2], [0.1, 0.8]], states=["dry", "wet"])
    beliefs = mp.run(chain, pd.Series([0, 1, 1], pd.date_range("2024-01-01", periods=3))).to_xarray()
    assert beliefs["s"].sel(time="2024-01-03", s_component="dry") == pytest.approx(0.213610, abs=1e-6)
    trace = mp.run(leak(), {"y": Y})
    np.testing.assert_array_equal(trace.to_xarray()["x0_std"].sel(x0_order=1), trace.std("x0", order=1))
    assert trace.to_xarray("e_y", ["error", "accuracy"])["e_y_accuracy"].dims == ("time",)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-27", periods=6, tz="Europe/Oslo"),
        pd.date_range("2023-12", periods=6, freq="ME"),
        pd.date_range("2020", periods=6, freq="YS"),
        pd.date_range("2024", periods=6, freq="10ms"),
        pd.period_range("2024", periods=6, freq="Q"),
        pd.timedelta_range(0, periods=6, freq="5min"),
    ],
)
def test_dates_go_on_past_the_record(index):
    assert list(later_dates(Clock(None, index[:3]).dates, 3).stamps) == list(index[3:])
