"""Whatever a solver has not claimed is refused by name. Nothing here is compiled."""

import pytest

import msgpass as mp
from msgpass.engine.blueprint import Blueprint
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.gaussian.claims import gaussian_claims


def continuous(factor=mp.Error):
    circuit = mp.Circuit(orders=2)
    circuit.add("y", mp.Observation())
    circuit.add("x", mp.Hidden([0.0]))
    circuit.add("e_x", mp.Error("x", motion=True))
    circuit.add("e_y", factor("y", "x"))
    return circuit


def categorical(factor=mp.Likelihood):
    circuit = mp.Circuit()
    circuit.add("y", mp.Outcome(2))
    circuit.add("x", mp.Categorical(2))
    circuit.add("e_x", mp.Transition("x", [[0.9, 0.2], [0.1, 0.8]]))
    circuit.add("e_y", factor("y", "x", [[0.8, 0.3], [0.2, 0.7]]))
    return circuit


FAMILIES = pytest.mark.parametrize(("build", "kind"), [(continuous, mp.Error), (categorical, mp.Likelihood)])


def is_accepted(build, circuit):
    """By the strictest claims of its family, which are those of `fit`."""
    if build is categorical:
        return "y" in takers_of(circuit, "fit", whole=True)
    return gaussian_claims(Blueprint.of(circuit).wiring, "exact").leftover() is None


def assert_refused(circuit, reason):
    with pytest.raises(mp.InputError, match=f"fit cannot account for this circuit: .*{reason}"):
        mp.fit(circuit, {"y": [0, 1]})


def rescheduled(circuit):
    return circuit.with_schedule([circuit.schedule[0], *circuit.schedule])


class Pacemaker(mp.Unit):
    kind = "pacemaker"


@FAMILIES
def test_a_unit_of_unknown_kind_is_refused(build, kind):
    circuit = build()
    circuit.add("extra", Pacemaker())
    assert_refused(circuit, r"'extra' \(pacemaker\) has equations of its own")


@FAMILIES
def test_a_subclass_that_changes_the_equations_is_refused(build, kind):
    class Deaf(kind):
        def update(self, state, inbox, context):
            return state

    assert_refused(build(Deaf), "'e_y' .* has equations of its own")


@FAMILIES
def test_a_subclass_that_changes_only_redefinable_methods_is_accepted(build, kind):
    class Annotated(kind):
        def settings(self):
            return super().settings() | self.remark()

        def remark(self):
            return {"remark": "a method that its base class does not have"}

    assert is_accepted(build, build(Annotated))


@pytest.mark.parametrize(
    ("build", "source", "target", "reason"),
    [
        (continuous, "e_y", "x", "edge from 'e_y' to 'x' is lesioned"),
        (continuous, "x", "e_y", "edge from 'x' to 'e_y' is lesioned"),
        (continuous, "y", "e_y", "brings 'e_y' the value that it compares is lesioned"),
        (continuous, "x", "x", "edge from 'x' to itself is lesioned"),
        (categorical, "e_y", "x", "an edge of 'e_y' is cut"),
        (categorical, "x", "e_y", "an edge of 'e_y' is cut"),
        (categorical, "y", "e_y", "an edge of 'e_y' is cut"),
    ],
)
def test_a_lesion_is_refused(build, source, target, reason):
    assert_refused(build().lesion(source, target), reason)


@FAMILIES
@pytest.mark.parametrize("ends", [("e_y", "x"), ("x", "e_y")])
def test_a_scaled_edge_is_refused_until_it_is_scaled_back(build, kind, ends):
    scaled = build().scale(*ends, 0.5)
    assert_refused(scaled, "('x' (and|to) 'e_y'|'e_y' (and|to) 'x') (is|are) scaled")
    assert is_accepted(build, scaled.scale(*ends, 2.0))


def test_a_sweep_takes_the_cut_and_scaled_links_that_a_fit_refuses():
    assert takers_of(categorical().lesion("e_y", "x"), "smooth")
    assert takers_of(categorical().scale("e_y", "x", 0.5), "smooth")


@pytest.mark.parametrize(("build", "state"), [(continuous, mp.Cause([0.0])), (categorical, mp.Categorical(2))])
def test_a_raw_connection_is_refused(build, state):
    circuit = build()
    circuit.add("other", state)
    circuit.connect("other", "x", +1)
    assert_refused(circuit, "edge from 'other' to 'x' .* raw connection")


@FAMILIES
def test_a_pace_is_refused(build, kind):
    circuit = build()
    circuit.pace("x", every=2)
    assert_refused(circuit, "'x' has a pace of its own")


@FAMILIES
def test_a_schedule_is_refused_with_a_mend_that_works(build, kind):
    circuit = rescheduled(build())
    assert_refused(circuit, r"a schedule of its own.*circuit\.with_schedule\(None\)")
    assert is_accepted(build, circuit.with_schedule(None))


@FAMILIES
def test_a_schedule_that_equals_the_derived_one_is_accepted(build, kind):
    circuit = build()
    assert is_accepted(build, circuit.with_schedule(circuit.schedule))
