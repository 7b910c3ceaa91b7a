"""A model file and a table, joined as the options say."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import msgpass as mp
from msgpass.cli import cells
from msgpass.cli.model import load_model
from msgpass.cli.table import Column, read_columns
from msgpass.core.errors import InputError, UnknownNameError, listing, unknown_name
from msgpass.data import Times, Values


class Job:
    """Takes the values of `options.model`, `options.data` and, where a command has them, `options.rule`.

    Run it as `mp.run(job.circuit, job.data, job.dt, times=job.times, rule=job.rule)`.
    """

    def __init__(
        self,
        model: Path,
        data: Path,
        columns: Sequence[str] = (),
        time: str | None = None,
        dt: float | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        empty_rows: str | None = None,
        encoding: str | None = None,
        rule: str | None = None,
        gain: float | None = None,
        fit: Path | None = None,
    ) -> None:
        self.inputs = [model, data, *([fit] if fit else [])]
        self.circuit, own_rule = load_model(model)
        if fit is not None:
            self.circuit = _fitted(self.circuit, fit)
        self.rule, self.dt = _chosen_rule(own_rule, rule, gain), dt
        self._columns, self._time, self._layout = columns, time, (encoding, empty_rows)
        self._decimal, self._date_format = decimal, date_format
        self.data, self.times = self.read(data)

    def read(self, path: Path) -> tuple[dict[str, Values], Times]:
        """The records and the times in one table."""
        takers = {name: unit for name, unit in self.circuit.units.items() if unit.width}
        sources = _sources(takers, self._columns)
        wanted = [name for names in sources.values() for name in names]
        try:
            table = read_columns(path, wanted, self._time, *self._layout)
        except UnknownNameError as error:
            raise _with_advice(error, takers, self._columns) from None
        data = {
            unit: _record(unit, takers[unit], [table[name] for name in names], self._decimal)
            for unit, names in sources.items()
        }
        return data, None if self._time is None else cells.times(table[self._time], self._decimal, self._date_format)


def is_categorical(unit: mp.Unit) -> bool:
    return any(port.family == "categorical" for port in unit.outputs.values())


def _fitted(circuit: mp.Circuit, path: Path) -> mp.Circuit:
    fit = mp.load(path, circuit)
    if not isinstance(fit, mp.Fit):
        raise InputError(f"{path} holds a {type(fit).__name__}, not a fit. Write one with: msgpass fit --save")
    return fit.circuit


def _chosen_rule(own: mp.Rule, name: str | None, gain: float | None) -> mp.Rule:
    """The model file's rule keeps the settings that the options do not change."""
    kind = type(own) if name is None else getattr(mp, name.capitalize())
    rule = own if type(own) is kind else kind()
    if gain is None:
        return rule
    if kind not in (mp.Flow, mp.Euler):
        raise InputError(f"--gain is for flow and euler, not {kind.__name__}. Leave it out, or give --rule flow.")
    return kind(**rule.arguments() | {"gain": gain})


def _sources(takers: Mapping[str, mp.Unit], columns: Sequence[str]) -> dict[str, list[str]]:
    """The names of the columns that feed each unit."""
    if not columns:
        return {
            name: list(map(str, unit.labels or ())) if len(unit.labels or ()) == unit.width else [name]
            for name, unit in takers.items()
            if unit.required
        }
    sensors = [name for name, unit in takers.items() if unit.sensory]
    sources: dict[str, list[str]] = {}
    for column in columns:
        unit, equals, name = column.partition("=")
        if not equals or unit not in takers:
            if len(sensors) != 1:
                raise InputError(f"Say which unit takes {column!r}, as --column UNIT=NAME. Units: {listing(takers)}.")
            unit, name = sensors[0], column
        sources.setdefault(unit, []).append(name)
    return sources


def _with_advice(error: UnknownNameError, takers: Mapping[str, mp.Unit], columns: Sequence[str]) -> InputError:
    """An absent column may be owed to a misspelt unit, or to --column being left out."""
    for column in columns:
        unit, equals, _ = column.partition("=")
        if equals and unit not in takers and repr(column) in str(error).partition(" The ")[0]:
            return unknown_name("unit that takes data named", unit, takers)
    return error if columns else InputError(f"{error} Name the one to use with --column.")


def _record(name: str, unit: mp.Unit, columns: Sequence[Column], decimal: str | None) -> Values:
    if len(columns) != unit.width:
        raise InputError(
            f"Unit {name!r} has {unit.width} channel(s), but is given the column(s) "
            f"{listing(column.name for column in columns)}. Give one --column for each channel, in order."
        )
    if is_categorical(unit) and unit.width == 1:
        return cells.labels(columns[0], unit.labels or range(next(iter(unit.outputs.values())).shape[-1]))
    return np.column_stack([cells.numbers(column, decimal) for column in columns])
