"""A circuit frozen for running: its structure, its numbers, and what is needed to explain a failure."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Skeleton
from msgpass.core.errors import DivergenceError, InputError, StoppedError, about, listing, unknown_name
from msgpass.core.schedule import arrangement_of
from msgpass.core.unit import Description
from msgpass.engine.partition import Partition, runs_as_populations
from msgpass.engine.wiring import Packed, Routes, Wiring
from msgpass.tracing.function import TracedFunction


class Blueprint:
    """A checked snapshot of a circuit, from which every run and solver starts. The circuit caches it until edited."""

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
        self.launches: dict[Hashable, Any] = {}  # the runner's cache
        parts = [*{id(unit): unit for unit in self.units.values()}.values(), self.wiring.paces]
        functions = (leaf for leaf in jax.tree.leaves(parts) if isinstance(leaf, TracedFunction))
        self._functions = list({id(function): function for function in functions if function.reads_outside}.values())

    @functools.cached_property
    def partition(self) -> Partition | None:
        """The circuit as populations, where it is large and can run that way."""
        is_possible = not self._own_schedule and runs_as_populations(self.wiring)
        return Partition(self.wiring, self.routes) if is_possible else None

    @functools.cached_property
    def edges_by_step(self) -> list[list[int]]:
        """The numbers of the edges on which each step of the schedule sends."""
        return [self.routes.sent_by(*s[2:]) if s.verb in ("send", "repeat") else [] for s in self.wiring.schedule]

    @functools.cached_property
    def descriptions(self) -> dict[str, Description]:
        return {name: unit.describe() for name, unit in self.units.items()}

    @functools.cached_property
    def packed(self) -> tuple[Skeleton, Packed]:
        return self.wiring.packed()

    def kept(self, record: Iterable[str] | None) -> tuple[str, ...] | None:
        """The units that a call's `record=` names."""
        names = None if record is None else (record,) if isinstance(record, str) else tuple(record)
        for name in set(names or ()) - self.units.keys():
            raise unknown_name("unit", name, self.units)
        return names

    def check_functions(self) -> None:
        """Refuse to go on if a variable that a user's function reads has changed since it was traced."""
        for function in self._functions:
            function.check_unchanged()

    def failure(self, faults: np.ndarray, sample: int, time: float, advice: str = "") -> StoppedError:
        """The error for the highest fault code. The rule's `advice` is added where the run has diverged."""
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
