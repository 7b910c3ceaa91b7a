"""One sample's work, traced once, and cut down to what a loop needs to repeat."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.structure import Skeleton
from msgpass.xla import Jaxpr, prune

# (constants, carry, index, rows) -> (carry, record, fault codes)
SampleWork = Callable[[Any, Any, Any, dict[str, Any]], tuple[Any, Any, Sequence[Any]]]


class Columns:
    """A tree of arrays, end to end."""

    def __init__(self, tree: Any) -> None:
        self._layout: Any
        leaves, self._layout = jax.tree.flatten(tree)
        self._shapes = [leaf.shape for leaf in leaves]
        *self.starts, self.size = itertools.accumulate(map(math.prod, self._shapes), initial=0)

    def unpack(self, rows: np.ndarray) -> Any:
        """The tree of views that have the rows as their first axis."""
        places = zip(self._shapes, self.starts, [*self.starts[1:], self.size])
        return self._layout.unflatten([rows[:, start:end].reshape(len(rows), *shape) for shape, start, end in places])


class Body:
    """Carries only the state on which records and faults depend, and reads only the `streams` that those need.

    Most messages are sent before they are read, and much else serves only fields that this loop does not record.
    """

    def __init__(
        self, step: SampleWork, constants: Skeleton, carry: Skeleton, shapes: Mapping[str, tuple[int, int]]
    ) -> None:
        def flat(fixed: list[Any], carried: list[Any], index: Any, rows: list[Any]) -> tuple[Any, Any, Any]:
            after, record, faults = step(constants.fill(fixed), carry.fill(carried), index, dict(zip(shapes, rows)))
            record = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), record)
            return carry.arrays(after), record, [jnp.asarray(codes, int) for codes in faults]

        traced = Jaxpr.of(
            flat, constants.slots, carry.slots, np.zeros((), int), [np.zeros(shape) for shape in shapes.values()]
        )
        self.record, self._faults = Columns(traced.shapes[1]), traced.shapes[2]
        fixed, carried = len(constants.slots), len(carry.slots)
        results = [True] * (len(self.record.starts) + len(self._faults))
        self._live = [False] * carried
        while (read := prune(traced, [*self._live, *results])[1])[fixed : fixed + carried] != self._live:
            self._live = read[fixed : fixed + carried]
        self.streams = list(itertools.compress(shapes, read[fixed + carried + 1 :]))
        kept = [*[True] * fixed, *self._live, True, *read[fixed + carried + 1 :]]
        self._program = prune(traced, [*self._live, *results], kept)[0]

    def advance(self, constants: list[Any], live: list[Any], index: Any, streams: list[Any]) -> tuple[Any, Any, Any]:
        """The live carry, the record and the faults."""
        results = self._program(*constants, *live, index, *streams)
        ends = len(live), len(live) + len(self.record.starts)
        return results[: ends[0]], results[ends[0] : ends[1]], results[ends[1] :]

    def live(self, carry: list[Any]) -> list[Any]:
        return list(itertools.compress(carry, self._live))

    def no_faults(self) -> list[Any]:
        return [jnp.zeros(codes.shape, int) for codes in self._faults]

    def whole(self, live: list[Any], first: list[Any]) -> list[Any]:
        """The carry, in which all that is not live keeps its first value."""
        rest = iter(live)
        return [next(rest) if is_live else leaf for leaf, is_live in zip(first, self._live)]
