"""The graph is the program: under every rule and call, an edit changes the result as it should, or is refused."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import msgpass as mp

RECORD = {"y": 2 + np.sin(np.arange(12) / 2) + 0.3 * np.cos(np.arange(12) ** 2)}
OUTCOMES = {"o": [0, 0, 1, 1, 1, 0, 1, 1, 0, 0, 0, 1]}


@functools.cache
def altered(kind):
    """A subclass that sends something else."""

    class Altered(kind):
        def send_along(self, edge, state, inbox, context):
            message = super().send_along(edge, state, inbox, context)
            message = message if isinstance(message, dict) else {"value": message}
            tilt = np.arange(1.0, 1 + message["value"].shape[-1]) / 2
            flipped = {"index": 1 - message["index"]} if "index" in message else {}
            return message | flipped | {note: message[note] * tilt for note in ("value", "others") if note in message}

    return Altered


def unit(kind, *arguments, **keywords):
    return kind, arguments, keywords


def built(units, subclass, **options):
    circuit = mp.Circuit(**options)
    for name, (kind, arguments, keywords) in units.items():
        circuit.add(name, (altered(kind) if name == subclass else kind)(*arguments, **keywords))
    return circuit


def continuous(subclass=None):
    units = {
        "y": unit(mp.Observation),
        "x": unit(mp.Hidden, mp.Normal([0.5], std=1.0)),
        "v": unit(mp.Cause, [0.2]),
        "k": unit(mp.Parameter, mp.Normal(0.3, std=1.0)),
        "e_y": unit(mp.Error, "y", lambda x, k: x + k, precision=2.0),
        "e_x": unit(mp.Error, "x", lambda x, v: v - x, motion=True),
        "e_v": unit(mp.Error, "v", 1.0),
    }
    return built(units, subclass, orders=2)


def categorical(subclass=None):
    units = {
        "o": unit(mp.Outcome, 2),
        "s": unit(mp.Categorical, 2),
        "r": unit(mp.Categorical, 2),
        "e_s": unit(mp.Transition, "s", [[0.9, 0.2], [0.1, 0.8]], [0.6, 0.4]),
        "e_r": unit(mp.Conditional, "r", [[0.7, 0.1], [0.3, 0.9]], given="s"),
        "e_o": unit(mp.Likelihood, "o", "r", [[0.8, 0.3], [0.2, 0.7]]),
    }
    return built(units, subclass)


def numbers(result):
    """All that a call returns, as one vector."""
    if isinstance(result, mp.Trace):
        parts = [values for fields in result.all_fields().values() for values in fields.values()] + [result.free_energy]
    elif isinstance(result, mp.Fit):
        parts = [*result.means.values(), result.log_evidence]
    elif isinstance(result, mp.BestPath):
        parts = [*result.states.values(), result.log_probability]
    else:
        parts = [*result.data.values(), *result.truth.values()]
    return np.concatenate([np.ravel(part) for part in parts]).astype(float)


def running(rule):
    return continuous, lambda circuit: mp.run(circuit, RECORD, dt=0.1, rule=rule, all_fields=True)


CALLS = {
    "default": running(None),
    "local learner": running(mp.Flow(learning="local")),
    "stated gain": running(mp.Flow(gain=2, learning="local")),
    "Euler": running(mp.Euler()),
    "Kalman": running(mp.Kalman()),
    "Kalman and local learner": running(mp.Kalman(learning="local")),
    "smooth": (continuous, lambda circuit: mp.smooth(circuit, RECORD, dt=0.1)),
    "forecast": (continuous, lambda circuit: mp.forecast(circuit, RECORD, 3, dt=0.1)),
    "fit": (continuous, lambda circuit: mp.fit(circuit, RECORD, dt=0.1)),
    "sample": (continuous, lambda circuit: mp.sample(circuit, 5, dt=0.1, seed=0)),
    "categorical run": (categorical, lambda circuit: mp.run(circuit, OUTCOMES, all_fields=True)),
    "categorical smooth": (categorical, lambda circuit: mp.smooth(circuit, OUTCOMES)),
    "categorical forecast": (categorical, lambda circuit: mp.forecast(circuit, OUTCOMES, 3)),
    "categorical fit": (categorical, lambda circuit: mp.fit(circuit, OUTCOMES, iterations=2)),
    "categorical sample": (categorical, lambda circuit: mp.sample(circuit, 50, seed=0)),
    "decode": (categorical, lambda circuit: mp.decode(circuit, OUTCOMES)),
}


def every_edit(build):
    """As (verb, arguments). A prediction that descends to an outcome is only for show, so its edge is left alone."""
    circuit = build()
    pairs = sorted({edge[:2] for edge in circuit.edges() if edge.target != "o"})
    beliefs = [name for name, one in circuit.units.items() if one.role == "belief"]
    return [
        *(("lesion", pair) for pair in pairs),
        *(("scale", pair) for pair in pairs),
        *(("connect", (source, target)) for source in beliefs for target in beliefs if source != target),
        *(("pace", (name,)) for name, one in circuit.units.items() if one.role != "source"),
        *(("schedule", (index,)) for index, step in enumerate(circuit.schedule) if step.ports != ("outcome",)),
        *(("subclass", (name,)) for name in circuit if name != "e_k"),
    ]


def edited(build, verb, arguments, amount):
    circuit = build(*arguments) if verb == "subclass" else build()
    if verb == "lesion":
        return circuit.lesion(*arguments)
    if verb == "scale":
        return circuit.scale(*arguments, 1 - amount)
    if verb == "schedule":
        return circuit.with_schedule([step for index, step in enumerate(circuit.schedule) if (index,) != arguments])
    if verb == "connect":
        circuit.connect(*arguments, weight=amount)
    elif verb == "pace":
        circuit.pace(*arguments, when=lambda sample: sample % 3 == 0)
    return circuit


def attempt(call, circuit):
    try:
        return call(circuit)
    except mp.MsgpassError:
        return None


def learner_of(result):
    return getattr(result, "method", "").partition("learning by")[2]


def check(name, verb, arguments, amount):
    build, call = CALLS[name]
    intact, result = call(build()), attempt(call, edited(build, verb, arguments, amount))
    if result is None:
        return
    assert learner_of(result) == learner_of(intact)
    before, after = numbers(intact), numbers(result)
    is_same = before.shape == after.shape and np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True)
    # The belief that descends to a likelihood makes only its prediction, which a best path does not hold.
    assert is_same == ((name, arguments) == ("decode", ("r", "e_o")))
    # A slight edit makes a slight change. An edited categorical link is announced as approximate, and may make more.
    if verb in ("scale", "connect") and build is continuous:
        assert_allclose(numbers(call(edited(build, verb, arguments, 1e-6))), before, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(data=st.data(), amount=st.floats(0.2, 0.8))
def test_a_random_edit_counts_or_is_refused(name, data, amount):
    check(name, *data.draw(st.sampled_from(every_edit(CALLS[name][0]))), amount)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Kalman", "smooth", "forecast", "fit", "sample", "categorical fit", "decode"])
def test_a_solver_refuses_every_edit_or_counts_it(name):
    for verb, arguments in every_edit(CALLS[name][0]):
        check(name, verb, arguments, 0.5)


@pytest.mark.slow
def test_an_edge_of_weight_zero_is_a_lesion():
    _, call = CALLS["Euler"]
    for pair in [("e_y", "x"), ("v", "e_x"), ("e_y", "k")]:
        cut, silent = call(continuous().lesion(*pair)), call(continuous().scale(*pair, 0.0))
        assert_allclose(*([trace.mean(name) for name in "xvk"] for trace in (cut, silent)), rtol=1e-12)
