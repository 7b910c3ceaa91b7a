"""One compiled loop over records of any length, a chunk of samples at a time."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.checks import MOST_VALUES
from msgpass.core.errors import InputError
from msgpass.core.progress import Progress
from msgpass.core.structure import Skeleton
from msgpass.core.threads import CORES, WORTH_THREADS, on_cores
from msgpass.data.records import POSITION
from msgpass.data.rows import aligned_zeros, fill
from msgpass.engine.body import Body, SampleWork
from msgpass.xla import MOST_DATA_VALUES, compile_function

_CHUNK_VALUES = 2**17  # enough to dwarf the cost of a call, and few enough to stay in the processor's cache
_DATA_VALUES = min(_CHUNK_VALUES, MOST_DATA_VALUES)
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 4, 64, 32768
_FIRST_ROWS, _CHUNK_SECONDS = 16, 0.2  # Ctrl-C and the progress bar wait for a chunk to end
_SPANS_PER_CORE = 4
_HEAD = 2  # numbers in front of a chunk's data: its first sample, and its length

# Samples down the rows, or several such blocks side by side. One that ends early repeats its last row.
Stream = np.ndarray | list[np.ndarray]


class LoopResult(NamedTuple):
    record: Any  # the body's record, with the samples that were finished as its first axis
    carry: list[Any]  # packed. Parts on which neither records nor faults depend keep their first value
    done: int
    faults: np.ndarray | None  # the codes at sample `done`, if any was not 0
    interrupted: bool

    def finished(self) -> LoopResult:
        """For a caller that has no use for part of a record."""
        if self.interrupted:
            raise KeyboardInterrupt
        return self


class Sequel(NamedTuple):
    """A cheaper step, with the same record, that takes over for good once the carry allows it."""

    is_ready: Callable[[Any, Any], Any]  # of the constants and the carry
    step: SampleWork


class _Span:
    """Samples that one thread runs in order."""

    def __init__(self, first: int, end: int, carry: list[Any]) -> None:
        self.first, self.done, self.end, self.carry = first, first, end, carry
        self.faults: np.ndarray | None = None


class Loop:
    """Runs `step` once a sample until a fault. Each stream's `rows` are that sample's and `margin` later ones.

    With `restarts`, the stream `POSITION` numbers the samples, and each that it numbers 0 begins from the first carry.
    """

    def __init__(
        self,
        step: SampleWork,
        constants: Skeleton,
        carry: Skeleton,
        widths: Mapping[str, int],
        margin: int = 0,
        *,
        restarts: bool = False,
        sequel: Sequel | None = None,
    ) -> None:
        shapes = {name: (1 + margin, width) for name, width in widths.items()}
        body = Body(step, constants, carry, shapes)
        stages = [(body, sequel), *([(Body(sequel.step, constants, carry, shapes), None)] if sequel else [])]
        self._margin, self._record = margin, body.record
        self._widths = {name: widths[name] for name in body.streams} | ({POSITION: 1} if restarts else {})
        self._restarts = restarts
        self._width = sum(self._widths.values())
        self._most_rows = _chunk_rows(self._width, body.record.size)
        self._row_seconds = _CHUNK_SECONDS / _FIRST_ROWS  # as last measured
        self._buffers: list[np.ndarray] = []

        def chunk(packed_constants: Any, packed_carry: Any, data: Any, *first_carry: Any) -> tuple[Any, Any, Any]:
            begin, count = data[:_HEAD].astype(int)
            fixed = constants.split(packed_constants)
            fresh = body.live(carry.split(*first_carry)) if restarts else []

            def turn(body: Body, loop: tuple[Any, ...]) -> tuple[Any, ...]:
                i, live, records, _ = loop
                rows = jax.lax.dynamic_slice_in_dim(
                    data, _HEAD + i * self._width, (1 + margin) * self._width, allow_negative_indices=False
                ).reshape(1 + margin, self._width)
                ends = np.cumsum(list(self._widths.values()), dtype=int)
                streams = dict(zip(self._widths, jnp.split(rows, ends, axis=1)))
                index = streams[POSITION][0, 0].astype(int) if restarts else begin + i
                if restarts:
                    live = [jnp.where(index == 0, first, now) for first, now in zip(fresh, live)]
                live, record, faults = body.advance(fixed, live, index, [streams[name] for name in body.streams])
                for part, start in zip(record, self._record.starts):
                    records = jax.lax.dynamic_update_slice_in_dim(
                        records, part.ravel(), i * self._record.size + start, 0, allow_negative_indices=False
                    )
                return i + 1, live, records, faults

            def goes_on(body: Body, until: Sequel | None, before: list[Any], loop: tuple[Any, ...]) -> Any:
                is_sound = (loop[0] < count) & (sum(codes.sum() for codes in loop[3]) == 0)
                if until is None:
                    return is_sound
                return is_sound & ~until.is_ready(constants.fill(fixed), carry.fill(body.whole(loop[1], before)))

            i, state, faults = 0, carry.split(packed_carry), body.no_faults()
            records = jnp.zeros(self._most_rows * self._record.size)
            for stage, until in stages:
                i, live, records, faults = jax.lax.while_loop(
                    functools.partial(goes_on, stage, until, state),
                    functools.partial(turn, stage),
                    (i, stage.live(state), records, faults),
                )
                state = stage.whole(live, state)
            return carry.join(state), records, jnp.concatenate([jnp.ravel(part) for part in (i, *faults)])

        self._chunk = compile_function(
            chunk, constants.packed_slots, carry.packed_slots, self._buffer(), *[carry.packed_slots] * restarts
        )

    def run(self, constants: list[Any], carry: list[Any], streams: Mapping[str, Stream], count: int) -> LoopResult:
        width = self._record.size
        if count * width > MOST_VALUES:
            raise InputError(
                f"Recording {count:,} samples of {width:,} values is past the limit of {MOST_VALUES:,} in "
                "all. Name the units to keep with record=[...], or split the record."
            )
        records, stop = np.empty((count, width)), threading.Event()
        blocks = [block for name in self._widths for block in _blocks(streams[name])]
        spans = [_Span(first, last, carry) for first, last in itertools.pairwise(self._cuts(blocks, count))]

        def run_span(span: _Span) -> _Span:
            data, first_carry = self._buffer(), [carry] * self._restarts
            staged = data[_HEAD:].reshape(self._most_rows + self._margin, self._width)
            while span.done < span.end and span.faults is None and not stop.is_set():
                done, began = span.done, time.perf_counter()
                rows = min(span.end - done, self._most_rows, 1 + int(_CHUNK_SECONDS / self._row_seconds))
                data[:_HEAD] = done, rows
                fill(staged[: rows + self._margin], blocks, done)
                after, block, status = self._chunk(constants, span.carry, data, *first_carry)
                rows, *codes = np.asarray(status).tolist()
                self._row_seconds = (time.perf_counter() - began) / rows + 1e-12
                rows, faults = (rows - 1, np.array(codes)) if any(codes) else (rows, None)
                records[done : done + rows] = np.asarray(block).reshape(self._most_rows, width)[:rows]
                span.done, span.carry, span.faults = done + rows, after, faults
                progress.reach(sum(one.done - one.first for one in spans))
            self._buffers.append(data)
            return span

        with Progress(count, "samples") as progress:
            try:
                any(span.faults is not None for span in on_cores(run_span, spans, worth=True))
                interrupted = False
            except KeyboardInterrupt:
                interrupted = True
            stop.set()
        last = next((span for span in spans if span.done < span.end), spans[-1])
        done = last.done
        return LoopResult(self._record.unpack(records[:done]), last.carry, done, last.faults, interrupted)

    def _cuts(self, blocks: list[np.ndarray], count: int) -> list[int]:
        """Where the spans begin and end. Only records that restart can be run apart."""
        pieces = min(_SPANS_PER_CORE * CORES, int(count * self._row_seconds / WORTH_THREADS))
        if not self._restarts or CORES == 1 or pieces < 2:
            return [0, count]
        starts = np.append(np.flatnonzero(blocks[-1][:count, 0] == 0), count)
        return sorted(set(starts[np.searchsorted(starts, np.linspace(0, count, pieces + 1))].tolist()))

    def _buffer(self) -> np.ndarray:
        """One that no other run is using."""
        try:
            return self._buffers.pop()
        except IndexError:
            return aligned_zeros(_HEAD + (self._most_rows + self._margin) * self._width)


def _chunk_rows(data: int, record: int) -> int:
    """Wide rows may outgrow the cache, so that the cost of a call is still shared among enough of them."""
    rows = min(_MOST_ROWS, _CHUNK_VALUES // max(record, 1), _DATA_VALUES // max(data, 1))
    return max(rows, _FEWEST_ROWS, min(_ENOUGH_ROWS, 2 * _CHUNK_VALUES // max(data, record, 1)))


def _blocks(stream: Stream) -> list[np.ndarray]:
    return stream if isinstance(stream, list) else [stream]
