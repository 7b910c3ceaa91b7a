import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.state_space import (
    MOTION,
    NILE,
    SENSOR,
    START,
    A,
    C,
    awkward_record,
    discretised,
    linear,
    nile,
    reference,
    stds,
    walk,
)


def filtered(circuit, y, **when):
    return mp.run(circuit, {"y": y}, rule=mp.Kalman(), **when)


@pytest.mark.slow
@pytest.mark.parametrize("awkward", [False, True])
def test_a_linear_circuit_equals_statsmodels(awkward):
    y, times = awkward_record() if awkward else (np.random.default_rng(1).normal(size=(300, 3)), np.arange(300) / 2)
    trace, expected = filtered(linear(), y, times=times), reference(y, np.diff(times)).filter()
    assert_allclose(trace.mean("x0"), expected.filtered_state.T, atol=1e-10)
    assert_allclose(trace.std("x0"), stds(expected.filtered_state_cov), atol=1e-10)
    assert_allclose(-trace.free_energy, expected.llf_obs, atol=1e-10)


@pytest.mark.slow
def test_the_update_that_it_shows_is_the_textbook_one():
    y = np.random.default_rng(5).normal(size=(60, 3))  # long enough for the covariance to settle
    y[3, 1], y[5], y[50, 0] = np.nan, np.nan, np.nan
    trace, (onward, noise) = filtered(linear(), y, dt=0.5), discretised(A, MOTION, 0.5)
    assert_allclose(trace.mean("x0"), trace.get("x0", "predicted") + trace.get("x0", "correction"), atol=1e-12)

    innovations, gains = trace.get("e_y", "innovation"), trace.gain("x0")
    mean, covariance = START.mean, np.diag(START.variance)
    for index, sample in enumerate(y):
        seen = ~np.isnan(sample)
        innovation = np.where(seen, sample - C @ mean, 0.0)
        gain = np.zeros((2, 3))
        gain[:, seen] = covariance @ C[seen].T @ np.linalg.inv((C @ covariance @ C.T + SENSOR)[np.ix_(seen, seen)])
        assert_allclose(trace.get("x0", "predicted")[index], mean, atol=1e-9)
        assert_allclose(innovations[index], innovation, atol=1e-9)
        assert_allclose(gains[index], gain, atol=1e-9)
        assert_allclose(trace.get("x0", "correction")[index], gain @ innovation, atol=1e-9)
        mean = onward @ (mean + gain @ innovation)
        covariance = onward @ (covariance - gain @ C @ covariance) @ onward.T + noise


@pytest.mark.slow
@pytest.mark.plain_jit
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


def test_a_settled_covariance_wakes_at_a_gap():
    y = np.random.default_rng(2).normal(size=(400, 3))
    y[150, 1], y[260:263] = np.nan, np.nan
    expected = reference(y, 0.5).smooth()
    assert_allclose(filtered(linear(), y, dt=0.5).std("x0"), stds(expected.filtered_state_cov), atol=1e-10)
    assert_allclose(mp.smooth(linear(), {"y": y}, 0.5).std("x0"), stds(expected.smoothed_state_cov), atol=1e-10)


def test_two_broad_states_under_one_sharp_sensor_keep_their_digits():
    a, c = np.array([[0.0, 1.0], [0.0, 0.0]]), np.array([[1.0, 0.0], [0.0, 0.0], [0.0, 0.0]])
    circuit = linear(a, c, 1e-30 * np.eye(2), 1e-6 * np.eye(3), mp.Normal([0.0, 0.0], variance=1e12))
    trace = filtered(circuit, [[3.0, 0, 0], [5.0, 0, 0]])
    assert_allclose(trace.mean("x0")[-1], [5, 2])
    assert_allclose(trace.std("x0")[-1] ** 2, [1e-6, 2e-6], rtol=1e-8)


@pytest.mark.parametrize("guess", [1e3, 1e12])
def test_a_guess_may_be_very_far_off(guess):
    y = np.random.default_rng(3).normal(size=(20, 3))
    trace = filtered(linear(start=[0.0, 0.0]), y + guess * np.array([1.0, 0.0, 1.0]))
    assert (np.abs(trace.mean("x0")[0] - [guess, 0]) < 4).all()


def test_smooth_noise_is_close_to_the_exact_gaussian_process():
    level = graphs.Level(g=lambda v: v, v=[0.0], precision_g=4.0)
    circuit = graphs.hierarchy([level], smoothness=1.0).with_values("e_y", smoothness=0)
    times = np.cumsum(np.random.default_rng(4).uniform(0.3, 1.5, 40))
    y, prior = np.sin(times), np.exp(-((times - times[:, None]) ** 2) / 4)
    gain = np.linalg.solve(prior + np.eye(40) / 4, prior).T
    trace = mp.smooth(circuit, {"y": y}, times=times)
    assert_allclose(trace.mean("v0")[:, 0], gain @ y, atol=0.02)
    assert_allclose(trace.std("v0")[:, 0] ** 2, np.diag(prior - gain @ prior), atol=0.005)


def test_a_nonlinear_answer_does_not_depend_on_units():
    def answer(metre, second):
        level = graphs.Level(
            f=lambda x, m, s: np.array([x[1], -3 * m * np.sin(x[0] / m) / s**2]),
            g=lambda x: x[:1],
            x=[0.5 * metre, 0.0],
            params={"m": metre, "s": second},
            precision_f=np.array([100 * second, 10 * second**3]) / metre**2,
            precision_g=30 / metre**2,
        )
        y = 1.5 * np.cos(np.arange(60) * 0.3)
        trace = filtered(graphs.hierarchy([level], smoothness=0), y * metre, dt=0.2 * second)
        return np.array([trace.mean("x0"), trace.std("x0")]) / [metre, metre / second]

    assert_allclose(answer(1e-6, 1e5), answer(1.0, 1.0), rtol=1e-5, atol=1e-5)


def test_an_agent_acts_on_what_the_ideal_observer_leaves_unexplained():
    level = graphs.Level(f=lambda x: 3 - x, g=lambda x: x, x=[0.0], log_precision_f=4.0, log_precision_g=2.0)
    agent = graphs.hierarchy([level], smoothness=0, action=mp.Action(1.0, gain=0.2))
    world = mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[0.0])
    trace = mp.simulate(agent, world, 600, 0.1, rule=mp.Kalman())
    assert_allclose([trace.mean("world")[-1], trace.mean("a")[-1]], 3, atol=0.01)


def test_accuracy_is_the_expected_log_likelihood_and_complexity_the_divergence_from_the_prior():
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], std=1.0))
    trace = mp.run(graphs.hierarchy([level]), {"y": [2.0]}, rule=mp.Kalman(), all_fields=True)
    mean, variance = 1.0, 0.5
    assert_allclose(trace.accuracy, -((2 - mean) ** 2 + variance + np.log(2 * np.pi)) / 2)
    assert_allclose(trace.complexity, (variance + mean**2 - 1 - np.log(variance)) / 2)
    assert_allclose(trace.free_energy_of("e_y"), -trace.accuracy)
    with pytest.raises(mp.InputError, match="'e_x0' has no term of its own"):
        trace.free_energy_of("e_x0")
