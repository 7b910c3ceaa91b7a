"""Chosen fields of the run state, as one vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp

from msgpass.core.unit import Fields
from msgpass.engine.network import Network, RunState


class Coordinates:
    def __init__(self, state: RunState, fields: Iterable[tuple[str, str]]) -> None:
        self.shapes = {(name, field): state.units[name][field].shape for name, field in fields}
        self.names = list(dict.fromkeys(name for name, _ in self.shapes))
        self.size = sum(state.units[name][field].size for name, field in self.shapes)

    @classmethod
    def moving(cls, network: Network, state: RunState, names: Iterable[str]) -> Coordinates:
        return cls(state, [(name, field) for name in names for field in network.units[name].moving])

    @classmethod
    def inferred(cls, network: Network, state: RunState) -> Coordinates:
        return cls(state, [(name, "mean") for name, unit in network.units.items() if unit.inferred])

    def read(self, units: Mapping[str, Fields]) -> Any:
        parts = [jnp.broadcast_to(units[name][field], shape).ravel() for (name, field), shape in self.shapes.items()]
        return jnp.concatenate(parts) if parts else jnp.zeros(0)

    def split(self, vector: Any) -> dict[str, Fields]:
        units: dict[str, Fields] = {name: {} for name in self.names}
        offset = 0
        for (name, field), shape in self.shapes.items():
            size = math.prod(shape)
            units[name][field] = vector[offset : offset + size].reshape(shape)
            offset += size
        return units

    def write(self, state: RunState, vector: Any) -> RunState:
        changed = {name: state.units[name] | fields for name, fields in self.split(vector).items()}
        return state._replace(units=state.units | changed)
