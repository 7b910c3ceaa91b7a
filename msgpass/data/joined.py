"""The records of a batch end to end, so that one loop runs them all."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msgpass.core import Unit
from msgpass.core.errors import InputError, about
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.data.records import POSITION, Records, Streams


class Joined(Streams):
    """All the records of a batch as one.

    `positions` holds each sample's number in its own record. `dt` is NaN unless all records have the same.
    """

    def __init__(self, takers: Mapping[str, Unit], batch: Batch, dt: float | None, times: Times) -> None:
        whole = _all_at_once(takers, batch, dt) if times is None and batch.times is None else None
        parts = [whole[0]] if whole else records_in(takers, batch, dt, times)
        counts = whole[1] if whole else [one.count for one in parts]
        self.bounds = [0, *itertools.accumulate(counts)]
        self.count = self.bounds[-1]
        self.positions = np.arange(0.0, self.count) - np.repeat(self.bounds[:-1], counts)
        self.dt = parts[0].dt if all(part.dt == parts[0].dt for part in parts) else np.nan
        self.steady = all(part.steady for part in parts)
        self.streams = {name: _joined([part.streams[name] for part in parts]) for name in takers}
        self.times = self.positions * self.dt if whole else _joined([part.times for part in parts])
        self.intervals = _joined([part.intervals for part in parts])
        self.regular = _joined([part.regular for part in parts])
        self.dates_by_record = [None] * len(batch) if whole else [part.clock.dates for part in parts]

    def for_loop(self) -> dict[str, np.ndarray]:
        return super().for_loop() | {POSITION: self.positions[:, None]}


def records_in(takers: Mapping[str, Unit], batch: Record | Batch, dt: float | None, times: Times) -> list[Records]:
    """One record, or those of a `Batch`."""
    if not isinstance(batch, Batch):
        return [Records(takers, batch, dt, times)]
    found = []
    for index, (record, at) in enumerate(batch.with_times(times)):
        with about(f"Record {index}"):
            found.append(Records(takers, record, dt, at))
    return found


def _all_at_once(takers: Mapping[str, Unit], batch: Batch, dt: float | None) -> tuple[Records, Sequence[int]] | None:
    """The records as one, checked in one call, and their lengths. None if they differ in form, or any is invalid."""
    first = batch.records[0]
    if any(type(record) is not dict or record.keys() != first.keys() for record in batch.records):
        return None
    data: dict[str, Any] = {}
    lengths = set()
    for name in first:
        parts: list[Any] = [record[name] for record in batch.records]
        if all(type(part) is list for part in parts):
            data[name] = list(itertools.chain.from_iterable(parts))
        elif all(type(part) is np.ndarray for part in parts) and _are_alike(parts):
            data[name] = np.concatenate(parts)
        else:
            return None
        lengths.add(tuple(map(len, parts)))
    with contextlib.suppress(InputError):
        return (Records(takers, data, dt, None), lengths.pop()) if len(lengths) == 1 else None
    return None


def _are_alike(arrays: Sequence[np.ndarray]) -> bool:
    return len({(array.dtype, array.ndim, array.shape[1:]) for array in arrays}) == 1 and arrays[0].ndim > 0


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
