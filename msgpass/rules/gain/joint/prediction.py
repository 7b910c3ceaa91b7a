"""The prediction step: the mean and covariance of the latents z, from one sample to the next.

With the free beliefs at equilibrium, the circuit is a stochastic differential equation dz = a(z, t) dt + B dW. Each
step linearises it, with slopes F, and integrates that exactly: P ← ΦPΦᵀ + Q, where Φ = exp(FΔt).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.gaussians import solve
from msgpass.numerics.linear_flow import linear_flow
from msgpass.rules.gain.joint.state_space import Linearised, StateSpace, select

_DEGREE = 7  # of the series for the matrix exponential, which is then right to 1e-9
# The estimate of a step's error may be these shares of the noise that it adds, of the belief's spread, and of the
# distance moved. The step is then corrected by that estimate, so its real error is far smaller.
_OF_NOISE, _OF_SPREAD, _OF_DISTANCE = 0.3, 0.02, 1e-4
_MOST_STEPS = 5000


class Equilibrium(NamedTuple):
    """The linearised circuit, with its free beliefs where the messages from their generating errors cancel."""

    step: jax.Array  # that takes the beliefs there
    slopes: jax.Array  # of the beliefs, by each latent
    change: jax.Array  # of the beliefs, by time
    loose: jax.Array  # True for the latent of each free belief that no error holds. It stays where it is


def equilibrium(space: StateSpace, linear: Linearised, noise: jax.Array, moved: jax.Array) -> Equilibrium:
    """`noise` is what is expected of each latent, and `moved` is a step of the carried values."""
    latents, carried, count, errors, raw = space.latents, space.carried, space.generating, linear.errors, linear.raw
    own = linear.replies[carried:, :count] * space.is_generated[:, :count]
    curvature = own @ errors.slopes[:count]
    loose = jnp.diag(curvature[:, carried:]) == 0
    curvature -= raw.slopes[carried:]
    messages = raw.value[carried:] - own @ (errors.value - latents.to_errors[: len(errors.value)] @ noise)[:count]
    # One solve gives the slopes by the carried values and by the noises, then the step, then the change in time.
    by_carried, by_noise = -curvature[:, :carried], own @ space.generated[:, :count].T
    by_time = raw.change[carried:] - own @ errors.change[:count]
    columns = jnp.column_stack([by_carried, by_noise, messages - curvature[:, :carried] @ moved, by_time])
    columns = jnp.where(loose[:, None], np.eye(space.free, columns.shape[1], carried), columns)
    free, _ = solve(jnp.where(loose[:, None], np.eye(space.free), curvature[:, carried:]), columns)
    unseen = latents.size - space.size
    return Equilibrium(
        jnp.concatenate([moved, free[:, -2]]),
        jnp.pad(jnp.concatenate([np.eye(carried, space.size), free[:, :-2]]), ((0, 0), (0, unseen))),
        jnp.pad(free[:, -1], (carried, 0)),
        jnp.pad(loose, (carried, unseen)),
    )


class Motion(NamedTuple):
    """d(latents)/dt = rate + slopes · (their change) + change · time + diffusion · white noise."""

    rate: jax.Array
    slopes: jax.Array
    change: jax.Array | None  # None where no known signal drives them
    diffusion: jax.Array

    def after(self, change: jax.Array, time: jax.Array | float) -> jax.Array:
        """The rate, once the latents have changed so much in so much time."""
        return self.rate + self.slopes @ change + (0.0 if self.change is None else self.change * time)


def motion(
    space: StateSpace, linear: Linearised, resting: Equilibrium, noise: jax.Array, interval: jax.Array
) -> Motion:
    """White noise on a motion drives its carried value directly. Its latent adds up its mean over the interval."""
    latents, drift, below = space.latents, linear.drift, (0, space.latents.size - space.carried)
    slopes = jnp.pad(drift.slopes @ resting.slopes, (below, (0, 0)))
    is_white = latents.is_motion & ~latents.is_smooth & ~resting.loose
    white = jnp.sqrt(space.network.dt) * is_white * (slopes + np.eye(latents.size) / interval)
    diffusion = white + jnp.diag(jnp.sqrt(2 * latents.fading))
    return Motion(
        jnp.pad(drift.after(resting.step), below) - latents.fading * noise,
        ~is_white * slopes - jnp.diag(latents.fading),
        jnp.pad(drift.change + drift.slopes @ resting.change, below) if space.topology.driven else None,
        diffusion[:, np.flatnonzero(latents.is_motion | latents.is_smooth)],
    )


def flow(moving: Motion, step: jax.Array) -> tuple[jax.Array, ...]:
    """The change of the latents over a step, its slopes, and the covariance that the noise adds."""
    if moving.change is None:
        return linear_flow(moving.rate, moving.slopes, moving.diffusion, step, _DEGREE)
    slopes = jnp.pad(jnp.column_stack([moving.slopes, moving.change * step]), ((0, 1), (0, 0)))
    rate, diffusion = jnp.append(moving.rate, 1 / step), jnp.pad(moving.diffusion, ((0, 1), (0, 0)))
    change, onward, covariance = linear_flow(rate, slopes, diffusion, step, _DEGREE)
    return change[:-1], onward[:-1, :-1], covariance[:-1, :-1]


class Predicted(NamedTuple):
    """Of the latents at the sample. The carried values stand first in `mean`, and the expected noise after them."""

    mean: jax.Array
    slopes: jax.Array  # by the latents at the sample before
    covariance: jax.Array  # that the noise has added since


def predict(
    space: StateSpace, start: jax.Array, spread: jax.Array, substeps: int
) -> tuple[Predicted, tuple[Equilibrium, Motion] | None]:
    """An exponential integrator with adaptive steps, whose error is estimated from the defect of the final rate.

    Also returns the linearisation as the interval began, unless nothing outlasts a sample.
    """
    latents, carried, tick = space.latents, space.carried, space.state.tick
    interval = jnp.where(tick.sample > 0, tick.interval, space.network.dt)

    def moving_at(beliefs: jax.Array, at: jax.Array, done: jax.Array | float) -> tuple[jax.Array, Equilibrium, Motion]:
        linear = space.linearise(beliefs, (done - 1) * interval)
        resting = equilibrium(space, linear, at, at[:carried] - beliefs[:carried])
        return beliefs + resting.step, resting, motion(space, linear, resting, at, interval)

    def attempt(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        done, share, count, (beliefs, resting, moving), so_far = loop
        share = jnp.minimum(share, 1 - done)
        step = share * interval
        change, onward, noise = flow(moving, step)
        end = so_far.mean + change
        guess = beliefs + resting.slopes @ change + resting.change * step
        beliefs, resting, after = moving_at(guess, end, done + share)
        defect = after.rate - moving.after(change, step)
        # The defect grows as the square of time, and a fast value forgets most of it.
        missed = latents.is_carried * defect * step / (3 + step * jnp.abs(jnp.diag(after.slopes)))
        allowed = _OF_NOISE * jnp.sqrt(jnp.abs(jnp.diag(noise)) * share) + _OF_SPREAD * spread * share
        allowed += _OF_DISTANCE * jnp.abs(change) + 1e-13 * jnp.abs(end) + 1e-300
        error = jnp.nan_to_num((jnp.abs(missed) / allowed).max(), nan=jnp.inf)
        moved = (
            (beliefs + resting.slopes @ missed, resting, after._replace(rate=after.rate + after.slopes @ missed)),
            Predicted(end + missed, onward @ so_far.slopes, onward @ so_far.covariance @ onward.T + noise),
        )
        kept = select(error <= 1, moved, loop[3:])
        factor = jnp.where(error > 30, 0.25, jnp.where(error > 1, 0.5, jnp.where(error < 0.1, 2.0, 1.0)))
        return done + jnp.where(error <= 1, share, 0.0), jnp.minimum(share * factor, 1 / substeps), count + 1, *kept

    # The starting guess stands at the first sample, where all noise is fresh.
    first = Predicted(start, jnp.eye(latents.size), jnp.zeros((latents.size,) * 2))
    if not latents.remembered.size:
        return first, None
    if space.topology.linear_between:  # then only an input's polynomial is not followed exactly, so take its middle
        _, _, moving = begun = moving_at(space.beliefs(), start, 0.5)
        change, onward, noise = flow(moving._replace(rate=moving.after(0 * start, -interval / 2)), interval)
        moved = Predicted(start + change, onward, noise)
        return select(tick.sample > 0, moved, first), begun[1:]
    begun = moving_at(space.beliefs(), start, 0.0)
    done, *_, moved = jax.lax.while_loop(
        lambda loop: (loop[0] < 1 - 1e-12) & (loop[1] > 1e-12) & (loop[2] < _MOST_STEPS + substeps),
        attempt,
        (jnp.where(tick.sample > 0, 0.0, 1.0), 1 / substeps, 0, begun, first),
    )
    return moved._replace(mean=jnp.where(done < 1 - 1e-12, jnp.nan, moved.mean)), begun[1:]
