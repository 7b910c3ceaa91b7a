import configparser
import itertools
import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pygraphviz
import pytest
from matplotlib.path import Path as Outline

import graphs
import msgpass as mp
import viz
from msgpass.cli.figures import PICTURES
from tests.support import pictures
from viz.drawing import preview
from viz.notation import printable
from viz.render.shapes import Text, bounds
from viz.routing import along


def signed_edges(circuit):
    return Counter((printable(edge.source), printable(edge.target), edge.sign) for edge in circuit.edges())


@pytest.mark.parametrize("name", pictures.NAMES)
@pytest.mark.parametrize("view", ["circuit", "laminar"])
def test_the_ends_drawn_are_the_signs_of_the_edges(name, view):
    circuit = pictures.circuit(name)
    assert pictures.drawn_edges(viz.draw(circuit, view=view).svg()) == signed_edges(circuit)


@pytest.mark.parametrize("name", [name for name in pictures.NAMES if name != "awkward"])
def test_dot_holds_the_same_edges(name):
    graph = pygraphviz.AGraph(string=viz.draw(pictures.circuit(name)).dot())
    drawn = Counter((*edge, {"dot": -1, "normal": +1}[edge.attr["arrowhead"]]) for edge in graph.edges())
    assert drawn == signed_edges(pictures.circuit(name))


def test_every_edge_runs_from_its_source_to_its_target():
    marks, _ = viz.draw(pictures.circuit("learner")).scene
    outlines = {mark.data["key"]: mark.items[0].points for mark in marks if mark.role == "node"}

    def nearest(point):
        return min(outlines, key=lambda key: np.linalg.norm(outlines[key] - point, axis=1).min())

    for mark in (mark for mark in marks if mark.role == "edge"):
        line, end = mark.items
        assert (nearest(line.points[0]), nearest(end.points.mean(axis=0))) == (mark.data["source"], mark.data["target"])


@pytest.mark.slow
@pytest.mark.parametrize("number", graphs.FIGURES)
def test_nothing_in_a_figure_covers_anything_else(number):
    marks, size = PICTURES[number](graphs.figure(number)).scene
    boxes = [bounds([mark]) for mark in marks if mark.role in ("node", "label", "term", "legend", "title", "lane")]
    boxes += [item.points for mark in marks if mark.role == "band" for item in mark.items if isinstance(item, Text)]
    for one, other in itertools.combinations(boxes, 2):
        assert (np.minimum(one[1], other[1]) <= np.maximum(one[0], other[0])).any()
    assert (bounds(marks)[0] > 0).all() and (bounds(marks)[1] < size).all()
    lines = np.vstack([along(mark.items[0].points)[3:-3] for mark in marks if mark.role == "edge"])
    for node in (mark for mark in marks if mark.role == "node"):
        outline = Outline(node.items[0].points, node.items[0].codes)
        assert not outline.contains_points(lines).any(), node.title
        assert all(outline.contains_points(item.points).all() for item in node.items[1:]), node.title


def test_levels_are_in_order_with_the_world_at_one_side():
    marks, _ = viz.draw(mp.couple(graphs.figure("8.15"), graphs.figure_world())).scene
    x = {mark.data["key"]: bounds([mark])[:, 0].mean() for mark in marks if mark.role == "node"}
    assert (np.diff([x[name] for name in ["world", "y", "e_y", "v0", "e_v0", "v1", "e_v1", "prior"]]) > 40).all()
    assert [x["a"], x["x0"], x["e_x1"]] == pytest.approx([x["y"], x["v0"], x["v1"]], abs=1)


