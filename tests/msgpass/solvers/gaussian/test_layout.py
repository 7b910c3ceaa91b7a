import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from msgpass.engine.blueprint import Blueprint
from msgpass.solvers.gaussian.claims import gaussian_claims
from tests.support.circuits import two_levels


def changed(change):
    circuit = two_levels().copy()
    change(circuit)
    return circuit


class Rectified(mp.Cause):
    def send(self, port, state, inbox, context):
        return state["mean"].clip(0)


@pytest.mark.parametrize(
    ("circuit", "reason"),
    [
        (two_levels().lesion("e_v0", "x1"), "edge from 'e_v0' to 'x1' is lesioned"),
        (two_levels().lesion("x1", "e_v0"), "edge from 'x1' to 'e_v0' is lesioned"),
        (two_levels().lesion("y", "e_y"), "brings 'e_y' the value that it compares is lesioned"),
        (two_levels().lesion("x0", "x0"), "from 'x0' to itself is lesioned"),
        (two_levels().scale("e_y", "e_y", 2.0), "from 'e_y' to itself is lesioned or scaled"),
        (two_levels().scale("e_v0", "x1", 0.5), "between 'x1' and 'e_v0' are scaled, or do not match"),
        (changed(lambda c: c.connect("x1", "x1", -1)), "from 'x1' to itself is a raw connection"),
        (changed(lambda c: c.pace("x1", every=2)), "'x1' has a pace of its own"),
        (changed(lambda c: c.add("r", Rectified([0.0]))), "'r' .* has equations of its own"),
        (changed(lambda c: c.add("again", mp.Error("x1", motion=True))), "motion of 'x1' must have one prediction"),
    ],
)
def test_what_is_no_gaussian_model_is_refused_with_the_reason(circuit, reason):
    assert gaussian_claims(Blueprint.of(circuit).wiring, "any").leftover()
    with pytest.raises(mp.InputError, match=reason):
        mp.Scheduler(circuit, rule=mp.Kalman())
    with pytest.raises(mp.InputError, match=f"smooth cannot account for.*{reason}"):
        mp.smooth(circuit, {"y": np.zeros((3, circuit["y"].width))})


@pytest.mark.slow
def test_a_hand_wired_static_circuit_is_the_minimum_of_its_free_energy():
    """A parent of two children that predict each other, two sensors with a gap, a full precision, and a clamp."""
    sensor = np.array([[2.0, 0.5], [0.5, 1.0]])
    circuit = mp.Circuit(orders=1, smoothness=0)
    for name in ("left", "right", "parent", "context"):
        circuit.add(name, mp.Cause([0.0]))
    circuit.add("eye", mp.Observation(2))
    circuit.add("ear", mp.Observation(1))
    circuit.add("e_eye", mp.Error("eye", lambda left, right: np.array([left[0], left[0] - right[0]]), precision=sensor))
    circuit.add("e_ear", mp.Error("ear", "right", precision=3.0))
    circuit.add("e_across", mp.Error("left", "right", precision=0.5))
    circuit.add("e_back", mp.Error("right", lambda left: -left, precision=0.2))
    circuit.add("e_left", mp.Error("left", "parent"))
    circuit.add("e_right", mp.Error("right", lambda parent: 2 * parent))
    circuit.add("e_parent", mp.Error("parent", "context", precision=4.0))
    circuit = circuit.scale("parent", "e_left", 3.0).scale("e_left", "parent", 3.0).clamp("context")
    data = {"eye": [[1.0, 2.0], [0.5, -1.0]], "ear": [0.3, np.nan], "context": [1.0, -1.0]}
    traces = mp.run(circuit, data, rule=mp.Kalman()), mp.smooth(circuit, data)
    slopes = np.array([[1, 0, 0], [1, -1, 0], [0, 1, 0], [1, -1, 0], [1, 1, 0], [1, 0, -3], [0, 1, -2], [0, 0, 1]])
    for sample, heard in enumerate([3.0, 0.0]):
        precision = np.diag([0, 0, heard, 0.5, 0.2, 1, 1, 4])
        precision[:2, :2] = sensor
        target = [*data["eye"][sample], 0.3, 0, 0, 0, 0, data["context"][sample]]
        covariance = np.linalg.inv(slopes.T @ precision @ slopes)
        for trace in traces:
            means, stds = (
                np.hstack([read(n)[sample] for n in ("left", "right", "parent")]) for read in (trace.mean, trace.std)
            )
            assert_allclose(means, covariance @ slopes.T @ precision @ target, atol=1e-8)
            assert_allclose(stds**2, np.diag(covariance), atol=1e-8)
