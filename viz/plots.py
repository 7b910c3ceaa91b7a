"""Plots of a trace. Each draws on the matplotlib axes that it is given, or on new ones, and returns them."""

from __future__ import annotations

import io
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import listing, unknown_name
from msgpass.core.unit import Description
from viz import styles
from viz.notation import printable
from viz.picture import checked_path, write

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Names = str | Iterable[str] | None
Series = ArrayLike | Mapping[str, ArrayLike] | None  # one record, or records by unit name
_MOST_LINES, _MOST_NAMED, _MOST_PANELS = 400, 12, 24
_DASHES = ("-", "--", "-.", ":")
_LEARNED = ("parameter", "precision")


def plot_beliefs(
    trace: mp.Trace,
    units: Names = None,
    ax: Axes | None = None,
    *,
    data: Series = None,
    truth: Series = None,
    order: int = 0,
    interval: float | None = 0.9,
) -> Axes:
    """Plot means with their credible intervals; for a categorical unit, a heat map.

    An error unit shows its prediction, and an observation its samples.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    units : str or iterable of str, optional
        By default, every continuous state unit, or else the first categorical one.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    data, truth : array_like or mapping of str to array_like, optional
        A record, or records by unit name, drawn as points and as a dashed line.
    order : int, default 0
        The order of motion: 1 for velocities.
    interval : float or None, default 0.9
        The probability inside each shaded band; None for no bands.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit to plot, or there would be more than 400 lines.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import msgpass as mp
    >>> import viz
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("v", mp.Cause())
    >>> _ = circuit.add("e_y", mp.Error("y", "v"))
    >>> _ = circuit.add("e_v", mp.Error("v", 0.0))
    >>> trace = mp.run(circuit, {"y": [2.0, 4.0]})
    >>> viz.plot_beliefs(trace, "v", Figure().subplots()).lines[0].get_ydata().round(3)
    array([1., 2.])
    """
    states = [name for name in _beliefs(trace) if trace.units[name].kind not in (*_LEARNED, "action")]
    names = _chosen(trace, units, [name for name in states if not _is_categorical(trace, name)] or states[:1], "state")
    if len(names) == 1 and _is_categorical(trace, names[0]):
        return plot_probabilities(trace, names[0], ax, truth=_records(truth, names).get(names[0]))
    ax = _lines(trace, names, "mean", ax, order, interval)
    for name, record in _records(data, None if isinstance(data, Mapping) else [""]).items():
        values = _over_time(trace, record, "data")
        ax.plot(trace.times, values, ".", color=styles.GREY, markersize=3, zorder=1)[0].set_label(_text(name or "data"))
    _truth(trace, ax, truth, names)
    return _finished(ax, "belief" if len(names) > 1 else names[0] + "′" * order)


def plot_errors(
    trace: mp.Trace, units: Names = None, ax: Axes | None = None, *, weighted: bool = False, order: int = 0
) -> Axes:
    """Plot prediction errors, as each forward pass found them.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    units : str or iterable of str, optional
        By default, every error unit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    weighted : bool, default False
        Plot ξ = Πε in place of ε.
    order : int, default 0
        The order of motion: 1 for velocities.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit to plot, or there would be more than 400 lines.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import msgpass as mp
    >>> import viz
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("v", mp.Cause())
    >>> _ = circuit.add("e_y", mp.Error("y", "v"))
    >>> _ = circuit.add("e_v", mp.Error("v", 0.0))
    >>> trace = mp.run(circuit, {"y": [2.0, 4.0]})
    >>> viz.plot_errors(trace, "e_y", Figure().subplots()).lines[0].get_ydata().round(3)
    array([2., 3.])
    """
    names = _chosen(trace, units, [name for name in _units(trace) if "error" in trace.fields(name)], "error")
    ax = _lines(trace, names, "weighted_error" if weighted else "error", ax, order, None)
    ax.axhline(0, color=styles.FAINT, linewidth=0.8, zorder=0)
    return _finished(ax, "weighted error ξ" if weighted else "error ε")


