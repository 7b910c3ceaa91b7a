"""One trace for each record of a batch."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from msgpass.core.errors import InputError, Interrupted, MsgpassError, StoppedError, about
from msgpass.core.unit import Unit
from msgpass.data.batch import Batch
from msgpass.data.dates import Dates
from msgpass.data.joined import Joined
from msgpass.data.records import Records, Streams
from msgpass.results.trace import Recorded, Trace


class Traces(list[Trace]):
    """One trace for each record of a `Batch`."""

    @property
    def log_evidence(self) -> float:
        return sum(trace.log_evidence for trace in self)


def each_record(
    infer: Callable[[Records], Trace], takers: Mapping[str, Unit], data: Any, dt: float | None, times: Any
) -> Trace | Traces:
    """Of one record, or of those of a `Batch` one by one."""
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
    """A call that can take the records of a batch end to end, which spares it a start for each."""

    def trace(self, data: Streams) -> Trace:
        """Of one `Records`, or of the `Joined` ones that `can_join` accepts."""
        raise NotImplementedError

    def can_join(self, joined: Joined) -> bool:
        raise NotImplementedError

    def later(self, data: Streams, group: str) -> Recorded:
        """A group of fields that `trace` left until they are read."""
        raise NotImplementedError

    def over(self, takers: Mapping[str, Unit], data: Any, dt: float | None, times: Any) -> Trace | Traces:
        # If any record fails, they are run one by one, so that the error names it and those before it are kept.
        with contextlib.suppress(InputError, StoppedError):
            joined = Joined(takers, data, dt, times) if isinstance(data, Batch) else None
            if joined and self.can_join(joined) and (traces := self._together(joined)):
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
        """The records that the trace has finished, and as much as it has of some that follow."""
        done = len(trace)
        count = bisect.bisect_right(joined.bounds, done) - 1 + unfinished

        def compute(rows: slice, group: str) -> Recorded:
            return self.later(joined.cut(rows), group)

        spans = zip(itertools.pairwise(joined.bounds[: count + 1]), joined.dates_by_record)
        return Traces([_Part(trace, slice(first, min(end, done)), dates, compute) for (first, end), dates in spans])


class _Part(Trace):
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

    def __reduce__(self) -> Any:
        """Alone, without the other records."""
        own = {name: getattr(self, name) for name in ("free_energy", "times", "intervals", "method", "notes", "dates")}
        return functools.partial(Trace, **own), (self.units, self.all_fields())
