"""What makes a circuit the same one in another process, and under other versions of JAX and msgpass.

That is its units, edges and numbers, and the answers of its functions to stored arguments; never compiled code.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import listing
from msgpass.core.ports import Edge
from msgpass.core.schedule import Step
from msgpass.core.structure import Structured
from msgpass.core.text import brief
from msgpass.core.unit import Unit
from msgpass.storage.archive import StorageError
from msgpass.tracing.function import TracedFunction

EdgeKey = tuple[str, str, str, str, int]

_ROUNDING = 1e-11  # exp, log and sums differ in their last digits between machines


def edge_keys(edges: Sequence[Edge]) -> list[EdgeKey]:
    """Each edge by its two ends, and its number among those with the same ends."""
    seen: Counter[Any] = Counter()
    keys = []
    for edge in edges:
        ends = edge.source, edge.source_port, edge.target, edge.target_port
        keys.append((*ends, seen[ends]))
        seen[ends] += 1
    return keys


def plain_steps(steps: Sequence[Step]) -> list[Any]:
    return [{field: value for field, value in step._asdict().items() if value is not None} for step in steps]


def plain_labels(labels: Sequence[Any] | None) -> tuple[Any, ...] | None:
    if not labels:
        return None
    return tuple(label if isinstance(label, str | int | float) else str(label) for label in labels)


def values_of(part: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The numbers, words and functions in a unit or a rule, by path."""
    if isinstance(part, dict):
        yield path, listing(sorted(map(str, part)), len(part))
    if (children := _children(part, path)) is not None:
        for _, inner, child in children:
            yield from values_of(child, inner)
    elif isinstance(part, np.ndarray):
        yield path, part if part.dtype.kind in "biuf" else repr(part.tolist())
    elif isinstance(part, TracedFunction | str | int | float | None):
        yield path, part


def _children(part: Any, path: str) -> list[tuple[Any, str, Any]] | None:
    """The key, path and value of each thing inside a container."""
    if isinstance(part, Structured):
        items: Any = list(part.identity().items())
    elif isinstance(part, dict | list | tuple):
        items = list(part.items() if isinstance(part, dict) else enumerate(part))
    else:
        return None
    return [(key, f"{path}.{key}" if path else str(key), value) for key, value in items]


def describe(circuit: Circuit) -> dict[str, Any]:
    functions: dict[TracedFunction, int] = {}

    def stored(value: Any) -> Any:
        if isinstance(value, TracedFunction):
            return {"function": functions.setdefault(value, len(functions))}
        return value

    edges = circuit.edges()
    units = {name: {path: stored(value) for path, value in values.items()} for name, values in _units(circuit).items()}
    return {
        "units": units,
        "edges": {key: (edge.sign, edge.weight) for key, edge in zip(edge_keys(edges), edges)},
        "schedule": _own_schedule(circuit),
        "functions": [[(probe, function.answer(probe)) for probe in function.probes()] for function in functions],
    }


def require_same(saved: Mapping[str, Any], circuit: Circuit) -> None:
    if difference := next(_differences(saved, circuit), None):
        raise StorageError(f"It was saved for a different circuit: {difference}. Build the circuit as it was then.")


def with_saved_numbers(saved: Mapping[str, Any], circuit: Circuit) -> Circuit:
    """The saved circuit, from one with the same units, edges and functions."""

    def refilled(part: Any, path: str, values: Mapping[str, Any]) -> Any:
        if isinstance(part, Structured | dict):
            for key, inner, child in _children(part, path) or ():
                (vars(part) if isinstance(part, Structured) else part)[key] = refilled(child, inner, values)
            return part
        then = values.get(path, part)
        if not (isinstance(part, np.ndarray | None) and isinstance(then, np.ndarray | None)):
            return part
        return then if part is None or then is None or part.shape == then.shape else part

    units = {name: refilled(unit.copy(), "", saved["units"].get(name, {})) for name, unit in circuit.units.items()}
    edges = circuit.edges()
    weights = [saved["edges"].get(key, (0, edge.weight))[1] for key, edge in zip(edge_keys(edges), edges)]
    circuit = circuit.with_parts(units, weights)
    require_same(saved, circuit)
    return circuit


def is_same(saved: Any, value: Any) -> bool:
    if not (isinstance(saved, np.ndarray | float) and isinstance(value, np.ndarray | float)):
        return type(saved) is type(value) and saved == value
    saved, value = np.asarray(saved, float), np.asarray(value, float)
    return saved.shape == value.shape and (
        saved.tobytes() == value.tobytes() or np.allclose(saved, value, _ROUNDING, 0, equal_nan=True)
    )


def _units(circuit: Circuit) -> dict[str, dict[str, Any]]:
    paces = circuit.paces
    return {
        name: _unit(unit) | dict(values_of(paces.get(name), "pace")) | {"paced": name in paces}
        for name, unit in circuit.units.items()
    }


def _unit(unit: Unit) -> dict[str, Any]:
    named = {"kind": unit.kind, "class": type(unit).__name__, "labels": plain_labels(unit.labels)}
    return named | dict(values_of(unit))


def _own_schedule(circuit: Circuit) -> list[Any] | None:
    return plain_steps(circuit.schedule) if circuit.has_own_schedule else None


def _differences(saved: Mapping[str, Any], circuit: Circuit) -> Iterator[str]:
    units, edges = _units(circuit), circuit.edges()
    if lost := [name for name in saved["units"] if name not in units]:
        yield f"this one has no unit {listing(lost, 5)}"
    if added := [name for name in units if name not in saved["units"]]:
        yield f"that one had no unit {listing(added, 5)}"
    if list(units) != list(saved["units"]):
        yield "the units were added in another order"
    by_key = dict(zip(edge_keys(edges), edges))
    for key in sorted(by_key.keys() ^ saved["edges"].keys()):
        yield f"{'that one had' if key in by_key else 'this one has'} no edge from {key[0]!r} to {key[2]!r}"
    agreed = set()
    for name, values in units.items():
        for path, now in values.items():
            then = saved["units"][name].get(path, now)
            if then is now:
                continue
            if isinstance(now, TracedFunction) and isinstance(then, dict):
                if (then["function"], now) not in agreed and not _answers_as(saved["functions"][then["function"]], now):
                    yield f"in unit {name!r}, the function {now.title} gives other answers"
                agreed.add((then["function"], now))
            elif not is_same(then, now):
                was = "a function" if isinstance(then, dict) else brief(then)
                yield f"in unit {name!r}, {path} was {was} and is now {brief(now)}"
        for path in sorted(values.keys() ^ saved["units"][name].keys()):
            yield f"in unit {name!r}, {'that one had' if path in values else 'this one has'} no value {path}"
    for key, edge in by_key.items():
        sign, weight = saved["edges"][key]
        if sign != edge.sign or not is_same(weight, edge.weight):
            yield f"the edge from {edge.source!r} to {edge.target!r} had sign {sign:+d} and weight {brief(weight)}"
    if saved["schedule"] != _own_schedule(circuit):
        yield "the schedule was another"


def _answers_as(saved: Sequence[Any], function: TracedFunction) -> bool:
    shapes = {name: np.shape(value) for name, value in function.probes()[0].items()}
    for probe, answer in saved:
        if {name: np.shape(value) for name, value in probe.items()} != shapes:
            return False
        now = function.answer(probe)
        scale = np.abs(answer[np.isfinite(answer)]).max(initial=0)
        if now.shape != answer.shape or not np.allclose(now, answer, _ROUNDING, 1e-3 * _ROUNDING * scale, True):
            return False
    return True
