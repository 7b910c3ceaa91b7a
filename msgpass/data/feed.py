"""Samples that arrive one at a time."""

import itertools
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from msgpass.core import Seed, Unit, checks
from msgpass.core.errors import InputError, listing, unknown_name
from msgpass.data import Times, frames, records
from msgpass.data.clock import Clock, out_of_order

# Rows are plain lists: each NumPy call on a few numbers costs a tenth of a whole step.
Row = list[float]
CLOCK_WIDTH = 4  # a row ends with its time, its interval, whether it is regular, and its number

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
_LABELS = frozenset({str, int, bool, np.str_, np.int64})
_KEPT_LABELS = 4096
_BLOCK = 256  # samples of noise that are drawn together
_UNSTATED_DT = 10.0  # how many times longer or shorter than the default dt a first stamped interval may be


class _SampleEncoder:
    """Encodes one unit's samples as (numbers, whether any is missing). Plain numbers and known labels skip NumPy."""

    def __init__(self, name: str, unit: Unit) -> None:
        self._name, self._unit, self._width = name, unit, unit.width
        self._keeps_numbers = hasattr(unit.encode, "keeps_numbers")
        self._labels: dict[tuple[type, object], tuple[Row, bool]] = {}
        self.blank = self._with_gaps(np.full((1, unit.width), np.nan))

    def encode(self, value: Any, sample: int) -> tuple[Row, bool]:
        kind = type(value)
        if self._keeps_numbers:
            if kind is np.ndarray:
                numbers = value.tolist() if value.ndim == 1 and value.dtype.kind in "fi" else ()
            elif kind is list or kind is tuple:
                numbers = value if _NUMBERS.issuperset(map(type, value)) else ()
            else:
                numbers = (value,) if kind in _NUMBERS else ()
            if len(numbers) == self._width and math.isfinite(sum(numbers)):
                return numbers, False  # type: ignore[return-value]
        elif kind in _LABELS:
            if (kind, value) not in self._labels:
                if len(self._labels) >= _KEPT_LABELS:
                    self._labels.clear()
                self._labels[kind, value] = self._checked(value, sample)
            return self._labels[kind, value]
        return self._checked(value, sample)

    def _checked(self, value: object, sample: int) -> tuple[Row, bool]:
        record = value.to_frame().T if frames.is_pandas(value) and value.ndim == 1 else [value]
        return self._with_gaps(records.encode({self._name: self._unit}, {self._name: record}, sample)[self._name])

    def _with_gaps(self, encoded: np.ndarray) -> tuple[Row, bool]:
        gaps = self._unit.gaps(encoded)
        return encoded[0].tolist(), gaps is not None and bool(gaps.any())


