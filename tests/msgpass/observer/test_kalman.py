import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.state_space import NILE, awkward_record, linear, nile, reference, stds, walk


def filtered(circuit, y, **when):
    return mp.run(circuit, {"y": y}, rule=mp.Kalman(), **when)


@pytest.mark.parametrize("awkward", [False, True])
def test_a_linear_circuit_equals_statsmodels(awkward):
    y, times = awkward_record() if awkward else (np.random.default_rng(1).normal(size=(300, 3)), np.arange(300) / 2)
    trace, expected = filtered(linear(), y, times=times), reference(y, np.diff(times)).filter()
    assert_allclose(trace.mean("x0"), expected.filtered_state.T, atol=1e-10)
    assert_allclose(trace.std("x0"), stds(expected.filtered_state_cov), atol=1e-10)
    assert_allclose(-trace.free_energy, expected.llf_obs, atol=1e-10)


def test_stepping_equals_the_compiled_run():
    y, times = awkward_record(10)
    trace, scheduler = filtered(linear(), y, times=times), mp.Scheduler(linear(), times=times, rule=mp.Kalman())
    for index, sample in enumerate(y):
        scheduler.observe(y=sample)
        assert scheduler.forward() and scheduler.backward()
        assert_allclose(scheduler.belief("x0").mean, trace.mean("x0")[index], atol=1e-12)
        assert_allclose(scheduler.belief("x0").std, trace.std("x0")[index], atol=1e-12)
        assert scheduler.free_energy == pytest.approx(trace.free_energy[index])


@pytest.mark.parametrize(("y", "when"), [([1, np.nan, 2], {}), ([1, 2], {"times": [0, 2]})])
def test_a_gap_equals_a_longer_interval(y, when):
    trace = filtered(walk(), y, **when)
    assert_allclose([trace.mean("x0")[-1, 0], trace.std("x0")[-1, 0] ** 2], [1.571429, 0.714286], atol=1e-6)


def test_a_sharp_sample_after_a_broad_prior_keeps_its_variance():
    trace = filtered(walk(mp.Normal([0.0], variance=1e12), sensor=np.log(1e6)), [3.0])
    assert trace.std("x0").item() ** 2 == pytest.approx(1e-6, rel=1e-10)


@pytest.mark.parametrize(("scale", "year"), [(1, 1), (1e8, 31_557_600), (1e-8, 1e-3)])
def test_the_nile_in_any_units(scale, year):
    circuit = nile(scale, year)
    assert filtered(circuit, NILE * scale, dt=year).mean("x0")[-1, 0] / scale == pytest.approx(798.370, abs=1e-3)


def test_a_nonlinear_circuit_with_smooth_noise_is_calibrated():
    level = graphs.Level(
        f=lambda x, v: np.array([x[1], v[0] - 2 * np.sin(x[0]) - x[1] / 2]),
        g=lambda x: x[:1] + x[:1] ** 3 / 10,
        x=[0.5, 0.0],
        v=[0.0],
        log_precision_f=6.0,
        log_precision_g=4.0,
    )
    circuit = graphs.hierarchy([level])
    draw = mp.sample(circuit, 3000, 0.3, seed=0)
    trace = mp.run(circuit, draw.data, 0.3, rule=mp.Kalman())
    for name in ("x0", "v0"):
        assert_allclose(((trace.mean(name) - draw.truth[name]) / trace.std(name)).std(axis=0), 1, atol=0.07)
