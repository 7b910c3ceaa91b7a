"""What identifies a unit or a rule in a saved file is what its class declares."""

import numpy as np
import pytest

import msgpass as mp
from msgpass.core.structure import Structured
from msgpass.core.unit import Request
from msgpass.storage import archive
from tests.support.resumable import leak
from tests.support.stored import RUNS_OF_FORMAT_2

NEVER_SAVED = {("Categorical", "propagation"), ("Prediction", "slow")}


def parts_of(thing):
    """The thing, and every described object inside it."""
    if isinstance(thing, Structured):
        yield thing
        thing = vars(thing)
    if isinstance(thing, dict | list | tuple):
        for inner in thing.values() if isinstance(thing, dict) else thing:
            yield from parts_of(inner)


def undeclared(part):
    declared = {name for base in type(part).__mro__ for name in vars(base).get("identified_by", ())}
    kept = {name for name, value in vars(part).items() if not isinstance(value, Request)}  # which only wiring reads
    return kept - declared - {*part.derived, "_sealed"}


@pytest.fixture(scope="module")
def built_in_parts():
    units = [list(build().units.values()) for build, _ in RUNS_OF_FORMAT_2.values()]
    return [part for part in parts_of(units) if type(part).__module__.startswith("msgpass.")]


def test_every_kind_of_unit_is_among_those_checked(built_in_parts):
    public = {kind for kind in vars(mp).values() if isinstance(kind, type) and issubclass(kind, mp.Unit)}
    assert public - {type(part) for part in built_in_parts} == {mp.Unit, mp.Emission}  # the two base classes


def test_every_attribute_of_a_built_in_unit_is_declared(built_in_parts):
    assert {(type(part).__name__, name) for part in built_in_parts for name in undeclared(part)} <= NEVER_SAVED


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (mp.Flow, {"gain", "gain_is_default", "learning", "lookahead", "propagator", "substeps"}),
        (mp.Euler, {"gain", "gain_is_default", "substeps"}),
        (mp.Kalman, {"usual", "values_stay"}),
    ],
)
def test_every_attribute_of_a_built_in_rule_is_derived_or_one_that_files_hold(kind, names):
    """A user's subclass is saved under these names, so one more or fewer would refuse its earlier files."""
    own = type("Own", (kind,), {})()
    assert vars(own).keys() - set(own.derived) == own.identity().keys() == names


@pytest.mark.parametrize("kind", ["scheduler", "fit"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda values: values.update(start=values.pop("initial")), "that one had no value initial"),
        (lambda values: values.pop("gain"), "that one had no value gain"),
        (lambda values: values.update(bias=np.ones(1)), "this one has no value bias"),
    ],
    ids=["renamed", "missing", "extra"],
)
def test_a_unit_with_other_identifying_values_is_another_circuit(tmp_path, kind, change, reason):
    path = tmp_path / "saved.msgpass"
    mp.save(mp.Scheduler(leak()) if kind == "scheduler" else mp.Fit(leak(), 0.0, {}, {}), path)
    mp.load(path, leak())
    _, saved = archive.read(path)
    change(saved["circuit"]["units"]["x0"])
    archive.write(path, kind, saved)
    with pytest.raises(mp.StorageError, match=f"different circuit: in unit 'x0', {reason}"):
        mp.load(path, leak())
