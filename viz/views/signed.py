"""Views that draw the circuit's own edges, each with its sign."""

from __future__ import annotations

import msgpass as mp
from viz import styles
from viz.diagram import Diagram, Link
from viz.views.subject import Subject


def weight_label(edge: mp.Edge) -> str:
    return "W" if edge.weight.ndim else "" if edge.weight == 1 else f"{edge.weight:.3g}"


def signed_link(index: int, edge: mp.Edge) -> Link:
    return Link(edge.source, edge.target, styles.of_sign(edge.sign), (index,), weight_label(edge))


def circuit(subject: Subject) -> Diagram:
    """The signed circuit: every unit and every edge."""
    return Diagram([subject.node(name) for name in subject.shown], [signed_link(*e) for e in subject.shown_edges()])
