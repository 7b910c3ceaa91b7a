"""`run`: the whole schedule, compiled into one loop over a record."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import cast

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import Interrupted, StoppedError
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.data.joined import Joined
from msgpass.data.records import CLOCK, Records, Streams
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import LoopResult
from msgpass.engine.recording import Selection
from msgpass.engine.rule import Rule
from msgpass.engine.runner import Launch, run_record
from msgpass.results.trace import Recorded, Trace
from msgpass.results.traces import Inference, Traces, trace_per_record
from msgpass.rules.flow import Flow
from msgpass.rules.instability import Watch

_DEFAULT_RULE = Flow()


def rule_for(circuit: Circuit, given: Rule | None) -> Rule:
    """The call's rule, or else the circuit's, or else `Flow()`."""
    return cast(Rule, circuit.rule or _DEFAULT_RULE) if given is None else given


@trace_per_record
def run(
    circuit: Circuit,
    data: Record | Batch,
    dt: float | None = None,
    *,
    times: Times = None,
    rule: Rule | None = None,
    record: Iterable[str] | None = None,
    all_fields: bool = False,
) -> Trace | Traces:
    """Filter a record: send the circuit's messages at each sample, in one compiled loop.

    The belief at each sample uses no later one, unless the rule has a `lookahead`. For continuous units this is
    generalized filtering, or the (extended) Kalman filter under `Kalman`. For categorical units it is sum-product
    message passing, which on a chain is the forward algorithm. Parameters and `Dirichlet` tables learn as it goes.

    Parameters
    ----------
    circuit : Circuit
        The model.
    data : dict, DataFrame or Batch
        Maps the name of each observation, outcome or known input to its values, with samples down the rows. None or
        NaN marks a missing value. A frame's columns are matched to units by name. A `Batch` holds many such records.
    dt : float, optional
        The interval between samples, 1 by default.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.
    rule : Rule, optional
        How continuous beliefs move: `Flow`, `Euler` or `Kalman`. By default the circuit's own rule, or else `Flow()`.
    record : iterable of str, optional
        The units to keep, to save memory. By default all.
    all_fields : bool, default False
        Record standard deviations and errors too. Otherwise each takes one more run when it is first read.

    Returns
    -------
    Trace
        Or `Traces`, for a `Batch`.

    Raises
    ------
    InputError
        If the data do not fit the circuit, or the rule cannot run it.
    DivergenceError, ImpossibleObservationError
        If the beliefs stop being finite, or an observation has probability 0. The error's `trace` holds the
        samples before.

    Examples
    --------
    The umbrella world, in which outcome 0 is an umbrella:

    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> mp.run(weather, {"o": [0, 0, None]}).mean("s")[:, 0].round(3)
    array([0.818, 0.883, 0.653])

    A continuous cause with a prior mean of 0, and data of the same precision:

    >>> circuit = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])], orders=1)
    >>> mp.run(circuit, {"y": [2.0] * 20}).mean("v0")[-1].round(2)
    array([1.])
    """
    blueprint = Blueprint.of(circuit)
    selection = Selection("all" if all_fields else "beliefs", blueprint.kept(record))
    return _Filtering(blueprint, rule_for(circuit, rule), selection).over(blueprint.takers, data, dt, times)


class _Filtering(Inference):
    def __init__(self, blueprint: Blueprint, rule: Rule, selection: Selection) -> None:
        self._blueprint, self._rule, self._selection = blueprint, rule, selection

    def can_join(self, joined: Joined) -> bool:
        """Not under `lookahead`, which would read the start of the next record."""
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
