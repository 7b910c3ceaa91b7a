import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from examples import arm, attention, gymnasium_pendulum, steady_push, thermostat, triple_estimation


@pytest.mark.slow  # its Euler transient amplifies rounding, so it needs the code as users get it compiled
def test_the_thermostat_passes_through_the_worked_values():
    trace = thermostat.swim(rule=mp.Euler())
    depth_and_belief = np.hstack([trace.mean("world"), trace.mean("x0")])
    assert_allclose(depth_and_belief[500], [20, 9.45], atol=0.01)
    assert_allclose(depth_and_belief[3000], [5.3, 5.3], atol=0.06)
    assert_allclose(depth_and_belief[6000], [5.0, 5.0], atol=0.005)


@pytest.mark.parametrize("goal", [5.5, 6.0, 7.0])
def test_the_thermostat_reaches_other_goals(goal):
    assert_allclose(thermostat.swim(goal).mean("world")[-1], goal, atol=0.05)


def test_free_energy_falls_twice_and_the_wrong_sign_runs_away(tmp_path):
    right, wrong = thermostat.main(tmp_path)
    start, before, at_action, end = right.free_energy[[0, 400, 500, -1]]
    assert start - before > 10 * (before - at_action) >= 0
    assert end < at_action - 1
    assert wrong.mean("world")[-1] > 1000
    assert (tmp_path / "thermostat.png").exists()


def test_the_steady_push_ends_at_the_goal(tmp_path):
    for goal, trace in steady_push.main(tmp_path).items():
        assert_allclose([trace.mean("world")[-1, 0], trace.mean("a")[-1, 0]], [goal, goal - 10], atol=1e-6)


@pytest.mark.slow
def test_triple_estimation(tmp_path):
    traces = triple_estimation.main(tmp_path)
    assert_allclose(traces["Flow"].mean("theta")[-1], 3.0, rtol=0.02)
    assert_allclose(traces["Flow"].mean("zeta_f0")[-1], 1.0, atol=0.2)
    assert_allclose(traces["Euler"].mean("theta")[1000:].mean(), 3.0, rtol=0.05)


@pytest.mark.slow
def test_attention_turns_from_the_noisy_sensor(tmp_path):
    attentive, fixed, truth = attention.main(tmp_path)
    sight, touch = attentive.mean("zeta_sight")[:, 0], attentive.mean("zeta_touch")[:, 0]
    assert sight[999] > touch[999] + 2 and sight[1100] < touch[1100] - 2
    assert np.std((attentive.mean("x") - truth)[-500:]) < np.std((fixed.mean("x") - truth)[-500:]) / 3


@pytest.mark.slow
def test_the_arm_traces_its_circle_and_learns_its_lengths(tmp_path):
    trace, path = arm.main(tmp_path)
    assert_allclose(trace.mean("lengths")[-1], arm.LENGTHS, rtol=0.02)
    assert np.abs(np.linalg.norm(path[-500:] - arm.CENTRE, axis=1) - arm.RADIUS).mean() < 0.03
    assert (np.ptp(path[-500:], axis=0) > 0.5).all()


def test_the_pendulum_stays_up_only_with_action(tmp_path):
    episodes, passive = gymnasium_pendulum.main(tmp_path)
    assert max(np.abs(episode[100:, 0]).max() for episode in episodes) < 0.01
    assert np.abs(passive[:, 0]).max() > 3