def plot_free_energy(trace: mp.Trace, units: Names = None, ax: Axes | None = None, *, by_unit: bool = True) -> Axes:
    """Plot the free energy, and each unit's term of it.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    units : str or iterable of str, optional
        By default, every unit that has a term.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    by_unit : bool, default True
        False plots only the total.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit to plot, or there would be more than 400 lines.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import graphs
    >>> import msgpass as mp
    >>> import viz
    >>> weather = graphs.hmm([[0.9, 0.3], [0.1, 0.7]], [[0.8, 0.2], [0.2, 0.8]], states=["rain", "sun"])
    >>> trace = mp.run(weather, {"o": [0, 1]})
    >>> viz.plot_free_energy(trace, ax=Figure().subplots()).lines[0].get_ydata().round(3)
    array([0.511, 1.171])
    """
    names = _chosen(trace, units, list(_units(trace)), "recorded")
    names = names if by_unit else []
    if units is None:
        names = [name for name in names if {"accuracy", "complexity"} & set(trace.fields(name))]
    _refuse_many(len(names))
    ax = _axes(ax)
    ax.plot(trace.times, trace.free_energy, color=styles.INK, linewidth=1.8, label="total")
    for index, name in enumerate(names):
        ax.plot(trace.times, trace.free_energy_of(name), label=_text(name), linewidth=1, **_look(index))
    return _finished(ax, "free energy (nats)")


def plot_learning(
    trace: mp.Trace, units: Names = None, ax: Axes | None = None, *, truth: Series = None, interval: float | None = 0.9
) -> Axes:
    """Plot learned parameters and log precisions over time.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    units : str or iterable of str, optional
        By default, every learned unit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    truth : array_like or mapping of str to array_like, optional
        The true values by unit name: each a constant, or a record.
    interval : float or None, default 0.9
        The probability inside each shaded band; None for no bands.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit to plot, or there would be more than 400 lines.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import msgpass as mp
    >>> import viz
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("k", mp.Parameter(mp.Normal(0.0, std=1.0)))
    >>> _ = circuit.add("e_y", mp.Error("y", "k"))
    >>> trace = mp.run(circuit, {"y": [3.0, 3.0]}, rule=mp.Flow(learning="local"))
    >>> viz.plot_learning(trace, ax=Figure().subplots()).lines[0].get_ydata().round(3)
    array([1.5, 2. ])
    """
    names = _chosen(trace, units, [name for name, unit in _units(trace).items() if unit.kind in _LEARNED], "learned")
    ax = _lines(trace, names, "mean", ax, 0, interval)
    constant = {}
    for name, value in _records(truth, names).items():
        value = checks.floats(value, "truth")
        constant[name] = np.tile(value.ravel(), (len(trace), 1)) if value.size == trace.mean(name)[:1].size else value
    _truth(trace, ax, constant, names)
    return _finished(ax, "learned value" if len(names) > 1 else names[0])


def plot_action(trace: mp.Trace, units: Names = None, ax: Axes | None = None) -> Axes:
    """Plot action, which is held from each sample to the next.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    units : str or iterable of str, optional
        By default, every action unit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit to plot, or there would be more than 400 lines.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import msgpass as mp
    >>> import viz
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("e_y", mp.Error("y", 2.0))
    >>> _ = circuit.add("a", mp.Action(gain=0.5))
    >>> trace = mp.run(circuit, {"y": [0.0, 1.0]}, rule=mp.Euler())
    >>> viz.plot_action(trace, ax=Figure().subplots()).lines[0].get_ydata()
    array([1. , 1.5])
    """
    names = _chosen(trace, units, [name for name, unit in _units(trace).items() if unit.kind == "action"], "action")
    return _finished(_lines(trace, names, "mean", ax, 0, None, drawstyle="steps-post"), "action")


