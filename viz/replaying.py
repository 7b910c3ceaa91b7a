"""The replay page: one HTML file that shows every message of a run. It holds values, and computes no inference."""

from __future__ import annotations

import html
import json
import os
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

import msgpass as mp
from msgpass.core import Seed
from msgpass.core.errors import unknown_name
from msgpass.data import Record, Times
from msgpass.solvers.gaussian.layout import Layout
from viz.equations import equation
from viz.notation import as_text, printable
from viz.picture import Picture, checked_path, write
from viz.recording import NumberTable, Run
from viz.render import shapes, svg
from viz.views import signed
from viz.views.subject import Pieces, Subject

MOST_BYTES = 20_000_000
_BYTES_PER_NUMBER = 4 * 4 / 3  # in base 64
_TRIAL = 32  # samples after which the size of the page is foreseen
_VIEWS = {"circuit": signed.circuit, "laminar": signed.laminar}
# The field that is a unit's history, and others that its panel shows.
_HISTORIES, _FIELDS = ("mean", "error", "prediction"), ("mean", "error", "weighted_error", "prediction", "innovation")
_EXPLANATIONS = {
    "flow": "Learned values follow a damped flow, driven by the signed sum of their messages.",
    "newton": "Learned values take a Newton step on their prior and the messages that they have had so far.",
    "model": "Learned values do not follow the messages shown: they take a Newton step on their prior and the log "
    "likelihood, which a Kalman filter of the same error units gives.",
}


class Replay:
    """A replay page, from `replay`. It displays itself in a notebook.

    Parameters
    ----------
    page : str
        The whole page, which is kept as `html`.

    Examples
    --------
    >>> import graphs
    >>> import viz
    >>> weather = graphs.hmm([[0.9, 0.3], [0.1, 0.7]], [[0.8, 0.2], [0.2, 0.8]], states=["rain", "sun"])
    >>> page = viz.replay(weather, {"o": [0, 1]}, title="Weather")
    >>> "<title>Weather</title>" in page.html
    True
    """

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to a file.

        Parameters
        ----------
        path : str or path-like
            It ends in .html or .htm.

        Returns
        -------
        pathlib.Path
            The file written.

        Raises
        ------
        InputError
            For any other ending.
        """
        return write(checked_path(path, (".html", ".htm")), self.html.encode())

    def _repr_html_(self) -> str:
        frame = 'title="Replay" sandbox="allow-scripts" style="width:100%;height:820px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Replay page of {len(self.html.encode()) / 1e6:.2f} MB>"


def replay(
    circuit: mp.Circuit,
    data: Record | int,
    path: str | os.PathLike[str] | None = None,
    dt: float | None = None,
    *,
    times: Times = None,
    rule: mp.Rule | None = None,
    seed: Seed = None,
    samples: slice = slice(None),
    select: Pieces = None,
    fold: Pieces = None,
    view: str = "circuit",
    title: str = "Message passing",
) -> Replay:
    """Step a scheduler through the data, and keep its messages in a page that works offline.

    The page names the rule and the learner, and says what moves each belief under them. The whole circuit runs from the
    first sample, whatever `samples`, `select` and `fold` leave out.

    Parameters
    ----------
    circuit : Circuit
        What to run.
    data : mapping, DataFrame or int
        As for `mp.run`. For `mp.couple(circuit, world)`, the number of samples will do.
    path : str or path-like, optional
        A file to write, ending in .html.
    dt, times, rule : optional
        As for `mp.run`.
    seed : int, optional
        Fixes the noise of a coupled world.
    samples : slice, optional
        The samples that the page holds. By default all.
    select : int, str or iterable of those, optional
        Keep only these levels (by number), parts or units.
    fold : int, str or iterable of those, optional
        Draw each of these levels or parts as one node. "levels" and "parts" fold them all.
    view : {"circuit", "laminar"}
        The layout.
    title : str, optional
        The page's heading.

    Returns
    -------
    Replay

    Raises
    ------
    InputError
        If the page would pass 20 MB, or hold no sample or no message, and for anything that `mp.run` refuses.

    Examples
    --------
    >>> import graphs
    >>> import viz
    >>> weather = graphs.hmm([[0.9, 0.3], [0.1, 0.7]], [[0.8, 0.2], [0.2, 0.8]], states=["rain", "sun"])
    >>> viz.replay(weather, {"o": [0, 1]}, "run.html")
    <Replay page of 0.0... MB>
    """
    if path is not None:
        checked_path(path, (".html", ".htm"))
    if view not in _VIEWS:
        raise unknown_name("view for a replay named", view, _VIEWS)
    run = Run(circuit, data, dt, times, rule, seed)
    subject = Subject(run.circuit, select, fold)
    diagram = subject.finished(_VIEWS[view](subject))
    diagram.gaps = (diagram.gaps[0] + 24, diagram.gaps[1] + 12)  # room for values
    kept = range(len(run))[samples] if isinstance(samples, slice) else range(0)
    if not kept or kept.step < 0:
        raise mp.InputError(
            f"samples must be a slice that holds some of the {len(run)} samples, such as slice(0, 500)."
        )
    links = {edge: index for index, link in enumerate(diagram.links) for edge in link.edges}
    table = NumberTable()
    messages = _messages(run, kept, links, table)
    names = [node.key for node in diagram.nodes if node.key in subject.units]
    trace, rows = run.trace(list(dict.fromkeys([*names, *_measured(subject)]))), np.array(kept)
    formulas: dict[str, int] = {}
    units = {name: _unit(subject, name, trace, rows, table, formulas) for name in names}
    energy = table.add(trace.free_energy[rows])
    _refuse_large(len(table) * len(kept) * _BYTES_PER_NUMBER, len(kept))
    numbers, width = table.encoded()
    content = {
        "first": kept.start,
        "stride": kept.step,
        "times": [float(f"{time:.12g}") for time in trace.times[rows]],
        "width": width,
        "messages": messages,
        "nodes": [units.get(n.key, {"name": printable(n.caption), "kind": "folded"}) for n in diagram.nodes],
        "formulas": [_formula(tex) for tex in formulas],
        "energy": energy,
    }
    files = resources.files("viz") / "page"
    page = Template((files / "replay.html").read_text("utf-8")).substitute(
        title=html.escape(printable(title)),
        method=html.escape(trace.method),
        explanation=html.escape(_explanation(subject)),
        style=(files / "replay.css").read_text("utf-8"),
        script=(files / "replay.js").read_text("utf-8"),
        diagram=Picture([[diagram]]).svg(),
        content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        numbers=numbers,
    )
    _refuse_large(len(page.encode()), len(kept))
    result = Replay(page)
    if path is not None:
        result.save(path)
    return result


def _explanation(subject: Subject) -> str:
    """What moves each kind of belief that the circuit has."""
    units, sentences = subject.units, []
    if subject.rule and any(unit.inferred for unit in units.values()):
        sentences.append(subject.rule.explanation)
    if any(isinstance(unit, mp.Categorical) for unit in units.values()):
        sentences.append("Each categorical belief is the softmax of the sum of its log messages.")
    movers = {subject.moved_by(name) for name, unit in units.items() if unit.parameter_like}
    return " ".join(sentences + [sentence for mover, sentence in _EXPLANATIONS.items() if mover in movers])


def _measured(subject: Subject) -> list[str]:
    """The error units whose innovations a Kalman filter weighs, in the order of its gain's columns."""
    return Layout(dict(subject.units), subject.edges).measured if isinstance(subject.rule, mp.Kalman) else []


