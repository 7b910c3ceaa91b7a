import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.circuits import linear, linear_terms, passes, sent, static, wave


def test_input_step_and_messages_by_hand():
    circuit = static().with_values("v", start=1.0, gain=0.5)
    scheduler, _, backward = passes(circuit, mp.Euler(gain=2.0), dt=0.1, y=2.0)
    assert_allclose(scheduler.input("v"), [4 * (2 - 1) - 1])
    assert_allclose(scheduler.last_step("v"), [0.1 * 2 * 0.5 * 3])
    for target, sign, value in [("e_y", -1, 1.3), ("e_v", +1, 1.3), ("v", +1, 0.0)]:
        assert_allclose(sent(backward, "v", target, sign).value, [[value]])


def test_messages_sum_to_the_gradient_of_free_energy():
    scheduler, y = mp.Scheduler(linear(), rule=mp.Flow(gain=1)), wave(3)
    scheduler.step(y=y[0])
    scheduler.step(y=y[1])
    beliefs = np.r_[scheduler.belief("x0").generalized.ravel(), scheduler.belief("v0").generalized.ravel()]
    scheduler.observe(y=y[2])
    forward = scheduler.forward()
    terms = linear_terms(np.array([y[2], y[2] - y[1], [0, 0]]), np.array([0.5, 0, 0])).values()

    def free_energy(at):
        return sum((A @ at + b) @ P @ (A @ at + b) / 2 for A, b, P in terms)

    gradient = [(free_energy(beliefs + step) - free_energy(beliefs - step)) / 2e-3 for step in 1e-3 * np.eye(8)]
    summed = [sum(m.sign * m.value for m in forward if m.target == name).ravel() for name in ("x0", "v0")]
    assert_allclose(np.concatenate(summed), -np.array(gradient), atol=1e-8)


def test_a_raw_lateral_connection_only_adds_to_the_flow():
    circuit = static()
    circuit.add("pair", mp.Cause([1.0, 2.0]))
    plain = mp.run(circuit, {"y": [2.0]}, dt=0.1, rule=mp.Euler())
    circuit.connect("pair", "v", sign=-1, weight=[[0.5, 1.0]])
    lateral = mp.run(circuit, {"y": [2.0]}, dt=0.1, rule=mp.Euler())
    assert_allclose(lateral.input("v") - plain.input("v"), [[-2.5]])
    assert_allclose(lateral.mean("pair"), [[1.0, 2.0]])


@pytest.mark.parametrize("start", [[], [[1.0, 2.0]], [np.nan], "far"])
def test_bad_starts_are_refused(start):
    with pytest.raises(mp.InputError, match="starting value"):
        mp.Hidden(start)