def plot_probabilities(
    trace: mp.Trace, unit: str | None = None, ax: Axes | None = None, *, truth: Iterable[Hashable] | None = None
) -> Axes:
    """Plot a categorical belief or outcome as a heat map.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    unit : str, optional
        By default, the first categorical state.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    truth : iterable, optional
        The true value at each sample, as a label or a number, drawn as dots.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If there is no such unit, or `truth` holds an unknown value or has the wrong length.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import graphs
    >>> import msgpass as mp
    >>> import viz
    >>> weather = graphs.hmm([[0.9, 0.3], [0.1, 0.7]], [[0.8, 0.2], [0.2, 0.8]], states=["rain", "sun"])
    >>> trace = mp.run(weather, {"o": [0, 1]})
    >>> [label.get_text() for label in viz.plot_probabilities(trace, ax=Figure().subplots()).get_yticklabels()]
    ['rain', 'sun']
    """
    found = [name for name in _beliefs(trace) if _is_categorical(trace, name)]
    name = _chosen(trace, unit, found, "categorical")[0]
    values = trace.mean(name).reshape(len(trace), -1)
    labels = list(trace.units[name].labels or range(values.shape[1]))
    ax = _axes(ax)
    half = np.diff(trace.times) / 2 if len(trace) > 1 else np.array([0.5])
    seams = np.concatenate([trace.times[:1] - half[0], trace.times[:-1] + half[: len(trace) - 1]])
    seams = np.append(seams, trace.times[-1] + half[-1])
    rows = np.arange(len(labels) + 1) - 0.5
    mesh = ax.pcolormesh(seams, rows, values.T, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    ax.figure.colorbar(mesh, cax=ax.inset_axes((1.015, 0, 0.02, 1)), label="probability")
    ax.set_ylim(rows[-1], rows[0])
    if len(labels) <= 2 * _MOST_NAMED:
        ax.set_yticks(range(len(labels)), [_text(label) for label in labels])
    if truth is not None:
        places = {i: i for i in range(len(labels))} | {label: i for i, label in enumerate(labels)}
        if strays := [value for value in truth if value not in places]:
            raise unknown_name(f"value of {name!r} named", strays[0], labels)
        dots = _over_time(trace, [places[value] for value in truth], "truth")
        ax.plot(trace.times, dots, "o", color=styles.VERMILION, markersize=3.5, markeredgecolor="white", mew=0.4)
    ax.set(xlabel="time", ylabel=_text(name))
    return ax


def plot_trace(trace: mp.Trace, path: str | os.PathLike[str], *, units: Names = None, truth: Series = None) -> Path:
    """Write one figure, with a panel for each observation and belief, and the free energy.

    Parameters
    ----------
    trace : Trace
        The result of a run, or of a solver.
    path : str or path-like
        The file: .png, .svg or .pdf.
    units : str or iterable of str, optional
        By default, the first 24 observations and beliefs.
    truth : mapping of str to array_like, optional
        True records by unit name.

    Returns
    -------
    pathlib.Path
        The file written.

    Raises
    ------
    InputError
        If more than 24 units are named, or the file's ending is unknown.

    Examples
    --------
    >>> import graphs
    >>> import msgpass as mp
    >>> import viz
    >>> weather = graphs.hmm([[0.9, 0.3], [0.1, 0.7]], [[0.8, 0.2], [0.2, 0.8]], states=["rain", "sun"])
    >>> trace = mp.run(weather, {"o": [0, 1]})
    >>> viz.plot_trace(trace, "weather.png").name
    'weather.png'
    """
    from matplotlib.figure import Figure

    path = checked_path(path, (".png", ".svg", ".pdf"))
    beliefs = _beliefs(trace)
    senses = [name for name, unit in _units(trace).items() if unit.kind in ("observation", "outcome", "world")]
    everything = [name for name in senses if "mean" in trace.fields(name)] + beliefs
    names = _chosen(trace, units, everything[:_MOST_PANELS], "belief")
    if len(names) > _MOST_PANELS:
        raise mp.InputError(f"A figure holds at most {_MOST_PANELS} units, not {len(names)}. Choose fewer.")
    figure = Figure(figsize=(9, 0.5 + 1.7 * (len(names) + 1)), layout="constrained")
    *panels, last = figure.subplots(len(names) + 1, sharex=True)
    for name, ax in zip(names, panels):
        if trace.mean(name)[0].size > _MOST_LINES and not _is_categorical(trace, name):
            ax.pcolormesh(trace.times, range(trace.mean(name)[0].size), _flat(trace.mean(name)).T, rasterized=True)
            ax.set_ylabel(_text(name))
        else:
            plot_beliefs(trace, name, ax, truth=truth)
        ax.set_xlabel("")
    plot_free_energy(trace, ax=last, by_unit=False)
    if units is None and len(everything) > len(names):
        figure.suptitle(f"The first {len(names)} of {len(everything)} units")
    figure.align_ylabels()
    figure.savefig(buffer := io.BytesIO(), format=path.suffix.lower()[1:], dpi=130)
    return write(path, buffer.getvalue())


def _units(trace: mp.Trace) -> dict[str, Description]:
    if not isinstance(trace, mp.Trace):
        raise mp.InputError(f"Expected a Trace, not {type(trace).__name__}. From a batch, plot one record's trace.")
    return trace.units


def _beliefs(trace: mp.Trace) -> list[str]:
    return [name for name, unit in _units(trace).items() if unit.role == "belief" and "mean" in trace.fields(name)]


def _is_categorical(trace: mp.Trace, name: str) -> bool:
    return trace.units[name].kind in ("categorical", "outcome", "control")


def _chosen(trace: mp.Trace, units: Names, default: Sequence[str], what: str) -> list[str]:
    if not len(trace):
        raise mp.InputError("The trace has no samples to plot.")
    names = list(default if units is None else [units] if isinstance(units, str) else units)
    if not names:
        raise mp.InputError(f"There is no {what} unit to plot. The trace holds {listing(trace.units)}.")
    for name in names:
        if name not in trace.units:
            raise unknown_name("recorded unit", name, trace.units)
    return names


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, 3), layout="constrained")[1]


