"""One compiled loop over records of any length, a chunk of samples at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from msgpass.checks import MOST_VALUES
from msgpass.engine.kernel import compile_function
from msgpass.errors import InputError
from msgpass.progress import Progress
from msgpass.structure import Skeleton

_CHUNK_VALUES = 2**16  # so that a chunk stays in the processor's cache
_CHUNK_ROWS = (4, 16384)
_NARROW = 5  # columns

# (constants, carry, index, rows) -> (carry, record, fault codes)
Body = Callable[[Any, Any, Any, dict[str, Any]], tuple[Any, Any, Sequence[Any]]]


class Outcome(NamedTuple):
    record: Any  # the body's record, with the samples that were finished as its first axis
    carry: list[Any]  # packed. Parts on which neither records nor faults depend keep their first value
    done: int
    faults: np.ndarray  # all 0, or the codes at sample `done`
    interrupted: bool


class Loop:
    """Runs `body` once a sample until a fault. Each stream's `rows` are that sample's and `margin` later ones."""

    def __init__(
        self, body: Body, constants: Skeleton, carry: Skeleton, widths: Mapping[str, int], margin: int = 0
    ) -> None:
        self._margin = margin
        ends = list(itertools.accumulate(widths.values()))
        self._columns = {name: slice(end - widths[name], end) for name, end in zip(widths, ends)}
        self._width = sum(widths.values())

        def flat_body(fixed: list[Any], carried: list[Any], index: Any, rows: Any) -> tuple[Any, Any, Any]:
            streams = {name: rows[:, columns] for name, columns in self._columns.items()}
            after, record, faults = body(constants.fill(fixed), carry.fill(carried), index, streams)
            self._record = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), float), record)
            row = jnp.concatenate([jnp.zeros(0), *(jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(record))])
            return carry.arrays(after), row, jnp.concatenate([jnp.zeros(1, int), *map(jnp.ravel, faults)])

        body_program, (_, row, faults) = jax.make_jaxpr(flat_body, return_shape=True)(
            constants.slots, carry.slots, np.zeros((), int), np.zeros((1 + margin, self._width))
        )
        needed, is_read = _without_dead_carry(body_program.jaxpr, len(constants.slots), len(carry.slots))
        self._record_width = row.size
        self._rows = int(np.clip(_CHUNK_VALUES // max(row.size, self._width, 1), *_CHUNK_ROWS))

        def chunk(packed_constants: Any, packed_carry: Any, data: Any, span: Any) -> tuple[Any, Any, Any]:
            fixed, first = constants.split(packed_constants), carry.split(packed_carry)

            def whole(live: list[Any]) -> list[Any]:
                rest = iter(live)
                return [next(rest) if read else leaf for leaf, read in zip(first, is_read)]

            def advance(loop: tuple[Any, ...]) -> tuple[Any, ...]:
                i, live, records, _ = loop
                rows = jax.lax.dynamic_slice_in_dim(data, i, 1 + margin, allow_negative_indices=False)
                *after, row, faults = jax.core.eval_jaxpr(
                    needed, body_program.consts, *fixed, *whole(live), span[0] + i, rows
                )
                records = jax.lax.dynamic_update_index_in_dim(records, row, i, 0, allow_negative_indices=False)
                return i + 1, after, records, faults

            i, live, records, codes = jax.lax.while_loop(
                lambda loop: (loop[0] < span[1]) & (loop[3].max() == 0),
                advance,
                (
                    0,
                    list(itertools.compress(first, is_read)),
                    jnp.zeros((self._rows, row.size)),
                    jnp.zeros_like(faults),
                ),
            )
            return carry.join(whole(live)), records, jnp.append(i, codes[1:])

        data = np.zeros((self._rows + margin, self._width))
        self._chunk = compile_function(chunk, constants.packed_slots, carry.packed_slots, data, np.zeros(2, int))

    def run(self, constants: list[Any], carry: list[Any], streams: Mapping[str, np.ndarray], count: int) -> Outcome:
        """Streams have `count + margin` rows."""
        if count * self._record_width > MOST_VALUES:
            raise InputError(
                f"Recording {count:,} samples of {self._record_width:,} values is past the limit of {MOST_VALUES:,} in "
                "all. Name the units to keep with record=[...], or split the record."
            )
        records = np.empty((count, self._record_width))
        data = np.empty((self._rows + self._margin, self._width))
        done, faults, interrupted = 0, np.zeros(0, int), False
        with Progress(count, "samples") as progress:
            try:
                while done < count and not faults.any():
                    rows = min(self._rows, count - done)
                    for name, columns in self._columns.items():
                        copy_columns(
                            data[: rows + self._margin, columns], streams[name][done : done + rows + self._margin]
                        )
                    carry, block, status = self._chunk(constants, carry, data, np.array([done, rows]))
                    status = np.asarray(status)
                    faults = status[1:]
                    rows = int(status[0]) - bool(faults.any())
                    records[done : done + rows] = np.asarray(block)[:rows]
                    done += rows
                    progress.reach(done)
            except KeyboardInterrupt:
                interrupted = True
        return Outcome(self._unpack(records[:done]), carry, done, faults, interrupted)

    def _unpack(self, records: np.ndarray) -> Any:
        layout: Any
        slots, layout = jax.tree.flatten(self._record)
        ends = itertools.accumulate(slot.size for slot in slots)
        return layout.unflatten(
            records[:, end - slot.size : end].reshape(len(records), *slot.shape) for slot, end in zip(slots, ends)
        )


def copy_columns(target: np.ndarray, source: np.ndarray) -> None:
    """NumPy starts a new inner loop for each row, which for a narrow block costs more than the copying."""
    if target.shape[1] > _NARROW:
        target[...] = source
        return
    for into, column in zip(target.T, source.T):
        into[...] = column


def _without_dead_carry(body: Any, constants: int, carried: int) -> tuple[Any, list[bool]]:
    """The body that returns only the carry on which records and faults depend, and which parts those are.

    Most messages are sent before they are read, and much else serves only fields that this loop does not record.
    """
    live = [False] * carried
    while True:
        read = dce_jaxpr(body, [*live, True, True])[1][constants : constants + carried]
        if read == live:
            return dce_jaxpr(body, [*live, True, True], instantiate=True)[0], live
        live = read
