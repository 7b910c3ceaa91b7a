"""Postdiction as the samples arrive."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from msgpass.api.scheduler import Scheduler
from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import OrderError, unknown_name
from msgpass.data import records
from msgpass.data.rows import side_by_side
from msgpass.results.trace import Recorded
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.sweeps import Pair, Samples, Swept


class FixedLag:
    """Filters samples as they arrive, and after each revises the beliefs about the `lag` samples before it."""

    def __init__(self, circuit: Circuit, lag: int) -> None:
        self._takers = takers_of(circuit, "FixedLag")
        self.lag = checks.whole(lag, "lag", least=0)
        self._pair = Pair(circuit)
        self.scheduler = Scheduler(self._pair.forth.circuit)
        self._rows: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 1)
        self._memories: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 2)
        self._converged: deque[bool] = deque(maxlen=self.lag + 1)
        # A sensor that is left out of a step is missing, and a known input keeps its value.
        self._defaults = {
            name: np.full((1, unit.width), np.nan if unit.required else unit.example())
            for name, unit in self._takers.items()
        }

    def step(self, data: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Take one sample, as `Scheduler.step` does."""
        data, position, forth = {**(data or {}), **named}, self.scheduler.sample + 1, self._pair.forth
        present = {name: [value] for name, value in data.items() if value is not None or name not in self._takers}
        row = self._defaults | records.encode(self._takers, present, position)
        own = forth.own_data(Samples({}, np.array([position]), np.zeros(1), True), self._pair.no_future(1))
        self.scheduler.step(data | {name: side_by_side(blocks, 1)[0] for name, blocks in own.items()})
        self._rows.append(row)
        self._defaults |= {name: row[name] for name, unit in self._takers.items() if not unit.sensory}
        self._memories.append({name: self.scheduler.get(name, "memory") for name in forth.keepers})
        watched = (name for name, unit in forth.units.items() if getattr(unit, "iterates", False))
        self._converged.append(all(self.scheduler.get(name, "converged") for name in watched))
        vars(self).pop("_revised", None)

    @property
    def samples(self) -> range:
        """The numbers of the samples that are still being revised."""
        return range(self.scheduler.sample + 1 - len(self._rows), self.scheduler.sample + 1)

    def mean(self, name: str) -> np.ndarray:
        """A state's probabilities at each of `samples`, given everything so far."""
        if name not in self._pair.back.states:
            raise unknown_name("categorical state", name, self._pair.back.states)
        return np.array(self._revised[0][name]["mean"][::-1])

    @property
    def notes(self) -> dict[str, Any]:
        return self._revised[1]

    @functools.cached_property
    def _revised(self) -> tuple[Recorded, dict[str, Any]]:
        if not self._rows:
            raise OrderError("There is no sample to revise. Call step() first.")
        # One more row stands in front, for the belief that the oldest sample started from.
        rows, memories = [self._rows[0], *self._rows], [self._memories[0], *self._memories][-len(self._rows) - 1 :]
        positions = np.arange(self.samples.start - 1.0, self.samples.stop)
        samples = Samples(
            {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}, positions, positions, False
        )
        filtered = Swept(
            {name: {"memory": np.array([one[name] for one in memories])} for name in memories[0]}, True, None
        )
        self._pair.converged = all(self._converged)
        swept = self._pair.revised(samples, filtered, np.arange(len(self._rows), 0, -1), self._pair.back.states)
        return swept.record, self._pair.notes()