def _text(name: object) -> str:
    """A name that matplotlib reads neither as mathematics nor, for a leading underscore, as a hidden entry."""
    shown = printable(name, 60).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def _look(index: int) -> dict[str, Any]:
    return {"color": styles.SERIES[index % 6], "linestyle": _DASHES[index % len(_DASHES)]}


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _refuse_many(lines: int) -> None:
    if lines > _MOST_LINES:
        raise mp.InputError(f"The plot would have {lines} lines, past the limit of {_MOST_LINES}. Name fewer units.")


def _lines(
    trace: mp.Trace, names: Sequence[str], field: str, ax: Axes | None, order: int, interval: float | None, **look: Any
) -> Axes:
    if interval is not None and not 0 < interval < 1:
        raise mp.InputError(f"interval is a probability between 0 and 1, such as 0.9, or None; not {interval!r}.")
    fields = {name: "prediction" if field == "mean" and trace.units[name].role == "factor" else field for name in names}
    series = {name: _flat(trace.get(name, fields[name], order)) for name in names}
    _refuse_many(sum(values.shape[1] for values in series.values()))
    ax, count = _axes(ax), 0
    for name, values in series.items():
        unit = trace.units[name]
        labels = unit.labels or range(values.shape[1])
        spread = _spread(trace, name, order) if interval and unit.role == "belief" else None
        for index, (label, column) in enumerate(zip(labels, values.T)):
            style: dict[str, Any] = _look(count) | look | {"linewidth": 1.3}
            if unit.kind == "observation":
                style |= {"linestyle": "none", "marker": ".x+1"[index % 4], "markersize": 3}
            ax.plot(trace.times, column, label=_text(name if values.shape[1] == 1 else f"{name}[{label}]"), **style)
            if interval and spread is not None:
                reach = NormalDist().inv_cdf((1 + interval) / 2) * spread[:, index]
                reach = np.where(np.isfinite(reach), reach, np.nan)
                ax.fill_between(trace.times, column - reach, column + reach, color=style["color"], alpha=0.18, lw=0)
            count += 1
    return ax


def _spread(trace: mp.Trace, name: str, order: int) -> np.ndarray | None:
    try:
        return _flat(trace.std(name, order))
    except mp.UnknownNameError:  # this kind of unit has no standard deviation
        return None


def _records(given: Series, names: Sequence[str] | None) -> dict[str, Any]:
    """A dict of records, cut down to some names; a plain record belongs to the first."""
    if isinstance(given, Mapping):
        return {name: record for name, record in given.items() if names is None or name in names}
    return {} if given is None or not names else {names[0]: given}


def _over_time(trace: mp.Trace, record: object, what: str) -> np.ndarray:
    values = checks.floats(record, what)
    if values.ndim == 0 or len(values) != len(trace):
        raise mp.InputError(f"{what} has shape {values.shape}, but needs a row for each of {len(trace)} samples.")
    return _flat(values)


def _truth(trace: mp.Trace, ax: Axes, truth: Series, names: Sequence[str]) -> None:
    for index, record in enumerate(_records(truth, names).values()):
        lines = ax.plot(trace.times, _over_time(trace, record, "truth"), color=styles.INK, dashes=(2, 2), linewidth=0.9)
        if index == 0:
            lines[0].set_label("truth")


def _finished(ax: Axes, label: str) -> Axes:
    ax.set(xlabel="time", ylabel=_text(label))
    ax.spines[["top", "right"]].set_visible(False)
    if 1 < len(ax.get_legend_handles_labels()[1]) <= _MOST_NAMED:
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    return ax
