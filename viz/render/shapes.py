"""The two things that are ever drawn, paths and text, in points with y growing downward."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import msgpass as mp
from viz.routing import along
from viz.styles import INK

MOVE, LINE, QUADRATIC, CUBIC, CLOSE = 1, 2, 3, 4, 79  # as in matplotlib.path.Path
FONT = "DejaVu Sans"  # comes with matplotlib


class Shape(NamedTuple):
    points: np.ndarray
    codes: Sequence[int]
    fill: str = "none"
    stroke: str = "none"
    width: float = 1.0
    dash: tuple[float, ...] = ()
    role: str = ""  # its class in SVG


class Text(NamedTuple):
    points: np.ndarray  # the top left and bottom right corners
    text: str
    size: float
    colour: str = INK
    bold: bool = False

    @property
    def anchor(self) -> tuple[float, float]:
        """The middle of the baseline."""
        return self.points[:, 0].mean(), self.points[1, 1] - 0.22 * self.size


class Mark(NamedTuple):
    """Shapes and text that belong together."""

    role: str
    items: Sequence[Shape | Text]
    title: str = ""
    data: Mapping[str, object] = {}


def bounds(marks: Sequence[Mark]) -> np.ndarray:
    items = [item for mark in marks for item in mark.items]
    points = np.concatenate([along(i.points) if isinstance(i, Shape) and i.role == "line" else i.points for i in items])
    return np.array([points.min(axis=0), points.max(axis=0)])


def moved(marks: Sequence[Mark], by: np.ndarray) -> list[Mark]:
    return [mark._replace(items=[item._replace(points=item.points + by) for item in mark.items]) for mark in marks]


def polygon(points: np.ndarray, fill: str, role: str = "") -> Shape:
    codes = [MOVE, *[LINE] * (len(points) - 1), CLOSE]
    return Shape(np.vstack([points, points[:1]]), codes, fill, role=role)


def rectangle(corners: np.ndarray, fill: str) -> Shape:
    (left, top), (right, bottom) = corners
    return polygon(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), fill)


def superellipse(centre: np.ndarray, radii: np.ndarray, power: float, fill: str, role: str = "") -> Shape:
    """Four cubic arcs, each of which meets |x/a|^p + |y/b|^p = 1 at its ends and in its middle."""
    handle = (8 * 0.5 ** (1 / power) - 4) / 3
    arc = np.array([(1, handle), (handle, 1), (0, 1)])
    if handle > 1:  # the arc would bulge: use straight sides and a round corner
        side = 1 - (1 - 0.5 ** (1 / power)) / (1 - 0.5**0.5)
        bend = side + 0.5523 * (1 - side)
        arc = np.array([(1, 0), (1, side), (1, side), (1, bend), (bend, 1), (side, 1), (side, 1), (0, 1), (0, 1)])
    turn = np.array([[0, 1], [-1, 0]])
    points = np.vstack([(1, 0), *(arc @ np.linalg.matrix_power(turn, k) for k in range(4)), (1, 0)])
    return Shape(centre + points * radii, [MOVE, *[CUBIC] * (len(points) - 2), CLOSE], fill, role=role)


@functools.lru_cache(4096)
def text_width(words: str, size: float, bold: bool = False) -> float:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties(family=[FONT], style="normal", weight="bold" if bold else "normal")))
    font.set_size(100, 72)
    known = font.get_charmap()
    widths = (font.load_char(ord(c)).linearHoriAdvance / 65536 if ord(c) in known else 100 for c in words)
    return sum(widths) * size / 100


def text(words: str, at: np.ndarray, size: float, colour: str = INK, *, bold: bool = False, left: bool = False) -> Text:
    """Centred on a point, or starting at it."""
    half = np.array([text_width(words, size, bold), 1.15 * size]) / 2
    centre = at + [half[0] if left else 0, 0]
    return Text(np.array([centre - half, centre + half]), words, size, colour, bold)


@functools.lru_cache(4096)
def _typeset(tex: str) -> tuple[np.ndarray, np.ndarray]:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    try:
        path = TextPath((0, 0), f"${tex}$", prop=FontProperties(size=1, math_fontfamily="stix"), usetex=False)
    except ValueError:
        raise mp.InputError(f"Matplotlib cannot typeset {tex!r}. Keep each edge's term outside any braces.") from None
    points, codes = np.array(path.vertices) * [1, -1], np.array(path.codes)
    points[codes == CLOSE] = points[0]  # these are placeholders, which must not count toward its extent
    return points - [(points[:, 0].min() + points[:, 0].max()) / 2, -0.25], codes


def formula_width(tex: str, size: float) -> float:
    return float(np.ptp(_typeset(tex)[0][:, 0])) * size if tex else 0.0


def formula(tex: str, at: np.ndarray, size: float, colour: str = INK) -> Shape:
    """Mathematics as outlines, which look the same whatever fonts the reader has."""
    points, codes = _typeset(tex)
    return Shape(at + points * size, codes.tolist(), colour, role="formula")
