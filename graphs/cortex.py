"""Stacks, trees and sheets of columns. A column is any circuit with an observation `input` and a state unit `v`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import about

Columns = mp.Circuit | Sequence[mp.Circuit]
MOST_COLUMNS = 100_000


def stack(columns: Sequence[mp.Circuit]) -> mp.Circuit:
    """Columns `c0`, `c1`, ..., each of which predicts the `v` of the one before. `c0` predicts the observation `y`."""
    columns = _checked(columns)
    circuit = _empty_like(columns[0])
    below = circuit.add("y", columns[0]["input"])
    for index, part in enumerate(columns):
        _include_above(circuit, f"c{index}", part, [below], {})
        below = f"c{index}.v"
    return circuit


def sheet(
    column: Columns,
    shape: int | Sequence[int],
    *,
    shared: bool = False,
    lateral: Any = None,
    agreement: Any = None,
    wrap: bool = False,
) -> mp.Circuit:
    """A row or a grid of columns, `c0` or `c0_0` and so on, each with an `input` of its own.

    `column` is one column, or a list with one for each place, row by row. With `shared`, each learned value is one
    unit that all columns use, under its plain name. Between the `v` of neighbours, `lateral` is the weight of a raw
    connection each way (below 0 it inhibits), and `agreement` is the precision of an error unit by which one predicts
    the other. `wrap` makes neighbours of opposite borders.
    """
    sides = tuple(checks.whole(side, "Each side of shape") for side in np.atleast_1d(np.array(shape, object)))
    count = checks.whole(math.prod(sides), "The number of columns", most=MOST_COLUMNS)
    columns = _checked([column]) * count if isinstance(column, mp.Circuit) else _checked(column)
    if len(columns) != count:
        raise mp.InputError(f"A sheet of shape {sides} has {count} places, but {len(columns)} columns are given.")
    circuit = _empty_like(columns[0])
    names = {place: "c" + "_".join(map(str, place)) for place in np.ndindex(sides)}
    ports: dict[str, str] = {}
    if shared:
        if any(other is not columns[0] for other in columns):
            raise mp.InputError("Columns that share their weights are copies of one column. Give that one, not a list.")
        circuit, part, ports = _share(circuit, columns[0], "")
        columns = [part] * count
    for name, part in zip(names.values(), columns):
        circuit.include(name, part, ports)
    pairs = []
    for place, name in names.items():
        for axis, side in enumerate(sides):
            if place[axis] + 1 < side or (wrap and side > 2):
                pairs.append((name, names[(*place[:axis], (place[axis] + 1) % side, *place[axis + 1 :])]))
    _join_sideways(circuit, pairs, lateral, agreement)
    return circuit


def tree(
    columns: Sequence[mp.Circuit],
    branching: int = 2,
    *,
    shared: bool = False,
    lateral: Any = None,
    agreement: Any = None,
) -> mp.Circuit:
    """One column for each level, lowest first, copied so that each parent has `branching` children.

    Column n of level l is `c{l}_{n}`. A parent predicts its children's `v`, joined end to end, and each leaf has an
    `input` of its own. `shared` gives each level one unit for each learned value: `W0`, `W1`. `lateral` and
    `agreement` join neighbouring siblings, as in `sheet`.
    """
    columns, branching = _checked(columns), checks.whole(branching, "branching")
    checks.whole(branching ** (len(columns) - 1), "The number of leaves", most=MOST_COLUMNS)
    circuit = _empty_like(columns[0])
    below: list[str] = []
    for level, part in enumerate(columns):
        names = [f"c{level}_{index}" for index in range(branching ** (len(columns) - 1 - level))]
        ports: dict[str, str] = {}
        if shared:
            circuit, part, ports = _share(circuit, part, str(level))
        for index, name in enumerate(names):
            if level:
                _include_above(circuit, name, part, below[index * branching : (index + 1) * branching], ports)
            else:
                circuit.include(name, part, ports)
        siblings = [pair for index, pair in enumerate(zip(names, names[1:])) if (index + 1) % branching]
        _join_sideways(circuit, siblings, lateral, agreement)
        below = [f"{name}.v" for name in names]
    return circuit


def spread(circuit: mp.Circuit, records: Any) -> dict[str, np.ndarray]:
    """Data for a sheet or a tree, from one array with samples first, then places, then each column's inputs."""
    widths = {name: unit.width for name, unit in circuit.units.items() if unit.sensory}
    values = checks.floats(records, "records")
    if values.ndim < 2 or math.prod(values.shape[1:]) != sum(widths.values()):
        raise mp.InputError(
            f"records has shape {values.shape}, but each sample needs {sum(widths.values())} numbers, for the "
            f"circuit's {len(widths)} observation(s)."
        )
    flat = values.reshape(len(values), sum(widths.values()))
    return dict(zip(widths, np.split(flat, np.cumsum(list(widths.values()))[:-1], axis=1)))


