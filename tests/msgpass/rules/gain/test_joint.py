"""The default gain of small circuits, against Kalman filters and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphs
import msgpass as mp
from tests.support import state_space
from tests.support.circuits import static
from tests.support.hierarchies import Linear, coverage, draw_levels, in_units, rms, simulate, states, wire

SHAPES = [((3, 2),), ((2, 1), (1, 1)), ((2, 2), (2, 1), (1, 2))]


@pytest.mark.slow
@pytest.mark.parametrize("shapes", SHAPES)
def test_random_hierarchies_in_random_units_are_level_with_kalman(shapes):
    for seed in range(15):
        random = np.random.default_rng(seed)
        levels = draw_levels(random, shapes)
        x, y = simulate(levels, 2000, random)
        of_states, of_outputs = ([10 ** random.uniform(-4, 4, shape[side]) for shape in shapes] for side in (0, 1))
        dt = 10 ** random.uniform(-3, 3)
        other = wire(in_units(levels, of_states, of_outputs, dt))
        trace = mp.run(other, {"y": y * of_outputs[0]}, dt, all_fields=True)
        mean, std = (states(trace, levels, field) / np.hstack(of_states) for field in ("mean", "std"))
        ideal = states(mp.run(wire(levels), {"y": y}, rule=mp.Kalman()), levels)
        assert (rms((mean - x)[200:]) < 1.1 * rms((ideal - x)[200:])).all(), seed
        assert 0.84 < coverage((mean - x)[200:], std[200:]) < 0.96, seed
        plain = states(mp.run(wire(levels), {"y": y}, all_fields=True), levels)
        assert (np.abs(mean - plain) < 1e-6 * std).all(), seed


@pytest.mark.slow
def test_one_level_equals_statsmodels_through_gaps_and_uneven_times():
    y, times = state_space.awkward_record()
    trace = mp.run(state_space.linear(), {"y": y}, times=times, all_fields=True)
    expected = state_space.reference(y, np.diff(times)).filter()
    assert trace.method == "Flow(gain from the joint covariance)"
    assert_allclose(trace.mean("x0"), expected.filtered_state.T, atol=1e-6)
    assert_allclose(trace.std("x0"), state_space.stds(expected.filtered_state_cov), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.plain_jit
def test_a_settled_covariance_gives_what_the_full_step_gives():
    y = np.random.default_rng(0).normal(size=(40_000, 3))
    expected = state_space.reference(y, 0.5).filter().filtered_state.T
    assert_allclose(mp.run(state_space.linear(), {"y": y}, 0.5).mean("x0"), expected, atol=1e-6)
    y[[300, 20_000], 1] = np.nan
    expected = state_space.reference(y, 0.5).filter().filtered_state.T
    assert_allclose(mp.run(state_space.linear(), {"y": y}, 0.5).mean("x0"), expected, atol=1e-6)


@pytest.mark.parametrize(("scale", "year"), [(1, 1), (1e8, 1 / 365), (1e-9, 3e7)])
def test_the_nile_from_a_guess_of_zero(scale, year):
    circuit, data = state_space.nile(scale, year), {"y": scale * state_space.NILE}
    trace = mp.run(circuit, data, year, all_fields=True)
    # The exact diffuse filter, from Durbin and Koopman's variances.
    assert_allclose(trace.mean("x0")[[0, -1], 0] / scale, [1120, 798.37], rtol=1e-5)
    assert_allclose(trace.std("x0")[-1] / scale, 4032.16**0.5, rtol=1e-5)


def test_the_gain_is_shown_and_takes_the_messages_to_the_step():
    scheduler = mp.Scheduler(state_space.walk())
    scheduler.step(y=1.0)
    scheduler.step(y=2.0)
    assert_allclose([scheduler.gain("x0")[0, 0], scheduler.input("x0")[0]], [0.6, 1.5])
    assert_allclose(scheduler.last_step("x0"), scheduler.gain("x0") @ scheduler.input("x0"))
    trace = mp.run(state_space.walk(), {"y": [1.0, 2.0]}, all_fields=True)
    assert_allclose(trace.gain("x0"), [[[0.5]], [[0.6]]])
    assert scheduler.method == trace.method


def test_any_stated_gain_is_a_rate_and_the_others_are_one():
    data, circuit = {"y": [2.0]}, static().with_values("v", gain=3.0)
    trace = mp.run(circuit, data, 0.1)
    assert_allclose([trace.mean("v")[0, 0], trace.gain("v")[0, 0, 0]], [1.6 * (1 - np.exp(-1.5)), 3])
    assert trace.method.startswith("Flow(gain=1,")


def test_a_static_belief_is_the_posterior_at_once_and_the_prior_in_a_gap():
    trace = mp.run(static(), {"y": [2.0, np.nan, -1.0]}, all_fields=True)
    assert_allclose(np.hstack([trace.mean("v"), trace.std("v") ** 2]), [[1.6, 0.2], [0, 1], [-0.8, 0.2]], atol=1e-12)


def test_settling_finds_the_minimum_of_this_samples_free_energy():
    scheduler = mp.Scheduler(state_space.walk())
    scheduler.step(y=1.0)
    scheduler.step(y=3.0)
    scheduler.settle()
    assert_allclose(scheduler.belief("x0").generalized, [[3], [0], [0]], atol=1e-8)


@pytest.mark.parametrize("distance", [0.0, 1e4])
def test_a_hidden_guess_is_kept_if_right_and_given_up_if_wrong(distance):
    """A precise oscillator, whose speed is not seen and is guessed to be 0."""
    a = np.array([[0, 1], [-0.04, -0.02]])
    x = np.array([expm(a * t) @ [0, distance] for t in range(60)])
    y = x[:, 0] + np.random.default_rng(0).normal(size=60)
    level = graphs.Level(f=lambda x: a @ x, g=lambda x: x[:1], x=[0.0, 0.0], log_precision_f=16.0)
    trace = mp.run(graphs.hierarchy([level]), {"y": y}, all_fields=True)
    assert (np.abs(trace.mean("x0") - x) < 4 * trace.std("x0"))[1:].all()
    assert np.abs(trace.mean("x0") - x)[5:].max() < 2


@pytest.mark.slow
def test_smooth_noise_is_filtered_nearly_as_the_ideal_observer_does():
    level = graphs.Level(f=lambda x, v: v - x, g=lambda x: x, x=[0.0], v=[0.0], log_precision_g=1.0)
    circuit = graphs.hierarchy([level], smoothness=0.5)
    for dt in (0.1, 1.0):
        draw = mp.sample(circuit, 5000, dt, seed=0)
        trace, ideal = (mp.run(circuit, draw.data, dt, rule=rule, all_fields=True) for rule in (None, mp.Kalman()))
        errors = trace.mean("x0") - draw.truth["x0"]
        assert rms(errors) < 1.2 * rms(ideal.mean("x0") - draw.truth["x0"])
        assert 0.85 < coverage(errors, trace.std("x0")) < 0.95


def test_a_precision_that_follows_an_input_gives_the_weighted_mean():
    random, circuit = np.random.default_rng(0), mp.Circuit()
    sd = random.uniform(0.5, 50, 30)
    y = 1e6 + sd * random.normal(size=30)
    circuit.add("y", mp.Observation())
    circuit.add("sd", mp.Input(size=1))
    circuit.add("x", mp.Hidden([0.0]))
    circuit.add("e_y", mp.Error("y", "x", log_precision=lambda sd: -2 * np.log(sd)))
    circuit.add("e_x", mp.Error("x", 0.0, motion=True, log_precision=40.0))
    assert_allclose(mp.run(circuit, {"y": y, "sd": sd}).mean("x")[:, 0], np.cumsum(y / sd**2) / np.cumsum(sd**-2.0))


@pytest.mark.slow
def test_lookahead_is_fixed_lag_smoothing_up_to_the_records_end():
    y, times = state_space.awkward_record(20)
    trace = mp.run(state_space.linear(), {"y": y}, times=times, rule=mp.Flow(lookahead=2), all_fields=True)
    for sample in range(20):
        expected = state_space.reference(y[: sample + 3], np.diff(times[: sample + 3])).smooth()
        assert_allclose(trace.mean("x0")[sample], expected.smoothed_state[:, sample], atol=1e-6)
        assert_allclose(trace.std("x0")[sample], state_space.stds(expected.smoothed_state_cov)[sample], rtol=1e-5)


@pytest.mark.parametrize("log_precision", [0.0, 36.0])
def test_two_walks_under_one_sensor_share_each_change_equally(log_precision):
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x[:1] + x[1:], x=[0.0, 0.0], log_precision_g=log_precision)
    y = np.cumsum(np.random.default_rng(0).normal(size=300))
    means = mp.run(graphs.hierarchy([level]), {"y": y}).mean("x0")
    assert_allclose(means[:, 0], means[:, 1], atol=1e-2)
    assert np.abs(means.sum(axis=1) - y).max() < 1e-6 + 4 * np.exp(-log_precision / 2)


def test_a_time_constant_is_a_stated_rate():
    assert mp.run(static(time_constant=0.3), {"y": [2.0]}).method.startswith("Flow(gain=1,")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "truth"), [("rate", 1.0), ("zeta_f0", 0.0), ("zeta_g0", 2.4)])
def test_learning_from_the_messages_alone_holds_up_under_white_noise(name, truth):
    given = {"rate": 1.0, "zeta_f0": 0.0, "zeta_g0": 2.4} | {name: mp.Normal(truth - 0.5, std=1.0)}
    level = graphs.Level(
        f=lambda x, rate: -rate * x,
        g=lambda x: x,
        x=[0.0],
        params={"rate": given["rate"]},
        log_precision_f=given["zeta_f0"],
        log_precision_g=given["zeta_g0"],
    )
    leak = Linear(np.array([[-0.2]]), np.zeros((1, 0)), np.eye(1), np.array([0.2]), np.exp([-2.4]))
    _, y = simulate([leak], 10_000, np.random.default_rng(0))
    trace = mp.run(graphs.hierarchy([level]), {"y": y}, 0.2, rule=mp.Flow(learning="local"))
    assert abs(trace.mean(name)[-1] - truth) < 0.2
