"""The signed circuit with each unit split into its orders, or into its components."""

import functools
from collections.abc import Callable, Iterable

import jax
import numpy as np

import msgpass as mp
from msgpass.units.continuous.error import ARGUMENT, MODULATOR
from viz import styles
from viz.diagram import Diagram, Link, Node
from viz.views.model import order_title
from viz.views.subject import Subject, refuse_large

Pairs = Iterable[tuple[int, int]]  # (piece of the source, piece of the target)
_PROBES = 4  # points at which a prediction's Jacobian is looked at


def orders(subject: Subject) -> Diagram:
    """Each unit as its value and derivatives. D and smooth noise couple one order to another."""
    counts = {name: subject.orders(name) for name in subject.shown}

    def pairs(edge: mp.Edge) -> Pairs:
        source, target = subject.units[edge.source], subject.units[edge.target]
        every = [(i, j) for i in range(counts[edge.source]) for j in range(counts[edge.target])]
        if source.parameter_like or target.parameter_like:
            return every
        if isinstance(source, mp.Error) and edge.source_port == "self" and source.noise.smoothness != 0:
            return [(i, j) for i, j in every if (i + j) % 2 == 0]  # where the covariance of derivatives is not 0
        shift = 0 if edge.source_port != "motion" else +1 if source.role == "factor" else -1  # Dᵀ, or D
        return [(i, j) for i, j in every if j == i + shift]

    def node(name: str, order: int) -> Node:
        return subject.node(name, symbol=subject.symbol(name, order=order), lane=order_title(order))

    return _unrolled(subject, counts, node, pairs, "order")


def components(subject: Subject) -> Diagram:
    """Each unit as its components, joined where a weight, a Jacobian or a precision is not 0."""
    counts = {name: _size(unit) for name, unit in subject.shown.items()}

    @functools.cache
    def through(name: str, port: str) -> np.ndarray:
        """Which components of a unit depend on which numbers at a port."""
        unit = subject.units[name]
        size = {**unit.outputs, **unit.inputs}[port].shape[-1]
        if isinstance(unit, mp.Error) and port.startswith(ARGUMENT):
            return _dependence(subject, name, unit, port.removeprefix(ARGUMENT))
        alike = size == counts[name] and unit.kind != "action" and not port.startswith(MODULATOR)
        return np.eye(size) if alike or (unit.kind, port) == ("action", "mean") else np.ones((counts[name], size))

    def pairs(edge: mp.Edge) -> Pairs:
        source, sent = subject.units[edge.source], through(edge.source, edge.source_port).T
        if isinstance(source, mp.Error) and edge.source_port == "self" and source.noise.coupling is not None:
            sent = np.abs(np.linalg.inv(source.noise.coupling)) > 1e-12
        arrived = np.abs(edge.weight) @ sent if edge.weight.ndim else sent
        return [(int(i), int(j)) for j, i in np.argwhere(through(edge.target, edge.target_port) @ arrived)]

    def node(name: str, index: int) -> Node:
        labels = subject.units[name].labels
        symbol = subject.symbol(name, component=index if counts[name] > 1 else None)
        caption = f"{name}[{labels[index] if labels else index}]" if counts[name] > 1 else name
        return subject.node(name, symbol=symbol, caption=caption, lane=f"component {index}")

    return _unrolled(subject, counts, node, pairs, "component")


def _unrolled(
    subject: Subject,
    counts: dict[str, int],
    node: Callable[[str, int], Node],
    pairs: Callable[[mp.Edge], Pairs],
    piece: str,
) -> Diagram:
    refuse_large(sum(count for name, count in counts.items() if name not in subject.folds))
    nodes = [
        node(name, row)._replace(key=f"{name}|{row}", column=column, row=row)
        for column, name in enumerate(subject.in_order())
        for row in range(1 if name in subject.folds else counts[name])
    ]
    links = []
    for index, edge in subject.shown_edges():
        within = styles.of_sign(edge.sign)._replace(colour="#46525e", width=1.1)
        meaning = f"{within.meaning}, between {piece}s"
        across = within._replace(meaning=meaning, colour=styles.RED, width=1.6, dash=(5, 2))
        for i, j in pairs(edge):
            ends = [f"{name}|{0 if name in subject.folds else k}" for name, k in ((edge.source, i), (edge.target, j))]
            links.append(Link(ends[0], ends[1], within if i == j else across, (index,)))
    return Diagram(nodes, links, gaps=(56, 92))


def _size(unit: mp.Unit) -> int:
    ports = [*unit.outputs.values(), *unit.inputs.values()]
    whole = not ports or unit.kind == "world" or (unit.role == "factor" and not isinstance(unit, mp.Error))
    return 1 if whole else ports[0].shape[-1]


def _dependence(subject: Subject, name: str, unit: mp.Error, argument: str) -> np.ndarray:
    """Where the prediction's Jacobian is not 0, at any of a few points around the starting beliefs."""
    starts = {key: np.zeros(unit.inputs[ARGUMENT + key].shape[-1]) for key in unit.prediction.sources}
    for edge in (subject.edges[index] for index in subject.into[name]):
        key, example = edge.target_port.removeprefix(ARGUMENT), subject.units[edge.source].example
        if edge.target_port.startswith(ARGUMENT) and not edge.weight.ndim:
            starts[key] = example().ravel()
    random, found = np.random.default_rng(0), []
    with jax.enable_x64(True):
        for _ in range(_PROBES // 2):
            offsets = {key: random.normal(size=start.size) for key, start in starts.items()}
            for side in (+1, -1):  # a rectifier is flat on one side
                point = {key: start + side * offsets[key] for key, start in starts.items()}
                slopes = jax.jacfwd(unit.predicted)(point)[argument]
                found.append(np.nan_to_num(np.asarray(slopes)) != 0)
    return np.any(found, axis=0).astype(float)
