"""Every message of a run, taken from the scheduler, in a table small enough for a web page."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.api.running import rule_for
from msgpass.core import Seed, checks
from msgpass.data import Times, frames
from msgpass.data.records import Records
from msgpass.engine.blueprint import Blueprint


class Run:
    """A circuit with its data, checked as `mp.run` checks them, and cut into samples for a scheduler.

    For a circuit coupled to a world, `data` may be just the number of samples.
    """

    def __init__(
        self,
        circuit: mp.Circuit,
        data: Any,
        dt: float | None = None,
        times: Times = None,
        rule: mp.Rule | None = None,
        seed: Seed = None,
    ) -> None:
        takers = Blueprint.of(circuit).takers
        if isinstance(data, Integral):
            data = _drawn(takers, checks.whole(data, "The number of samples"), dt, seed)
        records = Records(takers, data, dt, times)
        if not records.count:
            raise mp.InputError("The data have no samples.")
        self.circuit = circuit.with_rule(rule_for(circuit, rule))  # so that its equations are those of this rule
        self.dt, self.times = records.clock.dt, records.times
        self.trace = lambda units: mp.run(self.circuit, data, dt, times=times, record=units)
        aligned = frames.aligned(frames.by_unit(takers, data))[0]
        self._records = {name: _rows(frames.in_order(rows, takers[name].labels)) for name, rows in aligned.items()}

    def __len__(self) -> int:
        return len(self.times)

    def scheduler(self) -> mp.Scheduler:
        return mp.Scheduler(self.circuit, self.dt)

    def begin(self, scheduler: mp.Scheduler, *, whole: bool) -> None:
        """Open the next sample, or with `whole` step it. Under a lookahead, the last few are always stepped whole."""
        before = scheduler.sample
        while scheduler.sample == before:
            index = scheduler.feed.count
            if index == len(self):
                scheduler.finish()
                break
            take = scheduler.step if whole or index < scheduler.feed.lookahead else scheduler.observe
            take({name: rows[index] for name, rows in self._records.items()}, time=self.times[index])

    def messages(self, samples: range) -> Iterator[Sequence[mp.Message]]:
        """The messages of each of some samples, in the order in which they were sent."""
        scheduler = self.scheduler()
        self.begin(scheduler, whole=True)
        edges = [message.edge for message in scheduler.messages]
        once = len(set(edges)) == len(edges)  # then each edge still holds its message when the sample ends
        scheduler.reset()
        for sample in range(samples[-1] + 1):
            self.begin(scheduler, whole=once or sample not in samples)
            if sample in samples:
                yield list(iter(scheduler.advance, None)) if scheduler.next_pass else scheduler.messages


class NumberTable:
    """Series of arrays as columns of numbers. Equal columns, such as a belief sent along three edges, are kept once."""

    def __init__(self) -> None:
        self._columns: dict[bytes, int] = {}

    def add(self, series: np.ndarray) -> dict[str, object]:
        """Where an array with samples first is found."""
        flat = np.asarray(series, "<f8").reshape(len(series), -1) + 0.0  # without -0
        places = [self._columns.setdefault(column.tobytes(), len(self._columns)) for column in flat.T]
        return {"shape": series.shape[1:], "columns": places}

    def __len__(self) -> int:
        return len(self._columns)

    def encoded(self) -> tuple[str, int]:
        """The columns end to end in base 64, and the bytes in a number: 4, unless some value is too large for that."""
        values = np.frombuffer(b"".join(self._columns), "<f8")
        width = 8 if (np.abs(values[np.isfinite(values)]) > np.finfo("f4").max).any() else 4
        return base64.b64encode(values.astype(f"<f{width}").tobytes()).decode(), width


def _rows(record: Any) -> Any:
    if frames.is_pandas(record):
        return record.to_numpy(object, na_value=None).tolist()
    if np.ma.isMaskedArray(record):
        return record.tolist()
    return record if isinstance(record, Sequence) else np.asarray(record)


def _drawn(takers: Mapping[str, mp.Unit], samples: int, dt: float | None, seed: Seed) -> dict[str, np.ndarray]:
    interval = float(checks.number(1.0 if dt is None else dt, "dt"))
    blocks = {name: unit.draws(samples, interval, checks.generator(seed)) for name, unit in takers.items()}
    drawn = {name: next(block) for name, block in blocks.items() if block is not None}
    if not drawn:
        raise mp.InputError("A number of samples stands for the data only in a circuit from mp.couple(circuit, world).")
    return drawn
