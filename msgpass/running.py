"""`run`: the whole schedule, compiled into one loop over a record."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, overload

import jax
import numpy as np

from msgpass.batch import Batch, Traces, each_record
from msgpass.circuit import Circuit
from msgpass.dates import Dates
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import POSITION, Outcome
from msgpass.engine.program import Launch, launch
from msgpass.engine.recording import CLOCK, Selection
from msgpass.errors import Interrupted, StoppedError, unknown_name
from msgpass.instability import Watch
from msgpass.joined import join
from msgpass.records import Records, Streams
from msgpass.rules.base import Rule
from msgpass.rules.flow import Flow
from msgpass.trace import Trace
from msgpass.unit import NOT_FINITE

_DEFAULT_RULE = Flow()


@overload
def run(circuit: Circuit, data: Batch, dt: float | None = None, **options: Any) -> Traces: ...
@overload
def run(circuit: Circuit, data: Mapping[str, Any], dt: float | None = None, **options: Any) -> Trace: ...
def run(  # type: ignore[misc]
    circuit: Circuit,
    data: Mapping[str, Any] | Batch,
    dt: float | None = None,
    *,
    times: Any = None,
    rule: Rule | None = None,
    record: Iterable[str] | None = None,
    all_fields: bool = False,
) -> Trace | Traces:
    """Filter a record: the belief at each sample uses no later one, unless the rule has a `lookahead`.

    `data` maps unit names to records with samples down the rows. Samples are `dt` apart (1 by default), or lie at
    `times`. `rule` is `Flow()` by default. `record` names the units to keep, to save memory. Standard deviations
    and errors take one more run each when they are first read, unless `all_fields` has this run record them too.
    """
    blueprint, rule = Blueprint.of(circuit), _DEFAULT_RULE if rule is None else rule
    kept = None if record is None else (record,) if isinstance(record, str) else tuple(record)
    for name in kept or ():
        if name not in blueprint.units:
            raise unknown_name("unit", name, blueprint.units)
    selection = Selection("all" if all_fields else "beliefs", kept)

    def run_one(one: Mapping[str, Any], at: Any) -> Trace:
        records = Records(blueprint.takers, one, dt, at)
        return _Run(blueprint, records, rule, selection).trace(records.clock.dates)

    if not isinstance(data, Batch):
        return run_one(data, times)

    def later(record: Streams, group: str) -> dict[str, Any]:
        return _Run(blueprint, record, rule, selection).later(group, record.count)

    if joined := join(blueprint.takers, data, dt, times):
        together = _Run(blueprint, joined, rule, selection)
        if not together.needs_records_apart() and (traces := joined.traces(together.trace, later)):
            return traces
    return each_record(data, times, run_one)


class _Run:
    def __init__(self, blueprint: Blueprint, data: Streams, rule: Rule, selection: Selection) -> None:
        self._blueprint, self._data, self._rule, self._selection = blueprint, data, rule, selection
        # A shortcut vouches only for the beliefs.
        self._tries = (False, True) if blueprint.has_shortcut and selection.group == "beliefs" else (True,)

    @jax.enable_x64(True)
    def needs_records_apart(self) -> bool:
        """A window must not reach into the next record."""
        return bool(np.isnan(self._data.dt) or self._launch(self._tries[0]).program.lookahead)

    @jax.enable_x64(True)
    def trace(self, dates: Dates | None = None) -> Trace:
        blueprint, data, (group, kept, _) = self._blueprint, self._data, self._selection
        for careful in self._tries:
            started = self._launch(careful)
            outcome = self._sweep(started, group, data.count)
            if outcome.faults is None:
                break
        if outcome.faults is not None and outcome.faults.max() == NOT_FINITE:
            explained = self._sweep(started, group, outcome.done + 1, explaining=True)
            outcome = outcome if explained.faults is None else explained
        fields, done, error = dict(outcome.record), outcome.done, self._failure(started, outcome)
        if started.advice and not outcome.interrupted:
            watch, bounds = Watch(blueprint, started, data.dt), getattr(data, "bounds", None)
            if unstable := watch.in_record(data, bounds, fields[CLOCK]["free_energy"], self._selection):
                error, done = unstable, unstable.sample or 0
                fields = {name: {key: rows[:done] for key, rows in unit.items()} for name, unit in fields.items()}
        free_energy, described = fields.pop(CLOCK)["free_energy"], blueprint.descriptions
        trace = Trace(
            described if kept is None else {name: unit for name, unit in described.items() if name in fields},
            fields,
            free_energy=free_energy,
            times=data.times[:done],
            intervals=data.intervals[:done],
            method=repr(started.rule),
            notes=blueprint.plan.notes(fields),
            dates=dates,
            later={rest: functools.partial(self.later, rest, done) for rest in ("details", "std") if group != "all"},
        )
        if error:
            error.trace = trace
            raise error
        return trace

    @jax.enable_x64(True)
    def later(self, group: str, count: int) -> dict[str, Any]:
        outcome = self._sweep(started := self._launch(careful=True), group, count)
        if error := self._failure(started, outcome):
            raise error
        return outcome.record

    def _launch(self, careful: bool) -> Launch:
        return launch(self._blueprint, self._rule, self._data.dt, careful=careful)

    def _sweep(self, started: Launch, group: str, count: int, *, explaining: bool = False) -> Outcome:
        data, streams = self._data, self._data.for_loop()
        loop = started.program.loop(
            self._selection._replace(group=group),
            steady=data.steady,
            restarts=POSITION in streams,
            explaining=explaining,
            settles=isinstance(data, Records) and data.steady and started.rule.may_settle(data.given),
        )
        return loop.run(started.constants, started.state, streams, count)

    def _failure(self, started: Launch, outcome: Outcome) -> StoppedError | Interrupted | None:
        if outcome.faults is not None:
            return self._blueprint.failure(outcome.faults, outcome.done, self._data.times[outcome.done], started.advice)
        return Interrupted() if outcome.interrupted else None
