"""One compiled loop over records of any length, a chunk of samples at a time."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.checks import MOST_VALUES
from msgpass.engine.body import Body, Step
from msgpass.engine.kernel import compile_function
from msgpass.errors import InputError
from msgpass.progress import Progress
from msgpass.rows import fill
from msgpass.structure import Skeleton

_CHUNK_VALUES = 2**16  # so that a chunk stays in the processor's cache
_CHUNK_ROWS = (4, 16384)
_FIRST_ROWS, _CHUNK_SECONDS = 16, 0.2  # Ctrl-C and the progress bar wait for a chunk to end
_SPAN = 2  # numbers in front of a chunk's data: its first sample, and its length
_ALIGNMENT = 64  # bytes. XLA copies an argument that starts anywhere else

# Samples down the rows, or several such blocks side by side. One that ends early repeats its last row.
Stream = np.ndarray | list[np.ndarray]


class Outcome(NamedTuple):
    record: Any  # the body's record, with the samples that were finished as its first axis
    carry: list[Any]  # packed. Parts on which neither records nor faults depend keep their first value
    done: int
    faults: np.ndarray | None  # the codes at sample `done`, if any was not 0
    interrupted: bool


class Loop:
    """Runs `step` once a sample until a fault. Each stream's `rows` are that sample's and `margin` later ones."""

    def __init__(
        self, step: Step, constants: Skeleton, carry: Skeleton, widths: Mapping[str, int], margin: int = 0
    ) -> None:
        body = Body(step, constants, carry, {name: (1 + margin, width) for name, width in widths.items()})
        self._margin, self._record = margin, body.record
        self._widths = {name: widths[name] for name in body.streams}
        self._width = sum(self._widths.values())
        self._most_rows = int(np.clip(_CHUNK_VALUES // max(body.record.size, self._width, 1), *_CHUNK_ROWS))
        self._rows = min(self._most_rows, _FIRST_ROWS)
        self._buffers: list[np.ndarray] = []

        def chunk(packed_constants: Any, packed_carry: Any, data: Any) -> tuple[Any, Any, Any]:
            begin, count = data[:_SPAN].astype(int)
            advance, first = body.given(constants.split(packed_constants), carry.split(packed_carry))

            def turn(loop: tuple[Any, ...]) -> tuple[Any, ...]:
                i, live, records, _ = loop
                rows = jax.lax.dynamic_slice_in_dim(
                    data, _SPAN + i * self._width, (1 + margin) * self._width, allow_negative_indices=False
                ).reshape(1 + margin, self._width)
                streams = jnp.split(rows, np.cumsum(list(self._widths.values()), dtype=int), axis=1)[:-1]
                live, record, faults = advance(live, begin + i, streams)
                for part, start in zip(record, self._record.starts):
                    records = jax.lax.dynamic_update_slice_in_dim(
                        records, part.ravel(), i * self._record.size + start, 0, allow_negative_indices=False
                    )
                return i + 1, live, records, faults

            i, live, records, faults = jax.lax.while_loop(
                lambda loop: (loop[0] < count) & (sum(codes.sum() for codes in loop[3]) == 0),
                turn,
                (0, first, jnp.zeros(self._most_rows * self._record.size), body.no_faults()),
            )
            status = jnp.concatenate([jnp.ravel(part) for part in (i, *faults)])
            return carry.join(body.whole(live, carry.split(packed_carry))), records, status

        self._chunk = compile_function(chunk, constants.packed_slots, carry.packed_slots, self._buffer())

    def run(self, constants: list[Any], carry: list[Any], streams: Mapping[str, Stream], count: int) -> Outcome:
        width = self._record.size
        if count * width > MOST_VALUES:
            raise InputError(
                f"Recording {count:,} samples of {width:,} values is past the limit of {MOST_VALUES:,} in "
                "all. Name the units to keep with record=[...], or split the record."
            )
        records, data = np.empty((count, width)), self._buffer()
        staged = data[_SPAN:].reshape(self._most_rows + self._margin, self._width)
        blocks = [block for name in self._widths for block in _blocks(streams[name])]
        done, faults, interrupted = 0, None, False
        with Progress(count, "samples") as progress:
            try:
                while done < count and faults is None:
                    rows, began = min(self._rows, count - done), time.perf_counter()
                    data[:_SPAN] = done, rows
                    fill(staged[: rows + self._margin], blocks, done)
                    carry, block, status = self._chunk(constants, carry, data)
                    rows, *codes = np.asarray(status).tolist()
                    if any(codes):
                        rows, faults = rows - 1, np.array(codes)
                    records[done : done + rows] = np.asarray(block).reshape(self._most_rows, width)[:rows]
                    done += rows
                    self._pace(rows, time.perf_counter() - began)
                    progress.reach(done)
                self._buffers.append(data)  # after Ctrl-C, a chunk may still be reading it
            except KeyboardInterrupt:
                interrupted = True
        return Outcome(self._record.unpack(records[:done]), carry, done, faults, interrupted)

    def _pace(self, rows: int, seconds: float) -> None:
        self._rows = max(1, min(self._most_rows, int(max(rows, 1) * _CHUNK_SECONDS / max(seconds, 1e-6))))

    def _buffer(self) -> np.ndarray:
        """One that no other run is using."""
        try:
            return self._buffers.pop()
        except IndexError:
            size = _SPAN + (self._most_rows + self._margin) * self._width
            padded = np.zeros(size + _ALIGNMENT // 8)
            return padded[-padded.ctypes.data % _ALIGNMENT // 8 :][:size]


def _blocks(stream: Stream) -> list[np.ndarray]:
    return stream if isinstance(stream, list) else [stream]
