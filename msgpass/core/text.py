"""Values and tables as plain text."""

from collections.abc import Sequence

import numpy as np


def brief(value: object) -> str:
    """A value on one line, for summaries."""
    if not isinstance(value, np.ndarray):
        return str(value)
    if value.size > 16:
        return f"<{' x '.join(map(str, value.shape))} values from {value.min():.6g} to {value.max():.6g}>"
    if value.size == 1:
        return f"{value.item() + 0:.6g}"  # adding 0 turns -0 into 0
    return f"[{', '.join(brief(np.asarray(row)) for row in value)}]"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)
