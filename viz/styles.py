"""How each sort of node and link looks. Shapes, ends and dashes carry the meaning; colour only repeats it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import msgpass as mp

INK, GREY, FAINT, PAPER = "#1f2933", "#5f6b76", "#cdd3d9", "#ffffff"
BLUE, VERMILION, GREEN, RED = "#0060a8", "#d55e00", "#007a59", "#c81e1e"
# After Okabe and Ito's palette for colour-blind readers, darkened where a colour has to be read as text.
SERIES = (BLUE, VERMILION, GREEN, "#a8487f", "#9a6a00", "#2b8fc4", INK)
BANDS = ("#f3f5f7", "#e9edf1")
DASHED, DOTTED = (5.0, 3.0), (1.5, 2.5)

ROUND, SQUARE, DIAMOND = 2.0, 7.0, 1.45  # exponents p of the outline |x/a|^p + |y/b|^p = 1


class NodeStyle(NamedTuple):
    meaning: str  # its entry in the legend
    fill: str
    stroke: str = INK
    shape: float = ROUND
    radius: float = 27.0
    dash: tuple[float, ...] = ()
    ink: str = INK

    def faded(self) -> NodeStyle:
        return self._replace(meaning="", fill=PAPER, stroke=FAINT, ink="#9aa4ad")


class LinkStyle(NamedTuple):
    meaning: str
    colour: str
    end: Literal["arrow", "dot", "none"] = "arrow"
    dash: tuple[float, ...] = ()
    width: float = 1.3


STATE = NodeStyle("state unit", "#e6f1fb", BLUE)
ERROR = NodeStyle("error unit", "#b5e2cf", GREEN, SQUARE, 25.0)
FACTOR = ERROR._replace(meaning="factor")
SENSE = NodeStyle("observation", "#b9c1c9")
KNOWN = NodeStyle("known input", "#eceff2", GREY, DIAMOND, 29.0)
LEARNED = NodeStyle("learned value", "#fdf3cf", "#9a6a00", dash=DASHED)
ACTION = NodeStyle("action", "#f4cfe2", "#a8487f", 3.0, 25.0)
WORLD = NodeStyle("world", "#3d4852", INK, 4.0, 31.0, ink=PAPER)
FOLDED = NodeStyle("folded units", PAPER, INK, 12.0, 32.0, DOTTED)
VARIABLE = NodeStyle("hidden variable", PAPER)
DENSITY = NodeStyle("factor", INK, INK, 12.0, 19.0, ink=PAPER)
STEP = NodeStyle("step", PAPER, GREY, 12.0, 17.0)

EXCITES = LinkStyle("excitatory (+)", BLUE)
INHIBITS = LinkStyle("inhibitory (−)", VERMILION, "dot")
DEPENDS = LinkStyle("depends on", INK)
JOINS = LinkStyle("", INK, "none")

_BY_KIND = {"action": ACTION, "world": WORLD}


def of_unit(unit: mp.Unit) -> NodeStyle:
    if isinstance(unit, mp.Error):
        return ERROR
    if unit.kind in _BY_KIND:
        return _BY_KIND[unit.kind]
    if unit.role == "source":
        return SENSE if unit.sensory else KNOWN
    return FACTOR if unit.role == "factor" else LEARNED if unit.parameter_like else STATE


def of_sign(sign: int) -> LinkStyle:
    return EXCITES if sign > 0 else INHIBITS
