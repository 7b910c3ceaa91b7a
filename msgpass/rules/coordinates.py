"""Chosen fields of the run state, as one vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from msgpass.core import Array, Fields
from msgpass.core.structure import end_to_end
from msgpass.engine.network import Network, RunState


class Coordinates:
    """Fields are named as (unit, field), and lie end to end in the order given."""

    def __init__(self, state: RunState, fields: Iterable[tuple[str, str]]) -> None:
        self.shapes = {(name, field): state.units[name][field].shape for name, field in fields}
        self.names = list(dict.fromkeys(name for name, _ in self.shapes))
        self.size = sum(map(math.prod, self.shapes.values()))

    @classmethod
    def moving(cls, network: Network, state: RunState, names: Iterable[str]) -> Coordinates:
        """The fields of some units that have a rate of change."""
        return cls(state, [(name, field) for name in names for field in network.units[name].moving])

    @classmethod
    def inferred(cls, network: Network, state: RunState) -> Coordinates:
        """The means that are variables of the free energy."""
        return cls(state, [(name, "mean") for name, unit in network.units.items() if unit.inferred])

    def read(self, units: Mapping[str, Mapping[str, ArrayLike]]) -> jax.Array:
        parts = [jnp.broadcast_to(units[name][field], shape).ravel() for (name, field), shape in self.shapes.items()]
        return jnp.concatenate(parts) if parts else jnp.zeros(0)  # not `joined`, which would turn masks into floats

    def split(self, vector: Array) -> dict[str, Fields]:
        units: dict[str, Fields] = {name: {} for name in self.names}
        for (name, field), place in end_to_end({key: math.prod(shape) for key, shape in self.shapes.items()}).items():
            units[name][field] = vector[place].reshape(self.shapes[name, field])
        return units

    def write(self, state: RunState, vector: Array) -> RunState:
        return state.with_fields(self.split(vector))
