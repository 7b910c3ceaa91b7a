"""Stopping a run whose gain makes the circuit itself unstable, long before its numbers overflow.

A free energy that keeps doubling is only a suspicion: the data may be growing, or the beliefs crossing an unstable
stretch. So a copy of the run goes on with the data held still. Only an unstable circuit then runs away by itself.
All of this happens outside the compiled code, and changes nothing in a run that is not stopped.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from msgpass.core import Fields
from msgpass.core.errors import DivergenceError, StoppedError
from msgpass.data.records import CLOCK, POSITION, Streams
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.recording import Selection
from msgpass.engine.runner import Launch
from msgpass.engine.wiring import Packed
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.signal import Signal
from msgpass.xla import own_settings

_DOUBLINGS = 6  # that raise the suspicion: errors have then grown eightfold
_MOST_SLOWING = 1.5  # of the later doublings against the earlier; drift along a polynomial slows down more
_RUNAWAY = 1e12  # how far the copy's free energy must go on to grow
_HIGHEST = 1e24  # a rise that leaves room for that growth, before an error unit reports a fault
_FAR = 1e3  # growth that shows a unit to be part of the runaway
_BLOCK = 8192  # samples that are passed over at once while nothing climbs
_MOST_RECORDS = 8  # of a batch, whose records all share one circuit

Rows = Mapping[str, np.ndarray]  # one sample: for each unit that takes data, shape (1, width)
# (state, data, samples) -> the state after holding the data that long, and the highest free energy: inf at a fault.
Hold = Callable[[Packed, Rows, int], tuple[Packed, float]]


class Climb(NamedTuple):
    """How the free energy has risen above its lowest value. A sample counts as one doubling, however far it jumps."""

    lowest: float = math.inf
    rise: float = 0.5  # at the last doubling
    doublings: tuple[int, ...] = ()  # their samples

    def after(self, sample: int, energy: float) -> Climb:
        if energy < self.lowest:
            return Climb(energy, self.rise, self.doublings)
        if energy - self.lowest > 2 * self.rise:
            kept = _DOUBLINGS // 2 if self.is_suspect else _DOUBLINGS  # a suspicion was cleared: wait for more
            return Climb(self.lowest, energy - self.lowest, (*self.doublings[-kept:], sample))
        return self

    @property
    def is_suspect(self) -> bool:
        if len(self.doublings) <= _DOUBLINGS:
            return False
        first, middle, last = self.doublings[:: _DOUBLINGS // 2]
        return last - middle <= _MOST_SLOWING * (middle - first)

    @property
    def span(self) -> int:
        return self.doublings[-1] - self.doublings[0]


class Watch:
    """The test for instability, for one circuit under one rule. Its methods return the error to raise, or None."""

    def __init__(self, blueprint: Blueprint, launch: Launch, dt: float) -> None:
        self._blueprint, self._launch, self._dt = blueprint, launch, dt

    @own_settings()
    def in_step(self, climb: Climb, state: Packed, row: Sequence[float], time: float) -> StoppedError | None:
        """For a suspect climb, from the state after the sample whose data begin `row`."""
        widths = self._launch.program.widths
        rows = dict(zip(widths, np.split(np.array([row], float), np.cumsum(list(widths.values())), axis=1)))
        return self._examine(climb, state, rows, time, functools.partial(self._stepped, time=time))

    def in_record(self, data: Streams, energies: np.ndarray, selection: Selection) -> StoppedError | None:
        """For a finished run. It names the sample at which stepping would have stopped."""
        bounds = data.bounds or None
        for part in _widest(energies, bounds):
            climbs, record = list(_suspect_climbs(energies[part])), data.cut(part)
            # Each test repeats the run up to its sample, so earlier climbs are tested only if the highest fails.
            climbs = [climb for climb in climbs if climb.rise < _HIGHEST] or climbs[:1]
            if climbs and (last := self._in_rerun(record, climbs[-1], selection, bounds is not None)):
                earlier = (self._in_rerun(record, climb, selection, bounds is not None) for climb in climbs[:-1])
                return next(filter(None, earlier), last)
        return None

    @own_settings()
    def _in_rerun(self, data: Streams, climb: Climb, selection: Selection, restarts: bool) -> StoppedError | None:
        launch, sample, time = self._launch, climb.doublings[-1], data.times.item(climb.doublings[-1])
        loop = launch.program.loop(selection, restarts, steady=data.steady, explaining=False)

        def run(state: Packed, streams: Rows, first: int, count: int) -> tuple[Packed, float]:
            positions = {POSITION: np.arange(first, first + count, dtype=float)[:, None]} if restarts else {}
            outcome = loop(launch.constants, state, {**streams, **positions}, count).finished()
            return outcome.carry, outcome.record[CLOCK]["free_energy"].max() if outcome.faults is None else math.inf

        def hold(state: Packed, rows: Rows, count: int) -> tuple[Packed, float]:
            return run(state, {**rows, CLOCK: np.array([[time] if data.steady else [time, self._dt, 0.0]])}, 1, count)

        rows = {name: stream[sample : sample + 1] for name, stream in data.streams.items()}
        return self._examine(climb, run(launch.state, data.for_loop(), 0, sample + 1)[0], rows, time, hold)

    def _examine(self, climb: Climb, start: Packed, rows: Rows, time: float, hold: Hold) -> StoppedError | None:
        """Hold the data still, and see whether the free energy keeps doubling at the rate of the climb."""
        rows, state, rise = self._without_gaps(rows, start), start, climb.rise
        while rise < _RUNAWAY * climb.rise:
            state, highest = hold(state, rows, climb.span)
            if not highest - climb.lowest > 2 * rise:
                return None
            rise = highest - climb.lowest
        before, after = (self._details(at, rows, time) for at in (start, state))
        if (name := self._culprit(before, after, _FAR * climb.rise)) is None:
            return None
        error = DivergenceError(
            f"The run diverged at unit {name!r} at sample {climb.doublings[-1]} (time {time:g}): the circuit is "
            f"unstable at this gain. Its errors have grown exponentially for {climb.span} samples, and would go on "
            f"growing if the data stood still. {self._launch.rule.advice()} If no gain helps, look for an "
            "excitatory loop or an unstable f."
        )
        return self._blueprint.located(error, name, climb.doublings[-1])

    def _without_gaps(self, rows: Rows, state: Packed) -> Rows:
        """Beliefs may wander while data are missing, so each channel is held at the last value that it had."""
        takers = self._blueprint.takers
        gapped = [name for name, row in rows.items() if isinstance(takers[name], Signal) and np.isnan(row).any()]
        units = self._launch.program.unpack(state).units if gapped else {}
        last = {name: np.where(units[name]["begun"], units[name]["history"][0], np.nan) for name in gapped}
        return {**rows, **{name: np.where(np.isnan(rows[name]), last[name], rows[name]) for name in gapped}}

    def _stepped(self, state: Packed, rows: Rows, count: int, time: float) -> tuple[Packed, float]:
        program, highest = self._launch.program, -math.inf
        step, places = program.whole_sample()
        data = [value for name in program.widths for value in rows[name][0].tolist()]
        for sample in range(1, count + 1):
            window = [*data, time, self._dt, False, sample] * (1 + program.lookahead)
            state, outcome = step(self._launch.constants, state, window)
            if outcome.item(0):
                return state, math.inf
            highest = max(highest, outcome.item(int(places[CLOCK]["free_energy"])))
        return state, highest

    def _details(self, state: Packed, rows: Rows, time: float) -> Mapping[str, Fields]:
        """After one more sample, since a loop keeps only part of the state up to date."""
        state = self._stepped(state, rows, 1, time)[0]
        return self._launch.program.record(Selection("details"))(self._launch.constants, state)

    def _culprit(self, before: Mapping[str, Fields], after: Mapping[str, Fields], least: float) -> str | None:
        """The largest error that is fed back to the beliefs and yet grows. None if the growth is the model's own."""
        units, edges = self._blueprint.units, self._blueprint.wiring.edges
        sensors = [name for name, unit in units.items() if unit.sensory and isinstance(unit, Signal)]
        if _largest(after[name]["mean"] for name in sensors) > _FAR * _largest(before[n]["mean"] for n in sensors):
            return None  # a coupled world has run away, and the beliefs only follow
        fed_back = {edge.source for edge in edges if units[edge.target].inferred and edge.weight.any()}
        sensed = {edge.target for edge in edges if units[edge.source].sensory}
        energies = {}
        for name, unit in units.items():
            if isinstance(unit, Error) and name in fed_back and after[name]["energy"] > least:
                error, prediction = (_largest([after[name][field][0]]) for field in ("error", "prediction"))
                if name in sensed or (unit.compared_port == "motion" and error > prediction):
                    energies[name] = float(after[name]["energy"])
        return max(energies, key=energies.__getitem__, default=None)


