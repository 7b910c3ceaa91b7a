"""`run`: the whole schedule, compiled into one loop over a record."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import Interrupted, StoppedError
from msgpass.data.joined import Joined
from msgpass.data.records import CLOCK, Records, Streams
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import LoopResult
from msgpass.engine.recording import Selection
from msgpass.engine.rule import Rule
from msgpass.engine.runner import Launch, run_record
from msgpass.results.trace import Recorded, Trace
from msgpass.results.traces import Inference
from msgpass.rules.flow import Flow
from msgpass.rules.instability import Watch

_DEFAULT_RULE = Flow()


def rule_for(circuit: Circuit, given: Rule | None) -> Any:
    """The call's rule, or else the circuit's, or else `Flow()`."""
    return (circuit.rule or _DEFAULT_RULE) if given is None else given


def run(
    circuit: Circuit,
    data: Any,
    dt: float | None = None,
    *,
    times: Any = None,
    rule: Rule | None = None,
    record: Iterable[str] | None = None,
    all_fields: bool = False,
) -> Any:
    """Filter a record: the belief at each sample uses no later one, unless the rule has a `lookahead`.

    `data` maps unit names to records with samples down the rows. Samples are `dt` apart (1 by default), or lie at
    `times`. `rule` is `Flow()` by default. `record` names the units to keep, to save memory. Standard deviations
    and errors take one more run each when they are first read, unless `all_fields` has this run record them too.
    """
    blueprint = Blueprint.of(circuit)
    selection = Selection("all" if all_fields else "beliefs", blueprint.kept(record))
    return _Filtering(blueprint, rule_for(circuit, rule), selection).over(blueprint.takers, data, dt, times)


class _Filtering(Inference):
    def __init__(self, blueprint: Blueprint, rule: Rule, selection: Selection) -> None:
        self._blueprint, self._rule, self._selection = blueprint, rule, selection

    def can_join(self, joined: Joined) -> bool:
        """A window must not reach into the next record."""
        return not (np.isnan(joined.dt) or getattr(self._rule, "lookahead", 0))

    def trace(self, data: Streams) -> Trace:
        blueprint, (group, kept, _) = self._blueprint, self._selection
        started, outcome, error = self._run(data, group)
        fields, done = dict(outcome.record), outcome.done
        if started.rule.advice() and not outcome.interrupted:
            watch = Watch(blueprint, started, data.dt)
            if unstable := watch.in_record(data, fields[CLOCK]["free_energy"], self._selection):
                error, done = unstable, unstable.sample or 0
                fields = {name: {key: rows[:done] for key, rows in unit.items()} for name, unit in fields.items()}
        free_energy, described = fields.pop(CLOCK)["free_energy"], blueprint.descriptions
        rest = () if group == "all" else ("details", "std")
        trace = Trace(
            described if kept is None else {name: unit for name, unit in described.items() if name in fields},
            fields,
            free_energy=free_energy,
            times=data.times[:done],
            intervals=data.intervals[:done],
            method=started.method,
            notes=blueprint.notes(fields),
            dates=data.dates,
            later={other: functools.partial(self.later, data, other, done) for other in rest},
        )
        if error:
            error.trace = trace
            raise error
        return trace

    def later(self, data: Streams, group: str, count: int | None = None) -> Recorded:
        _, outcome, error = self._run(data, group, count)
        if error:
            raise error
        return outcome.record

    def _run(
        self, data: Streams, group: str, count: int | None = None
    ) -> tuple[Launch, LoopResult, StoppedError | Interrupted | None]:
        blueprint, selection = self._blueprint, self._selection._replace(group=group)
        count, varying = data.count if count is None else count, data.given if isinstance(data, Records) else None
        started, outcome = run_record(
            blueprint, self._rule, data.dt, data.for_loop(), count, selection, varying=varying
        )
        if outcome.faults is None:
            return started, outcome, Interrupted() if outcome.interrupted else None
        error = blueprint.failure(outcome.faults, outcome.done, data.times[outcome.done], started.rule.advice())
        return started, outcome, error
