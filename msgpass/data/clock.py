"""When the samples were taken."""

import numpy as np

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.data import dates


class Clock:
    """Even steps of `dt` from 0, or given `times`. Then `dt` is their median interval.

    Dates, and the row numbers of a pandas index, are not yet in the model's unit of time. With those, a given `dt`
    says how long their median interval is.
    """

    def __init__(self, dt: float | None, times: object, *, row_numbers: bool = False) -> None:
        stamps = None if times is None else dates.as_stamps(times)
        if dt is not None and times is not None and stamps is None and not row_numbers:
            raise InputError("Give dt or times, not both: times already fix every interval.")
        self.dt = float(checks.number(1.0 if dt is None else dt, "dt"))
        self.times: np.ndarray | None = None
        self.intervals: np.ndarray | None = None  # None while every interval is dt
        self.dates: dates.Dates | None = None
        if times is None:
            return
        self.times, unit = (checks.finite(times, "times"), "") if stamps is None else dates.count(stamps)
        if self.times.ndim != 1:
            raise InputError(f"times must be a flat list, but has shape {self.times.shape}.")
        steps = np.diff(self.times)
        if (steps <= 0).any():
            later = int((steps <= 0).argmax()) + 1
            shown = self.times if stamps is None else stamps
            raise out_of_order(later, shown[later], shown[later - 1])
        scale = 1.0
        if steps.size:
            scale = 1.0 if dt is None else self.dt / np.median(steps)
            self.dt = float(np.median(steps)) if dt is None else self.dt
            self.times, steps = scale * self.times, scale * steps
            steps = np.where(self.is_usual(steps, np.abs(self.times).max()), self.dt, steps)
            if (steps != self.dt).any():
                self.intervals = np.concatenate([steps[:1], steps])  # the first sample is held for one interval
        if stamps is not None:
            self.dates = dates.Dates(stamps, f"{1 / scale:g} {unit}{'s' * (f'{1 / scale:g}' != '1')}")

    def is_usual(self, interval: float | np.ndarray, time: float) -> bool | np.ndarray:
        """Equal to `dt` but for the rounding of time stamps near `time`."""
        return abs(interval - self.dt) <= 1e-12 * self.dt + 1e-15 * time

    def times_of(self, count: int) -> np.ndarray:
        if self.times is None:
            times = np.arange(0.0, count)
            return times if self.dt == 1 else np.multiply(times, self.dt, out=times)
        if len(self.times) != count:
            raise InputError(f"There are {len(self.times)} times for {count} samples.")
        return self.times


def out_of_order(sample: int, time: object, before: object) -> InputError:
    now, then = (f"{stamp:.15g}" if isinstance(stamp, float) else stamp for stamp in (time, before))
    fault = f"repeats the time {now}" if time == before else f"at time {now} is out of order, after {then}"
    return InputError(f"times must increase, but sample {sample} {fault}. Sort the samples, and merge repeats.")
