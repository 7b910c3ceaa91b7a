"""A circuit as GraphML, for Gephi, Cytoscape and yEd."""

from __future__ import annotations

import io
import json
import os
from pathlib import Path

import networkx as nx

import msgpass as mp
from viz.anatomy import Anatomy
from viz.notation import printable
from viz.picture import checked_path, write


def write_graphml(circuit: mp.Circuit, path: str | os.PathLike[str]) -> Path:
    """`circuit.to_networkx()`, with each node's `level`. A weight that is a matrix becomes JSON in `matrix`."""
    path, levels = checked_path(path, (".graphml",)), Anatomy(circuit).levels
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
