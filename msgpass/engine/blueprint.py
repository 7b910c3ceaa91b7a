"""A circuit frozen for running: its structure, its numbers, and what is needed to explain a failure."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.engine.network import Routes, Wiring
from msgpass.errors import InputError, StoppedError, about, listing
from msgpass.structure import Skeleton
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
        self.units = circuit.units
        if not self.units:
            raise InputError("The circuit has no units.")
        for name, unit in self.units.items():
            with about(f"Unit {name!r}"):
                unit.check(circuit.edges(target=name))
        self.wiring = Wiring(
            tuple(self.units),
            tuple(self.units.values()),
            tuple(circuit.edges()),
            circuit.paces,
            tuple(circuit.schedule),
        )
        self.routes = Routes(self.wiring.edges)
        self.skeleton = Skeleton(self.wiring)
        with jax.enable_x64(True):
            self.values = jax.device_put(self.skeleton.pack(self.wiring, np))
        self.takers = {name: unit for name, unit in self.units.items() if unit.width}
        self.has_shortcut = any(unit.has_shortcut for unit in self.units.values())
        self.launches: dict[Any, Any] = {}
        functions = (leaf for leaf in jax.tree.leaves(self.wiring) if isinstance(leaf, TracedFunction))
        self._functions = list({id(function): function for function in functions if function.reads_outside}.values())

    def check_functions(self) -> None:
        if self._functions:
            with jax.enable_x64(True):
                for function in self._functions:
                    function.check_unchanged()

    def failure(self, faults: np.ndarray, sample: int, time: float) -> StoppedError:
        name = self.wiring.names[faults.argmax()]
        error = self.units[name].explain(int(faults.max()), name, f"sample {sample} (time {time:g})")
        sources = dict.fromkeys(edge.source for edge in self.wiring.edges if edge.target == name != edge.source)
        error.args = (f"{error} Its inputs come from {listing(sources, 8)}.",)
        error.unit, error.sample = name, sample
        return error
