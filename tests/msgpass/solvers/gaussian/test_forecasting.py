import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.state_space import NILE, SENSOR, C, awkward_record, linear, nile, reference, stds


def test_a_linear_forecast_equals_statsmodels():
    y, times = awkward_record()
    trace = mp.forecast(linear(), {"y": y}, 6, times=times)
    expected = reference(np.vstack([y, np.full((6, 3), np.nan)]), np.diff([*times, *trace.times])).filter()
    means, covariances = expected.filtered_state.T[-6:], expected.filtered_state_cov[:, :, -6:]
    assert_allclose(trace.times, times[-1] + np.arange(1, 7) / 2)
    assert_allclose(trace.mean("x0"), means, atol=1e-10)
    assert_allclose(trace.std("x0"), stds(covariances), atol=1e-10)
    assert_allclose(trace.mean("y"), means @ C.T, atol=1e-10)
    assert_allclose(
        trace.std("y"), stds(np.einsum("ij,jkt,lk->ilt", C, covariances, C) + SENSOR[..., None]), atol=1e-10
    )


def test_a_nonlinear_forecast_has_the_moments_of_a_log_normal():
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: np.exp(x), x=mp.Normal([0.0], variance=0.1), precision_f=10.0)
    trace = mp.forecast(graphs.hierarchy([level], smoothness=0), {"y": [np.nan]}, 4, draws=20_000)
    variance = 0.1 * np.arange(2, 6)
    assert_allclose(trace.mean("y")[:, 0], np.exp(variance / 2), rtol=0.01)
    assert_allclose(trace.std("y")[:, 0] ** 2, 1 + np.exp(variance) * np.expm1(variance), rtol=0.06)


def test_the_future_of_a_known_input_is_asked_for_and_used():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: 2 * v, v=[0.0])], smoothness=0)
    data = {"y": [1.0, 2.0], "prior": [0.0, 1.0]}
    with pytest.raises(mp.InputError, match="record of 'prior', so its future is needed"):
        mp.forecast(circuit, data, 2)
    trace = mp.forecast(circuit, data, 2, inputs={"prior": [3.0, 4.0]})
    assert_allclose(trace.mean("y")[:, 0], [6, 8])
    assert_allclose(trace.std("y") ** 2, 5)


def test_dates_go_on():
    flow = pd.Series(NILE, pd.date_range("1871", periods=100, freq="YS"))
    trace = mp.forecast(nile(), {"y": flow}, 2)
    assert list(trace.index.year) == [1971, 1972]
    assert_allclose(trace.mean("y"), 798.370, atol=1e-3)
