import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.circuits import static


def test_the_schedule_is_plain_data():
    assert [tuple(step[:3]) for step in static().schedule] == [
        ("forward", "send", ("y",)),
        ("forward", "update", ("e_y",)),
        ("forward", "send", ("e_y",)),
        ("forward", "update", ("e_v",)),
        ("forward", "send", ("e_v",)),
        ("backward", "update", ("v",)),
        ("backward", "move", ("v",)),
        ("backward", "send", ("v",)),
    ]


def test_a_replaced_schedule_governs_running_and_stepping():
    circuit = static()
    no_prior = circuit.with_schedule([step for step in circuit.schedule if step.units != ("e_v",)])
    scheduler = mp.Scheduler(no_prior, dt=100)
    scheduler.step(y=2.0)
    assert_allclose([scheduler.belief("v").mean, mp.run(no_prior, {"y": [2.0]}, dt=100).mean("v")[0]], 2.0)
    assert "e_v" not in {message.source for message in scheduler.messages}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([("forward", "shout", ["y"])], "Step 0.*verb 'shout'"),
        ([("forward", "send", ["z"])], "unit 'z'"),
        ([("backward", "send", ["v"]), ("forward", "send", ["y"])], "forward steps before"),
        ([("backward", "move", ["e_y"])], "no continuous belief"),
    ],
)
def test_a_bad_schedule_is_refused(steps, words):
    with pytest.raises(mp.InputError, match=words):
        static().with_schedule(steps)


def test_a_slower_clock_holds_the_belief_and_then_makes_up_the_time():
    circuit = static()
    circuit.pace("v", every=3)
    beliefs = mp.run(circuit, {"y": np.full(7, 2.0)}, dt=0.1, rule=mp.Flow(gain=1)).mean("v")[:, 0]
    assert_allclose(beliefs, 1.6 * (1 - np.exp(-1.5 * np.array([1, 1, 1, 2, 2, 2, 3]))), rtol=1e-8)


def test_a_condition_reads_other_units_and_the_time():
    circuit = static()
    circuit.pace("v", when=lambda e_y, time: (np.abs(e_y[0]) > 1) & (time < 3.5))
    trace = mp.run(circuit, {"y": [0.5, 0.5, 5.0, 4.5, -9.0]}, rule=mp.Flow(gain=100))
    assert_allclose(trace.mean("v")[:, 0], [0, 0, 4, 4, 4])
    assert_allclose(trace.step("v")[:, 0], [0, 0, 4, 0, 0], atol=1e-12)
