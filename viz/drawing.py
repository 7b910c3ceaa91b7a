"""A circuit as a picture, in any view, or as GraphML."""

import inspect
import io
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import networkx as nx

import msgpass as mp
from msgpass.core.errors import unknown_name
from viz.diagram import Diagram
from viz.notation import printable
from viz.picture import FORMATS, Picture, checked_path, write
from viz.views import flow, inside, model, signed, unrolled
from viz.views.subject import Pieces, Subject

_MOST_IN_PREVIEW = 60  # nodes
_LARGEST_PREVIEWED = 3000  # units; a notebook should not wait on more

VIEWS: dict[str, Callable[..., Diagram | list[Diagram]]] = {
    "circuit": signed.circuit,
    "bayes": model.bayes,
    "bayes-orders": model.bayes_orders,
    "factor": model.factor,
    "units": flow.units,
    "inputs": signed.inputs,
    "orders": unrolled.orders,
    "components": unrolled.components,
    "blanket": flow.blanket,
    "passes": signed.passes,
    "level": inside.level,
    "laminar": signed.laminar,
    "transitions": model.transitions,
    "chain": model.chain,
}


def draw(
    circuit: mp.Circuit,
    path: str | os.PathLike[str] | None = None,
    view: str = "circuit",
    *,
    select: Pieces = None,
    fold: Pieces = None,
    title: str | None = None,
    unit: str | None = None,
    level: int | Iterable[int] | None = None,
    least: float | None = None,
    steps: int | None = None,
) -> Picture:
    """Draw a circuit, or the model that it inverts.

    Equations follow the rule that the circuit names. Where it names none, they are the flow that its edges define.

    Parameters
    ----------
    circuit : Circuit
        What to draw.
    path : str or path-like, optional
        A file to write: .svg, .png, .pdf or .dot.
    view : str, default "circuit"
        One of `viz.VIEWS`. The default shows every unit and every signed edge.
    select : int, str or iterable of those, optional
        Keep only these levels (by number), parts or units.
    fold : int, str or iterable of those, optional
        Draw each of these levels or parts as one node. "levels" and "parts" fold them all.
    title : str, optional
        In place of the view's own.
    unit : str, optional
        For "inputs", the unit whose equation is shown. For "transitions", the one state to show.
    level : int or iterable of int, optional
        For "level": which to open up. By default 0.
    least : float, optional
        For "transitions": leave out probabilities of this or less.
    steps : int, optional
        For "chain": the number of samples. By default 3.

    Returns
    -------
    Picture

    Raises
    ------
    UnknownNameError
        For an unknown view, unit, part or level, or an option that the view does not take.
    InputError
        If a panel would have more than 600 nodes or 4,000 links, or the file's ending is unknown.

    Examples
    --------
    >>> import graphs
    >>> import viz
    >>> viz.draw(graphs.figure("8.7"), "circuit.svg")
    <Picture of 7 nodes and 19 links in 1 panel(s)>
    """
    if path is not None:
        checked_path(path, FORMATS)
    if view not in VIEWS:
        raise unknown_name("view", view, VIEWS)
    given = {"unit": unit, "level": level, "least": least, "steps": steps}
    options = {name: value for name, value in given.items() if value is not None}
    known = list(inspect.signature(VIEWS[view]).parameters)[1:]
    if strays := [name for name in options if name not in known]:
        raise unknown_name(f"option of the view {view!r} named", strays[0], [*known, "select", "fold", "title"])
    subject = Subject(circuit, select, fold)
    made = VIEWS[view](subject, **options)
    if isinstance(made, Diagram):
        picture = Picture([[subject.finished(made if title is None else replace(made, title=title))]])
    else:
        diagrams = [subject.finished(diagram) for diagram in made]
        picture = Picture([diagrams[i : i + 2] for i in range(0, len(diagrams), 2)], title or "")
    if path is not None:
        picture.save(path)
    return picture


def preview(circuit: mp.Circuit) -> str | None:
    """The SVG that a notebook shows for a circuit, folded as far as it needs; None if nothing would be legible."""
    for fold in (None, "parts", "levels") if 0 < len(circuit) <= _LARGEST_PREVIEWED else ():
        subject = Subject(circuit, fold=fold)
        if len({subject.folds.get(name, name) for name in circuit}) <= _MOST_IN_PREVIEW:
            return draw(circuit, fold=fold).svg()
    return None


def write_graphml(circuit: mp.Circuit, path: str | os.PathLike[str]) -> Path:
    """Write `circuit.to_networkx()` for Gephi, Cytoscape or yEd, with each node's `level`.

    A weight that is a matrix becomes JSON, in the attribute `matrix`.

    Parameters
    ----------
    circuit : Circuit
        What to write.
    path : str or path-like
        It ends in .graphml.

    Returns
    -------
    pathlib.Path
        The file written.

    Raises
    ------
    InputError
        If the circuit is empty, or the name has another ending.

    Examples
    --------
    >>> import networkx as nx
    >>> import graphs
    >>> import viz
    >>> path = viz.write_graphml(graphs.figure("8.7"), "circuit.graphml")
    >>> nx.read_graphml(path).nodes["x0"]
    {'kind': 'hidden', 'role': 'belief', 'level': 0}
    """
    path, levels = checked_path(path, (".graphml",)), Subject(circuit).levels
    source, graph = circuit.to_networkx(), nx.MultiDiGraph()
    for name, attributes in source.nodes(data=True):
        graph.add_node(printable(name), **attributes, level=levels[name])
    for index, (one, other, attributes) in enumerate(source.edges(data=True)):
        if not isinstance(attributes["weight"], float):
            attributes["matrix"] = json.dumps(attributes.pop("weight").tolist())
        attributes |= {port: printable(attributes[port]) for port in ("source_port", "target_port")}
        graph.add_edge(printable(one), printable(other), index, **attributes)
    nx.write_graphml_xml(graph, buffer := io.BytesIO())
    return write(path, buffer.getvalue())
