"""Covariances of what a prediction leaves out. Without them, precise beliefs would be sure of falsehoods."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import RunState
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import ratio
from msgpass.rules.gain.prediction import Latents, Motion, Rest, flow
from msgpass.rules.gain.reading import Reader

_CEILING = 10.0  # times the starting variance: how far the curvature of f may raise a value's own


def of_curvature(reader: Reader, latents: Latents, resting: Rest, covariance: Any, first_variances: Any) -> Any:
    """½ tr(B_i Σ B_j Σ), where B_i is the curvature of one carried value's move, and Σ is `covariance`."""
    carried, interval = reader.carried, reader.state.tick.interval
    values = np.delete(np.eye(reader.size), np.s_[carried : 2 * carried], axis=0)  # velocities enter linearly
    slopes_at = jax.jacfwd(lambda shift: reader.errors(reader.beliefs() + shift @ values, reader.generators))
    slopes, bends = jax.vmap(lambda along: jax.jvp(slopes_at, (jnp.zeros(len(values)),), (along,)), out_axes=(None, 0))(
        values @ covariance @ values.T
    )
    onto = _velocities_by_errors(reader, latents, resting)
    duration = interval / (1 + interval * jnp.abs((onto * slopes[:, :carried].T).sum(axis=1)))  # a fast value forgets
    # As batches of small products, since one long product would keep the loop from being a single kernel.
    bends = jnp.broadcast_to(duration[:, None] * onto, (len(values), *onto.shape)) @ bends
    doubt = (bends @ bends.transpose(2, 0, 1)).sum(axis=0) / 2
    # It grows as the square of the variance, so unchecked it would run away where the data say little.
    room = jnp.maximum(_CEILING * first_variances - jnp.diag(covariance)[:carried], 0.0)
    share = ratio(room, room + jnp.diag(doubt))
    return jnp.pad(
        jnp.where(jnp.isfinite(doubt.sum()), share[:, None] * doubt * share, 0.0), (0, latents.size - carried)
    )


class Bends(NamedTuple):
    """Of the known inputs that drive smooth errors. They are drawn as straight lines between their samples."""

    slopes: Any
    misses: Any  # how far a curve would lie from that line: in this interval, and in the one before

    @classmethod
    def first(cls, state: RunState, inputs: tuple[str, ...]) -> Bends:
        slopes = _slopes(state, inputs)
        return cls(slopes, jnp.zeros((2, len(slopes))))

    def after(self, state: RunState, inputs: tuple[str, ...]) -> Bends:
        slopes = _slopes(state, inputs)
        miss = (slopes - self.slopes) * state.tick.interval / 8  # a parabola's, at the middle of its chord
        return Bends(slopes, jnp.stack([miss, self.misses[0]]))


def of_inputs(reader: Reader, latents: Latents, resting: Rest, moving: Motion, bends: Bends) -> Any:
    """From the move that each miss would make if it lasted through the interval."""
    state, inputs = reader.state, reader.roles.smooth_inputs
    ends = np.cumsum([state.units[name]["mean"].shape[1] for name in inputs])[:-1]

    def errors(shift: Any) -> Any:
        shifted = {
            name: state.units[name] | {"mean": state.units[name]["mean"] + part}
            for name, part in zip(inputs, jnp.split(shift, ends))
        }
        return reader.errors_in(state._replace(units=state.units | shifted), reader.generators)

    def move(miss: Any) -> Any:
        push = _velocities_by_errors(reader, latents, resting) @ jax.jvp(errors, (0 * miss,), (miss,))[1]
        rate = jnp.pad(push, (0, latents.size - reader.carried))
        return flow(moving._replace(rate=rate, change=None), state.tick.interval)[0]

    moves = jax.vmap(move)(bends.misses)
    return (moves.T @ moves + jnp.diag((moves**2).sum(axis=0))) / 2  # how it is spread in time is unknown too


def _slopes(state: RunState, inputs: tuple[str, ...]) -> Any:
    return joined(state.units[name]["mean"][1] for name in inputs)


def _velocities_by_errors(reader: Reader, latents: Latents, resting: Rest) -> Any:
    return resting.slopes[reader.carried : 2 * reader.carried] @ latents.to_errors[: reader.generating].T
