"""One or more diagrams on a page, ready to be shown or saved."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import msgpass as mp
from msgpass.storage.atomic import whole_file
from viz.diagram import Diagram
from viz.notation import printable
from viz.render import canvas, dot, scene, shapes, svg

FORMATS = (".svg", ".png", ".pdf", ".dot")
_MARGIN, _GUTTER = 14.0, 34.0


class Picture:
    """Rows of diagrams above one legend, from `draw` or `panels`. It displays itself in a notebook.

    Parameters
    ----------
    rows : sequence of sequences of Diagram
        The panels, from left to right in each row.
    title : str, optional
        A heading above them all.

    Examples
    --------
    >>> import graphs
    >>> import viz
    >>> picture = viz.draw(graphs.figure("8.7"), view="passes")
    >>> [diagram.title for diagram in picture.diagrams]
    ['Forward pass', 'Backward pass']
    """

    def __init__(self, rows: Sequence[Sequence[Diagram]], title: str = "") -> None:
        self.rows, self.title = [list(row) for row in rows], title

    @property
    def diagrams(self) -> list[Diagram]:
        return [diagram for row in self.rows for diagram in row]

    @functools.cached_property
    def scene(self) -> tuple[list[shapes.Mark], np.ndarray]:
        """The marks, and the width and height of the page."""
        marks: list[shapes.Mark] = []

        def add(more: list[shapes.Mark], left: float, top: float) -> np.ndarray:
            low, high = shapes.bounds(more)
            marks.extend(shapes.moved(more, np.array([left, top]) - low))
            return high - low + [left, top]

        top = _MARGIN
        if self.title:
            heading = shapes.text(printable(self.title), np.zeros(2), 15, bold=True)
            top = add([shapes.Mark("title", [heading])], _MARGIN, top)[1] + 16
        rows = [[scene.panel(diagram) for diagram in row] for row in self.rows]
        widths = [sum(np.ptp(shapes.bounds(panel)[:, 0]) + _GUTTER for panel in row) for row in rows]
        for row, width in zip(rows, widths):
            left = _MARGIN + (max(widths) - width) / 2
            for panel in row:
                left = add(panel, left, top)[0] + _GUTTER
            top = shapes.bounds(marks)[1, 1] + 0.6 * _GUTTER
        if legend := scene.legend(self.diagrams, max(shapes.bounds(marks)[1, 0] - _MARGIN, 300)):
            add(legend, _MARGIN, top - 6)
        return marks, shapes.bounds(marks)[1] + _MARGIN

    def svg(self) -> str:
        """The picture as SVG, with its formulas as outlines.

        Returns
        -------
        str
        """
        return svg.to_svg(*self.scene)

    def dot(self) -> str:
        """The picture as DOT, to restyle and lay out with Graphviz.

        Returns
        -------
        str
        """
        return dot.to_dot(self.diagrams)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path-like
            Its ending gives the format: .svg, .png, .pdf or .dot.

        Returns
        -------
        pathlib.Path
            The file written.

        Raises
        ------
        InputError
            For any other ending.
        """
        path = checked_path(path, FORMATS)
        form = path.suffix.lower()[1:]
        if form in ("png", "pdf"):
            return write(path, canvas.to_bytes(*self.scene, form))
        return write(path, (self.svg() if form == "svg" else self.dot()).encode())

    _repr_svg_ = svg

    def __repr__(self) -> str:
        nodes, links = (sum(len(getattr(d, part)) for d in self.diagrams) for part in ("nodes", "links"))
        return f"<Picture of {nodes} nodes and {links} links in {len(self.diagrams)} panel(s)>"


def panels(*rows: Picture | Sequence[Picture], title: str = "") -> Picture:
    """Several pictures as one.

    Parameters
    ----------
    *rows : Picture or sequence of Picture
        Each is a row: one picture, or a list of them from left to right.
    title : str, optional
        A heading above them all.

    Returns
    -------
    Picture

    Raises
    ------
    InputError
        If a row is empty, or holds anything but pictures.

    Examples
    --------
    >>> import graphs
    >>> import viz
    >>> circuit = graphs.figure("8.7")
    >>> viz.panels([viz.draw(circuit), viz.draw(circuit, view="bayes")])
    <Picture of 12 nodes and 24 links in 2 panel(s)>
    """
    grid = [[row] if isinstance(row, Picture) else row for row in rows]
    if not grid or not all(isinstance(r, Sequence) and r and all(isinstance(p, Picture) for p in r) for r in grid):
        raise mp.InputError("panels takes pictures from viz.draw, or lists of them: one argument for each row.")
    return Picture([[diagram for picture in row for diagram in picture.diagrams] for row in grid], title)


def checked_path(path: str | os.PathLike[str], endings: Sequence[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in endings:
        raise mp.InputError(f"Cannot write {os.path.basename(str(path))!r}: the name must end in {', '.join(endings)}.")
    return Path(path)


def write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as draft:
        draft.write_bytes(content)
    return path
