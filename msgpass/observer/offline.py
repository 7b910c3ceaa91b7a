"""A circuit made ready for calls on whole records, with its learned values as one vector."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.network import Network, RunState, Setup
from msgpass.engine.program import Program, launch
from msgpass.errors import InputError
from msgpass.observer.layout import require_representable
from msgpass.observer.model import Model
from msgpass.rules.base import Rule
from msgpass.structure import Skeleton
from msgpass.unit import Mode


class Offline:
    """Compiled code is shared by all circuits with the same `program`, and is handed `constants` and the vector."""

    def __init__(self, circuit: Circuit, dt: float, who: str) -> None:
        self.blueprint = Blueprint.of(circuit)
        key = "observer"
        if key not in circuit.cache:
            require_representable(self.blueprint.wiring, who)
            circuit.cache[key] = Model(Network((self.blueprint.wiring, Setup(Rule(), None)), Mode()))
        self.model: Model = circuit.cache[key]  # for its structure alone
        if acting := [name for name in self.model.layout.known if not circuit[name].width]:
            raise InputError(
                f"{who} needs the record of {acting[0]!r}, which the model reads. Clamp that unit, and give it."
            )
        started = launch(self.blueprint, Rule(), dt, careful=True)
        self.program, self.constants = started.program, (started.constants, started.state)
        self.parameters = self.model.layout.parameters

    def vector(self, values: Mapping[str, Any]) -> np.ndarray:
        """Every parameter end to end: those given, and the others at their starts."""
        return np.concatenate(
            [np.zeros(0), *(np.ravel(values.get(name, unit.initial)) for name, unit in self.parameters.items())]
        )

    def drawn_parameters(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        drawn = {}
        for name, unit in self.parameters.items():
            drawn[name] = np.array(unit.initial)
            priors = [
                self.model.layout.errors[prior]
                for prior in self.model.layout.priors
                if self.model.layout.sources(prior, "value") == {name}
            ]
            if not unit.frozen:
                drawn[name] = random.normal(
                    priors[0].prediction.params["mean"], np.exp(-priors[0].noise.log_precision / 2)
                ).reshape(unit.initial.shape)
        return drawn

    @staticmethod
    def unpack(program: Program, constants: Any, vector: Any, *, steady: bool = False) -> tuple[Network, RunState]:
        """The network, and its first state with these parameters on their edges."""
        network = Network(program.constants.unpack(constants[0]), Mode(steady=steady))
        state, offset = program.state.unpack(constants[1]), 0
        names = [name for name, unit in network.units.items() if unit.parameter_like]
        for name in names:
            size = state.units[name]["mean"].size
            state.units[name]["mean"] = vector[None, offset : offset + size]
            offset += size
        return network, network.send(state, names)

    @staticmethod
    def structure(program: Program) -> Model:
        return Model(
            Network(
                program.constants.fill([np.zeros(slot.shape, slot.dtype) for slot in program.constants.slots]), Mode()
            )
        )

    @staticmethod
    def skeleton(program: Program) -> Skeleton:
        size = sum(unit.initial.size for unit in Offline.structure(program).layout.parameters.values())
        slots = (program.constants.packed_slots, program.state.packed_slots)
        return Skeleton((jax.tree.map(lambda slot: np.zeros(slot.shape, slot.dtype), slots), np.zeros(size)))
