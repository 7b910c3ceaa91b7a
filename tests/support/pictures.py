"""Circuits to draw, and readers of what was drawn."""

import functools
from collections import Counter
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np

import graphs
import msgpass as mp

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = ['a "b": <c>', "</script><script>window.broken=1</script>", r"$\frac{$ \N &amp; \\", "<b>", "_x\x00\n"]


class Relay(mp.Unit):
    """A kind of unit that the package has never heard of."""

    kind = "relay"

    def __init__(self):
        self.inputs, self.outputs = {"in": mp.Port((1, 1))}, {"out": mp.Port((1, 1))}

    def start(self, context):
        return {"held": jnp.zeros((1, 1))}

    def update(self, state, inbox, context):
        return {"held": inbox["in"]}

    def send(self, port, state, inbox, context):
        return state["held"]


class Gate(Relay):
    kind, role = "gate", "factor"


def weather():
    B = [[0.7, 0.2, 0.0], [0.3, 0.6, 0.4], [0.0, 0.2, 0.6]]
    return graphs.hmm([[0.8, 0.3, 0.1], [0.2, 0.7, 0.9]], B, states=["rain", "cloud", "sun"], outcomes=["wet", "dry"])


def learner():
    level = graphs.Level(
        f=lambda x, v, k: v - k * x,
        g=lambda x: x,
        x=[0.0],
        v=[0.0],
        params={"k": mp.Normal(1.0, std=1.0)},
        log_precision_g=mp.Normal(1.0, std=1.0),
    )
    return mp.couple(graphs.hierarchy([level], orders=2, action=mp.Action()), graphs.figure_world())


def hybrid():
    circuit, flat = mp.Circuit(orders=1), np.full((2, 2), 0.5)
    for name, unit in {
        "y": mp.Observation(),
        "counts": mp.Observation(),
        "u": mp.Control(["stay", "go"]),
        "v": mp.Cause(),
        "s": mp.Categorical(2),
        "r": mp.Categorical(2),
        "q": mp.Categorical(2),
        "e_y": mp.Error("y", "v"),
        "e_v": mp.Switch("v", "s", [-1.0, 1.0]),
        "e_counts": mp.PoissonLikelihood("counts", "r", [1.0, 5.0]),
        "e_s": mp.Transition("s", np.full((2, 2, 2, 2), 0.5), previous="r", given="u"),
        "e_r": mp.Transition("r", flat),
        "e_q": mp.Conditional("q", flat, given="s"),
        "tie": mp.Potential(["q", "r"]),
    }.items():
        circuit.add(name, unit)
    return circuit


def foreign():
    circuit = graphs.figure("8.7")
    circuit.add("relay", Relay())
    circuit.add("gate", Gate())
    circuit.add("alone", Gate())
    circuit.connect("x0", "relay", -1)
    circuit.connect("relay", "gate", +1, 0.5)
    circuit.connect("gate", "v0", -1)
    return circuit


def awkward():
    circuit = mp.Circuit(orders=1)
    sense, state, error, other, prior = AWKWARD
    circuit.add(sense, mp.Observation(2, labels=AWKWARD[:2]))
    circuit.add(state, mp.Cause([0.0, 0.0], labels=AWKWARD[1:3]))
    circuit.add(other, mp.Cause([0.0, 0.0]))
    circuit.add(error, mp.Error(sense, state))
    circuit.add(prior, mp.Error(state, other))
    return circuit


_MAKERS = {
    "two levels": lambda: graphs.figure("8.10"),
    "lesioned": lambda: graphs.figure("8.10").lesion("e_v0", "x1").lesion("y", "e_y"),
    "weather": weather,
    "hybrid": hybrid,
    "learner": learner,
    "foreign": foreign,
    "awkward": awkward,
    "sheet": lambda: graphs.sheet(graphs.column(mp.Normal(np.eye(2), std=1), orders=1), 2, shared=True, lateral=-0.2),
}
NAMES = list(_MAKERS)


@functools.cache
def circuit(name):
    return _MAKERS[name]()


def groups(svg, role):
    return ElementTree.fromstring(svg).findall(f"{SVG}g[@class='{role}']")


def drawn_edges(svg):
    """(source, target, sign), with the sign read from the shape at the end of each curve."""
    drawn = Counter()
    for group in groups(svg, "edge"):
        (end,) = {path.get("class") for path in group.findall(f"{SVG}path")} - {"line"}
        drawn[group.get("data-source"), group.get("data-target"), {"arrow": +1, "dot": -1}[end]] += 1
    return drawn


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]