def _largest(arrays: Iterable[np.ndarray]) -> float:
    return max((float(np.abs(np.nan_to_num(array)).max()) for array in arrays), default=0.0)


def _widest(energies: np.ndarray, bounds: Sequence[int] | None) -> list[slice]:
    """The records whose free energy has the widest range."""
    if bounds is None or not len(energies):
        return [slice(0, len(energies))]
    starts = np.unique(np.minimum(bounds, len(energies)))
    ranges = np.maximum.reduceat(energies, starts[:-1]) - np.minimum.reduceat(energies, starts[:-1])
    return [slice(starts[index], starts[index + 1]) for index in np.argsort(-ranges)[:_MOST_RECORDS]]


def _suspect_climbs(energies: np.ndarray) -> Iterator[Climb]:
    """What `Climb.after` finds sample by sample, but in few array operations."""
    climb = Climb()
    for first in range(0, len(energies), _BLOCK):
        block = np.ascontiguousarray(energies[first : first + _BLOCK])
        lowest = min(climb.lowest, block.min())
        if block.max() - lowest > 2 * climb.rise:
            lows = np.minimum(np.minimum.accumulate(block), climb.lowest)
            highs = np.maximum.accumulate(block - lows)
            while (index := int(highs.searchsorted(2 * climb.rise, "right"))) < len(block):
                climb = climb._replace(lowest=lows.item(index)).after(first + index, block.item(index))
                if climb.is_suspect:
                    yield climb
        climb = climb._replace(lowest=float(lowest))