@pytest.mark.parametrize(
    ("ending", "start"), [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_each_format_is_written_with_no_graphviz_on_the_path(ending, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    viz.draw(pictures.circuit("awkward"), tmp_path / "new" / f"circuit.{ending}", title=pictures.AWKWARD[2])
    assert (tmp_path / "new" / f"circuit.{ending}").read_bytes().startswith(start)


def test_names_stay_text_in_svg_and_in_what_graphviz_makes_of_dot():
    picture = viz.draw(pictures.circuit("awkward"), title="<i>a</i> & b")
    graph = pygraphviz.AGraph(string=picture.dot())
    assert len(graph) == len(pictures.AWKWARD)
    assert pictures.AWKWARD[0] in graph
    for svg in (picture.svg(), graph.draw(format="svg", prog="dot")):
        shown = pictures.texts(svg)
        assert {"<i>a</i> & b", *map(printable, pictures.AWKWARD)} <= set(shown)
        assert not [element for element in ElementTree.fromstring(svg).iter() if "script" in element.tag]


def test_the_legend_names_what_is_drawn_and_nothing_else():
    legend = pictures.groups(viz.draw(pictures.circuit("weather")).svg(), "legend")
    assert {"".join(entry.itertext()) for entry in legend} == {
        "observation", "state unit", "factor", "excitatory (+)", "inhibitory (−)",
    }  # fmt: skip


def test_a_folded_level_keeps_the_edges_that_cross_its_border():
    circuit = graphs.figure("8.9")
    drawn = pictures.drawn_edges(viz.draw(circuit, fold=[1, 2]).svg())
    assert {edge for edge in drawn if "level 1" in edge} == {
        ("e_v0", "level 1", +1), ("level 1", "e_v0", -1), ("level 1", "level 2", +1), ("level 2", "level 1", -1),
    }  # fmt: skip
    assert [node.key for node in viz.draw(circuit, fold=0).diagrams[0].nodes if len(node.units) > 1] == ["level 0"]


def test_select_takes_levels_parts_and_units():
    def shown(name, select):
        return {node.key for node in viz.draw(pictures.circuit(name), select=select).diagrams[0].nodes}

    assert shown("two levels", [0, "y"]) == {"x0", "e_x0", "v0", "e_v0", "y"}
    assert shown("sheet", "c1") == {"c1.input", "c1.e_input", "c1.v", "c1.e_v", "c1.prior"}


def test_two_hundred_units_are_drawn_and_more_than_the_limit_must_fold():
    column = graphs.column(np.eye(2), orders=1)
    medium, large = (graphs.sheet(column, shape, lateral=-0.1) for shape in [(5, 8), (12, 12)])
    assert len(medium) == 200
    assert pictures.drawn_edges(viz.draw(medium).svg()) == signed_edges(medium)
    with pytest.raises(mp.InputError, match=r'720 nodes, past the limit of 600.*fold="parts".*select='):
        viz.draw(large)
    assert len(viz.draw(large, fold="parts").diagrams[0].nodes) == 144
    assert len(pictures.groups(preview(large), "node")) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "circuit.jpg"}, r"must end in \.svg, \.png, \.pdf, \.dot"),
        ({"view": "bays"}, "Did you mean 'bayes'"),
        ({"view": "inputs"}, "needs a unit"),
        ({"view": "inputs", "unit": "x9"}, "no unit 'x9'"),
        ({"steps": 2}, "no option of the view 'circuit' named 'steps'"),
        ({"fold": 7}, "no level 7"),
        ({"select": "c0"}, "no part or unit 'c0'"),
        ({"select": []}, "select is empty"),
        ({"view": "transitions"}, "needs a unit with a transition table"),
        ({"view": "chain", "steps": 10**9}, "past the limit"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(mp.InputError, match=message):
        viz.draw(pictures.circuit("two levels"), **options)


def test_graphml_holds_signs_weights_and_levels(tmp_path):
    circuit = pictures.awkward()
    circuit.connect(pictures.AWKWARD[1], "<b>", -1, [[1.0, 2.0], [3.0, 4.0]])
    graph = nx.read_graphml(viz.write_graphml(circuit, tmp_path / "c.graphml"), force_multigraph=True)
    assert Counter(graph.edges(data="sign")) == signed_edges(circuit)
    assert [json.loads(matrix) for *_, matrix in graph.edges(data="matrix") if matrix] == [[[1, 2], [3, 4]]]
    assert graph.nodes["<b>"] == {"kind": "autonomous", "role": "belief", "level": 1}


def test_a_circuit_displays_itself_through_the_declared_entry_point(tmp_path, monkeypatch):
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    (installed := tmp_path / "msgpass-0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: msgpass\nVersion: 0\n")
    (installed / "entry_points.txt").write_text("[msgpass.display]" + setup["options.entry_points"]["msgpass.display"])
    monkeypatch.syspath_prepend(tmp_path)
    circuit = pictures.circuit("weather")
    assert circuit._repr_svg_() == viz.draw(circuit)._repr_svg_()
    assert mp.Circuit()._repr_svg_() is None
