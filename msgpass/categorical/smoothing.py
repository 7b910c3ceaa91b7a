"""Postdiction: beliefs revised by later samples, over a whole record or within a fixed lag."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from msgpass import checks, records
from msgpass.batch import Batch, each_record
from msgpass.categorical.node import Task
from msgpass.categorical.outcome import Discrete
from msgpass.categorical.sweeps import BACKWARDS, Pair, Samples, Swept, takers_of
from msgpass.circuit import Circuit
from msgpass.dates import Dates
from msgpass.errors import OrderError, unknown_name
from msgpass.joined import join
from msgpass.records import Records, Streams
from msgpass.rows import side_by_side
from msgpass.scheduler import Scheduler
from msgpass.trace import Recorded, Trace

_WINDOW_ROWS = 2**16  # swept back at once under a fixed lag


def kept_units(circuit: Circuit, record: Iterable[str] | None) -> list[str]:
    names = list(circuit) if record is None else [record] if isinstance(record, str) else list(record)
    for name in names:
        circuit[name]
    return names


def smooth(
    circuit: Circuit,
    data: Any,
    dt: float | None = None,
    *,
    times: Any = None,
    lag: int | None = None,
    record: Iterable[str] | None = None,
) -> Any:
    """With a `lag`, the belief at each sample uses only that many later ones."""
    takers, names = takers_of(circuit, "smooth"), kept_units(circuit, record)
    lag = None if lag is None else checks.whole(lag, "lag", least=0)

    def smooth_one(one: Any, at: Any) -> Trace:
        given = Records(takers, one, dt, at)
        return _smoothed(circuit, given, lag, names, given.clock.dates)

    if not isinstance(data, Batch):
        return smooth_one(data, times)
    pair = Pair(circuit, Task())
    # Loopy propagation settles for each record in its own time.
    joined = join(takers, data, dt, times) if lag is None and not pair.loopy else None
    traces = joined and joined.traces(
        lambda: _smoothed(circuit, joined, None, names, None), lambda one, _: _details(pair, one, None, names)
    )
    return traces or each_record(data, times, smooth_one)


def _smoothed(circuit: Circuit, given: Streams, lag: int | None, names: list[str], dates: Dates | None) -> Trace:
    pair, samples = Pair(circuit, Task()), Samples.of(given)
    filtered = pair.filtered(samples)
    return Trace(
        {name: circuit[name].describe() for name in names},
        _revised(pair, samples, filtered, lag, [name for name in names if name in pair.back.states], "beliefs"),
        free_energy=np.array(filtered.free_energy),
        times=given.times,
        intervals=given.intervals,
        method="postdiction" if lag is None else f"postdiction with lag {lag}",
        dates=dates,
        notes=pair.notes(),
        later={"details": functools.partial(_details, pair, given, lag, names)},
    )


def _details(pair: Pair, given: Streams, lag: int | None, names: list[str]) -> Recorded:
    samples = Samples.of(given)
    return _revised(pair, samples, pair.filtered(samples, careful=True), lag, names, "details")


def _revised(pair: Pair, samples: Samples, filtered: Swept, lag: int | None, units: list[str], group: str) -> Recorded:
    if lag is None or lag >= len(samples.positions) - 1:
        swept = pair.revised(samples, pair.settled(samples, filtered), BACKWARDS, units, group=group)
        return {name: {field: values[::-1] for field, values in swept.record[name].items()} for name in units}
    parts = []
    for rows, wanted in _windows(len(samples.positions), lag):
        swept = pair.revised(samples, filtered, rows, units, group=group)
        parts.append({name: {field: v[wanted] for field, v in swept.record[name].items()} for name in units})
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


def _windows(count: int, lag: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Blocks of rows that count down to each sample from `lag` after it, and where in a block those samples lie."""
    firsts = np.arange(count - lag)
    for block in np.array_split(firsts, min(len(firsts), 1 + len(firsts) * (lag + 1) // _WINDOW_ROWS)):
        rows = (block[:, None] + np.arange(lag, -1, -1)).ravel()
        wanted = np.arange(lag, len(rows), lag + 1)
        if block[-1] == firsts[-1]:  # the last window also serves the samples that have fewer after them
            wanted = np.concatenate([wanted, wanted[-1] - np.arange(1, lag + 1)])
        yield rows, wanted


def rewind(circuit: Circuit, data: Any) -> tuple[Circuit, dict[str, Any]]:
    """The backward half of `smooth`, as a circuit and its data, last sample first. Step it, draw it or run it."""
    takers = takers_of(circuit, "rewind")
    given, pair = Records(takers, data, None, None), Pair(circuit, Task())
    samples = Samples.of(given)
    taken, own = pair.rewound(samples, pair.settled(samples, pair.filtered(samples, careful=True)), BACKWARDS)
    streams = {name: (takers[name], taken.streams[name]) for name in given.given}
    own = {name: side_by_side(blocks, given.count) for name, blocks in own.items()}
    return pair.back.circuit.copy(), own | {
        name: unit.decode(stream) if isinstance(unit, Discrete) else stream for name, (unit, stream) in streams.items()
    }


class FixedLag:
    """Filters samples as they arrive, and after each revises the beliefs about the `lag` samples before it."""

    def __init__(self, circuit: Circuit, lag: int) -> None:
        self._takers = takers_of(circuit, "FixedLag")
        self.lag = checks.whole(lag, "lag", least=0)
        self._pair = Pair(circuit, Task())
        self.scheduler = Scheduler(self._pair.forth.circuit)
        self._rows: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 1)
        self._memories: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 2)
        self._converged: deque[bool] = deque(maxlen=self.lag + 1)
        # A sensor that is left out of a step is missing, and a known input keeps its value.
        self._defaults = {
            name: np.full((1, unit.width), np.nan if unit.required else unit.example())
            for name, unit in self._takers.items()
        }

    def step(self, data: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Take one sample, as `Scheduler.step` does."""
        data, position, forth = {**(data or {}), **named}, self.scheduler.sample + 1, self._pair.forth
        present = {name: [value] for name, value in data.items() if value is not None or name not in self._takers}
        row = self._defaults | records.encode(self._takers, present, position)
        own = forth.own_data(Samples({}, np.array([position]), np.zeros(1), True), self._pair.no_future(1))
        self.scheduler.step(data | {name: side_by_side(blocks, 1)[0] for name, blocks in own.items()})
        self._rows.append(row)
        self._defaults |= {name: row[name] for name, unit in self._takers.items() if not unit.sensory}
        self._memories.append({name: self.scheduler.get(name, "memory") for name in forth.keepers})
        watched = (name for name, unit in forth.units.items() if getattr(unit, "iterates", False))
        self._converged.append(all(self.scheduler.get(name, "converged") for name in watched))
        vars(self).pop("_revised", None)

    @property
    def samples(self) -> range:
        """The numbers of the samples that are still being revised."""
        return range(self.scheduler.sample + 1 - len(self._rows), self.scheduler.sample + 1)

    def mean(self, name: str) -> np.ndarray:
        """A state's probabilities at each of `samples`, given everything so far."""
        if name not in self._pair.back.states:
            raise unknown_name("categorical state", name, self._pair.back.states)
        return np.array(self._revised[0][name]["mean"][::-1])

    @property
    def notes(self) -> dict[str, Any]:
        return self._revised[1]

    @functools.cached_property
    def _revised(self) -> tuple[Recorded, dict[str, Any]]:
        if not self._rows:
            raise OrderError("There is no sample to revise. Call step() first.")
        # One more row stands in front, for the belief that the oldest sample started from.
        rows, memories = [self._rows[0], *self._rows], [self._memories[0], *self._memories][-len(self._rows) - 1 :]
        positions = np.arange(self.samples.start - 1.0, self.samples.stop)
        samples = Samples(
            {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}, positions, positions, False
        )
        filtered = Swept(
            {name: {"memory": np.array([one[name] for one in memories])} for name in memories[0]}, True, None
        )
        self._pair.converged = all(self._converged)
        swept = self._pair.revised(samples, filtered, np.arange(len(self._rows), 0, -1), self._pair.back.states)
        return swept.record, self._pair.notes()
