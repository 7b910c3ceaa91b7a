"""One trace for each record of a batch."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Concatenate, ParamSpec, Protocol, cast, overload

from msgpass.circuit import Circuit
from msgpass.core import Unit
from msgpass.core.errors import InputError, Interrupted, MsgpassError, StoppedError, about
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.data.dates import Dates
from msgpass.data.joined import Joined
from msgpass.data.records import Records, Streams
from msgpass.results.trace import Recorded, Trace

Options = ParamSpec("Options")


class Traces(list[Trace]):
    """A list with one `Trace` for each record of a `Batch`.

    Parameters
    ----------
    iterable : iterable of Trace
        As for `list`.

    Attributes
    ----------
    log_evidence : float
        The sum over the records.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> traces = mp.run(weather, mp.Batch([{"o": [0, 0, 1]}, {"o": [1, 1]}]))
    >>> [round(trace.log_evidence, 2) for trace in traces], round(traces.log_evidence, 2)
    ([-2.12, -1.38], -3.5)
    """

    @property
    def log_evidence(self) -> float:
        return sum(trace.log_evidence for trace in self)


class _TracePerRecord(Protocol[Options]):
    @overload
    def __call__(self, circuit: Circuit, data: Batch, *more: Options.args, **named: Options.kwargs) -> Traces: ...
    @overload
    def __call__(self, circuit: Circuit, data: Record, *more: Options.args, **named: Options.kwargs) -> Trace: ...


def trace_per_record(call: Callable[Concatenate[Circuit, Batch, Options], Trace | Traces]) -> _TracePerRecord[Options]:
    """Tell type checkers that a call gives a `Trace` for one record, and `Traces` for a `Batch`."""
    return cast(_TracePerRecord[Options], call)


def each_record(
    infer: Callable[[Records], Trace], takers: Mapping[str, Unit], data: Record | Batch, dt: float | None, times: Times
) -> Trace | Traces:
    """Apply `infer` to one record, or to those of a `Batch` one by one."""
    if not isinstance(data, Batch):
        return infer(Records(takers, data, dt, times))
    traces = Traces()
    for index, (record, at) in enumerate(data.with_times(times)):
        try:
            with about(f"Record {index}"):
                traces.append(infer(Records(takers, record, dt, at)))
        except (MsgpassError, Interrupted) as error:
            error.finished = traces
            raise
    return traces


class Inference:
    """A filter or smoother that can take the records of a batch end to end, in one compiled call."""

    def trace(self, data: Streams) -> Trace:
        """Infer from one `Records`, or from `Joined` ones that `can_join` accepts."""
        raise NotImplementedError

    def can_join(self, joined: Joined) -> bool:
        raise NotImplementedError

    def later(self, data: Streams, group: str) -> Recorded:
        """A group of fields that `trace` left until they are read."""
        raise NotImplementedError

    def over(self, takers: Mapping[str, Unit], data: Record | Batch, dt: float | None, times: Times) -> Trace | Traces:
        # If any record fails, they are run one by one, so that the error names it and those before it are kept.
        if isinstance(data, Batch):
            with contextlib.suppress(InputError, StoppedError):
                if self.can_join(joined := Joined(takers, data, dt, times)) and (traces := self._together(joined)):
                    return traces
        return each_record(self.trace, takers, data, dt, times)

    def _together(self, joined: Joined) -> Traces | None:
        try:
            trace = self.trace(joined)
        except Interrupted as interruption:
            if interruption.trace is not None:
                *finished, interruption.trace = self._split(joined, interruption.trace, unfinished=1)
                interruption.finished = Traces(finished)
            raise
        return self._split(joined, trace) if trace.notes.get("converged", True) is not False else None

    def _split(self, joined: Joined, trace: Trace, unfinished: int = 0) -> Traces:
        """Split the trace by record: those that it has finished, and then `unfinished` more that are cut short."""
        done = len(trace)
        count = bisect.bisect_right(joined.bounds, done) - 1 + unfinished

        def compute(rows: slice, group: str) -> Recorded:
            return self.later(joined.cut(rows), group)

        spans = zip(itertools.pairwise(joined.bounds[: count + 1]), joined.dates_by_record)
        return Traces(_TraceSlice(trace, slice(first, min(end, done)), dates, compute) for (first, end), dates in spans)


class _TraceSlice(Trace):
    """Some rows of a trace. They are cut only when read, since a batch may hold many thousands of short records."""

    def __init__(self, whole: Trace, rows: slice, dates: Dates | None, compute: Callable[..., Recorded]) -> None:
        self._whole, self._rows, self._compute_rows = whole, rows, compute
        self.units, self.notes, self.method = whole.units, dict(whole.notes), whole.method
        self.free_energy, self.times, self.intervals = whole.free_energy[rows], whole.times[rows], whole.intervals[rows]
        self.dates = dates and dates._replace(stamps=dates.stamps[: len(self.times)])

    @functools.cached_property
    def _fields(self) -> Recorded:  # type: ignore[override]
        fields = self._whole._fields
        return {name: {field: values[self._rows] for field, values in fields[name].items()} for name in fields}

    @functools.cached_property
    def _later(self) -> dict[str, Callable[[], Recorded]]:  # type: ignore[override]
        return {group: functools.partial(self._compute_rows, self._rows, group) for group in self._whole._later}

    def __reduce__(self) -> tuple[Callable[..., Trace], tuple[object, ...]]:
        """Pickle it as a plain trace, without the other records."""
        own = {name: getattr(self, name) for name in ("free_energy", "times", "intervals", "method", "notes", "dates")}
        return functools.partial(Trace, **own), (self.units, self.all_fields())
