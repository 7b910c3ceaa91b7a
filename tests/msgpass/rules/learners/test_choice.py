"""The learner is named, and no edit swaps it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from msgpass.engine.blueprint import Blueprint

DATA = {"y": 2 + np.exp(-2.3 / 2) * np.random.default_rng(0).normal(size=200)}


def noisy_constant(size=1, channels=1):
    """Data round an offset and a cause that hardly moves. It learns `size` + 1 values, with the log precision."""
    circuit = mp.Circuit(orders=1, smoothness=0)
    circuit.add("y", mp.Observation(channels))
    circuit.add("v", mp.Cause([0.0]))
    circuit.add("offset", mp.Parameter(mp.Normal(np.zeros(size), std=3.0)))
    circuit.add("zeta", mp.LogPrecision(mp.Normal(0.0, std=3.0)))
    circuit.add("e_y", mp.Error("y", lambda v, offset: (v + offset.sum()) * np.ones(channels), log_precision="zeta"))
    circuit.add("e_v", mp.Error("v", 0.0, precision=1e4))
    return circuit


def paced(circuit):
    circuit = circuit.copy()
    circuit.pace("v", every=2)
    return circuit


EDITS = {
    "scale": lambda circuit: circuit.scale("e_y", "v", 0.999),
    "lesion": lambda circuit: circuit.lesion("e_y", "v"),
    "pace": paced,
}


def learner_of(rule, circuit):
    return str(rule.suited_to(Blueprint.of(circuit).wiring).learner)


def learned(trace):
    return [trace.mean("offset")[-1].item(), trace.mean("zeta")[-1].item()]


def test_the_trace_and_the_scheduler_name_the_learner():
    trace = mp.run(noisy_constant(), DATA)
    assert trace.method.endswith("learning by the ideal learner")
    assert mp.Scheduler(noisy_constant()).method == trace.method
    assert_allclose(learned(trace), [2, 2.3], atol=0.2)


def test_a_circuit_that_learns_nothing_names_no_learner():
    frozen = noisy_constant().with_values("offset", frozen=True).with_values("zeta", frozen=True)
    assert learner_of(mp.Flow(), frozen) == "None"


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_refused_with_a_call_that_runs_both_circuits(edit):
    intact = noisy_constant()
    with pytest.raises(mp.InputError, match="The ideal learner cannot account for this circuit") as caught:
        mp.run(EDITS[edit](intact), DATA)
    call = re.search(r"rule=(mp\.\w+\(.*?\))", str(caught.value))[1]
    assert call == 'mp.Flow(learning="local")'

    before, after = (mp.run(circuit, DATA, rule=eval(call)) for circuit in (intact, EDITS[edit](intact)))
    assert before.method.endswith("the local learner") and after.method.endswith("the local learner")
    assert_allclose(learned(before), [2, 2.3], atol=0.2)
    assert_allclose(learned(after), learned(before), atol=0.02)


def test_the_call_that_is_advised_keeps_the_other_arguments():
    with pytest.raises(mp.InputError, match=re.escape('mp.Flow(gain=2.0, substeps=3, learning="local")')):
        learner_of(mp.Flow(2, substeps=3), EDITS["scale"](noisy_constant()))


@pytest.mark.parametrize("rule", [mp.Flow, mp.Kalman])
@pytest.mark.parametrize(
    ("within", "past"),
    [({"size": 199}, {"size": 200}), ({"channels": 45}, {"channels": 46})],  # 2 · 46³ < 200,000 < 2 · 47³, with e_v
)
def test_both_sides_of_the_size_at_which_the_local_learner_takes_over(rule, within, past):
    small, large = noisy_constant(**within), noisy_constant(**past)
    assert learner_of(rule(), small) == "the ideal learner"
    assert re.fullmatch("the local learner, as its .* are too many for the ideal one", learner_of(rule(), large))
    assert learner_of(rule(learning="ideal"), large) == "the ideal learner"
    assert learner_of(rule(learning="local"), small) == "the local learner"


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_leaves_a_large_circuit_its_learner(edit):
    large = noisy_constant(size=200)
    assert learner_of(mp.Flow(), EDITS[edit](large)) == learner_of(mp.Flow(), large)