def _refuse_large(size: float, samples: int, share: float = 0.9) -> None:
    """`share` is the least part of the whole page that `size` may be, so that the slice advised does fit."""
    if size > MOST_BYTES:
        fitting = int(share * samples * MOST_BYTES / size)
        fewer = f"Keep fewer samples, with samples=slice(0, {fitting}), or" if fitting else "Keep"
        raise mp.InputError(
            f"The page would take {size / 1e6:.1f} MB or more, past the limit of {MOST_BYTES / 1e6:.0f} MB. {fewer} "
            "fewer units, with select=[...] or fold=[...] of level numbers, parts or units."
        )


def _messages(run: Run, kept: range, links: dict[int, int], table: NumberTable) -> list[dict[str, object]]:
    """What the page knows of each message of a sample: its ends, its link in the diagram, and its values."""
    rows: list[np.ndarray] = []
    for everything in run.messages(kept):
        sent = [message for message in everything if message.edge in links]
        if not sent:
            raise mp.InputError("No message passes between the units shown. Select more of them, or fold fewer.")
        rows.append(np.concatenate([message.value for message in sent], axis=None))
        if len(rows) == _TRIAL:
            (trial := NumberTable()).add(np.array(rows))
            _refuse_large(len(trial) * len(kept) * _BYTES_PER_NUMBER, len(kept), share=0.35)
    series = np.split(np.array(rows, float), np.cumsum([message.value.size for message in sent])[:-1], axis=1)
    return [
        {
            "source": printable(message.source),
            "target": printable(message.target),
            "sign": message.sign,
            "pass": message.pass_name,
            "edge": message.edge,
            "link": links[message.edge],
            "value": table.add(values.reshape(len(rows), *message.value.shape)),
        }
        for message, values in zip(sent, series)
    ]


def _unit(
    subject: Subject, name: str, trace: mp.Trace, rows: np.ndarray, table: NumberTable, formulas: dict[str, int]
) -> dict[str, object]:
    unit, known = subject.units[name], trace.fields(name)
    history = next((field for field in _HISTORIES if field in known), known[0] if known else None)
    shown = [field for field in known if field == history or (field in _FIELDS and unit.role != "source")]
    fields = {field: trace.get(name, field) for field in shown}
    if "correction" in known:  # the Kalman filter's own update
        fields["predicted"] = trace.get(name, "predicted")
        fields["correction = K · innovation"] = trace.get(name, "correction")
        fields["K"] = trace.get(name, "gain")
        fields |= {f"innovation of {printable(error)}": trace.get(error, "innovation") for error in _measured(subject)}
    return {
        "name": printable(name),
        "kind": printable(unit.kind),
        "labels": [printable(label) for label in unit.labels or ()],
        "history": history,
        "fields": {field: table.add(series[rows]) for field, series in fields.items()},
        "terms": [
            {"formula": formulas.setdefault(term.tex, len(formulas)), "edge": term.edge, "colour": term.colour}
            for term in equation(subject, name)
        ],
    }


def _formula(tex: str) -> str:
    size = np.array([shapes.formula_width(tex, 19) + 5, 34])
    mark = shapes.Mark("typeset", [shapes.formula(tex, size / 2, 19, "currentColor")], as_text(tex))
    return svg.to_svg([mark], size)
