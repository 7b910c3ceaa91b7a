"""Discretising the model over one interval: exactly if it is linear, and otherwise in steps under error control."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.linear_flow import linear_flow
from msgpass.solvers.gaussian.model import Given, Model

_EXACT_DEGREE, _STEP_DEGREE = 11, 5  # right to rounding, and to 1e-6
# A step's error may be this share of the noise that the interval adds, plus this share of the distance moved.
_OF_NOISE, _OF_DISTANCE = 1e-2, 1e-4
_MOST_STEPS = 5000


class LinearStep(NamedTuple):
    """z' = end + slopes · (z - point) + noise of this covariance."""

    end: jax.Array  # (size,)
    slopes: jax.Array  # (size, size)
    covariance: jax.Array  # (size, size)


def transition(model: Model, point: jax.Array, given: Given, interval: jax.Array) -> LinearStep:
    """The interval that ends at the sample in `given`, linearised about the path from `point`."""
    spreads = model.spreads_at(point, given)
    size, timed = model.size, int(model.motion_reads_known)

    def rates(at: jax.Array) -> jax.Array:
        """Of z, and where the motion reads a known value, of the time since the interval began."""
        now = given.earlier(interval - at[size]) if timed else given
        return jnp.append(model.rates(at[:size], spreads, now), np.ones(timed))

    start, diffusion = jnp.pad(point, (0, timed)), jnp.pad(model.diffusion(spreads, given), ((0, timed), (0, 0)))
    if model.motion_is_invariant:
        rate, slopes = value_and_slopes(rates, start)
        change, slopes, covariance = linear_flow(rate, slopes, diffusion, interval, _EXACT_DEGREE)
        end = start + change
    else:
        end, slopes, covariance = _integrate(rates, start, diffusion, interval, model.carried)
    return LinearStep(end[:size], slopes[:size, :size], covariance[:size, :size])


def _integrate(rates: Callable, start: jax.Array, diffusion: jax.Array, span: jax.Array, carried: int) -> LinearStep:
    """An exponential integrator: each step follows the linearised flow exactly, and adds the rest by Simpson's rule."""

    def attempt(loop: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        done, share, count, at, slopes, covariance = loop  # `done` and `share` are parts of the span
        share = jnp.minimum(share, 1 - done)
        step = share * span
        rate, local = value_and_slopes(rates, at)
        first, half, noise = linear_flow(rate, local, diffusion, step / 2, _STEP_DEGREE)
        whole, both, noise = half @ half, first + half @ first, noise + half @ noise @ half.T
        (middle, middle_slopes), (last, last_slopes) = (value_and_slopes(rates, at + move) for move in (first, both))
        middle, last = 4 * half @ (middle - rate - local @ first), last - rate - local @ both
        bends = (middle_slopes - local)[:carried], (last_slopes - local)[:carried]  # only states have nonlinear rates
        bend = 4 * half[:carried, :carried] @ bends[0] @ half + bends[1] @ whole
        whole += step / 6 * jnp.pad(bend, ((0, len(at) - carried), (0, 0)))
        moved = (at + both + step / 6 * (middle + last), whole @ slopes, whole @ covariance @ whole.T + noise)

        distance = jnp.abs(first) + jnp.abs(both - first)
        allowed = _OF_NOISE * jnp.sqrt(jnp.abs(jnp.diag(noise)) * share) + _OF_DISTANCE * distance + 1e-13 * jnp.abs(at)
        error = (jnp.abs(step / 6 * (middle - last)) / (allowed + 1e-300))[:carried].max(initial=0.0)
        error = jax.lax.stop_gradient(jnp.where(jnp.isfinite(moved[0].sum() + error), error, jnp.inf))
        kept = [jnp.where(error <= 1, new, old) for new, old in zip(moved, (at, slopes, covariance))]
        # Halving and doubling alone, so that a small change of a parameter seldom changes the steps.
        factor = jnp.where(error > 30, 0.25, jnp.where(error > 1, 0.5, jnp.where(error < 0.06, 2.0, 1.0)))
        return done + jnp.where(error <= 1, share, 0.0), share * factor, count + 1, *kept

    first: tuple = (0.0, 1.0, 0, start, jnp.eye(len(start)), jnp.zeros((len(start), len(start))))
    done, _, _, end, slopes, covariance = jax.lax.while_loop(
        lambda loop: (loop[0] < 1) & (loop[1] > 1e-12) & (loop[2] < _MOST_STEPS), attempt, first
    )
    return LinearStep(jnp.where(done < 1, jnp.nan, end), slopes, covariance)
