"""Views of the generative model that a circuit inverts."""

import math
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import listing
from viz import styles
from viz.diagram import Diagram, Link, Node
from viz.styles import DEPENDS, JOINS
from viz.views.subject import Subject, refuse_large

_MOTION = DEPENDS._replace(meaning="moves, through f", colour=styles.RED, dash=styles.DASHED)
_PROBABILITY = DEPENDS._replace(meaning="probability", colour=styles.BLUE)
_MOST_LABELLED = 40  # arrows of a table


def bayes(subject: Subject) -> Diagram:
    """The Bayesian network: an arrow from each variable to those that it predicts."""
    nodes, links = [_variable(subject, name) for name in _variables(subject)], []
    for name, (child, parents, temporal, earlier, directed) in subject.factors.items():
        if child not in subject.shown:
            continue
        label = _function(subject, name)
        if temporal and isinstance(subject.units[name], mp.Error):  # its outcome is the child's motion
            symbol = rf"D\,{subject.variable(child)}"
            nodes.append(_variable(subject, child, key=name, symbol=symbol, caption="motion"))
            links += [Link(parent, name, DEPENDS, label=label) for parent in parents]
            continue
        for parent in parents:
            source = f"{parent}|before" if parent in earlier else parent
            if parent in earlier and parent in subject.shown and all(node.key != source for node in nodes):
                symbol = subject.variable(parent, time="t-1")
                nodes.append(_variable(subject, parent, key=source, symbol=symbol, caption="before"))
            links.append(Link(source, child, DEPENDS if directed else JOINS, label=label))
    return Diagram(nodes, links)


def bayes_orders(subject: Subject) -> Diagram:
    """The Bayesian network with levels stacked, and the value and each derivative across."""
    nodes, links = [], []
    moved = {factor.child for factor in subject.factors.values() if factor.temporal}
    for column, name in enumerate(_variables(subject)):
        aside = 0.0 if name in moved or subject.units[name].sensory else 0.5  # so that its arrows pass between nodes
        for order in range(subject.orders(name)):
            place = {"column": column, "row": order + aside, "lane": order_title(order)}
            nodes.append(_variable(subject, name, f"{name}|{order}", subject.variable(name, order=order), **place))
    for child, parents, temporal, _, directed in subject.factors.values():
        style = _MOTION if temporal else DEPENDS if directed else JOINS
        for parent in parents:
            for order in range(subject.orders(child) - temporal):
                source = 0 if subject.units[parent].parameter_like else order
                links.append(Link(f"{parent}|{source}", f"{child}|{order + temporal}", style))
    return Diagram(nodes, links, upright=True, gaps=(26, 30))


def factor(subject: Subject) -> Diagram:
    """The factor graph: each factor joined to the variables that it holds."""
    nodes, links = [_variable(subject, name) for name in _variables(subject)], []
    for name, (child, parents, *_) in subject.factors.items():
        if name in subject.shown:
            nodes.append(
                subject.node(name, style=styles.DENSITY._replace(radius=23), symbol=_function(subject, name) or "p")
            )
            links += [Link(name, other, JOINS) for other in dict.fromkeys([child, *parents])]
    return Diagram(nodes, links, gaps=(40, 34))


def chain(subject: Subject, steps: int = 3) -> Diagram:
    """The model unrolled in time, from its first sample."""
    names = [name for name in subject.in_order() if name in subject.variables or name in subject.factors]
    names = [name for name in names if not subject.units[subject.variable_of(name)].parameter_like]
    refuse_large(checks.whole(steps, "steps") * len(names))
    temporal = {name: factor.child for name, factor in subject.factors.items() if factor.temporal}
    # Units of one depth stand side by side within a sample, but each chain in time needs a line of its own.
    placed = [name for name in names if temporal.get(name) not in names]
    lines = {name: (subject.columns[name], name if name in temporal.values() else "") for name in placed}
    columns = {name: sorted(set(lines.values())).index(line) for name, line in lines.items()}
    depths = [subject.columns[name] for name in placed]
    aside = {name: 0.4 * depths[:i].count(depths[i]) / len(placed) for i, name in enumerate(placed)}
    nodes, links = [], []
    for step in range(steps):
        for name in names:
            key, lane, row = f"{name}|{step}", f"sample {step}", step + aside.get(name, 0)
            if name not in subject.factors:
                symbol = subject.variable(name, time=str(step))
                nodes.append(_variable(subject, name, key, symbol, column=columns[name], row=row, lane=lane))
                continue
            child, parents, _, earlier, directed = subject.factors[name]
            symbol, look = (
                _function(subject, name) or "p",
                {"key": key, "style": styles.DENSITY, "caption": "", "row": row},
            )
            if name in temporal:
                symbol = symbol if step else "D" if not isinstance(subject.units[name], mp.Error) else "p"
                look |= {"column": columns.get(child, columns.get(name)), "row": step - 0.5}
                look |= {"band": subject.node(child).band}
            nodes.append(subject.node(name, **{"symbol": symbol, "column": columns.get(name), **look}))
            links.append(Link(key, f"{child}|{step}", DEPENDS if directed else JOINS))
            links += [Link(f"{parent}|{step - (parent in earlier)}", key, JOINS) for parent in parents]
    return Diagram(nodes, links, upright=True, gaps=(26, 36))


