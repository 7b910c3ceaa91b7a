"""One compiled loop over records of any length, a chunk of samples at a time."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from msgpass.core import Array, Skeleton
from msgpass.core.checks import MOST_VALUES
from msgpass.core.errors import InputError
from msgpass.core.progress import Progress
from msgpass.core.threads import CORES, WORTH_THREADS, on_cores
from msgpass.data.records import POSITION
from msgpass.data.rows import aligned_zeros, fill
from msgpass.engine.wiring import Packed
from msgpass.xla import MOST_DATA_VALUES, Jaxpr, compile_function, prune

_CHUNK_VALUES = 2**17  # enough to dwarf the cost of a call, and few enough to stay in the processor's cache
_DATA_VALUES = min(_CHUNK_VALUES, MOST_DATA_VALUES)
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 4, 64, 32768
_FIRST_ROWS, _CHUNK_SECONDS = 16, 0.2  # Ctrl-C and the progress bar wait for a chunk to end
_SPANS_PER_CORE = 4
_HEAD = 2  # numbers in front of a chunk's data: its first sample, and its length

# Samples down the rows, or several such blocks side by side. One that ends early repeats its last row.
Stream = np.ndarray | list[np.ndarray]
_Turn = tuple[jax.Array, Packed, jax.Array, Packed]  # samples done, the live carry, the records, the faults

# (constants, carry, the sample's number, its rows by stream) -> (carry, record, fault codes)
SampleWork = Callable[[Any, Any, jax.Array, dict[str, jax.Array]], tuple[object, object, Sequence[ArrayLike]]]


class LoopResult(NamedTuple):
    record: Any  # the body's record, with the samples that were finished as its first axis
    carry: Packed  # the parts on which neither records nor faults depend keep their first value
    done: int
    faults: np.ndarray | None  # the codes at sample `done`, if any was not 0
    interrupted: bool

    def finished(self) -> LoopResult:
        """For a caller that has no use for part of a record."""
        if self.interrupted:
            raise KeyboardInterrupt
        return self


class Sequel(NamedTuple):
    """A cheaper step with the same record, such as a steady-state filter. It takes over for good once it is ready."""

    is_ready: Callable[[Any, Any], jax.Array | bool]  # of the constants and the carry
    step: SampleWork


class _Body:
    """One sample's work, traced once, with dead code and dead state eliminated.

    It carries only the state on which records and faults depend, and reads only the `streams` that those need.
    Most messages are sent before they are read, and much else serves only fields that this loop does not record.
    """

    def __init__(self, step: SampleWork, constants: Skeleton, carry: Skeleton, rows: Mapping[str, np.ndarray]) -> None:
        def flat(fixed: Packed, carried: Packed, index: jax.Array, data: list[jax.Array]) -> tuple[Packed, ...]:
            after, record, faults = step(constants.fill(fixed), carry.fill(carried), index, dict(zip(rows, data)))
            record = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), record)
            self._record = Skeleton(record)
            return carry.arrays(after), self._record.arrays(record), [jnp.asarray(codes, int) for codes in faults]

        traced = Jaxpr.of(flat, constants.slots, carry.slots, np.zeros((), int), list(rows.values()))
        _, record, self._faults = traced.shapes
        # Each sample's record is one row, in which its arrays lie end to end.
        *self.record_starts, self.record_size = itertools.accumulate((part.size for part in record), initial=0)
        fixed, carried = len(constants.slots), len(carry.slots)
        results = [True] * (len(record) + len(self._faults))
        self._live = [False] * carried  # grows to a fixed point: whatever a live part of the carry reads is live too
        while (read := prune(traced, [*self._live, *results])[1])[fixed : fixed + carried] != self._live:
            self._live = read[fixed : fixed + carried]
        self.streams = list(itertools.compress(rows, read[fixed + carried + 1 :]))
        kept = [*[True] * fixed, *self._live, True, *read[fixed + carried + 1 :]]
        self._program = prune(traced, [*self._live, *results], kept)[0]

    def advance(self, constants: Packed, live: Packed, index: jax.Array, streams: Packed) -> tuple[Packed, ...]:
        """The live carry, the record and the faults."""
        results = self._program(*constants, *live, index, *streams)
        ends = len(live), len(live) + len(self.record_starts)
        return results[: ends[0]], results[ends[0] : ends[1]], results[ends[1] :]

    def unpack_records(self, rows: np.ndarray) -> Any:
        """The record's tree, of views that have the samples as their first axis."""
        places = zip(self.record_starts, self._record.slots)
        return self._record.fill([rows[:, at : at + slot.size].reshape(len(rows), *slot.shape) for at, slot in places])

    def live(self, carry: Packed) -> Packed:
        return list(itertools.compress(carry, self._live))

    def no_faults(self) -> Packed:
        return [jnp.zeros(codes.shape, int) for codes in self._faults]

    def whole(self, live: Packed, first: Packed) -> list[Array]:
        """The carry, in which all that is not live keeps its first value."""
        rest = iter(live)
        return [next(rest) if is_live else leaf for leaf, is_live in zip(first, self._live)]


