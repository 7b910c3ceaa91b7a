import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support import networks
from tests.support.networks import Network

SHAPES = {"chain": 5, "tree": 3, "coupled": 4, "two_speeds": 6, "ring": 2}  # samples


@pytest.mark.parametrize("shape", SHAPES)
@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(seed=st.integers(0, 2**32))
def test_inference_equals_enumeration(shape, seed):
    getattr(networks, shape)(seed).check(SHAPES[shape])


@pytest.mark.parametrize("shape", ["tree", "coupled"])
def test_stepping_equals_running_and_uses_every_edge(shape):
    network = getattr(networks, shape)(1)
    data, scheduler = network.record(3), mp.Scheduler(network.circuit)
    trace = mp.run(network.circuit, data)
    for t in range(3):
        scheduler.step({name: record[t] for name, record in data.items()})
        assert_allclose(scheduler.belief("b").mean, trace.mean("b")[t], atol=1e-12)
    assert sorted(message.edge for message in scheduler.messages) == list(range(len(network.circuit.edges())))
    assert_allclose(trace.complexity - trace.accuracy, trace.free_energy, atol=1e-10)


def test_the_derived_schedule_can_be_handed_back():
    network = networks.tree(1)
    data, circuit = network.record(3), network.circuit
    own = circuit.with_schedule(circuit.schedule)
    assert_allclose(mp.run(own, data).mean("c"), mp.run(circuit, data).mean("c"))
    assert_allclose(mp.smooth(own, data).mean("c"), mp.smooth(circuit, data).mean("c"))
    with pytest.raises(mp.InputError, match=r"with_schedule\(None\)"):
        mp.smooth(circuit.with_schedule(circuit.schedule[:-1]), data)


def exclusive_or():
    circuit = mp.Circuit()
    for name, unit in {"a": mp.Categorical(2), "b": mp.Categorical(2), "o": mp.Outcome(2)}.items():
        circuit.add(name, unit)
    flips = np.stack([np.eye(2), 1 - np.eye(2)], axis=-1)
    circuit.add("e_a", mp.Transition("a", flips, [1, 0], previous="b"))
    circuit.add("e_b", mp.Transition("b", np.eye(2), [0.7, 0.3]))
    circuit.add("e_o", mp.Likelihood("o", "a", np.eye(2)))
    return circuit


def test_one_state_is_learned_through_the_move_of_another():
    trace = mp.run(exclusive_or(), {"o": [0, None, None]})
    assert_allclose(trace.mean("a")[:, 1], [0, 0.3, 0], atol=1e-15)  # two flips cancel, which only the joint knows
    assert_allclose(mp.run(exclusive_or(), {"o": [0, 1]}).mean("b")[1], [0, 1])
    with pytest.raises(mp.ImpossibleObservationError, match="sample 2"):
        mp.run(exclusive_or(), {"o": [0, 1, 1]})


def test_nothing_crosses_a_lesion_in_a_graph_with_loops():
    deaf = exclusive_or().lesion("e_a", "b")
    assert_allclose(mp.smooth(deaf, {"o": [0, 1]}).mean("b"), [[0.7, 0.3]] * 2)
    apart = deaf.lesion("b", "e_a")
    assert_allclose(mp.run(apart, {"o": [0, None]}).mean("a")[1], [0.5, 0.5])


def test_a_ring_is_exact_without_its_whole_joint():
    size, circuit = 10, mp.Circuit()
    table = np.diag([1.0, 2, 3, 4, 5]) + 1
    for index in range(size):
        circuit.add(f"s{index}", mp.Categorical(5))
    for index in range(size):
        circuit.add(f"f{index}", mp.Potential([f"s{index}", f"s{(index + 1) % size}"], table))
    circuit.add("o", mp.Outcome(5))
    circuit.add("e_o", mp.Likelihood("o", "s5", np.eye(5)))
    trace, around = mp.run(circuit, {"o": [0]}), np.linalg.matrix_power(table, size)
    assert trace.log_evidence == pytest.approx(np.log(around[0, 0] / 5**size), abs=1e-10)
    assert trace.notes == {"approximate": False}


def test_parts_that_share_nothing_are_solved_apart():
    Network(3, a=2, b=3).transition("a").transition("b").seen("o", "a").seen("p", "b").check(3)


def test_a_second_prior_or_a_circle_of_parents_is_refused():
    circuit = Network(0, a=2, b=2).conditional("a", "b").circuit
    with pytest.raises(mp.WiringError, match="'a' already takes its probabilities from 'e_a'"):
        circuit.add("again", mp.Transition("a", np.eye(2)))
    with pytest.raises(mp.WiringError, match="'b' depend on itself"):
        circuit.add("circle", mp.Conditional("b", np.eye(2), given="a"))
    assert list(circuit) == ["a", "b", "e_a"]
