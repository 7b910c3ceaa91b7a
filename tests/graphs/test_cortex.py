"""Columns at rest against the minimum of their free energy, solved as least squares."""

import numpy as np
import pytest

import graphs
import msgpass as mp

RANDOM = np.random.default_rng(0)
W, UPPER = RANDOM.normal(size=(3, 2)), RANDOM.normal(size=(4, 1))
Y = RANDOM.normal(size=(3, 3))
EYE, CURVATURE = np.eye(2), W.T @ W + np.eye(2)


def column(weights=W, **options):
    return graphs.column(weights, orders=1, **options)


def at_rest(circuit, y):
    trace = mp.run(circuit, graphs.spread(circuit, [y] * 40), dt=10.0)
    return np.concatenate([trace.mean(name)[-1] for name in circuit if name.split(".")[-1] == "v"])


def test_a_column_weighs_its_input_against_its_prior():
    circuit = column(prior=[1.0, -1.0], log_precision=np.log(4), log_precision_prior=np.log(2))
    expected = np.linalg.solve(4 * W.T @ W + 2 * EYE, 4 * W.T @ Y[0] + [2, -2])
    np.testing.assert_allclose(at_rest(circuit, Y[0]), expected, atol=1e-8)


@pytest.mark.slow
def test_a_column_with_dynamics_is_one_level_of_a_hierarchy():
    y = np.sin(np.arange(20)[:, None] / [3, 4, 5]) / 2
    level = graphs.Level(f=lambda x, v: v - x, g=lambda x: np.tanh(W @ x), x=[0, 0], v=[0, 0])
    ours = mp.run(graphs.column(W, activation=np.tanh, f=level.f, orders=2), {"input": y})
    np.testing.assert_allclose(
        ours.mean("v"), mp.run(graphs.hierarchy([level], orders=2), {"y": y}).mean("v0"), atol=1e-9
    )


def test_its_ports_join_it_to_another_circuit():
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation(3))
    circuit.add("context", mp.Cause([0.0, 0.0]))
    circuit.include("c", column(), {"input": "y", "prior": "context"})
    assert {(edge.source, edge.sign) for edge in circuit.edges(target="context")} == {("context", 1), ("c.e_v", 1)}


def test_a_stack_is_a_hierarchy():
    system = np.block([[W, np.zeros((3, 1))], [EYE, -UPPER[:2]], [np.zeros((1, 2)), np.ones((1, 1))]])
    expected = np.linalg.lstsq(system, [*Y[0], 0, 0, 0])[0]
    np.testing.assert_allclose(
        at_rest(graphs.stack([column(prior=None), column(UPPER[:2])]), Y[0]), expected, atol=1e-8
    )


def test_a_parent_predicts_its_children_end_to_end():
    system = np.block([[np.kron(EYE, W), np.zeros((6, 1))], [np.eye(4), -UPPER], [np.zeros((1, 4)), np.ones((1, 1))]])
    expected = np.linalg.lstsq(system, [*Y[:2].ravel(), *np.zeros(5)])[0]
    np.testing.assert_allclose(at_rest(graphs.tree([column(prior=None), column(UPPER)]), Y[:2]), expected, atol=1e-8)


ROW, RING = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]), 1 - np.eye(3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "coupling"),
    [
        ({"lateral": -0.3}, 0.3 * ROW),
        ({"lateral": 0.2, "wrap": True}, -0.2 * RING),
        ({"agreement": 2.0}, 2 * (np.diag(ROW.sum(axis=1)) - ROW)),
    ],
)
def test_neighbours_in_a_sheet_are_coupled(options, coupling):
    expected = np.linalg.solve(np.kron(np.eye(3), CURVATURE) + np.kron(coupling, EYE), (Y @ W).ravel())
    np.testing.assert_allclose(at_rest(graphs.sheet(column(), 3, **options), Y), expected, atol=1e-8)