def _checked(columns: Any) -> list[mp.Circuit]:
    if not isinstance(columns, Sequence) or not columns or not all(isinstance(part, mp.Circuit) for part in columns):
        raise mp.InputError("Expected a list of one or more columns, such as [graphs.column(weights)].")
    for index, part in enumerate(columns):
        if "input" not in part or "v" not in part or not isinstance(part["input"], mp.Observation):
            raise mp.WiringError(f"Column {index} needs an observation named 'input' and a state unit named 'v'.")
    return list(columns)


def _empty_like(part: mp.Circuit) -> mp.Circuit:
    return mp.Circuit(part.orders, part.smoothness)


def _include_above(
    circuit: mp.Circuit, name: str, part: mp.Circuit, children: Sequence[str], ports: dict[str, str]
) -> None:
    """Include a column whose input is some units of the circuit, joined end to end."""
    sizes, width = [circuit[child].example().size for child in children], part["input"].width
    if sum(sizes) != width:
        raise mp.WiringError(
            f"Column {name!r} predicts {width} input(s), but {', '.join(children)} hold {sum(sizes)} value(s). "
            f"Give its weights {sum(sizes)} rows."
        )
    edges = part.edges("input")
    for target in {edge.target for edge in edges}:
        part = part.lesion("input", target)
    circuit.include(name, part, ports | {"input": children[0]})
    for child, places in zip(children, np.split(np.eye(width), np.cumsum(sizes)[:-1], axis=1)):
        for edge in edges:
            weight = edge.weight if len(children) == 1 else np.dot(edge.weight, places)
            circuit.link(child, f"{name}.{edge.target}", edge.target_port, weight, source_port=edge.source_port)


def _share(circuit: mp.Circuit, part: mp.Circuit, suffix: str) -> tuple[mp.Circuit, mp.Circuit, dict[str, str]]:
    """Add the part's learned units and their priors once. Returns the circuit, the part and its ports onto them."""
    ports: dict[str, str] = {}
    for name, unit in part.units.items():
        if isinstance(unit, mp.Parameter):
            prior = {key: value for key, value in part[f"e_{name}"].settings().items() if isinstance(value, np.ndarray)}
            circuit.add(name + suffix, unit)
            circuit = circuit.with_values(f"e_{name}{suffix}", **prior)
            part = part.lesion(name, f"e_{name}").lesion(f"e_{name}", name)
            ports |= {name: name + suffix, f"e_{name}": f"e_{name}{suffix}"}
    return circuit, part, ports


def _join_sideways(circuit: mp.Circuit, pairs: Sequence[tuple[str, str]], lateral: Any, agreement: Any) -> None:
    if lateral is not None:
        weight = checks.finite(lateral, "lateral")
        sign = -1 if (weight <= 0).all() else +1
        for one, other in pairs:
            circuit.connect(f"{one}.v", f"{other}.v", sign, sign * weight)
            circuit.connect(f"{other}.v", f"{one}.v", sign, sign * weight.T)
    if agreement is not None and pairs:
        bond = _empty_like(circuit)  # built once, so that its function is traced once
        for end in ("one", "other"):
            bond.add(end, circuit[f"{pairs[0][0]}.v"])
        with about("agreement"):
            bond.add("e", mp.Error("one", "other", precision=agreement))
        for one, other in pairs:
            circuit.include(f"{one}.to_{other}", bond, {"one": f"{one}.v", "other": f"{other}.v"})
