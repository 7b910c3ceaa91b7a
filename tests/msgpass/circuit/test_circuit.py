import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.circuits import passes, sent, static, two_levels, wave


def test_signs_follow_the_table_of_terms():
    circuit = graphs.hierarchy([graphs.Level(f=lambda x, v: v - x, g=lambda x, v: x + v, x=[0.0], v=[0.0])])
    into = {name: sorted((edge.source, edge.sign) for edge in circuit.edges(target=name)) for name in circuit}
    assert into == {
        "y": [],
        "prior": [],
        "e_y": [("e_y", -1), ("v0", -1), ("x0", -1), ("y", +1)],
        "e_x0": [("e_x0", -1), ("v0", -1), ("x0", -1), ("x0", +1)],
        "e_v0": [("e_v0", -1), ("prior", -1), ("v0", +1)],
        "x0": [("e_x0", -1), ("e_x0", +1), ("e_y", +1), ("x0", +1)],
        "v0": [("e_v0", -1), ("e_x0", +1), ("e_y", +1), ("v0", +1)],
    }


@pytest.mark.slow
def test_nothing_crosses_a_lesion():
    whole = two_levels()
    cut = whole.lesion("e_v0", "x1")
    first, second = (mp.run(cut, {"y": y}, dt=0.2) for y in (wave(), -3 * wave()))
    assert_allclose(first.mean("x1"), second.mean("x1"), rtol=0, atol=1e-14)
    assert not np.allclose(first.mean("x0"), second.mean("x0"))
    assert whole.edges("e_v0", "x1") and not cut.edges("e_v0", "x1")


def test_a_cut_argument_reads_zero_and_sends_no_message():
    scheduler, forward, backward = passes(static().with_values("v", start=1.0).lesion("v", "e_y"), y=2.0)
    assert_allclose(scheduler.error("e_y"), [2.0])
    assert ("v", "e_y") not in [(m.source, m.target) for m in forward + backward]
    assert_allclose(scheduler.belief("v").std, [1.0])


def test_scaling_an_edge_scales_its_term():
    scheduler, forward, _ = passes(static().scale("e_y", "v", 0.25), y=2.0)
    assert_allclose(sent(forward, "e_y", "v").value, [[2.0]])
    scheduler.settle()
    assert_allclose(scheduler.belief("v").mean, [1.0])


def test_one_parent_predicts_many_children_and_siblings_predict_each_other():
    leaf = mp.Circuit(orders=1)
    leaf.add("parent", mp.Input(0.0))
    leaf.add("y", mp.Observation())
    leaf.add("v", mp.Cause([0.0]))
    leaf.add("e_y", mp.Error("y", "v", precision=4.0))
    leaf.add("e_v", mp.Error("v", "parent", precision=2.0))
    tree = mp.Circuit(orders=1)
    tree.add("top", mp.Cause([0.0]))
    tree.add("e_top", mp.Error("top", 0.0))
    for name in "ab":
        tree.include(name, leaf, {"parent": "top"})
    tree.add("lateral", mp.Error("a.v", "b.v", precision=3.0))
    trace = mp.run(tree, {"a.y": [1.0], "b.y": [-2.0]}, dt=100)
    precision = np.array([[5.0, -2, -2], [-2, 9, -3], [-2, -3, 9]])
    assert_allclose([trace.mean(name)[0, 0] for name in ("top", "a.v", "b.v")], np.linalg.solve(precision, [0, 4, -8]))
    assert_allclose(trace.std("top")[0, 0] ** 2, np.linalg.inv(precision)[0, 0])


def test_arrays_changed_after_building_have_no_effect():
    start, weights = np.array([0.5]), np.array([[2.0]])
    circuit = graphs.hierarchy([graphs.Level(g=lambda v, W: W @ v, v=start, params={"W": weights})], orders=1)
    start[:] = weights[:] = 100
    assert_allclose(mp.run(circuit, {"y": [1.0]}, dt=0.1, rule=mp.Euler()).mean("v0"), [[0.45]])
    with pytest.raises(AttributeError, match="with_values"):
        circuit["v0"].gain = 2.0


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda c: c.add("e", mp.Error("pair", "triple")), "'pair' has size 2.*'triple' has size 3"),
        (lambda c: c.add("e", mp.Error("pair", lambda v: v)), "'pair' has size 2.*'v' has size 1.*broadcast"),
        (lambda c: c.connect("triple", "e_y"), "'triple' to 'e_y'.*size 3.*size 1"),
        (lambda c: c.connect("s", "e_y"), "'s' to 'e_y'.*categorical"),
        (lambda c: c.add("e", mp.Error("v", lambda s: s[:1])), "'s' to 'e'.*categorical"),
        (lambda c: c.connect("v", "y"), "'v' to 'y'.*only data"),
        (lambda c: c.connect("v", "e_y", -1, target_port="value"), r"sign \+1"),
        (lambda c: c.connect("v", "v", weight=-1), "sign=-1"),
        (lambda c: c.add("v", mp.Cause()), "already has a unit named 'v'"),
        (lambda c: c.add("e", mp.Error("y", lambda w: w)), "'w'.*no unit 'w'"),
        (lambda c: c.add("e", mp.Error("pare")), "Did you mean 'pair'"),
        (lambda c: c.lesion("y", "v"), "no edge from 'y' to 'v'"),
        (lambda c: c.clamp("e_y"), "'e_y'.*cannot be clamped"),
        (lambda c: c.with_values("v", gian=1), "Did you mean 'gain'"),
        (lambda c: c.include("part", static(), {"v": "triple"}), "'part'.*'triple'"),
    ],
)
def test_a_wiring_mistake_is_refused_and_changes_nothing(mistake, words):
    circuit = static()
    circuit.add("pair", mp.Cause([0.0, 0.0]))
    circuit.add("triple", mp.Cause([0.0, 0.0, 0.0]))
    circuit.add("s", mp.Categorical(2))
    before = circuit.summary()
    with pytest.raises(mp.InputError, match=words):
        mistake(circuit)
    assert circuit.summary() == before


def test_the_summary_shows_the_defaults_in_force():
    summary = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])]).summary()
    for value in ("orders=3", "gain=None", "log_precision=0", "smoothness=white", "value=0"):
        assert value in summary


def test_a_circuit_changed_after_a_run_runs_as_changed():
    circuit = static()
    scheduler = mp.Scheduler(circuit, dt=100)
    assert_allclose(mp.run(circuit, {"y": [2.0]}, dt=100).mean("v"), [[1.6]])
    circuit.add("e_more", mp.Error("v", 0.0, precision=3.0))
    assert_allclose(mp.run(circuit, {"y": [2.0]}, dt=100).mean("v"), [[1.0]])
    scheduler.step(y=2.0)
    assert_array_equal(scheduler.belief("v").mean.round(9), [1.6])
