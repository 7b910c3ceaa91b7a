"""Shapes as PNG or PDF, through matplotlib."""

import io
from collections.abc import Sequence

import numpy as np

from viz.render.shapes import FONT, Mark, Shape, Text

_DPI = 144
_MOST_PIXELS, _LONGEST_SIDE = 40e6, 30_000


def to_bytes(marks: Sequence[Mark], size: np.ndarray, form: str) -> bytes:
    import matplotlib.style
    from matplotlib.collections import PathCollection
    from matplotlib.figure import Figure
    from matplotlib.path import Path

    items = [item for mark in marks for item in mark.items]
    paths = [item for item in items if isinstance(item, Shape)]
    inches = size / 72
    with matplotlib.style.context(["default", {"lines.scale_dashes": False, "pdf.fonttype": 42}]):
        figure = Figure(figsize=tuple(inches))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
        axes.set_axis_off()
        collection = PathCollection(
            [Path(item.points, item.codes) for item in paths],
            facecolors=[item.fill for item in paths],
            edgecolors=[item.stroke for item in paths],
            linewidths=[item.width for item in paths],
            linestyles=[(0, item.dash) if item.dash else "solid" for item in paths],
            snap=False,
        )
        axes.add_collection(collection, autolim=False)
        for item in items:
            if isinstance(item, Text):
                font = {"family": FONT, "size": item.size, "weight": "bold" if item.bold else "normal"}
                axes.text(*item.anchor, item.text, font, color=item.colour, ha="center", parse_math=False)
        dpi = min(_DPI, (_MOST_PIXELS / inches.prod()) ** 0.5, _LONGEST_SIDE / inches.max())
        figure.savefig(buffer := io.BytesIO(), format=form, dpi=dpi)
    return buffer.getvalue()
