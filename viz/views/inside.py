"""Inside a level: one update as a block diagram, from the standing beliefs to their rates of change."""

from collections import defaultdict

import msgpass as mp
from msgpass.units.continuous.error import ARGUMENT, MODULATOR
from viz import styles
from viz.diagram import Diagram, Link, Node
from viz.equations import operator, weight_label
from viz.views.subject import Pieces, Subject, several

_PASSES_ON = styles.LinkStyle("passes on", styles.GREY, width=1.1)
_VALUES, _PREDICT, _COMPARE, _WEIGH, _WEIGHTED, _CARRY, _RATES = range(7)
_STAGES = ("values", "predict", "compare and weigh", "compare and weigh", "compare and weigh", "carry back", "update")


def level(subject: Subject, level: Pieces = 0) -> Diagram:
    """One level, or a list of them, with f, g, D and Π as steps."""
    units = subject.units
    members = {name for one in several(level) for name in subject.members(one)}
    states = {name for name in subject.shown if name in members and units[name].role == "belief"}
    errors = {e for state in states for e in subject.graph[state] if units[e].role == "factor"}
    moved = states | {name for name in subject.actions if errors & set(subject.graph[name])}
    nodes: dict[str, Node] = {}
    links: list[Link] = []

    def block(name: str, stage: int, symbol: str = "", which: int | str = "") -> str:
        """The node for one stage of a unit; a plain step unless it is the unit's own value."""
        key = f"{name}|{stage}{which}"
        node = subject.node(name, key=key, column=stage, band=_STAGES[stage])
        if stage in (_PREDICT, _WEIGH, _CARRY):
            node = node._replace(style=styles.STEP, caption="")
        elif stage == _COMPARE:
            node = node._replace(style=styles.ERROR._replace(meaning="raw error", fill=styles.PAPER))
        nodes.setdefault(key, node._replace(symbol=symbol) if symbol else node)
        return key

    def rate(name: str) -> str:
        flows = units[name].moving and (subject.rule is None or subject.moved_by(name) == "flow")
        return block(name, _RATES, rf"d{subject.symbol(name)}/dt" if flows else "")

    def join(*keys: str, sign: int = 0, index: int | None = None) -> None:
        """A path whose last link has the sign of an edge."""
        links.extend(Link(one, other, _PASSES_ON) for one, other in zip(keys, keys[1:]))
        if index is not None:
            style = styles.of_sign(sign) if sign else _PASSES_ON
            links[-1] = links[-1]._replace(style=style, edges=(index,), label=weight_label(subject.edges[index]))

    gaussian = {name: unit for name, unit in units.items() if isinstance(unit, mp.Error)}
    for name in (name for name in subject.in_order() if name in errors and name in gaussian):
        weigh = block(name, _WEIGH, subject.of_error("Π", name))
        nodes[weigh] = nodes[weigh]._replace(style=styles.STEP._replace(radius=21))
        join(block(name, _COMPARE, subject.of_error("ε", name)), weigh, block(name, _WEIGHTED))
        if gaussian[name].has_function:
            predicted = block(name, _PREDICT, subject.generalized(units[name].letter, name))
            links.append(Link(predicted, block(name, _COMPARE), styles.INHIBITS))
    for index, edge in enumerate(subject.edges):
        source, target = edge.source, edge.target
        step = r"∂F/∂\ln Π" if edge.source_port.startswith(MODULATOR) else operator(subject, edge)
        if target in errors and source != target:
            start = block(source, _VALUES)
            if target not in gaussian:
                join(start, block(target, _WEIGHTED), sign=edge.sign, index=index)
            elif edge.target_port.startswith(MODULATOR):
                join(start, block(target, _WEIGH), index=index)
            elif edge.target_port.startswith(ARGUMENT) and gaussian[target].has_function:
                join(start, block(target, _PREDICT), index=index)
            else:
                steps = [block(source, _PREDICT, step, index)] if step else []
                join(start, *steps, block(target, _COMPARE), sign=edge.sign, index=index)
        elif target in moved and source in errors:
            steps = [block(source, _CARRY, step, index)] if step else []
            join(block(source, _WEIGHTED), *steps, rate(target), sign=edge.sign, index=index)
        elif target in states:  # its own motion, or a raw connection
            start = rate(source) if source in moved else block(source, _VALUES)
            label = weight_label(edge) + step + subject.symbol(source)
            links.append(Link(start, rate(target), styles.of_sign(edge.sign), (index,), label))
    title = "Under Kalman, these messages do not move the beliefs" if isinstance(subject.rule, mp.Kalman) else ""
    return Diagram(_in_rows(list(nodes.values()), links, subject.in_order()), links, title, gaps=(56, 10))


def _in_rows(nodes: list[Node], links: list[Link], order: list[str]) -> list[Node]:
    """Each error's steps lie on one line, from which its branches fan out. A link with no step keeps a row free."""
    before, after = defaultdict(list), defaultdict(list)
    for link in links:
        before[link.target].append(link.source)
        after[link.source].append(link.target)
    place = {node.key: (order.index(node.units[0]) if node.units[0] in order else -1) for node in nodes}
    rows: dict[str, float] = {}
    top = 0.0
    factors = [node.units[0] for node in nodes if node.column == _WEIGHTED]
    for name in sorted(factors, key=lambda name: place[f"{name}|{_WEIGHTED}"]):
        inward = before[f"{name}|{_COMPARE}"]
        outward = sorted(after[f"{name}|{_WEIGHTED}"], key=lambda key: place[(after[key] or [key])[0]])
        height = max(len(inward), len(outward), 1)
        for keys in (sorted(inward, key=lambda key: place[(before[key] or [key])[0]]), outward):
            rows |= {key: top + (height - len(keys)) / 2 + i for i, key in enumerate(keys)}
        rows |= {f"{name}|{stage}": top + (height - 1) / 2 for stage in (_COMPARE, _WEIGH, _WEIGHTED)}
        top += height
    return [node if node.column in (_VALUES, _RATES) else node._replace(row=rows[node.key]) for node in nodes]
