import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose

import graphs
import msgpass as mp


def leak(orders):
    return graphs.hierarchy([graphs.Level(f=lambda x: -x, g=lambda x: x, x=[0.0], precision_g=1 / 0.09)], orders=orders)


def through(times, y, centre, orders):
    """The value and derivatives of the polynomial through these samples."""
    polynomial = Polynomial.fit(times - centre, y, len(y) - 1)
    return [polynomial.deriv(k)(0.0) for k in range(orders)]


@pytest.mark.slow
@pytest.mark.parametrize("orders", [3, 5, 7])
def test_random_times_leave_the_belief_closer_to_the_truth_than_the_data(orders):
    random, x = np.random.default_rng(1), [0.0]
    times = np.cumsum(random.exponential(0.1, 3000))
    for keep in np.exp(-np.diff(times)):
        x.append(keep * x[-1] + np.sqrt((1 - keep**2) / 2) * random.normal())
    y = x + 0.3 * random.normal(size=len(x))
    for gain in (1, 10, 100):
        trace = mp.run(leak(orders), {"y": y}, times=times, rule=mp.Flow(gain=gain, lookahead=3))
        assert np.std(trace.mean("x0")[:, 0] - x) < 1.02 * np.std(y - x)


@pytest.mark.parametrize(
    ("times", "used"),
    [
        ([0, 1, 2, 3, 4, 5, 6, 7, 8], [2, 3, 4, 5, 6]),
        ([0, 1, 2.1, 3, 4.1, 5, 6.05, 7, 8], [2, 3, 4, 5, 6]),
        ([0, 1, 2, 3, 4, 4.001, 5, 6, 7], [2, 3, 4, 6]),
        ([0, 1, 2.999, 3, 4, 5, 6, 7, 8], [3, 4, 5, 6]),
    ],
)
def test_the_window_leaves_out_only_samples_that_crowd_another(times, used):
    times, y = np.array(times, float), np.random.default_rng(0).normal(size=9)
    y[-1] = np.nan
    trace = mp.run(leak(5), {"y": y}, times=times, rule=mp.Flow(gain=1, lookahead=3))
    assert_allclose(trace.mean("y", None)[4, :, 0], through(times[used], y[used], times[4], 5), atol=1e-9)


def test_even_stamps_closer_than_dt_all_count():
    times, y = np.arange(8) / 4, np.random.default_rng(0).normal(size=8)
    scheduler = mp.Scheduler(leak(5), dt=1.0, rule=mp.Flow(gain=1, lookahead=3))
    for time, value in zip(times, y):
        scheduler.step(y=value, time=time)
    assert_allclose(scheduler.get("y", "mean", None)[:, 0], through(times[2:7], y[2:7], times[4], 5), atol=1e-9)
