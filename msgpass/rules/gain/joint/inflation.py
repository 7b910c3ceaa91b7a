"""Covariance inflation for what the linearised prediction leaves out, without which the filter is overconfident.

One term is that of the second-order extended Kalman filter, for the curvature of f. The other is for known inputs,
which are interpolated linearly between their samples.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import RunState
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import ratio
from msgpass.rules.gain.joint.prediction import Equilibrium, Motion, flow
from msgpass.rules.gain.joint.state_space import StateSpace

_CEILING = 10.0  # times the starting variance: how far the curvature of f may raise a value's own


def for_curvature(
    space: StateSpace, resting: Equilibrium, covariance: jax.Array, first_variances: jax.Array
) -> jax.Array:
    """½ tr(B_i Σ B_j Σ), where B_i is the curvature of one carried value's move, and Σ is `covariance`."""
    carried, interval = space.carried, space.state.tick.interval
    values = np.delete(np.eye(space.size), np.s_[carried : 2 * carried], axis=0)  # velocities enter linearly
    slopes_at = jax.jacfwd(lambda shift: space.errors(space.write(space.beliefs() + shift @ values), space.generators))
    bends_along = jax.vmap(lambda along: jax.jvp(slopes_at, (jnp.zeros(len(values)),), (along,)), out_axes=(None, 0))
    slopes, bends = bends_along(values @ covariance @ values.T)
    onto = _velocities_by_errors(space, resting)
    duration = interval / (1 + interval * jnp.abs((onto * slopes[:, :carried].T).sum(axis=1)))  # a fast value forgets
    # As batches of small products, since one long product would keep the loop from being a single kernel.
    bends = jnp.broadcast_to(duration[:, None] * onto, (len(values), *onto.shape)) @ bends
    added = (bends @ bends.transpose(2, 0, 1)).sum(axis=0) / 2
    # It grows as the square of the variance, so unchecked it would run away where the data say little.
    room = jnp.maximum(_CEILING * first_variances - jnp.diag(covariance)[:carried], 0.0)
    share = ratio(room, room + jnp.diag(added))
    added = jnp.where(jnp.isfinite(added.sum()), share[:, None] * added * share, 0.0)
    return jnp.pad(added, (0, space.latents.size - carried))


class InputBends(NamedTuple):
    """The interpolation error of the known inputs that drive smooth errors. Checkpoints store these fields by name."""

    slopes: jax.Array
    misses: jax.Array  # how far a curve would lie from the chord: in this interval, and in the one before

    @classmethod
    def first(cls, state: RunState, inputs: tuple[str, ...]) -> InputBends:
        slopes = _slopes(state, inputs)
        return cls(slopes, jnp.zeros((2, len(slopes))))

    def after(self, state: RunState, inputs: tuple[str, ...]) -> InputBends:
        slopes = _slopes(state, inputs)
        miss = (slopes - self.slopes) * state.tick.interval / 8  # a parabola's, at the middle of its chord
        return InputBends(slopes, jnp.stack([miss, self.misses[0]]))


def for_inputs(space: StateSpace, resting: Equilibrium, moving: Motion, bends: InputBends) -> jax.Array:
    """From the move that each miss would make if it lasted through the interval."""
    state, inputs = space.state, space.topology.smooth_inputs
    ends = np.cumsum([state.units[name]["mean"].shape[1] for name in inputs])[:-1]

    def errors(shift: jax.Array) -> jax.Array:
        parts = zip(inputs, jnp.split(shift, ends))
        shifted = state.with_fields({name: {"mean": state.units[name]["mean"] + part} for name, part in parts})
        return space.errors(shifted, space.generators)

    def move(miss: jax.Array) -> jax.Array:
        push = _velocities_by_errors(space, resting) @ jax.jvp(errors, (0 * miss,), (miss,))[1]
        rate = jnp.pad(push, (0, space.latents.size - space.carried))
        return flow(moving._replace(rate=rate, change=None), state.tick.interval)[0]

    moves = jax.vmap(move)(bends.misses)
    return (moves.T @ moves + jnp.diag((moves**2).sum(axis=0))) / 2  # how it is spread in time is unknown too


def _slopes(state: RunState, inputs: tuple[str, ...]) -> jax.Array:
    return joined(state.units[name]["mean"][1] for name in inputs)


def _velocities_by_errors(space: StateSpace, resting: Equilibrium) -> jax.Array:
    return resting.slopes[space.carried : 2 * space.carried] @ space.latents.to_errors[: space.generating].T
