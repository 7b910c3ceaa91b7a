"""Checked probability tables, whose columns sum to 1, and counts from which they are learned."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.core.text import brief

_TOLERANCE = 1.000001e-6


class Dirichlet:
    """Counts, in place of a table that is to be learned. The table is each column divided by its sum.

    A run adds each sample's belief to the counts: for a likelihood, a ← a + o sᵀ.

    Parameters
    ----------
    counts : array_like
        In the shape of the table. A count of 0 is a hard zero, which no data can change.

    Attributes
    ----------
    mean, std : ndarray
        Of each probability in the table.

    Raises
    ------
    InputError
        If a count is negative, or a column holds only zeros.

    Examples
    --------
    >>> import msgpass as mp
    >>> mp.Dirichlet([[3, 1], [1, 1]]).mean
    array([[0.75, 0.5 ],
           [0.25, 0.5 ]])
    """

    def __init__(self, counts: ArrayLike) -> None:
        self.counts = checks.finite(counts, "A Dirichlet's counts")
        if self.counts.ndim == 0 or self.counts.size == 0:
            raise InputError("A Dirichlet takes counts in the shape of its table, such as np.ones((3, 3)).")
        if (self.counts < 0).any():
            raise InputError(f"A Dirichlet's counts are 0 or more, not {self.counts.min():g}.")
        if (empty := ~self.counts.any(axis=0)).any():
            column = _column(int(empty.argmax()), self.counts)
            raise InputError(f"Every count in {column or 'a Dirichlet'} is 0. At least one must be above 0.")

    @property
    def mean(self) -> np.ndarray:
        return self.counts / self.counts.sum(axis=0)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.mean * (1 - self.mean) / (self.counts.sum(axis=0) + 1))

    def __repr__(self) -> str:
        return f"Dirichlet({brief(self.counts)})"


def numbers_of(table: object, name: str) -> np.ndarray:
    return table.mean if isinstance(table, Dirichlet) else checks.floats(table, name)


def probability_table(value: object, name: str, shape: tuple[int, ...] | None = None, meaning: str = "") -> np.ndarray:
    """A copy whose columns sum to exactly 1."""
    table = numbers_of(value, name)
    if table.size == 0 or table.ndim == 0 or shape not in (None, table.shape):
        raise InputError(f"{name} has shape {table.shape}, but must have shape {shape}{meaning}.")
    columns = table.reshape(len(table), -1)
    sums = columns.sum(axis=0)
    misses = np.abs(sums - 1)
    if not (columns.min() >= 0 and misses.max() <= _TOLERANCE):
        index = int(((columns < 0).any(axis=0) | ~(misses <= _TOLERANCE)).argmax())
        column = columns[:, index]
        subject = f"In {name}, {_column(index, table)}" if table.ndim > 1 else name
        if not np.isfinite(column).all():
            cause = "It holds an entry that is not a finite number."
        elif (column < 0).any():
            cause = f"It holds the negative entry {column.min():g}, and probabilities are 0 or more."
        elif table.ndim == 2 and np.allclose(table.sum(axis=1), 1, rtol=0, atol=_TOLERANCE):
            cause = f"Each column must sum to 1, but its rows sum to 1 instead: transpose {name}."
        else:
            cause = f"It must sum to 1: divide it by its sum. To learn from counts, give mp.Dirichlet({name})."
        raise InputError(f"{subject} sums to {sums[index]:.9g}. {cause}")
    return table / sums.reshape(table.shape[1:])


def _column(index: int, table: np.ndarray) -> str:
    return f"column {', '.join(map(str, np.unravel_index(index, table.shape[1:])))}" if table.ndim > 1 else ""
