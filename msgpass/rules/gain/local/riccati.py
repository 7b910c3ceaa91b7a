"""One state unit's gain and covariance P, from the precisions that its error units send it.

A cause has P = (Σ precisions)⁻¹. A dynamic unit has the Kalman-Bucy filter of its own motion, whose P follows the
Riccati equation dP/dt = FP + PFᵀ + Q - PIP, where I is the information from its senses. Checkpoints store the fields
by name.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Fields
from msgpass.numerics.gaussians import factorise, ratio, solve
from msgpass.numerics.linear_flow import linear_flow
from msgpass.rules.gain.local.curvature import as_diagonal, diagonal_of
from msgpass.units.continuous.state import State

_SPEED = 12.0  # per sample: the rate at which a cause or a velocity comes to rest
_DIFFUSE = 1e4  # times the variance that one sample resolves or adds
_UNKNOWN = 1e100  # stands for an infinite variance
_PIECES = 16  # of an interval, in the Riccati equation
_GAIN_MARGIN = 1.5  # a Kalman-Bucy gain may be raised at little cost, which leaves a margin for the units above
_CAUTION = 0.1  # the share of an error that is passed up where a push first moves the senses the wrong way


def unit_gain(interval: jax.Array, dt: jax.Array, starting: bool, unit: State, given: tuple[Fields, Fields]) -> Fields:
    """New fields for the unit. "above" and "below" are its variances given the messages from each side alone."""
    fields, notes = given
    zero = as_diagonal(jnp.zeros(unit.initial.size))
    below, above = zero + notes.get("below", 0.0), zero + notes.get("above", 0.0)
    speed = _speed(notes, "late value", below + above)
    if "precision" not in notes or unit.orders == 1:
        covariance = jax.vmap(_inverse)(below + above)
        variances = {"above": _variances(diagonal_of(above)), "below": _variances(diagonal_of(below))}
        unheard = as_diagonal(diagonal_of(covariance) == 0)  # only raw connections move it
        return variances | {"covariance": covariance, "gain": (speed * covariance + unheard) / interval}
    if starting:
        resolved, noise = ratio(1.0, diagonal_of(below + above)), jax.vmap(_inverse)(notes["precision"])
        diffuse = (3 * unit.initial) ** 2 + _DIFFUSE * (resolved + dt**2 * diagonal_of(noise))
        variance = diffuse if unit.initial_variance is None else jnp.asarray(unit.initial_variance)
        fields = {"riccati": as_diagonal(variance)}
    speed = jnp.minimum(speed, _speed(notes, "late velocity", notes["precision"]))
    track = jax.vmap(functools.partial(_kalman_bucy, interval, dt, speed))
    found = track(fields["riccati"], below + above, notes)
    variances = {"above": diagonal_of(found["covariance"]), "below": _variances(found["below"].ravel())}
    return found | variances | (fields if starting else {})


def _kalman_bucy(
    interval: jax.Array, dt: jax.Array, speed: jax.Array, riccati: jax.Array, sensed: jax.Array, notes: Fields
) -> Fields:
    """For one block of a dynamic unit. `noise` is that of its velocity with its causes unknown, and `own_noise` known.

    Let m be the messages at the value and m' those at the velocity. Then λ = m + Fᵀm' leaves out the unit's own motion
    error, and `own_noise` m' is minus that error. The value moves by both, so that dx/dt = f + Pλ whatever the velocity
    does. The velocity comes to rest where its error carries λ on to the causes.
    """
    noise, own_noise = _inverse(notes["precision"]), _inverse(notes["own precision"])
    slopes, identity, zero = noise @ notes["pull"], np.eye(len(noise)), np.zeros(noise.shape)
    surplus = jnp.log1p(jnp.trace(riccati @ sensed) / _PIECES)  # the pieces are too coarse for the fall of a vague P
    riccati, mean, sudden = _riccati(riccati, slopes, noise * dt, sensed, interval)
    mean = jnp.where(speed < _SPEED, _posterior(mean, sensed * _GAIN_MARGIN / speed), mean * (1 + surplus))
    covariance = _posterior(riccati, sensed)
    unexplained = identity - sensed @ covariance
    precision = unexplained @ sensed  # of a prediction of the value, by the senses' account

    def overlap(one: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.trace(noise @ one.T @ precision @ other)

    # The units above are slow, so an error is passed up in the direction in which a lasting push would cause it.
    lasting = _left_inverse(1e-6 * identity / interval - slopes + mean @ sensed / interval, covariance)
    passed = lasting * jnp.minimum(1.0, jnp.sqrt(ratio(overlap(sudden, sudden), overlap(lasting, lasting))))
    agreement = ratio(overlap(sudden, passed), jnp.sqrt(overlap(sudden, sudden) * overlap(passed, passed)))
    caution = jnp.clip(1 + agreement, _CAUTION, 1.0)

    surprise = jnp.hstack([identity, slopes.T])
    value = _GAIN_MARGIN * mean @ surprise / interval + jnp.hstack([zero, own_noise])
    velocity = speed / interval * noise @ (jnp.hstack([zero, identity]) + caution * passed.T @ unexplained @ surprise)
    gain, upward = jnp.concatenate([value, velocity]), passed.T @ precision @ passed
    of_motion = {"slopes": slopes, "unheard": _posterior(own_noise, upward)}  # the variance left in its motion error
    return {"riccati": riccati, "covariance": covariance, "gain": gain, "below": jnp.diag(upward)} | of_motion


def _riccati(
    start: jax.Array, slopes: jax.Array, intensity: jax.Array, sensed: jax.Array, interval: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """dP/dt = FP + PFᵀ + Q - PIP over an interval: its end, its mean, and the value's response to a push through it."""
    loadings, variances = factorise(intensity)
    _, onward, added = linear_flow(jnp.zeros(len(start)), slopes, loadings * jnp.sqrt(variances), interval / _PIECES, 5)
    added += jnp.diag((jnp.diag(intensity) == 0) * _DIFFUSE * ratio(1.0, jnp.diag(sensed)))  # no error holds its motion
    push = (onward + np.eye(len(start))) / 2 * interval / _PIECES

    def piece(_: int, loop: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        covariance = _posterior(onward @ loop[0] @ onward.T + added, sensed / _PIECES)
        return covariance, loop[1] + covariance / _PIECES, onward @ loop[2] + push

    return jax.lax.fori_loop(0, _PIECES, piece, (start, 0 * start, 0 * start))


def _speed(notes: Fields, late: str, curvature: jax.Array) -> jax.Array | float:
    """The rate of relaxation per sample. It is lower where errors are paced, or the belief would overshoot."""
    if late not in notes:
        return _SPEED
    return 1 / jnp.maximum(3 * ratio(diagonal_of(notes[late]), diagonal_of(curvature)).max(), 1 / _SPEED)


def _posterior(covariance: jax.Array, information: jax.Array) -> jax.Array:
    """(P⁻¹ + I)⁻¹, for a P that may be singular."""
    loadings, variances = factorise(covariance)
    root = loadings * jnp.sqrt(variances)
    return root @ solve(jnp.eye(len(root)) + root.T @ information @ root, root.T)[0]


def _left_inverse(matrix: jax.Array, covariance: jax.Array) -> jax.Array:
    """By least squares in standard deviations, which needs no exchange of rows."""
    weighted = matrix.T * ratio(1.0, jnp.diag(covariance))
    return _inverse(weighted @ matrix) @ weighted


def _variances(precisions: jax.Array) -> jax.Array:
    return jnp.where(precisions > 0, ratio(1.0, precisions), _UNKNOWN)


def _inverse(curvature: jax.Array) -> jax.Array:
    """With 0 for a value that has no curvature, and a large number in a direction that has none."""
    diagonal = jnp.diag(curvature)
    return solve(curvature + jnp.diag(1e-12 * diagonal + (diagonal == 0)), jnp.diag(1.0 * (diagonal > 0)))[0]