def test_neighbours_in_a_grid_and_siblings_in_a_tree():
    def beside(circuit, name):
        return {edge.source for edge in circuit.edges(target=name) if edge.source.endswith(".v")} - {name}

    assert beside(graphs.sheet(column(), (2, 3), lateral=-1), "c0_1.v") == {"c0_0.v", "c0_2.v", "c1_1.v"}
    tree = graphs.tree([column(), column(np.ones((4, 2))), column(UPPER)], lateral=-1)
    assert beside(tree, "c0_1.v") == {"c0_0.v"}


def test_each_place_may_have_its_own_weights():
    circuit = graphs.sheet([column(), column(2 * W)], 2)
    assert np.array_equal(circuit["c1.e_input"].settings()["W"], 2 * W)


def test_shared_weights_are_one_unit_with_one_prior():
    learner = column(mp.Normal(W, std=0.5)).with_values("e_W", log_precision=3.0)
    shared, separate = (graphs.sheet(learner, 3, shared=choice) for choice in (True, False))
    assert [name for name in separate if name.endswith(".W")] == ["c0.W", "c1.W", "c2.W"]
    assert sorted(edge.source for edge in shared.edges(target="W")) == ["c0.e_input", "c1.e_input", "c2.e_input", "e_W"]
    assert sorted(edge.source for edge in shared.edges(target="e_W")) == ["W", "e_W"]
    assert (shared["e_W"].settings()["log_precision"] == 3).all()
    tree = graphs.tree([learner, column(mp.Normal(UPPER, std=1))], shared=True)
    assert [name for name, unit in tree.units.items() if unit.kind == "parameter"] == ["W0", "W1"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graphs.column([1.0, 2.0]), "matrix of inputs by causes"),
        (lambda: graphs.stack([column(), column()]), "Give its weights 2 rows"),
        (lambda: graphs.stack(column()), "list of one or more columns"),
        (lambda: graphs.sheet(graphs.figure("8.7"), 2), "named 'input'"),
        (lambda: graphs.sheet([column()], 2), "2 places, but 1 columns"),
        (lambda: graphs.sheet([column(), column()], 2, shared=True), "copies of one column"),
        (lambda: graphs.sheet(column(), (2, 0)), "whole number"),
        (lambda: graphs.sheet(column(), (1000, 1000)), "past the limit"),
        (lambda: graphs.spread(graphs.sheet(column(), 2), np.zeros((5, 3))), "needs 6 numbers"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(mp.InputError, match=message):
        build()


BUILDERS = {
    "stack": lambda first, second: graphs.stack([first, second]),
    "sheet": lambda first, second: graphs.sheet([first, second], 2, agreement=1.0),
    "tree": lambda first, second: graphs.tree([first, second], 1, shared=True),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_the_rule_of_the_columns_is_kept_and_different_ones_are_refused(name):
    build, plain = BUILDERS[name], column(mp.Normal([[1.0]], std=1.0))
    slow = plain.with_rule(mp.Euler(gain=0.1))
    assert build(plain, plain).rule is None
    for columns in ((plain, slow), (slow, plain), (slow, plain.with_rule(mp.Euler(gain=0.1)))):
        assert repr(build(*columns).rule) == repr(slow.rule)
    for other in (mp.Euler(gain=0.2), mp.Flow(gain=0.1)):
        with pytest.raises(mp.WiringError, match="different rules"):
            build(slow, plain.with_rule(other))


def test_joining_columns_leaves_no_lesions_but_their_own():
    leaf, root = column(mp.Normal([[1.0]], std=1.0)), column(mp.Normal([[1.0], [1.0]], std=1.0))
    assert graphs.stack([leaf, leaf]).lesions == []
    assert graphs.sheet(leaf, 3, shared=True).lesions == []
    assert graphs.tree([leaf, root], shared=True).lesions == []
    (cut,) = graphs.stack([leaf, leaf.lesion("e_input", "v")]).lesions
    assert (cut.source, cut.target) == ("c1.e_input", "c1.v")
