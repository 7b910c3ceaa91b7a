"""Samples that arrive one at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from msgpass import checks, records
from msgpass.clock import Clock, out_of_order
from msgpass.errors import InputError, listing
from msgpass.unit import Unit


class Feed:
    """Turns each sample into a row: every unit's data, then time, interval, whether it is regular, and its number."""

    def __init__(self, takers: Mapping[str, Unit], dt: float | None, times: Any, lookahead: int) -> None:
        self._takers, self._clock, self._lookahead = takers, Clock(dt, times), lookahead
        self._blank = {name: np.full((1, unit.width), np.nan) for name, unit in takers.items()}
        self._required = [name for name, unit in takers.items() if unit.required and not unit.sensory]
        self.dt = self._clock.dt
        self.reset()

    def reset(self) -> None:
        self.waiting: deque[np.ndarray] = deque()  # rows that `lookahead` holds back
        self.count, self.last_time = 0, 0.0

    def encode(self, data: Mapping[str, Any], time: float | None) -> np.ndarray:
        given = {name: [value] for name, value in data.items() if value is not None or name not in self._takers}
        if self.count == 0 and (absent := [name for name in self._required if name not in given]):
            raise InputError(f"The first sample needs a value for {listing(absent)}.")
        streams = self._blank | records.encode(self._takers, given, self.count)
        time, interval = self._when(time)
        regular = interval == self.dt and records.gaps_in(self._takers, streams) is None
        return np.concatenate([*streams.values(), [[time, interval, regular, self.count]]], axis=1)

    def window(self, newest: np.ndarray | None = None) -> np.ndarray:
        """The oldest waiting row and those after it. Past the newest, that one repeats."""
        if newest is not None and not self._lookahead:
            return newest
        rows = [*self.waiting, *([] if newest is None else [newest])]
        return np.concatenate(rows + rows[-1:] * (1 + self._lookahead - len(rows)))

    def accept(self, row: np.ndarray, *, consumed: bool) -> None:
        self.waiting.append(row)
        self.count, self.last_time = self.count + 1, float(row[0, -4])
        if consumed:
            self.consume()

    def consume(self) -> None:
        self.waiting.popleft()

    def _when(self, stamp: float | None) -> tuple[float, float]:
        clock = self._clock
        if clock.times is not None:
            if stamp is not None or self.count >= len(clock.times):
                raise InputError(f"This scheduler was given {len(clock.times)} times, and takes one sample at each.")
            return clock.times[self.count], self.dt if clock.intervals is None else clock.intervals[self.count]
        if stamp is None:
            on_grid = self.last_time == max(self.count - 1, 0) * self.dt  # multiplying avoids piling up rounding
            return self.count * self.dt if on_grid else self.last_time + self.dt, self.dt
        time = checks.finite(stamp, "time")
        if time.ndim:
            raise InputError(f"time must be one number, not {stamp!r}.")
        if self.count and time <= self.last_time:
            raise out_of_order(self.count, float(time), self.last_time)
        interval = float(time) - self.last_time
        return float(time), self.dt if self.count == 0 or clock.is_usual(interval, abs(time)) else interval
