"""Users' data, checked and laid out for the engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from msgpass.core import Unit
from msgpass.core.errors import InputError, about, listing, require_known
from msgpass.data import Record, Times, frames
from msgpass.data.clock import Clock
from msgpass.data.dates import Dates
from msgpass.data.rows import repeated

CLOCK = ""  # the stream of (time, interval, regular), and the record of the free energy; no unit has this name
POSITION = "/position"  # in a batch, the stream of each sample's number in its own record


def encode(takers: Mapping[str, Unit], data: Mapping[str, object], first: int = 0) -> dict[str, np.ndarray]:
    """Check the data of `takers`, the units that take any. `first` numbers the first sample, for error messages."""
    encoded = {}
    for name, record in data.items():
        require_known("unit that takes data named", name, takers)
        with about(f"Unit {name!r}"):
            encoded[name] = takers[name].encode(frames.in_order(record, takers[name].labels), first)
    return encoded


class Streams:
    """The encoded data of each unit that takes any, as (samples, width) arrays, with the times of the samples."""

    streams: dict[str, np.ndarray]
    count: int
    dt: float
    times: np.ndarray
    intervals: np.ndarray
    regular: np.ndarray  # where the interval is `dt`, and the sample has no gaps
    steady: bool  # every sample is regular
    dates: Dates | None = None
    bounds: Sequence[int] = ()  # in a batch, the row at which each record begins, and the last one's end

    def for_loop(self) -> dict[str, np.ndarray]:
        """The streams with the clock among them."""
        clock = self.times[:, None] if self.steady else np.column_stack([self.times, self.intervals, self.regular])
        return self.streams | {CLOCK: clock}

    def cut(self, rows: slice) -> Streams:
        part = Streams()
        part.streams = {name: stream[rows] for name, stream in self.streams.items()}
        part.times, part.intervals, part.regular = self.times[rows], self.intervals[rows], self.regular[rows]
        part.count, part.dt, part.steady = len(part.times), self.dt, self.steady
        return part


class Records(Streams):
    """One record for each unit that takes data."""

    def __init__(self, takers: Mapping[str, Unit], data: Record, dt: float | None, times: Times) -> None:
        data = frames.by_unit(takers, data)
        if not isinstance(data, Mapping) or not data:
            example = next(iter(takers), "y")
            raise InputError(f"Give the data as a dict from unit name to record, such as {{{example!r}: values}}.")
        aligned, index = frames.aligned(data)
        self.clock = Clock(dt, times) if times is not None or index is None else frames.clock_of(index, dt)
        given = encode(takers, aligned)
        if absent := [name for name, unit in takers.items() if unit.required and name not in given]:
            raise InputError(f"The data hold no record for {listing(absent)}. Mark missing samples with NaN or None.")
        lengths = {name: len(record) for name, record in given.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The records must have the same number of samples, but have {lengths}.")
        self.count = max(lengths.values())
        self.times = self.clock.times_of(self.count)
        self.given, self.dates = given, self.clock.dates
        self.streams = {
            name: given[name] if name in given else repeated(np.nan, self.count, unit.width)
            for name, unit in takers.items()
        }
        gaps = [found for name, unit in takers.items() if (found := unit.gaps(self.streams[name])) is not None]
        self.dt, uneven = self.clock.dt, self.clock.intervals
        self.steady = not gaps and uneven is None
        self.intervals = repeated(self.dt, self.count) if uneven is None else uneven
        self.regular = repeated(1.0, self.count) if self.steady else (self.intervals == self.dt) & ~np.any(gaps, axis=0)
