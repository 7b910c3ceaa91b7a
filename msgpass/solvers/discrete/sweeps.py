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
Variants = tuple[type[Variant], ...]  # a kernel
Blocks = dict[str, list[np.ndarray]]  # by unit, its data as (samples, columns) arrays that lie side by side
Random = np.random.Generator | None  # given only where a path is drawn

BACKWARDS = slice(None, None, -1)
_RULE = Idle()


def with_setting(circuit: Circuit, **setting: object) -> Circuit:
    """With a setting of the whole graph, which each categorical state holds."""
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
    """The result of one sweep."""

    record: Recorded
    careful: bool  # it ran in logs, and not in probabilities
    state: Any  # a function that unpacks each unit's state at the end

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
        # The transitions that keep α, the belief at the sample before.
        self.keepers = [name for name, u in self.units.items() if isinstance(u, Transition) and u.place.memories]
        self.states = [name for name, unit in self.units.items() if isinstance(unit, Categorical)]
        self.loopy = self.units[self.states[0]].place.loopy
        self._changed = False

    def set(self, values: Mapping[str, Mapping[str, object]]) -> None:
        for name, own in values.items():
            unit = self.units[name] = self.units[name].twin()
            for key, value in own.items():
                unit.set(key, numbers_of(value, key))
            self._changed = True

    def own_data(self, samples: Samples, given: Blocks, random: Random = None) -> Blocks:
        """For the units that take data only in a sweep: each sample's position, what is `given`, and random numbers."""
        data = {}
        for name, unit in self.units.items():
            if isinstance(unit, Fed) and unit.width:
                data[name] = [samples.positions[:, None]] * ("position" in unit.columns()) + given.get(name, [])
                if random is not None and "uniform" in unit.columns():
                    data[name].append(random.random((len(samples.positions), 1)))
        return data

    def run(self, samples: Samples, own: Blocks, units: Iterable[str] | None, group: str, *, careful: bool) -> Swept:
        """Records a `group` of fields of some units. In probabilities if that is safe, and in logs if `careful`."""
        streams: dict[str, Any] = {**samples.streams, **own, CLOCK: np.ones((1, 1 if samples.steady else 3))}
        selection = Selection(group, None if units is None else tuple(units))
        changed = self.units.values() if self._changed else None
        started, outcome = run_record(
            self.blueprint, _RULE, 1.0, streams, len(samples.positions), selection, careful=careful, units=changed
        )
        faults, row = outcome.finished().faults, outcome.done
        if faults is None:
            return Swept(outcome.record, started.careful, lambda: started.program.unpack(outcome.carry).units)
        error = self.blueprint.failure(faults, int(samples.positions[row]), samples.times[row])
        if samples.bounds:
            error.args = (f"Record {bisect.bisect_right(samples.bounds, row) - 1}: {error}",)
        raise error


class Pair:
    """A sweep forward and a sweep back: by default, the forward-backward algorithm."""

    def __init__(self, circuit: Circuit, forth: Variants = FORWARD, back: Variants = BACKWARD) -> None:
        self.forth, self.back = Sweep(circuit, forth), Sweep(circuit, back)
        self.loopy, self.converged = self.forth.loopy, True

    def no_future(self, count: int) -> Blocks:
        """Loopy propagation begins with messages from the future that say nothing."""
        keepers = self.forth.keepers if self.loopy else ()
        return {name: [np.zeros((count, self.forth.units[name].width - 1))] for name in keepers}

    def filtered(self, samples: Samples, careful: bool = False, future: Blocks | None = None) -> Swept:
        own = self.forth.own_data(samples, future or self.no_future(len(samples.positions)))
        return self._watched(self.forth, samples, own, (), "beliefs", careful)

    def rewound(self, samples: Samples, filtered: Swept, rows: Rows, random: Random = None) -> tuple[Samples, Blocks]:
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
        self,
        data: Samples,
        forth: Swept,
        rows: Rows,
        units: Iterable[str],
        random: Random = None,
        group: str = "beliefs",
    ) -> Swept:
        """The sweep back over some rows."""
        return self._watched(self.back, *self.rewound(data, forth, rows, random), units, group, forth.careful)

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

    def notes(self) -> dict[str, object]:
        return {"approximate": True, "converged": self.converged} if self.loopy else {"approximate": False}

    def _watched(self, sweep: Sweep, data: Samples, own: Blocks, units: Iterable, group: str, careful: bool) -> Swept:
        """Records the given units, and those whose fields the next sweep or the notes need."""
        if self.loopy or sweep is self.forth:
            watched = [name for name, unit in sweep.units.items() if getattr(unit, "iterates", False)]
            units = dict.fromkeys([*units, *sweep.keepers, *watched])
        swept = sweep.run(data, own, units, group, careful=careful)
        self.converged &= all(fields["converged"].all() for fields in swept.record.values() if "converged" in fields)
        return swept


def _last_choices(memory: np.ndarray, rows: Rows, positions: np.ndarray, random: Random) -> np.ndarray:
    """A path ends on the best value of α at its record's last sample, or on one drawn by the Gumbel-max trick."""
    if not len(positions):
        return np.zeros((0, 1))
    begins = np.append(0, np.flatnonzero(positions[:-1] == 0) + 1)
    logs = memory[rows][begins] if isinstance(rows, slice) else memory[rows[begins]]
    choices = (logs if random is None else logs + random.gumbel(size=logs.shape)).argmax(axis=1, keepdims=True)
    return np.repeat(choices, np.diff(begins, append=len(positions)), axis=0) if len(begins) > 1 else choices
