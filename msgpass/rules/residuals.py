"""Free energy as a sum of squares."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import jax.numpy as jnp

from msgpass.engine.network import Network, RunState


def whitened_errors(network: Network, state: RunState, left_out: Collection[str] = ()) -> Any:
    """One vector r with ½ rᵀr as the part of F that depends on the beliefs in `state`."""
    state = network.send(state, [name for name, unit in network.units.items() if unit.role == "belief"])
    errors = [
        unit.whitened_error(*network.view(state, name)) for name, unit in network.units.items() if name not in left_out
    ]
    return jnp.concatenate([jnp.zeros(0), *(error.ravel() for error in errors if error is not None)])
