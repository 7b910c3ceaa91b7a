"""What a view says should be drawn, before anything has a position."""

from dataclasses import dataclass, field
from typing import NamedTuple

from viz.styles import INK, LinkStyle, NodeStyle


class Node(NamedTuple):
    key: str
    style: NodeStyle
    symbol: str  # TeX
    caption: str  # plain text
    column: float  # its place along the hierarchy
    row: float | None = None  # its place across it; None leaves that to the layout
    units: tuple[str, ...] = ()  # the units that it stands for
    band: str = ""  # the title of the shaded band behind it
    lane: str = ""  # the title of its row


class Link(NamedTuple):
    source: str
    target: str
    style: LinkStyle
    edges: tuple[int, ...] = ()  # the places in `circuit.edges()` of the edges that it stands for
    label: str = ""  # TeX

    @property
    def sign(self) -> int:
        return {"arrow": +1, "dot": -1, "none": 0}[self.style.end]


class Phrase(NamedTuple):
    """A piece of an equation, with the edge that it comes from."""

    tex: str
    edge: int | None = None
    colour: str = INK
    caption: str = ""


@dataclass
class Diagram:
    """One panel. Columns run left to right, or from the bottom up where it is `upright`."""

    nodes: list[Node]
    links: list[Link]
    title: str = ""
    equation: list[Phrase] = field(default_factory=list)
    upright: bool = False
    gaps: tuple[float, float] = (62.0, 46.0)  # between columns, and between rows
    spacing: float = 10.5  # between links that join the same two nodes
    scale: float | None = None  # with a scale, columns and rows are plain coordinates
