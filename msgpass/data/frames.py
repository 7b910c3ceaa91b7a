"""Data given as pandas series and frames: names pick the units and channels, and the index gives the times."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeGuard

from msgpass.core import Unit, checks
from msgpass.core.errors import InputError, about, listing, unknown_name
from msgpass.data import Record, Times, dates
from msgpass.data.clock import Clock

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(value: object) -> TypeGuard[pd.Series | pd.DataFrame]:
    pd = sys.modules.get("pandas")  # nothing can be a frame before pandas is imported
    return pd is not None and isinstance(value, pd.Series | pd.DataFrame)


def by_unit(takers: Mapping[str, Unit], data: Record) -> Record:
    """A frame's columns under the units or channels that they are named after; failing that, all for the one sensor."""
    if not is_pandas(data):
        return data
    frame = data.to_frame() if data.ndim == 1 else data
    named = {}
    for name, unit in takers.items():
        if name in frame:
            named[name] = frame[name]
        elif unit.labels and len(unit.labels) == unit.width and set(unit.labels) <= set(frame):
            named[name] = frame[list(unit.labels)]
        elif near := [column for column in frame if str(column).strip().casefold() == name.casefold()]:
            raise unknown_name("unit that takes data named", near[0], takers)
    if named:
        return named
    sensors = [name for name, unit in takers.items() if unit.sensory]
    if len(sensors) != 1 or frame.shape[1] not in (1, takers[sensors[0]].width):
        raise InputError(
            f"None of the columns {listing(frame)} is named after a unit that takes data: {listing(takers)}. Rename "
            f"them, or give a dict such as {{{next(iter(takers), 'y')!r}: frame[[...]]}}."
        )
    return {sensors[0]: data}


def in_order(record: object, labels: Sequence[object] | None) -> object:
    """A frame whose columns bear a unit's labels is read by name, not by place."""
    if labels and is_pandas(record) and record.ndim == 2 and set(labels) <= set(record):
        return record[list(labels)]
    return record


def aligned(data: Mapping[str, object]) -> tuple[Mapping[str, object], pd.Index | None]:
    """An outer join of the records by time, and its index; None if no record has an index of times."""
    timed = {name: record for name, record in data.items() if is_pandas(record) and _tells_time(record.index)}
    indexes = {name: record.index for name, record in timed.items()}
    index = next(iter(indexes.values()), None)
    if all(other.equals(index) for other in indexes.values()):
        return data, index
    if len({other.dtype.kind in "iuf" or str(other.dtype).partition("[")[0] for other in indexes.values()}) > 1:
        raise InputError(f"The indexes of {listing(indexes)} hold different kinds of time. Convert them to one kind.")
    for name, own in indexes.items():
        with about(f"Unit {name!r}"):
            clock_of(own, None)
    rounded = {name: _rounded(own) for name, own in indexes.items()}
    try:
        index = functools.reduce(lambda left, right: left.union(right), rounded.values())
    except TypeError as error:
        raise InputError(f"The indexes of {listing(indexes)} cannot be merged: {error}.") from None
    return {**data, **{name: timed[name].set_axis(own).reindex(index) for name, own in rounded.items()}}, index


def clock_of(index: pd.Index, dt: float | None) -> Clock:
    """An index of floats is in the model's unit of time, so `dt` may only repeat what it says."""
    try:
        if index.dtype.kind != "f":
            return Clock(dt, index, row_numbers=True)
        clock = Clock(None if len(index) > 1 else dt, index, row_numbers=True)
    except InputError as error:
        raise InputError(f"{error} The pandas index gives the times; to ignore it, pass .to_numpy().") from None
    if dt is not None and abs(clock.dt / checks.number(dt, "dt") - 1) > 1e-6:
        raise InputError(
            f"dt is {dt:g}, but the pandas index gives times {clock.dt:g} apart. Leave out dt, or pass .to_numpy()."
        )
    return clock


def require_one_unit(records: Sequence[Record], times: Sequence[Times] | None) -> None:
    """Records whose dates would be counted in different units cannot share a model's rates."""
    units: dict[str, int] = {}
    for number, record in enumerate(records):
        parts = record.values() if isinstance(record, Mapping) else [record]
        given = times[number] if times and times[number] is not None else None
        for clock in [part.index for part in parts if is_pandas(part)][:1] if given is None else [given]:
            if (stamps := dates.as_stamps(clock)) is not None and len(stamps) > 1 and not stamps.hasnans:
                units.setdefault(dates.count(stamps)[1], number)
    if len(units) > 1:
        raise InputError(
            f"The dates count {' and '.join(f'{unit}s in record {number}' for unit, number in units.items())}. Give "
            "every record's times as numbers in the model's unit, such as (dates - dates[0]) / pd.Timedelta('1min')."
        )


def _tells_time(index: pd.Index) -> bool:
    """Whether an index holds times. The default row numbers and text labels do not."""
    if index.dtype.kind in "iu":
        return index.name is not None or not index.equals(sys.modules["pandas"].RangeIndex(len(index)))
    return index.dtype.kind == "f" or dates.as_stamps(index) is not None


def _rounded(index: pd.Index) -> pd.Index:
    """0.1 * 3 and 0.01 * 30 are the same moment."""
    return index.map(lambda time: float(f"{time:.15g}")) if index.dtype.kind == "f" else index
