"""`run`: the whole schedule, compiled into one loop over a record."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, overload

import jax

from msgpass.batch import Batch, Traces, each_record
from msgpass.circuit import Circuit
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import Outcome
from msgpass.engine.program import Launch, launch
from msgpass.engine.recording import CLOCK, Selection
from msgpass.errors import Interrupted, unknown_name
from msgpass.records import Records
from msgpass.rules import frozen
from msgpass.rules.base import Rule
from msgpass.rules.flow import Flow
from msgpass.trace import Trace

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
) -> Trace | Traces:
    """Filter a record: the belief at each sample uses no later one, unless the rule has a `lookahead`.

    `data` maps unit names to records with samples down the rows. Samples are `dt` apart (1 by default), or lie at
    `times`. `rule` is `Flow()` by default. `record` names the units to keep, to save memory.
    """
    blueprint = Blueprint.of(circuit)

    def run_one(one: Mapping[str, Any], at: Any) -> Trace:
        return run_records(blueprint, Records(blueprint.takers, one, dt, at), rule, record)

    return each_record(data, times, run_one) if isinstance(data, Batch) else run_one(data, times)


def run_records(blueprint: Blueprint, records: Records, rule: Rule | None, record: Iterable[str] | None) -> Trace:
    rule = _DEFAULT_RULE if rule is None else rule
    kept = None if record is None else (record,) if isinstance(record, str) else tuple(record)
    for name in kept or ():
        if name not in blueprint.units:
            raise unknown_name("unit", name, blueprint.units)
    dt = records.clock.dt

    def sweep(started: Launch, group: str, count: int) -> Outcome:
        with jax.enable_x64(True):
            loop = started.program.loop(Selection(group, kept), steady=records.steady)
            return loop.run(started.constants, started.state, records.for_loop(), count)

    with jax.enable_x64(True):
        for careful in (False, True) if blueprint.has_shortcut else (True,):
            started = launch(blueprint, rule, dt, careful=careful)
            outcome = sweep(started, "beliefs", records.count)
            if outcome.faults is None:
                break
        if records.count and frozen.is_frozen(started.response, dt, records.count):
            # A nonlinear circuit may only have started where its prediction is flat.
            at_end = float(started.program.response()(started.constants, outcome.carry))
            if frozen.is_frozen(at_end, dt, records.count):
                frozen.object_to(max(at_end, started.response), dt, records.count, rule)

    def fetch(group: str) -> dict[str, Any]:
        with jax.enable_x64(True):  # a shortcut vouches only for the beliefs
            again = sweep(launch(blueprint, rule, dt, careful=True), group, outcome.done)
        if again.interrupted:
            raise KeyboardInterrupt
        if again.faults is not None:
            raise blueprint.failure(again.faults, again.done, records.times[again.done])
        return again.record

    fields = dict(outcome.record)
    trace = Trace(
        blueprint.descriptions if kept is None else {n: d for n, d in blueprint.descriptions.items() if n in fields},
        fields,
        free_energy=fields.pop(CLOCK)["free_energy"],
        times=records.times[: outcome.done],
        intervals=records.intervals[: outcome.done],
        method=repr(rule),
        notes=blueprint.plan.notes(fields),
        dates=records.clock.dates,
        later={group: functools.partial(fetch, group) for group in ("details", "std")},
    )
    if outcome.interrupted or outcome.faults is not None:
        done, faults = outcome.done, outcome.faults
        error = Interrupted() if faults is None else blueprint.failure(faults, done, records.times[done])
        error.trace = trace
        raise error
    return trace
