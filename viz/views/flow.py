"""Views of what flows where, without signs: state and error units, and the agent in its world."""

from msgpass.units.continuous.action import SENSE
from viz import styles
from viz.diagram import Diagram, Link, Node
from viz.equations import operator
from viz.styles import LinkStyle
from viz.views.subject import Subject

# Where two units are joined by several edges in one direction, the earliest of these styles is drawn.
_PREDICTION = LinkStyle("prediction", styles.INK, dash=styles.DASHED)
_ERROR = LinkStyle("error or evidence", styles.GREEN, width=2.4)
_VALUE = LinkStyle("value", styles.GREY, width=1.0)
_CROSSING = LinkStyle("sensation or action", "#a8487f", width=1.8)


def units(subject: Subject) -> Diagram:
    """State and error units: errors go to their own level and the one above, and predictions descend."""
    found: dict[tuple[str, str], list[tuple[int, LinkStyle]]] = {}
    for index, edge in subject.shown_edges():
        source, target = subject.units[edge.source], subject.units[edge.target]
        if edge.source == edge.target:
            continue
        if edge.source in subject.worlds or edge.target in subject.worlds:
            style = _CROSSING
        elif source.role == "factor":
            style = _PREDICTION if target.role == "source" else _ERROR
        else:
            predicts = edge.target in subject.factors and edge.source in subject.factors[edge.target].parents
            style = _PREDICTION if predicts else _VALUE
        found.setdefault((edge.source, edge.target), []).append((index, style))
    links = [Link(*pair, same[0][1], tuple(index for index, _ in same)) for pair, same in found.items()]
    return Diagram([subject.node(name) for name in subject.shown], links)


def blanket(subject: Subject) -> Diagram:
    """The world, the Markov blanket of senses and actions, and the agent. Action passes through its forward model."""
    diagram = units(subject)
    sides = dict.fromkeys(subject.senses + subject.actions, "blanket") | dict.fromkeys(subject.worlds, "world")
    nodes = [node._replace(band=sides.get(node.key, "agent")) for node in diagram.nodes]
    links = []
    for link in diagram.links:
        edge = subject.edges[link.edges[0]]
        if edge.target_port.startswith(SENSE):
            key = subject.spare_key(f"forward model from {link.source} to {link.target}")
            style, column = styles.STEP._replace(meaning="", radius=25), subject.columns[link.source]
            nodes.append(Node(key, style, operator(subject, edge), "forward model", column, band="agent"))
            links += [link._replace(target=key), link._replace(source=key)]
        else:
            links.append(link)
    if not subject.worlds:  # the circuit has no model of its world, but its data come from one
        world = subject.spare_key("world")
        nodes.append(Node(world, styles.WORLD, "x^{*}", "world", -1, band="world"))
        links += [Link(world, name, _CROSSING) for name in subject.senses]
        links += [Link(name, world, _CROSSING) for name in subject.actions]
    return Diagram(nodes, links)
