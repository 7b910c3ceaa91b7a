"""Under either default gain, beliefs move only by the messages that reach them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.circuits import static, wave
from tests.support.hierarchies import draw_levels, paced_like_any_other, simulate, states, wire
from tests.support.state_space import walk

either_gain = pytest.mark.parametrize("form", [lambda circuit: circuit, paced_like_any_other], ids=["joint", "own"])


@pytest.mark.slow
@either_gain
def test_no_data_cross_a_cut_by_the_messages_or_by_the_gain(form):
    """The upper level has a sensor of its own, so its gain matters. The lower level's slopes follow its own data."""
    lower = graphs.Level(f=lambda x, v: v * (2 + np.sin(x)) - x**3, g=lambda x: np.exp(x / 2), x=[0.1], v=[0.0])
    upper = graphs.Level(f=lambda x: np.array([x[1], -x[0]]), g=lambda x: x[:1], x=[1.0, 0.0])
    circuit = graphs.hierarchy([lower, upper])
    circuit.add("z", mp.Observation())
    circuit.add("e_z", mp.Error("z", lambda x1: x1[1:]))
    cut, z = form(circuit.lesion("e_v0", "x1")), wave(40, 1)
    one, other = (mp.run(cut, {"y": level + z, "z": z}, 0.2, all_fields=True) for level in (1.5, 6.0))
    assert np.abs(one.mean("x0") - other.mean("x0")).max() > 0.3
    assert_allclose(one.mean("x1"), other.mean("x1"), atol=1e-7)
    assert_allclose(one.gain("x1"), other.gain("x1"), rtol=1e-7, atol=1e-7)


@pytest.mark.slow
@either_gain
def test_the_gain_does_not_make_up_for_a_weak_edge(form):
    circuit, y = form(walk(mp.Normal([0.0], variance=0.1), motion=np.log(100))), np.r_[np.zeros(100), np.ones(5)]
    whole, weak = (mp.run(circuit.scale("e_y", "x0", share), {"y": y}, all_fields=True) for share in (1.0, 0.1))
    assert_allclose(weak.gain("x0"), whole.gain("x0"))
    assert 0.09 < weak.step("x0")[100] / whole.step("x0")[100] < 0.115


@pytest.mark.slow
@either_gain
def test_a_belief_that_hears_no_data_stays_and_grows_unsure(form):
    trace = mp.run(form(walk().lesion("e_y", "x0")), {"y": np.ones(100)}, all_fields=True)
    assert_array_equal(trace.mean("x0"), 0)
    assert_allclose(trace.std("x0")[-1], 10, rtol=0.01)


def test_a_schedule_that_sends_no_error_moves_nothing():
    deaf = walk().with_schedule([step for step in walk().schedule if "e_y" not in step.units])
    assert_array_equal(mp.run(deaf, {"y": np.ones(5)}).mean("x0"), 0)


@pytest.mark.parametrize(
    ("edit", "rest"),
    [
        (lambda circuit: circuit.scale("e_v", "v", 0.5), 8 / 4.5),
        (lambda circuit: circuit.scale("e_y", "v", 0.5), 4 / 3),
        (lambda circuit: circuit.scale("e_y", "e_y", 2.0), 4 / 3),
        (lambda circuit: circuit.lesion("e_v", "v"), 2.0),
    ],
)
def test_an_edited_cause_rests_where_its_real_messages_cancel(edit, rest):
    assert_allclose(mp.run(edit(static()), {"y": [2.0]}).mean("v"), [[rest]])


def test_raw_connections_count_and_an_excitatory_loop_stops_the_run():
    def looped(sign):
        circuit = static()
        circuit.connect("v", "v", sign, 6.0)
        return circuit

    assert_allclose(mp.run(looped(-1), {"y": [2.0]}).mean("v"), [[8 / 11]])
    with pytest.raises(mp.DivergenceError, match="excitatory loop"):
        mp.run(looped(+1), {"y": [2.0]})


@pytest.mark.slow
@either_gain
def test_a_raw_connection_between_hidden_states_shifts_them_as_the_flow_would(form):
    """With f = 0, the value rests where the sensor's pull 4 (y - x) cancels the inhibition 2 x."""
    circuit = walk(start=[0.0], sensor=np.log(4))
    circuit.connect("x0", "x0", -1, np.array([[2.0]]))
    assert_allclose(mp.run(form(circuit), {"y": np.full(200, 3.0)}).mean("x0")[-1], 2, rtol=0.02)


@pytest.mark.slow
def test_any_edge_of_a_hierarchy_may_be_weakened_or_strengthened():
    levels = draw_levels(np.random.default_rng(1), ((2, 1), (1, 1)))
    circuit, (x, y) = wire(levels), simulate(levels, 300, np.random.default_rng(0))
    for source, target in {edge[:2] for edge in circuit.edges() if edge.source.startswith("e_")}:
        for factor in (0.1, 0.9, 1.5):
            trace = mp.run(circuit.scale(source, target, factor), {"y": y})
            assert np.abs(states(trace, levels)[200:]).max() < 5 * np.abs(x).max(), (source, target, factor)


@pytest.mark.slow
@either_gain
def test_a_weak_lateral_connection_has_a_weak_effect_however_fine_the_samples(form):
    def run(weight):
        circuit = walk()
        circuit.add("x1", mp.Hidden([1.0]))
        circuit.add("e_x1", mp.Error("x1", lambda x1: -x1, motion=True))
        circuit.connect("x1", "x0", -1, weight)
        circuit.connect("x0", "x1", -1, weight)
        return mp.run(form(circuit), {"y": wave(300, 1)}, 0.001, all_fields=True)

    assert_allclose(run(0.01).mean("x0"), run(1e-9).mean("x0"), atol=0.02)
    assert_allclose(run(0.01).std("x0"), run(1e-9).std("x0"), rtol=0.01)