def transitions(subject: Subject, unit: str | None = None, least: float = 0.0) -> list[Diagram]:
    """The states of each categorical unit with their transitions, and the outcomes that they give.

    Probabilities of `least` or less are left out. A table that depends on other units has a panel for each value.
    """
    tables = {name: subject.units[name].settings() for name in subject.factors}
    moved = {f.child for name, f in subject.factors.items() if "B" in tables[name] and f.child in subject.shown}
    if not moved or unit not in (None, *moved):
        raise mp.InputError(
            f"The view 'transitions' needs a unit with a transition table. Those here: {listing(sorted(moved))}."
        )
    least, panels = float(checks.number(least, "least", zero_allowed=True)), []
    wanted = moved if unit is None else {unit}
    for name, (child, parents, *_) in subject.factors.items():
        if "B" in tables[name] and child in wanted:
            table, others = np.asarray(tables[name]["B"]), list(subject.units[name].request.units.values())[1:]  # type: ignore[attr-defined]
            refuse_large(table.size // len(table))
            labels = _labels(subject, child, len(table))
            turns = 2 * np.pi * np.arange(len(table)) / len(table) + np.pi * (1 + (len(table) > 2) / len(table))
            states = [_value(f"{child}|{i}", labels[i], math.cos(a), math.sin(a)) for i, a in enumerate(turns)]
            radius = max(110, 95 / math.sin(math.pi / max(len(table), 2)))
            for case in np.ndindex(table.shape[2:]):
                given = [f"{o} = {_labels(subject, o, n)[i]}" for o, n, i in zip(others, table.shape[2:], case)]
                title = ", ".join([f"Transitions of {child}", *given])
                links = _arrows(table[(..., *case)], child, child, least)
                panels.append(Diagram(states, links, title, scale=radius, spacing=24))
        elif np.ndim(table := tables[name].get("A", 0)) == 2 and len(parents) == 1 and parents[0] in wanted:
            nodes = [
                _value(f"{of}|{i}", label, 4 * column, i - size / 2, subject.units[of].sensory)
                for column, (of, size) in enumerate(zip([parents[0], child], table.shape[::-1]))
                for i, label in enumerate(_labels(subject, of, size))
            ]
            links = _arrows(table, parents[0], child, least)
            panels.append(Diagram(nodes, links, f"{child}, given {parents[0]}", scale=80))
    return sorted(panels, key=lambda panel: not panel.title.startswith("Transitions"))


def order_title(order: int) -> str:
    titles = ("value", "1st derivative", "2nd derivative", "3rd derivative")
    return titles[order] if order < len(titles) else f"{order}th derivative"


def _variables(subject: Subject) -> list[str]:
    return [name for name in subject.in_order() if name in subject.variables]


def _variable(subject: Subject, name: str, key: str | None = None, symbol: str | None = None, **more: Any) -> Node:
    style = styles.of_unit(subject.units[name])
    style = styles.VARIABLE if style == styles.STATE else style
    return subject.node(name, key=key or name, style=style, symbol=symbol or subject.variable(name), **more)


def _function(subject: Subject, name: str) -> str:
    unit = subject.units[name]
    return "" if isinstance(unit, mp.Error) and not unit.has_function else unit.letter


def _labels(subject: Subject, name: str, size: int) -> list[str]:
    return [str(label) for label in subject.units[name].labels or range(size)]


def _value(key: str, label: str, column: float, row: float, sensory: bool = False) -> Node:
    return Node(key, styles.SENSE if sensory else styles.STATE._replace(meaning="state"), "", label, column, row)


def _arrows(table: np.ndarray, source: str, target: str, least: float) -> list[Link]:
    found = np.argwhere(table > least)
    refuse_large(0, len(found))
    return [
        Link(
            f"{source}|{j}",
            f"{target}|{i}",
            _PROBABILITY._replace(width=0.7 + 2.6 * table[i, j]),
            label=rf"\mathrm{{{table[i, j]:.2g}}}" if len(found) <= _MOST_LABELLED else "",
        )
        for i, j in found
    ]
