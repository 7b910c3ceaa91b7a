"""Stacks, trees and sheets of columns. A column is any circuit with an observation `input` and a state unit `v`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import about

MOST_COLUMNS = 100_000


def stack(columns: Sequence[mp.Circuit]) -> mp.Circuit:
    """Stack columns into a hierarchy, in which each predicts the `v` of the one below.

    Parameters
    ----------
    columns : sequence of Circuit
        Lowest first. They become `c0`, `c1`, ..., and `c0` predicts the observation `y`.

    Returns
    -------
    Circuit
        With the rule that the columns name, if any does.

    Raises
    ------
    InputError
        If a column has no observation `input` or no `v`, sizes do not fit, or the columns name different rules.

    Examples
    --------
    >>> import graphs
    >>> circuit = graphs.stack([graphs.column([[1.0]], prior=None), graphs.column([[2.0]])])
    >>> list(circuit)
    ['y', 'c0.v', 'c0.e_input', 'c1.v', 'c1.e_input', 'c1.prior', 'c1.e_v']
    """
    columns = _checked(columns)
    circuit = _empty_like(columns)
    below = circuit.add("y", columns[0]["input"])
    for index, part in enumerate(columns):
        _include_above(circuit, f"c{index}", part, [below], {})
        below = f"c{index}.v"
    return circuit


def sheet(
    column: mp.Circuit | Sequence[mp.Circuit],
    shape: int | Sequence[int],
    *,
    shared: bool = False,
    lateral: ArrayLike | None = None,
    agreement: ArrayLike | None = None,
    wrap: bool = False,
) -> mp.Circuit:
    """Lay columns out in a row or a grid, named `c0` or `c0_0` and so on, each with an `input` of its own.

    Parameters
    ----------
    column : Circuit or sequence of Circuit
        One column to copy, or one for each place, row by row.
    shape : int or sequence of int
        The number of columns along each side.
    shared : bool, default False
        Make each learned value one unit that all columns use, under its plain name.
    lateral : array_like, optional
        The weight of a raw connection each way between the `v` of neighbours. Below 0 it inhibits.
    agreement : array_like, optional
        The precision of an error unit by which the `v` of one neighbour predicts that of the other.
    wrap : bool, default False
        Make neighbours of opposite borders.

    Returns
    -------
    Circuit
        With the rule that the columns name, if any does.

    Raises
    ------
    InputError
        If a column has no observation `input` or no `v`, sizes do not fit, or the columns name different rules.

    Examples
    --------
    >>> import graphs
    >>> column = graphs.column([[1.0]])
    >>> row = graphs.sheet(column, 3, lateral=-0.5)
    >>> [(edge.sign, float(edge.weight)) for edge in row.edges("c0.v", "c1.v")]
    [(-1, 0.5)]
    """
    sides = tuple(checks.whole(side, "Each side of shape") for side in np.atleast_1d(np.array(shape, object)))
    count = checks.whole(math.prod(sides), "The number of columns", most=MOST_COLUMNS)
    columns = _checked([column]) * count if isinstance(column, mp.Circuit) else _checked(column)
    if len(columns) != count:
        raise mp.InputError(f"A sheet of shape {sides} has {count} places, but {len(columns)} columns are given.")
    circuit = _empty_like(columns)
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
    lateral: ArrayLike | None = None,
    agreement: ArrayLike | None = None,
) -> mp.Circuit:
    """Build a tree of columns, in which a parent predicts its children's `v`, joined end to end.

    Column n of level l is `c{l}_{n}`. Each leaf has an `input` of its own.

    Parameters
    ----------
    columns : sequence of Circuit
        The column to copy at each level, lowest first.
    branching : int, default 2
        The number of children of each parent.
    shared : bool, default False
        Give each level one unit for each learned value: `W0`, `W1`.
    lateral, agreement : array_like, optional
        Join neighbouring siblings, as in `sheet`.

    Returns
    -------
    Circuit
        With the rule that the columns name, if any does.

    Raises
    ------
    InputError
        If a column has no observation `input` or no `v`, sizes do not fit, or the columns name different rules.

    Examples
    --------
    >>> import graphs
    >>> leaf, root = graphs.column([[1.0]], prior=None), graphs.column([[1.0], [1.0]])
    >>> [name for name in graphs.tree([leaf, root]) if name.endswith(".v")]
    ['c0_0.v', 'c0_1.v', 'c1_0.v']
    """
    columns, branching = _checked(columns), checks.whole(branching, "branching")
    checks.whole(branching ** (len(columns) - 1), "The number of leaves", most=MOST_COLUMNS)
    circuit = _empty_like(columns)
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


def spread(circuit: mp.Circuit, records: ArrayLike) -> dict[str, np.ndarray]:
    """Split one array into the data for a sheet or a tree.

    Parameters
    ----------
    circuit : Circuit
        Its observations are filled in the order in which they were added.
    records : array_like
        With samples first, then places, then each column's inputs.

    Returns
    -------
    dict of str to ndarray
        A record for each observation.

    Raises
    ------
    InputError
        If a sample does not hold one number for each of the circuit's channels.

    Examples
    --------
    >>> import graphs
    >>> column = graphs.column([[1.0]])
    >>> data = graphs.spread(graphs.sheet(column, 2), [[1, 2], [3, 4]])
    >>> data["c1.input"].tolist()
    [[2.0], [4.0]]
    """
    widths = {name: unit.width for name, unit in circuit.units.items() if unit.sensory}
    values = checks.floats(records, "records")
    if values.ndim < 2 or math.prod(values.shape[1:]) != sum(widths.values()):
        raise mp.InputError(
            f"records has shape {values.shape}, but each sample needs {sum(widths.values())} numbers, for the "
            f"circuit's {len(widths)} observation(s)."
        )
    flat = values.reshape(len(values), sum(widths.values()))
    return dict(zip(widths, np.split(flat, np.cumsum(list(widths.values()))[:-1], axis=1)))


def _checked(columns: object) -> list[mp.Circuit]:
    if not isinstance(columns, Sequence) or not columns or not all(isinstance(part, mp.Circuit) for part in columns):
        raise mp.InputError("Expected a list of one or more columns, such as [graphs.column(weights)].")
    for index, part in enumerate(columns):
        if "input" not in part or "v" not in part or not isinstance(part["input"], mp.Observation):
            raise mp.WiringError(f"Column {index} needs an observation named 'input' and a state unit named 'v'.")
    return list(columns)


def _empty_like(columns: Sequence[mp.Circuit]) -> mp.Circuit:
    """With the first column's orders and smoothness, and the rule that any of them names."""
    rules = [rule for part in dict.fromkeys(columns) if (rule := part.rule)]
    for other in rules[1:]:
        if (type(other), other.arguments()) != (type(rules[0]), rules[0].arguments()):
            raise mp.WiringError(f"The columns name different rules: {rules[0]!r} and {other!r}. Give them one.")
    return mp.Circuit(columns[0].orders, columns[0].smoothness, rule=rules[0] if rules else None)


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
    for target in {edge.target for edge in edges}:  # to be linked again below, to each child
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


def _join_sideways(
    circuit: mp.Circuit, pairs: Sequence[tuple[str, str]], lateral: ArrayLike | None, agreement: ArrayLike | None
) -> None:
    if lateral is not None:
        weight = checks.finite(lateral, "lateral")
        sign = -1 if (weight <= 0).all() else +1
        for one, other in pairs:
            circuit.connect(f"{one}.v", f"{other}.v", sign, sign * weight)
            circuit.connect(f"{other}.v", f"{one}.v", sign, sign * weight.T)
    if agreement is not None and pairs:
        bond = _empty_like([circuit])  # built once, so that its function is traced once
        for end in ("one", "other"):
            bond.add(end, circuit[f"{pairs[0][0]}.v"])
        with about("agreement"):
            bond.add("e", mp.Error("one", "other", precision=agreement))
        for one, other in pairs:
            circuit.include(f"{one}.to_{other}", bond, {"one": f"{one}.v", "other": f"{other}.v"})
