"""Views that draw the circuit's own edges, each with its sign."""

from collections import defaultdict

import msgpass as mp
from msgpass.core.errors import listing
from msgpass.core.schedule import PASSES
from msgpass.engine.wiring import Routes
from viz import styles
from viz.anatomy import level_title, part_of
from viz.diagram import Diagram, Link
from viz.equations import equation, weight_label
from viz.views.subject import Subject

_LAYERS = {"factor": "superficial: errors", "belief": "deep: states", "source": "inputs"}


def circuit(subject: Subject) -> Diagram:
    """The signed circuit: every unit and every edge."""
    return Diagram([subject.node(name) for name in subject.shown], [_link(*edge) for edge in subject.shown_edges()])


def inputs(subject: Subject, unit: str | None = None) -> Diagram:
    """The inputs of one unit, coloured like the terms of its update equation."""
    if unit is None:
        raise mp.InputError(f"The view 'inputs' needs a unit: one of {listing(subject.shown)}.")
    subject.circuit[unit]  # refuses an unknown name
    whole, terms = circuit(subject), equation(subject, unit)
    colours = {term.edge: term.colour for term in terms}
    lit = {unit, *(subject.edges[index].source for index in subject.into[unit])}
    nodes = [node if node.key in lit else node._replace(style=node.style.faded()) for node in whole.nodes]
    links = [_faded(link) for link in whole.links if link.target != unit]
    for link in (link for link in whole.links if link.target == unit):
        links.append(link._replace(style=link.style._replace(colour=colours[link.edges[0]], width=2.6)))
    return Diagram(nodes, links, f"The inputs of {unit}", terms)


def passes(subject: Subject) -> list[Diagram]:
    """The messages of the forward pass beside those of the backward pass."""
    routes, steps = Routes(tuple(subject.edges)), subject.circuit.schedule
    panels = []
    for name in PASSES:
        sends = [step for step in steps if step.pass_name == name and step.verb in ("send", "repeat")]
        sent = {index for step in sends for index in routes.sent_by(*step[2:])}
        panel = circuit(subject)
        panel.links = [link if link.edges[0] in sent else _faded(link) for link in panel.links]
        panel.title = f"{name.capitalize()} pass"
        panels.append(panel)
    return panels


def laminar(subject: Subject) -> Diagram:
    """Cortical columns, one for each part or else each level, with errors in superficial layers and states in deep."""
    columns: dict[str, list[str]] = defaultdict(list)
    for name in subject.in_order():
        columns[part_of(name) or level_title(subject.levels[name])].append(name)
    nodes, place = [], 0.0
    for title, members in columns.items():
        before = None
        for name in members:
            role = subject.units[name].role
            place += 1 if before in (None, role) else 0.1  # units of different layers may stand closer
            row = 2 * list(_LAYERS).index(role)
            nodes.append(subject.node(name, column=place, row=row, band=title, lane=_LAYERS[role]))
            before = role
    return Diagram(nodes, circuit(subject).links, gaps=(46, 60))


def _link(index: int, edge: mp.Edge) -> Link:
    return Link(edge.source, edge.target, styles.of_sign(edge.sign), (index,), weight_label(edge))


def _faded(link: Link) -> Link:
    return link._replace(style=link.style._replace(meaning="", colour=styles.FAINT, width=1.0), label="")
