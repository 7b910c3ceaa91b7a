"""A scheduler's state at one moment, and what can be read from it."""

from collections.abc import Mapping, Sequence

import numpy as np

from msgpass.core import Array, Fields
from msgpass.core.errors import unknown_name
from msgpass.data.records import CLOCK
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.recording import Selection, group_of
from msgpass.engine.runner import Launch
from msgpass.results.trace import of_order
from msgpass.xla import own_settings


class Readout:
    """How to read fields from a scheduler's packed state. All its moments share one."""

    def __init__(self, blueprint: Blueprint, launch: Launch) -> None:
        self.units, self.launch = blueprint.units, launch
        self.places: Mapping[str, Mapping[str, np.ndarray]] = {}  # by unit and field, indices into the output of a step
        self.picks: dict[tuple[str, str, int | None], np.ndarray] = {}  # the same by order, cached


class Moment:
    """An immutable snapshot, so that a `Belief` which is read later still shows the moment it was taken."""

    __slots__ = ("_outcome", "_reader", "_records", "state")

    def __init__(self, reader: Readout, state: Sequence[Array], outcome: np.ndarray | None = None) -> None:
        self._reader, self.state, self._outcome = reader, state, outcome
        self._records: dict[str, Mapping[str, Fields]] = {}  # by group

    def read(self, name: str, field: str, order: int | None) -> np.ndarray:
        reader, key = self._reader, (name, field, order)
        if self._outcome is not None:
            if (pick := reader.picks.get(key)) is None and field in reader.places.get(name, ()):
                pick = reader.picks[key] = of_order(reader.places[name][field][None], order, name)[0]
            if pick is not None:
                return self._outcome[pick]
        if name != CLOCK and name not in reader.units:
            raise unknown_name("unit", name, reader.units)
        fields = self.record("beliefs" if name == CLOCK else group_of(field, reader.units[name], reader.launch.rule))[
            name
        ]
        if field not in fields:
            known = [key for group in ("beliefs", "details") for key in self.record(group).get(name, ())]
            raise unknown_name(f"field of {name!r} named", field, known)
        return of_order(np.asarray(fields[field])[None], order, name)[0]

    def record(self, group: str) -> Mapping[str, Fields]:
        if group not in self._records:
            launch = self._reader.launch
            with own_settings():
                self._records[group] = launch.program.record(Selection(group))(launch.constants, self.state)
        return self._records[group]

    def means(self) -> np.ndarray:
        """The means of all beliefs, as one vector."""
        record = self.record("beliefs")
        return np.concatenate([np.zeros(0), *(np.ravel(unit["mean"]) for unit in record.values() if "mean" in unit)])
