"""What `Flow` and `Euler` share: gradient descent on the free energy, with Laplace standard deviations."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.rules.coordinates import Coordinates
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

    def spread(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        return laplace_std(network, state)

    def gains(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        def diagonal(unit: State, _: object) -> jax.Array:
            return jnp.full((1, unit.initial.size), unit.stated_gain(self))

        return {name: network.units[name].each(diagonal) for name in network.of_kind(State)}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[jax.Array, jax.Array]:
        """By one Gauss-Newton step in all the beliefs."""
        beliefs = Coordinates.inferred(network, state)
        slopes, errors = jax.lax.stop_gradient((_slopes(network, state, beliefs), network.whitened_errors(state)))
        root, lengths = _scaled_root(slopes)
        root /= lengths[:, None]
        rows = root[beliefs.split(np.arange(beliefs.size))[name]["mean"].ravel()]
        return -rows @ (errors @ (slopes @ root)), rows @ rows.T


def laplace_std(network: Network, state: RunState) -> dict[str, jax.Array]:
    """Laplace's standard deviations, from (Σ ε_μᵀ Π~ ε_μ)⁻¹ over the uncut edges; infinite where it is singular."""
    beliefs = Coordinates.inferred(network, state)
    if not beliefs.size:
        return {}
    if beliefs.size > MOST_JOINT_VALUES:
        raise InputError(
            f"Standard deviations need the joint curvature of all beliefs, which hold {beliefs.size:,} values, "
            f"past the limit of {MOST_JOINT_VALUES:,}. Read the means alone, or run a smaller part of the circuit."
        )
    root, lengths = _scaled_root(_slopes(network, state, beliefs))
    covariance = root @ root.T
    variance = jnp.diag(covariance)
    owed_to_ridge = _RIDGE**2 * (covariance**2).sum(axis=1)
    std = jnp.where(owed_to_ridge > variance / 2, jnp.inf, jnp.sqrt(variance) / lengths)
    return {name: fields["mean"] for name, fields in beliefs.split(std).items()}


def _slopes(network: Network, state: RunState, beliefs: Coordinates) -> jax.Array:
    return jax.jacfwd(lambda at: network.whitened_errors(beliefs.write(state, at)))(beliefs.read(state.units))


def _scaled_root(slopes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A root of (AᵀA)⁻¹ once A's columns have length 1, and their lengths.

    It goes through QR because AᵀA would square a condition number that is often 1e8.
    """
    identity = jnp.eye(slopes.shape[1])
    lengths = jnp.linalg.norm(slopes, axis=0)
    lengths = jnp.where(lengths > 0, lengths, 1.0)
    triangle = jnp.linalg.qr(jnp.concatenate([slopes / lengths, _RIDGE * identity]), mode="r")
    return jax.scipy.linalg.solve_triangular(triangle, identity), lengths
