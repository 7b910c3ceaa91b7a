"""The runs behind the files in storage/format_1/kinds and storage/format_2: every kind of unit, rule and learner."""

import jax.numpy as jnp
import numpy as np

import graphs
import msgpass as mp
from tests.support.old_defaults import OwnFlow, learner
from tests.support.resumable import agent_in_world, leak

DT, SAVED_AFTER, SAMPLES = 0.25, 5, 9
STAY = [[0.9, 0.2], [0.1, 0.8]]
SENSE = np.array([[0.8, 0.3], [0.2, 0.7]])


class Adaptation(mp.Unit):
    kind = "adaptation"
    moving = ("mean",)

    def __init__(self, time_constant):
        self.time_constant = np.array(time_constant)
        self.inputs, self.outputs = {"activity": mp.Port((1, 1))}, {"mean": mp.Port((1, 1))}

    def start(self, context):
        return {"mean": jnp.zeros((1, 1))}

    def send(self, port, state, inbox, context):
        return state["mean"]

    def rates(self, state, inbox, context):
        return {"mean": (inbox["activity"] - state["mean"]) / self.time_constant}


class Tagged(mp.Error):
    def __init__(self, *arguments, tag):
        super().__init__(*arguments)
        self.tag = np.array(tag)


def counts():
    return graphs.hmm(mp.Dirichlet(10 * SENSE), mp.Dirichlet(np.ones((2, 2))), mp.Dirichlet([1.0, 2.0]))


def every_likelihood():
    circuit = mp.Circuit()
    circuit.add("s", mp.Categorical(["low", "high"]))
    circuit.add("u", mp.Control(2))
    circuit.add("e_s", mp.Transition("s", np.stack([STAY, SENSE], axis=2), given="u", every=2, restart=8))
    for name in ("y", "z", "n", "w"):
        circuit.add(name, mp.Observation())
    circuit.add("soft", mp.SoftOutcome(2))
    circuit.add("e_y", mp.GaussianLikelihood("y", "s", [0.0, 1.0], std=[1.0, 2.0]))
    circuit.add("e_z", mp.GaussianLikelihood("z", "s", [0.0, 1.0], covariance=[[2.0]]))
    circuit.add("e_n", mp.PoissonLikelihood("n", "s", [1.0, 3.0]))
    circuit.add("e_w", mp.CustomLikelihood("w", "s", lambda w, at: -np.abs(w - at), params={"at": [0.0, 2.0]}))
    circuit.add("e_soft", mp.Likelihood("soft", "s", SENSE))
    return circuit


def loop_of_states():
    circuit = mp.Circuit()
    circuit.add("o", mp.Outcome(2))
    for name in "abc":
        circuit.add(name, mp.Categorical(2))
    circuit.add("e_o", mp.Likelihood("o", "a", SENSE))
    circuit.add("e_a", mp.Transition("a", STAY))
    circuit.add("e_b", mp.Conditional("b", SENSE, given="a"))
    for pair in ("bc", "ca"):
        circuit.add(f"e_{pair}", mp.Potential(list(pair), [[3, 1], [1, 2]]))
    return circuit


def switch():
    circuit = mp.Circuit(orders=2)
    circuit.add("y", mp.Observation())
    circuit.add("v", mp.Cause([0.0]))
    circuit.add("s", mp.Categorical(2))
    circuit.add("e_y", mp.Error("y", "v", precision=4.0))
    circuit.add("e_v", mp.Switch("v", "s", [0.0, 1.0], precision=16.0))
    circuit.add("e_s", mp.Transition("s", STAY))
    return circuit


def own_units():
    circuit = leak()
    circuit.add("fatigue", Adaptation(2.0))
    circuit.connect("v0", "fatigue")
    circuit.connect("fatigue", "v0", sign=-1, weight=0.5)
    circuit.add("e_tagged", Tagged("v0", 1.0, tag=3.0))
    return circuit


def paced():
    circuit = leak()
    circuit.pace("v0", every=2)
    circuit.pace("x0", when=lambda e_y: np.abs(e_y[0]) > 0.01)
    return circuit.with_schedule([step for step in circuit.schedule if step.units != ("e_v0",)])


def edited_learner():
    """When these files were written, an edit handed the learning to the local learner."""
    return learner().scale("e_y", "x0", 0.9)


def agent():
    return mp.couple(*agent_in_world())


def many_leaks():
    return leak(x=np.zeros(50), f=lambda x, v: v - x, g=lambda x: x[:1])


RUNS = {
    "counts": (counts, None),
    "every_likelihood": (every_likelihood, None),
    "loop": (loop_of_states, None),
    "loopy": (lambda: mp.with_propagation(loop_of_states(), exact=False), None),
    "switch": (switch, None),
    "own_units": (own_units, None),
    "paced": (paced, None),
    "edited_learner": (edited_learner, None),
    "learning_euler": (learner, mp.Euler(substeps=2)),
    "agent_euler": (agent, mp.Euler(gain=0.01)),
}
# Format 1 has these in format_1/defaults.
RUNS_OF_FORMAT_2 = RUNS | {
    "agent": (agent, None),
    "own_gains": (many_leaks, None),
    "own_flow": (learner, OwnFlow()),
    "learning_kalman": (learner, mp.Kalman()),
}


def go_on(scheduler, first, last):
    """One row for each sample: the free energy, and the first value of each belief."""
    units, rows = scheduler.circuit.units, []
    takers = [name for name, unit in units.items() if unit.required and unit.kind != "world"]
    for sample in range(first, last):
        value = sample**2 // 3 % 2
        scheduler.step({name: [0.3, 0.1 + value] if name == "soft" else value for name in takers})
        means = [scheduler.belief(name).mean.flat[0] for name, unit in units.items() if unit.role == "belief"]
        rows.append([scheduler.free_energy, *means])
    return np.array(rows)
