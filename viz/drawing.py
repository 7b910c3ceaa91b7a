"""`draw`: any view of any circuit."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgpass as mp
from msgpass.errors import unknown_name
from viz.diagram import Diagram
from viz.picture import FORMATS, Picture, checked_path
from viz.views import signed
from viz.views.subject import Subject

VIEWS: dict[str, Callable[..., Diagram | list[Diagram]]] = {
    "circuit": signed.circuit,
}


def draw(
    circuit: mp.Circuit,
    path: str | os.PathLike[str] | None = None,
    view: str = "circuit",
    *,
    select: Any = None,
    fold: Any = None,
    title: str | None = None,
    **options: Any,
) -> Picture:
    """Draw one of `viz.VIEWS`, and write it to `path` (.svg, .png, .pdf or .dot) if that is given.

    `select` keeps only some levels (by number), parts or units. `fold` draws each of some levels or parts as one
    node; "levels" and "parts" fold them all. Other options belong to the view, such as `unit` for "inputs".
    """
    if path is not None:
        checked_path(path, FORMATS)
    if view not in VIEWS:
        raise unknown_name("view", view, VIEWS)
    known = list(inspect.signature(VIEWS[view]).parameters)[1:]
    if strays := [name for name in options if name not in known]:
        raise unknown_name(f"option of the view {view!r} named", strays[0], [*known, "select", "fold", "title"])
    subject = Subject(circuit, select, fold)
    made = VIEWS[view](subject, **options)
    if isinstance(made, Diagram):
        picture = Picture([[subject.finished(made if title is None else replace(made, title=title))]])
    else:
        diagrams = [subject.finished(diagram) for diagram in made]
        across = 2 if len(diagrams) != 3 else 3
        picture = Picture([diagrams[i : i + across] for i in range(0, len(diagrams), across)], title or "")
    if path is not None:
        picture.save(path)
    return picture
