"""What makes a circuit the same one in another process, and under other versions of JAX and msgpass.

That is its units, edges and numbers, and the answers of its functions to stored arguments; never compiled code.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Edge, Step, Structured, Unit
from msgpass.core.errors import listing
from msgpass.core.text import brief
from msgpass.storage.archive import Saved, StorageError
from msgpass.tracing.function import TracedFunction

EdgeKey = tuple[str, str, str, str, int]

_ROUNDING = 1e-11  # exp, log and sums differ in their last digits between machines


def edges_by_key(circuit: Circuit) -> dict[EdgeKey, Edge]:
    """The edges in order, each under its two ends and its number among those with the same ends."""
    numbers: dict[tuple[str, ...], Iterator[int]] = defaultdict(itertools.count)
    return {(*edge.ends, next(numbers[edge.ends])): edge for edge in circuit.edges()}


def plain_steps(steps: Sequence[Step]) -> list[dict[str, object]]:
    return [{field: value for field, value in step._asdict().items() if value is not None} for step in steps]


def plain_labels(labels: Sequence[object] | None) -> tuple[object, ...] | None:
    if not labels:
        return None
    return tuple(label if isinstance(label, str | int | float) else str(label) for label in labels)


def values_of(part: object, path: str = "") -> Iterator[tuple[str, object]]:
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


def _children(part: object, path: str) -> list[tuple[Any, str, object]] | None:
    """The key, path and value of each thing inside a container."""
    if isinstance(part, Structured):
        part = part.identity()
    if not isinstance(part, dict | list | tuple):
        return None
    items = part.items() if isinstance(part, dict) else enumerate(part)
    return [(key, f"{path}.{key}" if path else str(key), value) for key, value in items]


def describe(circuit: Circuit) -> dict[str, object]:
    functions: dict[TracedFunction, int] = {}

    def stored(value: object) -> object:
        if isinstance(value, TracedFunction):
            return {"function": functions.setdefault(value, len(functions))}
        return value

    units = {name: {path: stored(value) for path, value in values.items()} for name, values in _units(circuit).items()}
    return {
        "units": units,
        "edges": {key: (edge.sign, edge.weight) for key, edge in edges_by_key(circuit).items()},
        "schedule": _own_schedule(circuit),
        "functions": [[(probe, function.answer(probe)) for probe in function.probes()] for function in functions],
    }


def require_same(saved: Saved, circuit: Circuit) -> None:
    if difference := next(_differences(saved, circuit), None):
        raise StorageError(f"It was saved for a different circuit: {difference}. Build the circuit as it was then.")


def with_saved_numbers(saved: Saved, circuit: Circuit) -> Circuit:
    """The saved circuit, from one with the same units, edges and functions."""

    def refilled(part: Any, path: str, values: Saved) -> Any:
        if isinstance(part, Structured | dict):
            for key, inner, child in _children(part, path) or ():
                (vars(part) if isinstance(part, Structured) else part)[key] = refilled(child, inner, values)
            return part
        then = values.get(path, part)
        if not (isinstance(part, np.ndarray | None) and isinstance(then, np.ndarray | None)):
            return part
        return then if part is None or then is None or part.shape == then.shape else part

    units = {name: refilled(unit.copy(), "", saved["units"].get(name, {})) for name, unit in circuit.units.items()}
    weights = [saved["edges"].get(key, (0, edge.weight))[1] for key, edge in edges_by_key(circuit).items()]
    circuit = circuit.with_parts(units, weights)
    require_same(saved, circuit)
    return circuit


def is_same(saved: object, value: object) -> bool:
    """Equal, but for rounding."""
    if isinstance(saved, dict) and isinstance(value, dict):
        return saved.keys() == value.keys() and all(is_same(saved[key], value[key]) for key in saved)
    if not (isinstance(saved, np.ndarray | float) and isinstance(value, np.ndarray | float)):
        return type(saved) is type(value) and saved == value
    saved, value = np.asarray(saved, float), np.asarray(value, float)
    return saved.shape == value.shape and (
        saved.tobytes() == value.tobytes() or np.allclose(saved, value, _ROUNDING, 0, equal_nan=True)
    )


def _units(circuit: Circuit) -> dict[str, dict[str, object]]:
    paces = circuit.paces
    return {name: _unit(unit, paces.get(name)) for name, unit in circuit.units.items()}


def _unit(unit: Unit, pace: object) -> dict[str, object]:
    named = {"kind": unit.kind, "class": type(unit).__name__, "labels": plain_labels(unit.labels)}
    return named | dict(values_of(unit)) | dict(values_of(pace, "pace")) | {"paced": pace is not None}


def _own_schedule(circuit: Circuit) -> list[dict[str, object]] | None:
    return plain_steps(circuit.schedule) if circuit.has_own_schedule else None


def _differences(saved: Saved, circuit: Circuit) -> Iterator[str]:
    units, edges = _units(circuit), edges_by_key(circuit)
    if lost := [name for name in saved["units"] if name not in units]:
        yield f"this one has no unit {listing(lost, 5)}"
    if added := [name for name in units if name not in saved["units"]]:
        yield f"that one had no unit {listing(added, 5)}"
    if list(units) != list(saved["units"]):
        yield "the units were added in another order"
    for key in sorted(edges.keys() ^ saved["edges"].keys()):
        yield f"{'that one had' if key in edges else 'this one has'} no edge from {key[0]!r} to {key[2]!r}"
    agreed = set()
    for name, values in units.items():
        for path, now in values.items():
            then = saved["units"][name].get(path, now)
            if then is now:  # or the file lacks it, which is reported below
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
    for key, edge in edges.items():
        sign, weight = saved["edges"][key]
        if sign != edge.sign or not is_same(weight, edge.weight):
            yield f"the edge from {edge.source!r} to {edge.target!r} had sign {sign:+d} and weight {brief(weight)}"
    if saved["schedule"] != _own_schedule(circuit):
        yield "the schedule was another"


def _answers_as(saved: Sequence[tuple[Saved, np.ndarray]], function: TracedFunction) -> bool:
    """Whether a function gives the stored answers to the stored arguments."""
    shapes = {name: np.shape(value) for name, value in function.probes()[0].items()}
    for probe, answer in saved:
        if {name: np.shape(value) for name, value in probe.items()} != shapes:
            return False
        now = function.answer(probe)
        scale = np.abs(answer[np.isfinite(answer)]).max(initial=0)
        if now.shape != answer.shape or not np.allclose(now, answer, _ROUNDING, 1e-3 * _ROUNDING * scale, True):
            return False
    return True
