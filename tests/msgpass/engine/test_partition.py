"""Large circuits run as populations and without a dense Jacobian. A circuit with its own schedule does not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from msgpass.engine.blueprint import Blueprint


def chain(columns, *, learned=False, log_precision=2.0):
    column = mp.Circuit(orders=2)
    column.add("parent", mp.Input(0.0))
    column.add("k", mp.Parameter(mp.Normal(0.5, std=0.3)) if learned else mp.Input(0.5))
    column.add("y", mp.Observation(2))
    column.add("x", mp.Hidden([0.1, 0.0]))
    column.add("e_y", mp.Error("y", lambda x: np.tanh(x), log_precision=log_precision))
    column.add("e_x", mp.Error("x", lambda x, parent, k: np.array([x[1], parent[0]]) - k * x, motion=True))
    circuit = mp.Circuit(orders=2)
    circuit.add("top", mp.Cause([0.2]))
    circuit.add("e_top", mp.Error("top", 0.0))
    for i in range(columns):
        circuit.include(str(i), column, {"parent": "top"})
        if i:
            circuit.connect(f"{i - 1}.x", f"{i}.x", sign=-1, weight=0.1 * i)
        if i % 3 == 1:
            circuit.add(f"lateral{i}", mp.Error(f"{i}.x", f"{i - 1}.x"))
    return circuit.lesion("2.x", "2.e_y").lesion("3.e_x", "top").with_values("4.x", start=[1.0, -1.0])


def record(columns, samples=6):
    y = 0.3 * np.random.default_rng(0).normal(size=(columns, samples, 2))
    y[1, 2, 0] = np.nan
    return {f"{i}.y": y[i] for i in range(columns)}


@pytest.mark.slow
@pytest.mark.parametrize(("learned", "rule"), [(False, mp.Euler()), (True, mp.Flow(gain=1, learning="local"))])
def test_populations_equal_units_compiled_one_by_one(learned, rule):
    circuit, data = chain(8, learned=learned), record(8)
    assert len(Blueprint.of(circuit).partition.members) < 15
    grouped, single = (mp.run(c, data, dt=0.05, rule=rule) for c in (circuit, circuit.with_schedule(circuit.schedule)))
    assert_allclose(grouped.free_energy, single.free_energy, rtol=1e-10)
    for name, unit in circuit.units.items():
        if unit.role == "belief":
            assert_allclose(grouped.mean(name, None), single.mean(name, None), atol=1e-10)


@pytest.mark.slow
@pytest.mark.plain_jit
def test_stepping_populations_shows_the_same_messages():
    circuit, sample = chain(8), {name: y[0] for name, y in record(8).items()}
    sent = []
    for variant in (circuit, circuit.with_schedule(circuit.schedule)):
        scheduler = mp.Scheduler(variant, dt=0.05, rule=mp.Euler())
        scheduler.observe(sample)
        sent.append(scheduler.forward() + scheduler.backward())
    assert [(m.source, m.target) for m in sent[0]] == [(m.source, m.target) for m in sent[1]]
    assert_allclose(*(np.concatenate([m.value.ravel() for m in messages]) for messages in sent), atol=1e-12)


@pytest.mark.slow
def test_a_fault_names_the_member_and_chosen_members_are_recorded():
    circuit = chain(8).with_values("5.e_x", log_precision=12)
    with pytest.raises(mp.DivergenceError, match=r"'5\.") as caught:
        mp.run(circuit, record(8, 50), dt=0.05, rule=mp.Euler(), record=["4.x", "5.x"])
    first = mp.run(circuit, {name: y[:3] for name, y in record(8, 50).items()}, dt=0.05, rule=mp.Euler())
    assert_allclose(caught.value.trace.mean("4.x")[:3], first.mean("4.x"))
    assert list(caught.value.trace.units) == ["4.x", "5.x"]


@pytest.mark.slow
@pytest.mark.parametrize("log_precision", [2.0, 10.0])
def test_a_large_circuit_integrates_as_the_dense_exponential_does(log_precision, monkeypatch):
    circuit, data = chain(45, log_precision=log_precision), record(45)
    large = mp.run(circuit, data, rule=mp.Flow(gain=1))
    monkeypatch.setattr("msgpass.rules.vector_field._MOST_DENSE", 1000)
    dense = mp.run(circuit, data, rule=mp.Flow(gain=1, learning="local"))  # compiled apart, and learns nothing
    for name in ("top", "0.x", "44.x"):
        assert_allclose(large.mean(name, None), dense.mean(name, None), rtol=1e-6, atol=1e-6)


def test_a_parent_of_a_thousand_children_finds_their_mean():
    child = mp.Circuit(orders=1)
    child.add("parent", mp.Input(0.0))
    child.add("y", mp.Observation())
    child.add("e", mp.Error("y", "parent"))
    circuit = mp.Circuit(orders=1)
    circuit.add("v", mp.Cause())
    for i in range(1000):
        circuit.include(str(i), child, {"parent": "v"})
    trace = mp.run(circuit, {f"{i}.y": [float(i)] for i in range(1000)}, rule=mp.Flow(gain=1))
    assert_allclose([trace.mean("v")[0, 0], trace.std("v")[0, 0]], [499.5, 1000**-0.5])


def test_a_deep_hierarchy_has_as_many_populations_as_a_shallow_one():
    def populations(depth):
        levels = [
            graphs.Level(f=lambda x, v, k: v - k * x, g=lambda x: x, x=[i], v=[0.0], params={"k": 1.0 + i})
            for i in range(depth)
        ]
        return len(Blueprint.of(graphs.hierarchy(levels)).partition.members)

    assert populations(12) == populations(40) <= 8
