"""Checked probability tables, whose columns sum to 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from msgpass import checks
from msgpass.errors import InputError

_TOLERANCE = 1.000001e-6


def probability_table(value: Any, name: str, shape: tuple[int, ...] | None = None, meaning: str = "") -> np.ndarray:
    """A copy whose columns sum to exactly 1."""
    table = checks.floats(value, name)
    if table.size == 0 or table.ndim == 0 or shape not in (None, table.shape):
        raise InputError(f"{name} has shape {table.shape}, but must have shape {shape}{meaning}.")
    columns = table.reshape(len(table), -1)
    sums = columns.sum(axis=0)
    wrong = (columns < 0).any(axis=0) | ~(np.abs(sums - 1) <= _TOLERANCE)
    if wrong.any():
        index = int(wrong.argmax())
        column = columns[:, index]
        place = ", ".join(str(i) for i in np.unravel_index(index, table.shape[1:]))
        subject = f"In {name}, column {place}" if table.ndim > 1 else name
        if not np.isfinite(column).all():
            cause = "It holds an entry that is not a finite number."
        elif (column < 0).any():
            cause = f"It holds the negative entry {column.min():g}, and probabilities are 0 or more."
        elif table.ndim == 2 and np.allclose(table.sum(axis=1), 1, rtol=0, atol=_TOLERANCE):
            cause = f"Each column must sum to 1, but its rows sum to 1 instead: transpose {name}."
        else:
            cause = "It must sum to 1: divide it by its sum."
        raise InputError(f"{subject} sums to {sums[index]:.9g}. {cause}")
    return table / table.sum(axis=0)
