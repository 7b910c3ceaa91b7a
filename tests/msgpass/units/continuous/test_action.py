import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp

FORWARD = np.array([[1.0, 0.0, 2.0], [-1.0, 3.0, 0.5]])


def agent(action):
    """It predicts y = 0 with precision 2, and S⁻¹ = diag(1, 2)."""
    circuit = mp.Circuit(orders=2, smoothness=1.0)
    circuit.add("y", mp.Observation(2))
    circuit.add("posture", mp.Input(0.5))
    circuit.add("e_y", mp.Error("y", 0.0, precision=2.0))
    circuit.add("a", action)
    return circuit


@pytest.mark.parametrize(
    ("forward", "drive"),
    [
        (-1, [2.0, -4.0]),
        (FORWARD, [-6.0, 12.0, -2.0]),
        ([0 * FORWARD, FORWARD], [-120.0, 240.0, -40.0]),
        (lambda posture: FORWARD * posture, [-3.0, 6.0, -1.0]),
    ],
    ids=["sign", "matrix", "stack", "function"],
)
def test_the_step_is_minus_the_forward_model_times_the_weighted_error(forward, drive):
    # At the second sample ξ = (2, -4) at order 0, and (40, -80) at order 1.
    trace = mp.run(agent(mp.Action(forward, gain=0.3)), {"y": [[0.0, 0.0], [1.0, -2.0]]}, dt=0.1, rule=mp.Euler())
    assert_allclose(trace.input("a")[1], drive)
    assert_allclose(trace.mean("a")[1], 0.03 * np.array(drive))


def test_the_default_gain_undoes_half_of_an_error_in_each_sample():
    world = mp.World(f=lambda x: 0 * x, g=lambda x, a: x + 4 * a, x=[1.0, -2.0])
    trace = mp.simulate(agent(mp.Action(4.0)), world, 4, dt=0.1, rule=mp.Euler())
    assert_allclose(trace.mean("y")[:, 0], [1, 0.5, 0.25, 0.125])


def test_it_waits_for_its_start_and_stays_within_its_limits():
    circuit = agent(mp.Action(1.0, gain=0.5, start=2.0, initial=0.5, limits=(-2.0, [9.0, 1.0])))
    actions = mp.run(circuit, {"y": np.tile([1.0, -1.0], (6, 1))}).mean("a")
    assert_allclose(actions.T, [[0.5, 0.5, -0.5, -1.5, -2, -2], [0.5, 0.5, 1, 1, 1, 1]])


def test_sensors_at_different_rates_each_drive_it_only_when_they_report():
    circuit = agent(mp.Action(1.0)).copy()
    circuit.add("slow", mp.Observation(1))
    circuit.add("e_slow", mp.Error("slow", 0.0, precision=3.0, smoothness=0))
    circuit.add("both", mp.Action({"e_y": [[1.0], [0.0]], "e_slow": 1.0}, gain=1.0))
    scheduler = mp.Scheduler(circuit, rule=mp.Euler())
    scheduler.step(y=[1.0, 0.0], slow=1.0)
    assert_allclose(scheduler.input("both"), [-5.0])
    scheduler.step(y=[1.0, 0.0])
    assert_allclose(scheduler.input("both"), [-2.0])


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (mp.Action(np.ones((2, 1))), r"'a'.*shape \(2, 1\).*1 channel"),
        (mp.Action(lambda x: np.ones((3, 1)) * x), r"shape \(3, 1\)"),
        (mp.Action(lambda speed: speed), "'speed'"),
        (mp.Action(1.0, limits=(1.0, -1.0)), "lowest action"),
    ],
)
def test_a_wrong_action_is_refused_when_the_circuit_is_built(action, words):
    with pytest.raises(mp.InputError, match=words):
        graphs.hierarchy([graphs.Level(f=lambda x: -x, g=lambda x: x, x=[0.0])], action=action)
