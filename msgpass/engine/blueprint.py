"""A circuit frozen for running: its structure, its numbers, and what is needed to explain a failure."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import DivergenceError, InputError, StoppedError, about, listing, unknown_name
from msgpass.core.schedule import arrangement_of
from msgpass.core.structure import Skeleton
from msgpass.core.unit import Description
from msgpass.engine.grouping import Grouping, can_group
from msgpass.engine.wiring import Routes, Wiring
from msgpass.tracing.function import TracedFunction


class Blueprint:
    @classmethod
    def of(cls, circuit: Circuit) -> Blueprint:
        if not isinstance(circuit, Circuit):
            raise InputError(f"Expected a Circuit, not {type(circuit).__name__}.")
        if "blueprint" not in circuit.cache:
            circuit.cache["blueprint"] = cls(circuit)
        blueprint = circuit.cache["blueprint"]
        blueprint.check_functions()
        return blueprint

    def __init__(self, circuit: Circuit) -> None:
        arranged = arrangement_of(circuit.units, circuit.edges())
        self.units, self.notes = circuit.units | dict(arranged.units), arranged.notes
        if not self.units:
            raise InputError("The circuit has no units.")
        edges = tuple(circuit.edges())
        self.routes = Routes(edges)
        for name, unit in self.units.items():
            with about(f"Unit {name!r}"):
                unit.check([edges[index] for index in self.routes.incoming[name]])
        steps, (names, units) = circuit.schedule, zip(*self.units.items())
        rescheduled = circuit.has_own_schedule and steps != circuit.with_schedule(None).schedule
        self.wiring = Wiring(names, units, edges, circuit.paces, tuple(steps), rescheduled)
        self._own_schedule = circuit.has_own_schedule
        self.takers = {name: unit for name, unit in self.units.items() if unit.width}
        self.has_shortcut = any(unit.has_shortcut for unit in self.units.values())
        self.launches: dict[Any, Any] = {}
        parts = [*{id(unit): unit for unit in self.units.values()}.values(), self.wiring.paces]
        functions = (leaf for leaf in jax.tree.leaves(parts) if isinstance(leaf, TracedFunction))
        self._functions = list({id(function): function for function in functions if function.reads_outside}.values())

    @functools.cached_property
    def grouping(self) -> Grouping | None:
        return Grouping(self.wiring, self.routes) if not self._own_schedule and can_group(self.wiring) else None

    @functools.cached_property
    def descriptions(self) -> dict[str, Description]:
        return {name: unit.describe() for name, unit in self.units.items()}

    @functools.cached_property
    def packed(self) -> tuple[Skeleton, list[Any]]:
        """The structure, and the numbers."""
        return _packed(self.wiring)

    @functools.cached_property
    def packed_groups(self) -> tuple[Skeleton, list[Any]]:
        assert self.grouping is not None
        return _packed(self.grouping.wiring)

    def kept(self, record: Iterable[str] | None) -> tuple[str, ...] | None:
        """The units that a call's `record=` names."""
        names = None if record is None else (record,) if isinstance(record, str) else tuple(record)
        for name in set(names or ()) - self.units.keys():
            raise unknown_name("unit", name, self.units)
        return names

    def check_functions(self) -> None:
        for function in self._functions:
            function.check_unchanged()

    def failure(self, faults: np.ndarray, sample: int, time: float, advice: str = "") -> StoppedError:
        """`advice` is the rule's, and is given where the run has diverged."""
        name = self.wiring.names[faults.argmax()]
        error = self.units[name].explain(int(faults.max()), name, f"sample {sample} (time {time:g})")
        if advice and isinstance(error, DivergenceError):
            error.args = (f"{error} {advice}",)
        return self.located(error, name, sample)

    def located(self, error: StoppedError, name: str, sample: int) -> StoppedError:
        sources = dict.fromkeys(edge.source for edge in self.wiring.edges if edge.target == name != edge.source)
        error.args = (f"{error} Its inputs come from {listing(sources, 8)}.",)
        error.unit, error.sample = name, sample
        return error


def _packed(wiring: Wiring) -> tuple[Skeleton, list[Any]]:
    skeleton = Skeleton(wiring)
    return skeleton, skeleton.pack(wiring, np)
