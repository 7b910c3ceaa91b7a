"""The forward-backward algorithm: beliefs revised by later samples, over a whole record or within a fixed lag."""

import functools
from collections.abc import Iterable

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.data.joined import Joined
from msgpass.data.records import Streams
from msgpass.results.trace import Recorded, Trace
from msgpass.results.traces import Inference
from msgpass.solvers.discrete.sweeps import BACKWARDS, Pair, Rows, Samples, Swept

_WINDOW_ROWS = 2**16  # swept back at once under a fixed lag


class ForwardBackward(Inference):
    """With a `lag`, the belief at each sample uses only that many later ones."""

    def __init__(self, circuit: Circuit, lag: int | None, kept: Iterable[str] | None) -> None:
        self._circuit, self._names = circuit, list(circuit if kept is None else kept)
        self._pair = Pair(circuit)  # its sweeps keep the circuit as it is now, for fields that are read later
        self._lag = None if lag is None else checks.whole(lag, "lag", least=0)

    def can_join(self, joined: Joined) -> bool:
        """Loopy propagation settles for each record in its own time."""
        return self._lag is None and not self._pair.loopy

    def trace(self, data: Streams) -> Trace:
        pair, samples, lag = self._pair, Samples.of(data), self._lag
        pair.converged = True
        filtered, states = pair.filtered(samples), [name for name in self._names if name in pair.back.states]
        return Trace(
            {name: self._circuit[name].describe() for name in self._names},
            self._revised(samples, filtered, states, "beliefs"),
            free_energy=np.array(filtered.free_energy),
            times=data.times,
            intervals=data.intervals,
            method="postdiction" if lag is None else f"postdiction with lag {lag}",
            dates=data.dates,
            notes=pair.notes(),
            later={"details": functools.partial(self.later, data, "details")},
        )

    def later(self, data: Streams, group: str) -> Recorded:
        samples = Samples.of(data)
        return self._revised(samples, self._pair.filtered(samples, careful=True), self._names, group)

    def _revised(self, samples: Samples, filtered: Swept, units: list[str], group: str) -> Recorded:
        def swept_back(forth: Swept, rows: Rows, wanted: Rows) -> Recorded:
            record = self._pair.revised(samples, forth, rows, units, group=group).record
            return {name: {field: values[wanted] for field, values in record[name].items()} for name in units}

        if self._lag is None or self._lag >= len(samples.positions) - 1:
            return swept_back(self._pair.settled(samples, filtered), BACKWARDS, BACKWARDS)
        parts = [swept_back(filtered, *window) for window in _windows(len(samples.positions), self._lag)]
        return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


def _windows(count: int, lag: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Blocks of rows that count down to each sample from `lag` after it, and where in a block those samples lie."""
    firsts = np.arange(count - lag)
    for block in np.array_split(firsts, min(len(firsts), 1 + len(firsts) * (lag + 1) // _WINDOW_ROWS)):
        rows = (block[:, None] + np.arange(lag, -1, -1)).ravel()
        wanted = np.arange(lag, len(rows), lag + 1)
        if block[-1] == firsts[-1]:  # the last window also serves the samples that have fewer after them
            wanted = np.concatenate([wanted, wanted[-1] - np.arange(1, lag + 1)])
        yield rows, wanted
