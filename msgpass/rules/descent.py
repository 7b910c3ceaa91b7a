"""What `Flow` and `Euler` share: both follow the circuit's own flow, at a gain."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.residuals import whitened_errors
from msgpass.units.continuous.state import State

MOST_JOINT_VALUES = 2000
_RIDGE = 1e-12  # beside columns of length 1: a direction flatter than this counts as unconstrained


class Descent(Rule):
    explanation = "Each belief moves along its own velocity, plus its gain times the signed sum of the messages shown."
    takes_populations = True

    def __init__(self, gain: float | None) -> None:
        self.gain_is_default = gain is None
        self.gain = checks.number(1.0 if gain is None else gain, "gain", zero_allowed=True)

    def arguments(self) -> dict[str, object]:
        return super().arguments() | ({"gain": None} if self.gain_is_default else {})

    def spread(self, network: Network, state: RunState) -> dict[str, Any]:
        return curvature_spread(network, state)

    def gains(self, network: Network, state: RunState) -> dict[str, Any]:
        def diagonal(unit: State, _: Any) -> Any:
            return jnp.full((1, unit.initial.size), unit.stated_gain(self))

        return {name: network.units[name].each(diagonal) for name in network.of_kind(State)}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[Any, Any]:
        beliefs = Coordinates.inferred(network, state)
        slopes, errors = jax.lax.stop_gradient((_slopes(network, state, beliefs), whitened_errors(network, state)))
        root, lengths = _scaled_root(slopes)
        root /= lengths[:, None]
        rows = root[beliefs.split(np.arange(beliefs.size))[name]["mean"].ravel()]
        return -rows @ (errors @ (slopes @ root)), rows @ rows.T


def curvature_spread(network: Network, state: RunState) -> dict[str, Any]:
    """From (Σ ε_μᵀ Π~ ε_μ)⁻¹ over the surviving prediction edges; infinite where that is singular."""
    beliefs = Coordinates.inferred(network, state)
    if not beliefs.size:
        return {}
    if beliefs.size > MOST_JOINT_VALUES:
        raise InputError(
            f"Standard deviations need the joint curvature of all beliefs, which hold {beliefs.size:,} values, "
            f"past the limit of {MOST_JOINT_VALUES:,}. Read the means alone, or run a smaller part of the circuit."
        )
    std = _marginal_std(_slopes(network, state, beliefs))
    return {name: fields["mean"] for name, fields in beliefs.split(std).items()}


def _slopes(network: Network, state: RunState, beliefs: Coordinates) -> Any:
    return jax.jacfwd(lambda at: whitened_errors(network, beliefs.write(state, at)))(beliefs.read(state.units))


def _scaled_root(slopes: Any) -> tuple[Any, Any]:
    """A root of (AᵀA)⁻¹ once A's columns have length 1, and their lengths.

    It goes through QR because AᵀA would square a condition number that is often 1e8.
    """
    identity = jnp.eye(slopes.shape[1])
    lengths = jnp.linalg.norm(slopes, axis=0)
    lengths = jnp.where(lengths > 0, lengths, 1.0)
    triangle = jnp.linalg.qr(jnp.concatenate([slopes / lengths, _RIDGE * identity]), mode="r")
    return jax.scipy.linalg.solve_triangular(triangle, identity), lengths


def _marginal_std(slopes: Any) -> Any:
    root, lengths = _scaled_root(slopes)
    covariance = root @ root.T
    variance = jnp.diag(covariance)
    owed_to_ridge = _RIDGE**2 * (covariance**2).sum(axis=1)
    return jnp.where(owed_to_ridge > variance / 2, jnp.inf, jnp.sqrt(variance) / lengths)
