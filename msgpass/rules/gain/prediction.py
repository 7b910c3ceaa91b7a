"""Between samples: free beliefs rest where their messages cancel, and carried values follow their velocities.

The covariance is kept over the *latents*: the carried values, the noise of each free belief, and the noise of each
smooth measured error. At rest, all beliefs are a function of these.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import solve
from msgpass.numerics.linear_flow import linear_flow
from msgpass.rules.gain.reading import Reader, Reading
from msgpass.units.continuous.error import Error

_DEGREE = 7  # right to 1e-9
# The estimate of a step's error may be these shares of the noise that it adds, of the belief's spread, and of the
# distance moved. The step is then corrected by that estimate, so its real error is far smaller.
_OF_NOISE, _OF_SPREAD, _OF_DISTANCE = 0.3, 0.02, 1e-4
_MOST_STEPS = 5000


class Latents:
    """How the noise among the latents behaves in time."""

    def __init__(self, reader: Reader) -> None:
        units, carried = reader.network.units, reader.carried
        smooth = {name: unit for name in reader.rows if isinstance(unit := units[name], Error) and not unit.noise.white}
        sensed = [row for name in smooth if name not in reader.generators for row in reader.rows[name]]
        self.size = reader.size + len(sensed)
        # The noise of each error, from the latents.
        self.to_errors = np.hstack([np.zeros((reader.count, carried)), reader.own.T, np.eye(reader.count)[:, sensed]])
        is_smooth = np.isin(np.arange(reader.count), [row for name in smooth for row in reader.rows[name]])
        self.is_carried, self.is_smooth = np.arange(self.size) < carried, is_smooth @ self.to_errors > 0
        self.is_motion = (np.arange(self.size) >= carried) & (np.arange(self.size) < 2 * carried)
        self.remembered = np.eye(self.size)[self.is_carried | self.is_smooth]  # from one sample to the next
        # Smooth noise fades exponentially, at the rate that gives it the power of exp(-h² / 4s²) at low frequencies.
        self.fading = self.to_errors.T @ joined(
            jnp.full(len(rows), 1 / (np.sqrt(np.pi) * smooth[name].noise.width) if name in smooth else 0.0)
            for name, rows in reader.rows.items()
        )


class Rest(NamedTuple):
    """The linearised circuit, with its free beliefs at rest and the senses silent."""

    step: Any  # that takes the beliefs there
    slopes: Any  # of the beliefs, by each latent
    change: Any  # of the beliefs, by time
    loose: Any  # True for the latent of each free belief that no error holds. It stays where it is


def rest(reader: Reader, latents: Latents, reading: Reading, noise: Any, moved: Any) -> Rest:
    """`noise` is what is expected of each latent, and `moved` is a step of the carried values."""
    carried, count, errors, raw = reader.carried, reader.generating, reading.errors, reading.raw
    own = reading.replies[carried:, :count] * reader.is_own[:, :count]
    curvature = own @ errors.slopes[:count]
    loose = jnp.diag(curvature[:, carried:]) == 0
    curvature -= raw.slopes[carried:]
    messages = raw.value[carried:] - own @ (errors.value - latents.to_errors[: len(errors.value)] @ noise)[:count]
    columns = jnp.column_stack(
        [
            -curvature[:, :carried],
            own @ reader.own[:, :count].T,
            messages - curvature[:, :carried] @ moved,
            raw.change[carried:] - own @ errors.change[:count],
        ]
    )
    columns = jnp.where(loose[:, None], np.eye(reader.free, columns.shape[1], carried), columns)
    free, _ = solve(jnp.where(loose[:, None], np.eye(reader.free), curvature[:, carried:]), columns)
    unseen = latents.size - reader.size
    return Rest(
        jnp.concatenate([moved, free[:, -2]]),
        jnp.pad(jnp.concatenate([np.eye(carried, reader.size), free[:, :-2]]), ((0, 0), (0, unseen))),
        jnp.pad(free[:, -1], (carried, 0)),
        jnp.pad(loose, (carried, unseen)),
    )


class Motion(NamedTuple):
    """d(latents)/dt = rate + slopes · (their change) + change · time + diffusion · white noise."""

    rate: Any
    slopes: Any
    change: Any  # None where no known signal drives them
    diffusion: Any

    def after(self, change: Any, time: Any) -> Any:
        """The rate, once the latents have changed so much in so much time."""
        return self.rate + self.slopes @ change + (0.0 if self.change is None else self.change * time)


def motion(reader: Reader, latents: Latents, reading: Reading, resting: Rest, noise: Any, interval: Any) -> Motion:
    """White noise on a motion drives its carried value directly. Its latent adds up its mean over the interval."""
    drift, below = reading.drift, (0, latents.size - reader.carried)
    slopes = jnp.pad(drift.slopes @ resting.slopes, (below, (0, 0)))
    is_white = latents.is_motion & ~latents.is_smooth & ~resting.loose
    white = jnp.sqrt(reader.network.dt) * is_white * (slopes + np.eye(latents.size) / interval)
    diffusion = white + jnp.diag(jnp.sqrt(2 * latents.fading))
    return Motion(
        jnp.pad(drift.after(resting.step), below) - latents.fading * noise,
        ~is_white * slopes - jnp.diag(latents.fading),
        jnp.pad(drift.change + drift.slopes @ resting.change, below) if reader.roles.driven else None,
        diffusion[:, np.flatnonzero(latents.is_motion | latents.is_smooth)],
    )


def flow(moving: Motion, step: Any) -> tuple[Any, Any, Any]:
    """The change of the latents over a step, its slopes, and the covariance that the noise adds."""
    if moving.change is None:
        return linear_flow(moving.rate, moving.slopes, moving.diffusion, step, _DEGREE)
    slopes = jnp.pad(jnp.column_stack([moving.slopes, moving.change * step]), ((0, 1), (0, 0)))
    rate, diffusion = jnp.append(moving.rate, 1 / step), jnp.pad(moving.diffusion, ((0, 1), (0, 0)))
    change, onward, covariance = linear_flow(rate, slopes, diffusion, step, _DEGREE)
    return change[:-1], onward[:-1, :-1], covariance[:-1, :-1]


class Predicted(NamedTuple):
    """Of the latents at the sample. The carried values stand first in `mean`, and the expected noise after them."""

    mean: Any
    slopes: Any  # by the latents at the sample before
    covariance: Any  # that the noise has added since


def predict(
    reader: Reader, latents: Latents, start: Any, spread: Any, substeps: int
) -> tuple[Predicted, tuple[Rest, Motion] | None]:
    """Each step follows the linearised flow exactly. How far the rate at its end is from that flow tells its error.

    Also returns the linearisation as the interval began, unless nothing outlasts a sample.
    """
    carried, tick = reader.carried, reader.state.tick
    interval = jnp.where(tick.sample > 0, tick.interval, reader.network.dt)

    def moving_at(beliefs: Any, at: Any, done: Any) -> tuple[Any, Rest, Motion]:
        reading = reader.read(beliefs, (done - 1) * interval)
        resting = rest(reader, latents, reading, at, at[:carried] - beliefs[:carried])
        return beliefs + resting.step, resting, motion(reader, latents, reading, resting, at, interval)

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
        kept = jax.tree.map(lambda new, old: jnp.where(error <= 1, new, old), moved, loop[3:])
        factor = jnp.where(error > 30, 0.25, jnp.where(error > 1, 0.5, jnp.where(error < 0.1, 2.0, 1.0)))
        return done + jnp.where(error <= 1, share, 0.0), jnp.minimum(share * factor, 1 / substeps), count + 1, *kept

    # The starting guess stands at the first sample, where all noise is fresh.
    first = Predicted(start, jnp.eye(latents.size), jnp.zeros((latents.size,) * 2))
    if not latents.remembered.size:
        return first, None
    if reader.roles.linear_between:  # then only an input's polynomial is not followed exactly, so take its middle
        _, _, moving = begun = moving_at(reader.beliefs(), start, 0.5)
        change, onward, noise = flow(moving._replace(rate=moving.after(0 * start, -interval / 2)), interval)
        moved = Predicted(start + change, onward, noise)
        return jax.tree.map(lambda new, old: jnp.where(tick.sample > 0, new, old), moved, first), begun[1:]
    begun = moving_at(reader.beliefs(), start, 0.0)
    done, *_, moved = jax.lax.while_loop(
        lambda loop: (loop[0] < 1 - 1e-12) & (loop[1] > 1e-12) & (loop[2] < _MOST_STEPS + substeps),
        attempt,
        (jnp.where(tick.sample > 0, 0.0, 1.0), 1 / substeps, 0, begun, first),
    )
    return moved._replace(mean=jnp.where(done < 1 - 1e-12, jnp.nan, moved.mean)), begun[1:]