class _NoiseRows:
    """The random data of a unit that makes its own. The seed and a sample's number fix its row."""

    def __init__(self, unit: Unit, dt: float, seed: Seed) -> None:
        self._unit, self._dt, self._seed = unit, dt, seed
        self.rewind()

    def rewind(self) -> None:
        self.blocks = self._unit.draws(_BLOCK, self._dt, np.random.default_rng(self._seed))
        self._number, self._block = -1, np.zeros(0)

    def row(self, sample: int) -> Row:
        assert self.blocks is not None
        if (ahead := sample // _BLOCK - self._number) > 0:
            self._block, self._number = next(itertools.islice(self.blocks, ahead - 1, None)), sample // _BLOCK
        return self._block[sample % _BLOCK].tolist()


class Feed:
    """Turns each sample into a row: the data of every unit that takes any (`takers`), then the clock."""

    def __init__(
        self, takers: Mapping[str, Unit], dt: float | None, times: Times, lookahead: int, seed: int | None
    ) -> None:
        self.takers, self.lookahead = takers, lookahead
        self._clock = Clock(dt, None) if times is None else Clock(None, Clock(dt, times).times)
        self.dt, self.times = self._clock.dt, self._clock.times
        self.stated_dt = self.dt if dt is not None and times is None else None
        self.time_column = sum(unit.width for unit in takers.values())
        self.seed: Any = np.random.SeedSequence().entropy if seed is None else checks.whole(seed, "seed", least=0)
        self._encoders = {name: _SampleEncoder(name, unit) for name, unit in takers.items()}
        draws = {name: _NoiseRows(unit, self.dt, self.seed) for name, unit in takers.items()}
        self._draws = {name: draw for name, draw in draws.items() if draw.blocks is not None}
        self._required = [name for name, unit in takers.items() if unit.required and not unit.sensory]
        self.reset()

    def reset(self) -> None:
        self.waiting: deque[Row] = deque()  # rows that `lookahead` holds back
        self.count, self.last_time = 0, 0.0
        for draws in self._draws.values():
            draws.rewind()

    def warm_up(self) -> Row:
        """Draw the next noise, and return a window in which everything is missing."""
        for draws in self._draws.values():
            draws.row(self.count)
        return self.blank()

    def blank(self) -> Row:
        blank = [value for encoder in self._encoders.values() for value in encoder.blank[0]]
        return [*blank, 0.0, self.dt, False, 0] * (1 + self.lookahead)

    def encode(self, data: Mapping[str, object], time: float | None) -> Row:
        count = self.count
        for name in data:
            if name not in self._encoders:
                raise unknown_name("unit that takes data named", name, self._encoders)
        if not count and (absent := [name for name in self._required if data.get(name) is None]):
            raise InputError(f"The first sample needs a value for {listing(absent)}.")
        row: Row = []
        regular = True
        for name, encoder in self._encoders.items():
            if (value := data.get(name)) is not None:
                numbers, gaps = encoder.encode(value, count)
            else:
                numbers, gaps = (self._draws[name].row(count), False) if name in self._draws else encoder.blank
            row += numbers
            regular = regular and not gaps
        if time is None and self.times is None:
            on_grid = not count or self.last_time == (count - 1) * self.dt  # multiplying avoids piling up rounding
            time, interval = count * self.dt if on_grid else self.last_time + self.dt, self.dt
        else:
            time, interval = self._when(time)
        row += (time, interval, regular and interval == self.dt, count)
        return row

    def window(self, newest: Row | None = None) -> Row:
        """The oldest waiting row and those after it, end to end. Past the newest, that one repeats."""
        rows = [*self.waiting, *([] if newest is None else [newest])]
        return [value for row in rows + rows[-1:] * (1 + self.lookahead - len(rows)) for value in row]

    def _when(self, stamp: Any) -> tuple[float, float]:
        clock, count = self._clock, self.count
        if clock.times is not None:
            if stamp is not None or count >= len(clock.times):
                raise InputError(f"This scheduler was given {len(clock.times)} times, and takes one sample at each.")
            return clock.times.item(count), self.dt if clock.intervals is None else clock.intervals.item(count)
        time = float(stamp) if type(stamp) in _NUMBERS and math.isfinite(stamp) else _checked_time(stamp)
        if not count:
            return time, self.dt
        interval = time - self.last_time
        if interval <= 0:
            raise out_of_order(count, time, self.last_time)
        if count == 1 and self.stated_dt is None and not 1 / _UNSTATED_DT < interval < _UNSTATED_DT:
            raise InputError(
                f"The time stamps are {interval:g} apart, but dt was left at 1, and the rule's defaults follow dt. "
                f"Give the usual interval: mp.Scheduler(circuit, dt={interval:.3g})."
            )
        return time, self.dt if clock.is_usual(interval, abs(time)) else interval


def _checked_time(stamp: Any) -> float:
    if getattr(getattr(stamp, "dtype", None), "kind", "f") in "mM" or np.ndim(stamp):
        raise InputError(f"time must be one number in the model's unit of time, not {stamp!r}.")
    return float(checks.finite(stamp, "time"))
