"""Runs of a circuit's schedule forward and then back in time, each under one of the `kernels`."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msgpass.circuit import Circuit
from msgpass.data.joined import Joined
from msgpass.data.records import CLOCK, Streams
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.recording import Selection
from msgpass.engine.rule import Idle
from msgpass.engine.runner import run_record
from msgpass.results.trace import Recorded
from msgpass.solvers.discrete.kernels.backward import BACKWARD
from msgpass.solvers.discrete.kernels.common import Fed
from msgpass.solvers.discrete.kernels.forward import FORWARD
from msgpass.units.categorical.node import Variant
from msgpass.units.categorical.state import Categorical
from msgpass.units.categorical.tables import numbers_of
from msgpass.units.categorical.transition import Transition

Rows = slice | np.ndarray
BACKWARDS = slice(None, None, -1)

Variants = tuple[type[Variant], ...]
_RULE = Idle()


def with_setting(circuit: Circuit, **setting: Any) -> Circuit:
    for name, unit in circuit.units.items():
        if isinstance(unit, Categorical):
            circuit = circuit.with_values(name, **setting)
    return circuit


class Samples(NamedTuple):
    """Encoded records, end to end."""

    streams: dict[str, np.ndarray]
    positions: np.ndarray  # each sample's number in its own record
    times: np.ndarray
    steady: bool
    bounds: Sequence[int] = ()  # in a batch, the row at which each record begins

    @classmethod
    def of(cls, data: Streams) -> Samples:
        positions = data.positions if isinstance(data, Joined) else np.arange(0.0, data.count)
        return cls(data.streams, positions, data.times, data.steady, data.bounds)

    def at(self, rows: Rows) -> Samples:
        streams = {name: stream[rows] for name, stream in self.streams.items()}
        return Samples(streams, self.positions[rows], self.times[rows], self.steady)


class Swept(NamedTuple):
    record: Recorded
    careful: bool
    state: Any  # of each unit, at the end

    @property
    def free_energy(self) -> np.ndarray:
        return self.record[CLOCK]["free_energy"]


class Sweep:
    """A circuit under one kernel, whose values can change without its messages being ordered again."""

    def __init__(self, circuit: Circuit, kernel: Variants) -> None:
        if kernel not in circuit.cache:
            circuit.cache[kernel] = with_setting(circuit, variants=kernel)
        self.circuit = circuit.cache[kernel]
        self.blueprint = Blueprint.of(self.circuit)
        self.units: dict[str, Any] = dict(self.blueprint.units)
        self.keepers = [
            name for name, unit in self.units.items() if isinstance(unit, Transition) and unit.place.memories
        ]
        self.states = [name for name, unit in self.units.items() if isinstance(unit, Categorical)]
        self.loopy = self.units[self.states[0]].place.loopy
        self._changed = False

    def set(self, values: Mapping[str, Mapping[str, Any]]) -> None:
        for name, own in values.items():
            unit = self.units[name] = self.units[name].twin()
            for key, value in own.items():
                unit.set(key, numbers_of(value, key))
            self._changed = True

    def own_data(
        self, samples: Samples, given: Mapping[str, Sequence[np.ndarray]], random: Any = None
    ) -> dict[str, list[np.ndarray]]:
        """The blocks of data for the units that take any only in a sweep. `given` holds those after the position."""
        data = {}
        for name, unit in self.units.items():
            if isinstance(unit, Fed) and unit.width:
                columns, count = unit.columns(), len(samples.positions)
                parts = [samples.positions[:, None]] * ("position" in columns) + list(given.get(name, ()))
                parts += [random.random((count, 1))] if "luck" in columns else []
                data[name] = parts
        return data

    def run(
        self,
        samples: Samples,
        own: Mapping[str, list[np.ndarray]],
        units: Iterable[str] | None,
        *,
        careful: bool = False,
        group: str = "beliefs",
    ) -> Swept:
        """In probabilities where that is safe and `careful` allows it, and otherwise in logs."""
        streams = {**samples.streams, **own, CLOCK: np.ones((1, 1 if samples.steady else 3))}
        selection = Selection(group, None if units is None else tuple(units))
        changed = self.units.values() if self._changed else None
        started, outcome = run_record(
            self.blueprint, _RULE, 1.0, streams, len(samples.positions), selection, careful=careful, units=changed
        )
        if outcome.finished().faults is None:
            return Swept(outcome.record, started.careful, lambda: started.program.unpack(outcome.carry).units)
        assert outcome.faults is not None
        row = outcome.done
        error = self.blueprint.failure(outcome.faults, int(samples.positions[row]), samples.times[row])
        if samples.bounds:
            error.args = (f"Record {bisect.bisect_right(samples.bounds, row) - 1}: {error}",)
        raise error


class Pair:
    """A sweep forward and a sweep back."""

    def __init__(self, circuit: Circuit, forth: Variants = FORWARD, back: Variants = BACKWARD) -> None:
        self.forth, self.back = Sweep(circuit, forth), Sweep(circuit, back)
        self.loopy = self.forth.loopy
        self.converged = True

    def no_future(self, count: int) -> dict[str, list[np.ndarray]]:
        """Loopy propagation begins with messages from the future that say nothing."""
        keepers = self.forth.keepers if self.loopy else ()
        return {name: [np.zeros((count, self.forth.units[name].width - 1))] for name in keepers}

    def filtered(self, samples: Samples, careful: bool = False, future: Any = None) -> Swept:
        own = self.forth.own_data(samples, future or self.no_future(len(samples.positions)))
        return self._watched(self.forth, samples, own, (), careful=careful)

    def rewound(self, samples: Samples, filtered: Swept, rows: Rows, random: Any = None) -> tuple[Samples, dict]:
        """The data for a sweep back over some rows, which count down within each stretch."""
        taken, given = samples.at(rows), {}
        for name in self.forth.keepers:
            memory = filtered.record[name]["memory"]
            # A record's first sample starts from D, so any belief will do as the one before it.
            given[name] = [memory[rows - 1] if isinstance(rows, np.ndarray) else memory[-min(len(memory), 2) :: -1]]
            if "last" in self.back.units[name].columns():
                given[name].append(_last_choices(memory, rows, taken.positions, random))
        return taken, self.back.own_data(taken, given, random)

    def revised(
        self, samples: Samples, filtered: Swept, rows: Rows, units: Any, random: Any = None, **options: Any
    ) -> Swept:
        taken, own = self.rewound(samples, filtered, rows, random)
        return self._watched(self.back, taken, own, units, careful=filtered.careful, **options)

    def settled(self, samples: Samples, filtered: Swept) -> Swept:
        """Under loopy propagation, sweep to and fro until the messages through time stand still."""
        if not (self.loopy and self.forth.keepers and len(samples.positions)):
            return filtered
        future, damping = self.no_future(len(samples.positions)), self.loopy.damping
        for _ in range(self.loopy.rounds):
            self.converged, change = True, 0.0
            back = self.revised(samples, filtered, BACKWARDS, ())
            for name, (old,) in future.items():
                new = back.record[name]["memory"][::-1]
                with np.errstate(invalid="ignore"):
                    change = max(change, np.nan_to_num(np.abs(new - old) / (1 + np.abs(np.maximum(new, old)))).max())
                future[name] = [(1 - damping) * new + damping * old if damping else new]
            filtered = self.filtered(samples, future=future)
            if change <= self.loopy.tolerance:
                return filtered
        self.converged = False
        return filtered

    def notes(self) -> dict[str, Any]:
        return {"approximate": True, "converged": self.converged} if self.loopy else {"approximate": False}

    def _watched(self, sweep: Sweep, samples: Samples, own: Any, units: Any, **options: Any) -> Swept:
        """Records the given units, and those whose fields the next sweep or the notes need."""
        if self.loopy or sweep is self.forth:
            watched = [name for name, unit in sweep.units.items() if getattr(unit, "iterates", False)]
            units = units if units is None else dict.fromkeys([*units, *sweep.keepers, *watched])
        swept = sweep.run(samples, own, units, **options)
        self.converged &= all(fields["converged"].all() for fields in swept.record.values() if "converged" in fields)
        return swept


def _last_choices(memory: np.ndarray, rows: Rows, positions: np.ndarray, random: Any) -> np.ndarray:
    """Where the rows begin to count down a record, the kept states are chosen from their filtered belief."""
    if not len(positions):
        return np.zeros((0, 1))
    begins = np.append(0, np.flatnonzero(positions[:-1] == 0) + 1)
    logs = memory[rows][begins] if isinstance(rows, slice) else memory[rows[begins]]
    choices = (logs if random is None else logs + random.gumbel(size=logs.shape)).argmax(axis=1, keepdims=True)
    return np.repeat(choices, np.diff(begins, append=len(positions)), axis=0) if len(begins) > 1 else choices
