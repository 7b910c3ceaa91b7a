"""A circuit may name the rule to use where a call names none."""

import copy
import pickle

import pytest
from numpy.testing import assert_array_equal

import msgpass as mp
from tests.support.command import WALK, msgpass, write
from tests.support.resumable import agent_in_world, leak

OWN, OTHER = mp.Euler(gain=0.1), mp.Flow(gain=2)
DATA = {"y": [0.3, 0.5, 0.4]}
EDITS = {
    "lesion": lambda circuit: circuit.lesion("e_y", "x0"),
    "scale": lambda circuit: circuit.scale("e_y", "x0", 0.5),
    "clamp": lambda circuit: circuit.clamp("v0", 1.0),
    "with_values": lambda circuit: circuit.with_values("e_y", log_precision=1.0),
    "with_schedule": lambda circuit: circuit.with_schedule(circuit.schedule[:-1]),
    "copy": mp.Circuit.copy,
    "deepcopy": copy.deepcopy,
}


class Sluggish(mp.Euler):
    pass


def test_run_uses_it_unless_the_call_names_another():
    plain = leak()
    for given, expected in ((None, OWN), (OTHER, OTHER)):
        trace = mp.run(plain.with_rule(OWN), DATA, rule=given)
        assert trace.method == repr(expected)
        assert_array_equal(trace.mean("x0"), mp.run(plain, DATA, rule=expected).mean("x0"))
    assert plain.rule is None


def test_a_scheduler_uses_it_unless_the_call_names_another():
    circuit = leak().with_rule(OWN)
    assert mp.Scheduler(circuit).method == mp.Scheduler(circuit).copy().method == repr(OWN)
    assert mp.Scheduler(circuit, rule=OTHER).method == repr(OTHER)
    assert mp.Scheduler(circuit.with_rule(None)).method == mp.Scheduler(leak(), rule=mp.Flow()).method


@pytest.mark.slow
def test_a_simulation_uses_it_unless_the_call_names_another():
    agent, world = agent_in_world()
    agent = agent.with_rule(mp.Euler(gain=0.01))
    assert mp.simulate(agent, world, 3, dt=0.1).method.startswith(repr(agent.rule))
    assert mp.simulate(agent, world, 3, dt=0.1, rule=mp.Flow()).method.startswith("Flow(")
    assert repr(mp.couple(agent, world).rule) == repr(agent.rule)
    with pytest.raises(mp.InputError, match="cannot look ahead"):
        mp.simulate(agent.with_rule(mp.Flow(lookahead=1)), world, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "options", "expected"),
    [
        ("", [], OWN),
        ("", ["--gain", "0.2"], mp.Euler(gain=0.2)),
        ("", ["--rule", "flow", "--gain", "2"], OTHER),
        ("rule = mp.Flow(gain=2)\n", [], OTHER),
    ],
)
def test_the_command_uses_it_unless_the_file_or_an_option_names_another(tmp_path, more, options, expected):
    source = WALK + "import msgpass as mp\ncircuit = circuit.with_rule(mp.Euler(gain=0.1))\n" + more
    result = msgpass("run", write(tmp_path, "model.py", source), write(tmp_path, "y.csv", "y\n0.3\n0.5\n"), *options)
    assert f"under {expected!r};" in result.stderr


def test_it_is_printed():
    assert str(leak().with_rule(OWN)).splitlines()[0].endswith(f"under {OWN!r}")
    assert "under" not in str(leak()).splitlines()[0]


@pytest.mark.parametrize("edit", EDITS)
def test_it_survives_an_edit(edit):
    assert repr(EDITS[edit](leak().with_rule(OWN)).rule) == repr(OWN)


def test_it_survives_building_and_pickling_and_the_whole_keeps_its_own():
    part = mp.Circuit(rule=OTHER)
    part.add("v", mp.Cause([0.0]))
    for rule in (OWN, None):
        whole = mp.Circuit(rule=rule)
        whole.include("part", part)
        whole.add("w", mp.Cause([0.0]))
        whole.connect("w", "part.v")
        whole.pace("w", every=2)
        assert repr(whole.rule) == repr(pickle.loads(pickle.dumps(whole)).rule) == repr(rule)


def test_changing_the_rule_that_was_given_or_read_leaves_the_circuit_alone():
    rule = mp.Flow()
    circuit = mp.Circuit(rule=rule)
    rule.lookahead = circuit.rule.lookahead = 3
    assert circuit.rule.lookahead == 0


@pytest.mark.parametrize("rule", [mp.Kalman, "kalman"])
def test_what_is_not_a_rule_is_refused(rule):
    for build in (lambda: mp.Circuit(rule=rule), lambda: mp.Circuit().with_rule(rule)):
        with pytest.raises(mp.InputError, match="must be a rule"):
            build()


@pytest.mark.slow
@pytest.mark.parametrize(("own", "given"), [(OWN, None), (Sluggish(0.1), None), (OWN, OTHER)])
def test_a_saved_run_goes_on_under_the_rule_that_it_had(tmp_path, own, given):
    scheduler = mp.Scheduler(leak().with_rule(own), rule=given)
    scheduler.step(y=0.3)
    mp.save(scheduler, tmp_path / "run")
    resumed = mp.load(tmp_path / "run", leak().with_rule(own))
    for each in (scheduler, resumed):
        each.step(y=0.5)
    assert resumed.method == repr(given or own)
    assert_array_equal(resumed.belief("x0").generalized, scheduler.belief("x0").generalized)


def test_a_loaded_fit_has_the_rule_of_the_circuit_that_is_given(tmp_path):
    mp.save(mp.Fit(leak().with_rule(OWN), 0.0, {}, {}), tmp_path / "fit")
    assert repr(mp.load(tmp_path / "fit", leak().with_rule(OWN)).circuit.rule) == repr(OWN)


def test_building_on_a_coupled_circuit_changes_no_later_one():
    agent, world = agent_in_world()
    mp.couple(agent, world).add("extra", mp.Cause([0.0]))
    assert "extra" not in mp.couple(agent, world)
    assert "world" not in agent
