"""Copying long records whose rows are short."""

from collections.abc import Sequence

import numpy as np

_FEW_ROWS = 256
_NARROW = 3  # columns
_ALIGNMENT = 64  # bytes


def copy_rows(target: np.ndarray, source: np.ndarray) -> None:
    """`target[...] = source`, faster for short strided rows, for each of which NumPy starts a new inner loop."""
    if source.ndim != 2 or len(source) < _FEW_ROWS or (source.flags.c_contiguous and target.flags.c_contiguous):
        target[...] = source
    elif source.shape[1] <= _NARROW:
        for into, column in zip(target.T, source.T):
            into[...] = column
    elif source.dtype == target.dtype and source.strides[1] == target.strides[1] == source.itemsize:
        whole_row = np.dtype((np.void, source.itemsize * source.shape[1]))
        target.view(whole_row)[:, 0] = source.view(whole_row)[:, 0]
    else:
        target[...] = source


def copied(source: np.ndarray) -> np.ndarray:
    target = np.empty(source.shape, source.dtype)
    copy_rows(target, source)
    return target


def fill(target: np.ndarray, blocks: Sequence[np.ndarray], first: int = 0) -> None:
    """Copy the blocks side by side, from their row `first` on. A block that ends early repeats its last row."""
    column = 0
    for block in blocks:
        part, rows = target[:, column : (column := column + block.shape[1])], block[first : first + len(target)]
        copy_rows(part[: len(rows)], rows)
        if len(rows) < len(part):
            part[len(rows) :] = block[-1]


def side_by_side(blocks: Sequence[np.ndarray], count: int) -> np.ndarray:
    joined = np.empty((count, sum(block.shape[1] for block in blocks)))
    fill(joined, blocks)
    return joined


def repeated(value: float, *shape: int) -> np.ndarray:
    """A read-only array of one value, which takes no memory."""
    return np.ndarray(shape, float, np.float64(value).tobytes(), strides=(0,) * len(shape))


def aligned_zeros(size: int) -> np.ndarray:
    """Zeros that a compiled call reads where they lie. XLA copies an argument that is not aligned."""
    padded = np.zeros(size + _ALIGNMENT // 8)
    return padded[-padded.ctypes.data % _ALIGNMENT // 8 :][:size]
