"""Checked, private copies of the numbers that users hand in."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from msgpass.core.errors import InputError
from msgpass.core.types import Seed

MOST_SIZE = 10**7  # components of one unit
MOST_SUBSTEPS = 10**6
MOST_VALUES = 10**9  # in one record or result: 8 GB


def floats(value: Any, what: str) -> np.ndarray:
    """A float64 copy, in which None and masked entries are NaN."""
    if type(value) is np.ndarray and value.dtype.kind in "fiu":
        return np.array(value, dtype=float)
    try:
        if np.iscomplexobj(value):
            raise TypeError("complex numbers are not supported")
        if np.ma.isMaskedArray(value):
            return np.array(np.ma.filled(value.astype(float), np.nan))
        if hasattr(value, "to_numpy") and hasattr(value, "isna"):
            return np.array(value.astype(float), dtype=float)
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers in a regular array ({error}).") from None


def finite(value: object, what: str) -> np.ndarray:
    array = floats(value, what)
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array


def vector(value: object, what: str, size: int | None = None) -> np.ndarray:
    """A finite vector. Where `size` is given, one number stands for every component."""
    array = finite(value, what)
    if array.ndim > 1 or array.size == 0:
        raise InputError(f"{what} must be a number or a flat list of numbers, but has shape {array.shape}.")
    if size is not None and array.size not in (1, size):
        raise InputError(f"{what} has {array.size} values, but needs one, or {size} (one for each component).")
    return np.array(np.broadcast_to(array, (size or array.size,)))


def number(value: object, what: str, *, zero_allowed: bool = False) -> np.ndarray:
    """One positive number, as a 0-d array so that changing it compiles nothing."""
    if type(value) is float and 0 < value < np.inf:
        return np.array(value)
    array = finite(value, what)
    if array.ndim or array < 0 or (array == 0 and not zero_allowed):
        raise InputError(f"{what} must be one number, {'0 or more' if zero_allowed else 'above 0'}, not {value!r}.")
    return array


def whole(value: object, what: str, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{what} is {value:,}, past the limit of {most:,}.")
    return int(value)


def labels(given: Iterable[Hashable] | None, size: int, what: str = "labels") -> tuple[Hashable, ...] | None:
    if given is None:
        return None
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in given)
    if isinstance(given, str) or len(names) != size or len(set(names)) != size:
        raise InputError(f"{what} must be a list of {size} different labels, not {given!r}.")
    if any(name is None or name != name for name in names):
        raise InputError(f"{what} cannot hold None or NaN, which mark missing samples.")
    return names


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number, 0 or more, or a NumPy generator, not {seed!r}.") from None
