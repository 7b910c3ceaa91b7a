"""A Gaussian belief that users state."""

from __future__ import annotations

from typing import Any

import numpy as np

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.core.text import brief


class Normal:
    """A mean with its spread, which is always named: `Normal(1.0, std=2.0)`. Components are independent."""

    def __init__(self, mean: Any, *, std: Any = None, variance: Any = None, precision: Any = None) -> None:
        spreads = {"std": (std, 2), "variance": (variance, 1), "precision": (precision, -1)}
        given = {name: spread for name, spread in spreads.items() if spread[0] is not None}
        if len(given) != 1:
            raise InputError("A Normal needs exactly one of std=, variance= and precision=.")
        ((name, (value, power)),) = given.items()
        self.mean = checks.finite(mean, "A Normal's mean")
        spread = checks.finite(value, f"A Normal's {name}")
        if (spread <= 0).any():
            raise InputError(f"A Normal's {name} must be above 0. For a known value, give the plain number.")
        if self.mean.ndim and spread.ndim and spread.shape != self.mean.shape:
            raise InputError(
                f"A Normal's {name} has shape {spread.shape} and its mean {self.mean.shape}. "
                "Give one number, or one for each entry of the mean."
            )
        self.mean, self.variance = (np.array(part) for part in np.broadcast_arrays(self.mean, spread**power))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.variance)

    def __repr__(self) -> str:
        return f"Normal({brief(self.mean)}, variance={brief(self.variance)})"
