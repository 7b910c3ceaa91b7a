"""A Gaussian belief that users state."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.core.text import brief


class Normal:
    """A Gaussian with independent components: a prior for a value to learn, or the belief about a starting state.

    Parameters
    ----------
    mean : array_like
        The mean, of any shape.
    std, variance, precision : array_like, optional
        The spread, given by name in exactly one of these ways: one number above 0, or one for each entry of `mean`.

    Attributes
    ----------
    mean, variance, std : ndarray
        All of one shape.

    Raises
    ------
    InputError
        If the spread is not given exactly once, is not above 0, or does not fit the mean's shape.

    Examples
    --------
    >>> import msgpass as mp
    >>> mp.Normal([1.0, 2.0], std=3.0)
    Normal([1, 2], variance=[9, 9])
    """

    def __init__(
        self,
        mean: ArrayLike,
        *,
        std: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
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
