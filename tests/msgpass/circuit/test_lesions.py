"""A circuit remembers the edges that were cut."""

import pickle

import graphs
import msgpass as mp


def pairs(edges):
    return [(edge.source, edge.target) for edge in edges]


def cut_column():
    return graphs.column([[1.0]]).scale("e_input", "v", 0.5).lesion("e_input", "v")


def test_a_cut_edge_is_listed_as_it_was_and_is_absent_from_the_graph():
    whole = graphs.column([[1.0]]).scale("e_input", "v", 0.5)
    cut = whole.lesion("e_input", "v")
    assert cut.lesions == whole.edges("e_input", "v")
    assert ("e_input", "v") not in pairs(cut.edges())
    assert not cut.to_networkx().has_edge("e_input", "v")
    assert str(cut).partition("Lesions")[2].splitlines()[2].split()[:4] == ["e_input", "+", "v", "0.5"]
    assert whole.lesions == [] and "Lesions" not in str(whole)


def test_lesions_survive_further_edits_in_the_order_of_cutting():
    cut = cut_column()
    edited = cut.lesion("prior", "e_v").scale("e_v", "v", 2.0).with_values("e_v", log_precision=1.0).clamp("v", 1.0)
    edited = edited.with_schedule(edited.schedule).with_rule(mp.Euler()).copy()
    assert pairs(edited.lesions) == [("e_input", "v"), ("prior", "e_v")]
    assert pairs(cut.lesions) == [("e_input", "v")]


def test_lesions_survive_pickling():
    chain = graphs.hmm([[1.0]], [[1.0]]).lesion("e_o", "s")
    assert pairs(pickle.loads(pickle.dumps(chain)).lesions) == [("e_o", "s")]


def test_an_included_part_brings_its_lesions_under_their_new_names():
    whole = mp.Circuit()
    whole.add("y", mp.Observation())
    before = whole.copy()
    whole.include("c", cut_column().lesion("input", "e_input"), {"input": "y"})
    assert pairs(whole.lesions) == [("c.e_input", "c.v"), ("y", "c.e_input")]
    assert not set(pairs(whole.lesions)) & set(pairs(whole.edges()))
    assert before.lesions == []


def test_an_edge_that_is_connected_again_is_no_lesion():
    circuit = cut_column()
    (edge,) = circuit.lesions
    circuit.connect("e_input", "v", edge.sign, source_port=edge.source_port, target_port=edge.target_port)
    assert circuit.lesions == []
    assert pairs(circuit.lesion("e_input", "v").lesions) == [("e_input", "v")]
