"""Dates and durations as numbers in a model's unit of time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from msgpass.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_JITTER = 0.9  # a logger that is meant to sample every minute may take a little less


class Dates(NamedTuple):
    """The stamps that the user gave, and how long one unit of the model's time is."""

    stamps: pd.Index
    unit: str


def as_stamps(times: Any) -> pd.Index | None:
    """An index of dates, durations or periods, or None if the times are anything else."""
    if isinstance(times, list | tuple):
        if not times or isinstance(times[0], float | int):
            return None
    elif getattr(getattr(times, "dtype", None), "kind", "f") not in "mMO":
        return None
    import pandas as pd

    if getattr(times, "ndim", 1) != 1:
        return None
    index = pd.Index(list(times) if getattr(times, "dtype", None) == "O" else times, name=getattr(times, "name", None))
    if index.inferred_type in ("date", "datetime") and index.dtype == "O":
        index = pd.to_datetime(index, utc=index.inferred_type == "datetime")  # mixed offsets, as across summer time
    return index if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex) else None


def count(stamps: pd.Index) -> tuple[np.ndarray, str]:
    """Time since the first stamp, in the largest of years, months, days, hours, minutes and seconds that fits."""
    import pandas as pd

    if stamps.hasnans:
        raise InputError(f"Sample {stamps.isna().argmax()} has no time. Fill it in, or drop the sample.")
    if len(stamps) < 2:
        return np.zeros(len(stamps)), "sample"
    if isinstance(stamps, pd.PeriodIndex):
        stamps = stamps.to_timestamp()
    wall = stamps.tz_localize(None) if isinstance(stamps, pd.DatetimeIndex) else None
    if wall is not None and (wall == wall.normalize() + (wall[0] - wall[0].normalize())).all():
        stamps = wall  # the same time each day, so a day on which the clocks change is still one day
        if (wall.day == wall[0].day).all() or wall.is_month_end.all():
            months = np.asarray(12 * (wall.year - wall[0].year) + wall.month - wall[0].month, float)
            return (months, "month") if (months % 12).any() else (months / 12, "year")
    elapsed = stamps - stamps[0]
    usual = np.median(np.diff(elapsed / pd.Timedelta(seconds=1)))
    unit = next((unit for unit, seconds in _SECONDS.items() if usual >= _JITTER * seconds), "second")
    return np.asarray(elapsed / pd.Timedelta(seconds=_SECONDS[unit])), unit


def later_dates(dates: Dates | None, horizon: int) -> Dates | None:
    """The dates of the `horizon` samples that follow a record."""
    if dates is None or len(dates.stamps) < 2:
        return None
    return dates._replace(stamps=_following(dates.stamps, horizon))


def _following(stamps: pd.Index, more: int) -> pd.Index:
    """The next stamps, at the median interval in their own unit."""
    import pandas as pd

    if isinstance(stamps, pd.PeriodIndex):
        return pd.PeriodIndex([stamps[-1] + k * int(np.median(np.diff(stamps.asi8))) for k in range(1, more + 1)])
    times, unit = count(stamps)
    step = float(np.median(np.diff(times)))
    if isinstance(stamps, pd.DatetimeIndex) and unit in ("year", "month", "day") and step.is_integer():
        later = pd.DatetimeIndex(
            [stamps[-1] + pd.DateOffset(**{f"{unit}s": k * int(step)}) for k in range(1, more + 1)]
        )
        return later + pd.offsets.MonthEnd(0) if unit != "day" and stamps.is_month_end.all() else later
    return stamps[-1] + pd.to_timedelta(np.arange(1, more + 1) * (stamps[1:] - stamps[:-1]).median().value)
