from collections import Counter
from xml.etree import ElementTree

import pygraphviz
import pytest

import graphs
import msgpass as mp
import viz

SVG = "{http://www.w3.org/2000/svg}"


def two_levels():
    level = graphs.Level(f=lambda x, v: v - x, g=lambda x, v: x + v, x=[0.0], v=[0.0])
    return graphs.hierarchy([level, level])


def signed_edges(circuit):
    return Counter((edge.source, edge.target, edge.sign) for edge in circuit.edges())


@pytest.mark.parametrize("circuit", [two_levels(), two_levels().lesion("e_v0", "x1"), graphs.hmm([[1.0]], [[1.0]])])
def test_the_ends_drawn_are_the_signs_of_the_edges(circuit):
    picture = viz.draw(circuit)
    drawn = Counter()
    for group in ElementTree.fromstring(picture.svg()).findall(f"{SVG}g[@class='edge']"):
        (end,) = {path.get("class") for path in group.findall(f"{SVG}path")} - {"line"}
        drawn[group.get("data-source"), group.get("data-target"), {"arrow": +1, "dot": -1}[end]] += 1
    assert drawn == signed_edges(circuit)
    graph = pygraphviz.AGraph(string=picture.dot())
    edges = graph.edges()
    assert Counter((*edge, -1 if edge.attr["arrowhead"] == "dot" else +1) for edge in edges) == signed_edges(circuit)


@pytest.mark.parametrize(
    ("ending", "start"), [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_each_format_is_written_with_no_graphviz_on_the_path(ending, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    viz.draw(two_levels(), tmp_path / "new" / f"circuit.{ending}")
    assert (tmp_path / "new" / f"circuit.{ending}").read_bytes().startswith(start)


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(mp.InputError, match=r"must end in \.svg, \.png, \.pdf, \.dot"):
        viz.draw(two_levels(), tmp_path / "circuit.jpg")
