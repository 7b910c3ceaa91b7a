"""When the samples were taken."""

from __future__ import annotations

from typing import Any

import numpy as np

from msgpass import checks
from msgpass.errors import InputError


class Clock:
    """Even steps of `dt` from 0, or given `times`. Then `dt` is their median interval."""

    def __init__(self, dt: float | None, times: Any) -> None:
        if dt is not None and times is not None:
            raise InputError("Give dt or times, not both: times already fix every interval.")
        self.dt = float(checks.number(1.0 if dt is None else dt, "dt"))
        self.times: np.ndarray | None = None
        self.intervals: np.ndarray | None = None  # None while every interval is dt
        if times is None:
            return
        if np.asarray(times).dtype.kind in "mM":
            raise InputError("times must be numbers. Convert dates to the time unit of your model, such as days.")
        self.times = checks.finite(times, "times")
        if self.times.ndim != 1:
            raise InputError(f"times must be a flat list, but has shape {self.times.shape}.")
        steps = np.diff(self.times)
        if (steps <= 0).any():
            later = int((steps <= 0).argmax()) + 1
            raise out_of_order(later, self.times[later], self.times[later - 1])
        if steps.size:
            self.dt = float(np.median(steps))
            steps = np.where(self.is_usual(steps, np.abs(self.times[1:])), self.dt, steps)
            if (steps != self.dt).any():
                self.intervals = np.concatenate([steps[:1], steps])  # the first sample is held for one interval

    def is_usual(self, interval: Any, time: Any) -> Any:
        """Equal to `dt` but for the rounding of time stamps near `time`."""
        return abs(interval - self.dt) <= 1e-12 * self.dt + 1e-15 * time

    def times_of(self, count: int) -> np.ndarray:
        if self.times is None:
            return np.arange(0.0, count) * self.dt
        if len(self.times) != count:
            raise InputError(f"There are {len(self.times)} times for {count} samples.")
        return self.times


def out_of_order(sample: int, time: float, before: float) -> InputError:
    fault = f"repeats the time {time:g}" if time == before else f"at time {time:g} is out of order, after {before:g}"
    return InputError(f"times must increase, but sample {sample} {fault}. Sort the samples, and merge repeats.")
