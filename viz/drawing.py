"""`draw`: any view of any circuit."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgpass as mp
from msgpass.core.errors import unknown_name
from viz.diagram import Diagram
from viz.picture import FORMATS, Picture, checked_path
from viz.views import flow, inside, model, signed, unrolled
from viz.views.subject import Subject

_MOST_IN_PREVIEW = 60  # nodes
_LARGEST_PREVIEWED = 3000  # units; a notebook should not wait on more

VIEWS: dict[str, Callable[..., Diagram | list[Diagram]]] = {
    "circuit": signed.circuit,
    "bayes": model.bayes,
    "bayes-orders": model.bayes_orders,
    "factor": model.factor,
    "units": flow.units,
    "inputs": signed.inputs,
    "orders": unrolled.orders,
    "components": unrolled.components,
    "blanket": flow.blanket,
    "passes": signed.passes,
    "level": inside.level,
    "laminar": signed.laminar,
    "transitions": model.transitions,
    "chain": model.chain,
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
        picture = Picture([diagrams[i : i + 2] for i in range(0, len(diagrams), 2)], title or "")
    if path is not None:
        picture.save(path)
    return picture


def preview(circuit: mp.Circuit) -> str | None:
    """The SVG that a notebook shows for a circuit, folded as far as it needs; None if nothing would be legible."""
    for fold in (None, "parts", "levels") if 0 < len(circuit) <= _LARGEST_PREVIEWED else ():
        subject = Subject(circuit, fold=fold)
        if len({subject.folds.get(name, name) for name in circuit}) <= _MOST_IN_PREVIEW:
            return draw(circuit, fold=fold).svg()
    return None
