"""The records of a batch end to end, so that one loop runs them all, and the traces that are cut from its result."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from msgpass.batch import Batch, Traces
from msgpass.dates import Dates
from msgpass.engine.loop import POSITION
from msgpass.errors import InputError, Interrupted, StoppedError, about
from msgpass.records import Records, Streams
from msgpass.trace import Recorded, Trace
from msgpass.unit import Unit

Later = Callable[[Streams, str], Recorded]  # computes a group of fields for one record


class Joined(Streams):
    """`positions` holds each sample's number in its own record. `dt` is NaN unless all records have the same."""

    def __init__(self, takers: Mapping[str, Unit], batch: Batch, dt: float | None, times: Any) -> None:
        whole = _all_at_once(takers, batch, dt) if times is None and batch.times is None else None
        parts = [whole] if whole else records_in(takers, batch, dt, times)
        counts = [len(next(iter(one.values()))) for one in batch.records] if whole else [one.count for one in parts]
        self.bounds = [0, *itertools.accumulate(counts)]
        self.count = self.bounds[-1]
        self.positions = np.arange(0.0, self.count) - np.repeat(self.bounds[:-1], counts)
        self.dt = parts[0].dt if all(part.dt == parts[0].dt for part in parts) else np.nan
        self.steady = all(part.steady for part in parts)
        self.streams = {name: _joined([part.streams[name] for part in parts]) for name in takers}
        self.times = self.positions * self.dt if whole else _joined([part.times for part in parts])
        self.intervals = _joined([part.intervals for part in parts])
        self.regular = _joined([part.regular for part in parts])
        self._dates = [None] * len(batch) if whole else [part.clock.dates for part in parts]

    def for_loop(self) -> dict[str, np.ndarray]:
        return super().for_loop() | {POSITION: self.positions[:, None]}

    def traces(self, infer: Callable[[], Trace], later: Later) -> Traces | None:
        """Cut from the trace of all records. None if some record has failed, and so needs a result of its own."""
        try:
            trace = infer()
        except (InputError, StoppedError):
            return None
        except Interrupted as interruption:
            if interruption.trace is not None:
                *finished, interruption.trace = self._split(interruption.trace, later, unfinished=1)
                interruption.finished = Traces(finished)
            raise
        return self._split(trace, later) if trace.notes.get("converged", True) is not False else None

    def _split(self, trace: Trace, later: Later, unfinished: int = 0) -> Traces:
        """The records that the trace has finished, and as much as it has of some that follow."""
        done = len(trace)
        count = bisect.bisect_right(self.bounds, done) - 1 + unfinished

        def compute(rows: slice, group: str) -> Recorded:
            return later(self.cut(rows), group)

        spans = zip(itertools.pairwise(self.bounds[: count + 1]), self._dates)
        return Traces([_Part(trace, slice(first, min(end, done)), dates, compute) for (first, end), dates in spans])


def join(takers: Mapping[str, Unit], batch: Batch, dt: float | None, times: Any) -> Joined | None:
    """None if a record is refused, so that those before it can still be run one by one."""
    with contextlib.suppress(InputError):
        return Joined(takers, batch, dt, times)
    return None


def records_in(takers: Mapping[str, Unit], batch: Batch, dt: float | None, times: Any) -> list[Records]:
    found = []
    for index, (record, at) in enumerate(batch.with_times(times)):
        with about(f"Record {index}"):
            found.append(Records(takers, record, dt, at))
    return found


def _all_at_once(takers: Mapping[str, Unit], batch: Batch, dt: float | None) -> Records | None:
    """Alike arrays or lists are checked as one record. None if they differ, or if one needs an error of its own."""
    first = batch.records[0]
    if any(type(record) is not dict or record.keys() != first.keys() for record in batch.records):
        return None
    data, lengths = {}, set()
    for name in first:
        parts = [record[name] for record in batch.records]
        if all(type(part) is list for part in parts):
            data[name] = list(itertools.chain.from_iterable(parts))
        elif all(type(part) is np.ndarray for part in parts) and _are_alike(parts):
            data[name] = np.concatenate(parts)  # type: ignore[assignment]
        else:
            return None
        lengths.add(tuple(map(len, parts)))
    with contextlib.suppress(InputError):
        return Records(takers, data, dt, None) if len(lengths) == 1 else None
    return None


def _are_alike(arrays: Sequence[np.ndarray]) -> bool:
    return len({(array.dtype, array.ndim, array.shape[1:]) for array in arrays}) == 1 and arrays[0].ndim > 0


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _Part(Trace):
    """Some rows of a trace. They are cut only when read, since a batch may hold many thousands of short records."""

    def __init__(self, whole: Trace, rows: slice, dates: Dates | None, compute: Callable[..., Recorded]) -> None:
        self._whole, self._rows, self._compute_rows = whole, rows, compute
        self.units, self.notes, self.method = whole.units, dict(whole.notes), whole.method
        self.free_energy, self.times, self.intervals = whole.free_energy[rows], whole.times[rows], whole.intervals[rows]
        self.dates = dates and dates._replace(stamps=dates.stamps[: len(self.times)])

    @functools.cached_property
    def _fields(self) -> Recorded:  # type: ignore[override]
        fields = self._whole._fields
        return {name: {field: values[self._rows] for field, values in fields[name].items()} for name in fields}

    @functools.cached_property
    def _later(self) -> dict[str, Callable[[], Recorded]]:  # type: ignore[override]
        return {group: functools.partial(self._compute_rows, self._rows, group) for group in self._whole._later}

    def __reduce__(self) -> Any:
        """Alone, without the other records."""
        own = {name: getattr(self, name) for name in ("free_energy", "times", "intervals", "method", "notes", "dates")}
        return functools.partial(Trace, **own), (self.units, self.all_fields())
