"""A kind of unit that the package has never heard of."""

import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import msgpass as mp
import viz
from tests.support.circuits import static


class Adaptation(mp.Unit):
    """A slow, leaky copy of its input."""

    kind = "adaptation"
    moving = ("mean",)

    def __init__(self, time_constant):
        self.time_constant = np.array(time_constant)
        self.inputs = {"activity": mp.Port((1, 1))}
        self.outputs = {"mean": mp.Port((1, 1))}

    def start(self, context):
        return {"mean": jnp.zeros((1, 1))}

    def send(self, port, state, inbox, context):
        return state["mean"]

    def rates(self, state, inbox, context):
        return {"mean": (inbox["activity"] - state["mean"]) / self.time_constant}


def adapting():
    circuit = static()
    circuit.add("fatigue", Adaptation(2.0))
    circuit.connect("v", "fatigue")
    circuit.connect("fatigue", "v", sign=-1, weight=3.0)
    return circuit


def test_it_runs_and_steps():
    trace = mp.run(adapting(), {"y": np.full(60, 2.0)})
    assert trace.mean("v")[0, 0] > 1.2
    assert_allclose([trace.mean("v")[-1], trace.mean("fatigue")[-1]], 8 / (5 + 3))
    scheduler = mp.Scheduler(adapting())
    scheduler.step(y=2.0)
    assert_allclose(scheduler.belief("fatigue").mean, trace.mean("fatigue")[0])


def test_it_draws(tmp_path):
    viz.draw(adapting(), tmp_path / "circuit.svg")
    assert "fatigue" in (tmp_path / "circuit.svg").read_text()