class _Span:
    """Samples that one thread runs in order."""

    def __init__(self, first: int, end: int, carry: Packed) -> None:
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
        examples = {name: np.zeros((1 + margin, width)) for name, width in widths.items()}
        body = _Body(step, constants, carry, examples)
        stages = [(body, sequel), *([(_Body(sequel.step, constants, carry, examples), None)] if sequel else [])]
        self._margin, self._body, self._restarts = margin, body, restarts
        self._widths = {name: widths[name] for name in body.streams} | ({POSITION: 1} if restarts else {})
        self._width = sum(self._widths.values())
        self._most_rows = _chunk_rows(self._width, body.record_size)
        self._row_seconds = _CHUNK_SECONDS / _FIRST_ROWS  # as last measured
        self._buffers: list[np.ndarray] = []

        def chunk(numbers: Packed, packed_carry: Packed, data: jax.Array, *first_carry: Packed) -> tuple[Any, ...]:
            begin, count = data[:_HEAD].astype(int)
            fixed = constants.split(numbers)
            fresh = body.live(carry.split(*first_carry)) if restarts else []

            def turn(stage: _Body, loop: _Turn) -> _Turn:
                i, live, records, _ = loop
                rows = jax.lax.dynamic_slice_in_dim(
                    data, _HEAD + i * self._width, (1 + margin) * self._width, allow_negative_indices=False
                ).reshape(1 + margin, self._width)
                ends = np.cumsum(list(self._widths.values()), dtype=int)
                streams = dict(zip(self._widths, jnp.split(rows, ends, axis=1)))
                index = streams[POSITION][0, 0].astype(int) if restarts else begin + i
                if restarts:
                    live = [jnp.where(index == 0, first, now) for first, now in zip(fresh, live)]
                live, record, faults = stage.advance(fixed, live, index, [streams[name] for name in stage.streams])
                for part, start in zip(record, body.record_starts):
                    records = jax.lax.dynamic_update_slice_in_dim(
                        records, part.ravel(), i * body.record_size + start, 0, allow_negative_indices=False
                    )
                return i + 1, live, records, faults

            def goes_on(stage: _Body, until: Sequel | None, before: Packed, loop: _Turn) -> jax.Array:
                is_sound = (loop[0] < count) & (sum(codes.sum() for codes in loop[3]) == 0)
                if until is None:
                    return is_sound
                return is_sound & ~until.is_ready(constants.fill(fixed), carry.fill(stage.whole(loop[1], before)))

            i, state, faults = jnp.array(0), carry.split(packed_carry), body.no_faults()
            records = jnp.zeros(self._most_rows * body.record_size)
            for stage, until in stages:
                test, work = functools.partial(goes_on, stage, until, state), functools.partial(turn, stage)
                i, live, records, faults = jax.lax.while_loop(test, work, (i, stage.live(state), records, faults))
                state = stage.whole(live, state)
            return carry.join(state), records, jnp.concatenate([jnp.ravel(part) for part in (i, *faults)])

        first_carry = [carry.packed_slots] if restarts else []
        self._chunk = compile_function(chunk, constants.packed_slots, carry.packed_slots, self._buffer(), *first_carry)

    def run(self, constants: Packed, carry: Packed, streams: Mapping[str, Stream], count: int) -> LoopResult:
        width = self._body.record_size
        if count * width > MOST_VALUES:
            raise InputError(
                f"Recording {count:,} samples of {width:,} values is past the limit of {MOST_VALUES:,} in "
                "all. Name the units to keep with record=[...], or split the record."
            )
        records, stopped = np.empty((count, width)), False
        read = (streams[name] for name in self._widths)
        blocks = [block for stream in read for block in (stream if isinstance(stream, list) else [stream])]
        spans = [_Span(first, last, carry) for first, last in itertools.pairwise(self._cuts(blocks, count))]

        def run_span(span: _Span) -> _Span:
            data, first_carry = self._buffer(), [carry] * self._restarts
            staged = data[_HEAD:].reshape(self._most_rows + self._margin, self._width)
            while span.done < span.end and span.faults is None and not stopped:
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
            stopped = True  # threads that are still at work end with their chunk
        last = next((span for span in spans if span.done < span.end), spans[-1])
        done = last.done
        return LoopResult(self._body.unpack_records(records[:done]), last.carry, done, last.faults, interrupted)

    def _cuts(self, blocks: list[np.ndarray], count: int) -> list[int]:
        """Where the spans begin and end. Only records that restart can be run apart."""
        pieces = min(_SPANS_PER_CORE * CORES, int(count * self._row_seconds / WORTH_THREADS))
        if not self._restarts or CORES == 1 or pieces < 2:
            return [0, count]
        starts = np.append(np.flatnonzero(blocks[-1][:count, 0] == 0), count)
        return sorted(set(starts[np.searchsorted(starts, np.linspace(0, count, pieces + 1))].tolist()))

    def _buffer(self) -> np.ndarray:
        """A buffer for a chunk's data, which no other thread is using."""
        try:
            return self._buffers.pop()
        except IndexError:
            return aligned_zeros(_HEAD + (self._most_rows + self._margin) * self._width)


def _chunk_rows(data: int, record: int) -> int:
    """Wide rows may outgrow the cache, so that the cost of a call is still shared among enough of them."""
    rows = min(_MOST_ROWS, _CHUNK_VALUES // max(record, 1), _DATA_VALUES // max(data, 1))
    return max(rows, _FEWEST_ROWS, min(_ENOUGH_ROWS, 2 * _CHUNK_VALUES // max(data, record, 1)))
