"""Diffuse initialisation: the variance of a start that was given as a plain guess, or of a belief with no prior.

Every scale comes from the model and the data. A guess may be nearly right or very far off: a diffuse start would let
the first few samples throw it far away, and a narrow one would cling to it. So it starts narrow, with a diffuse
*reserve* of variance that is added only if an innovation refutes the guess.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import ratio, unless
from msgpass.rules.gain.joint.prediction import Equilibrium, flow, motion
from msgpass.rules.gain.joint.state_space import Linearised, StateSpace

VAGUE = 1e5  # times a value's natural scale
_OF_SIZE = 3.0  # times that scale, the size of the guess, and that of its miss
_LASTING = 10  # a value that still remembers its start after 2¹⁰ samples has no typical size
_REFUTED = 4.0  # standard deviations of one innovation
_AMPLE = 30.0  # times the variance that would just explain it
_SPENT = 1e-4  # of a value's variance: a reserve that has faded to this is dropped


class StartVariances(NamedTuple):
    """For each latent. Checkpoints store these fields by name."""

    variances: jax.Array  # of a plain guess, or of a belief that no error holds
    reserve: jax.Array  # the standard deviation that a guess may be widened to
    natural: jax.Array  # the variance that a few samples resolve, and that one adds
    scaled: jax.Array  # True once data have told its scale

    @property
    def vague(self) -> jax.Array:
        """The variances, and 1 where nothing has given a scale, since any will then do."""
        return jnp.where(self.variances > 0, self.variances, 1.0)


def start_variances(
    space: StateSpace, linear: Linearised, resting: Equilibrium, mean: jax.Array, old: StartVariances
) -> StartVariances:
    """A latent takes its variance at the first sample, and again when data first bear on it."""
    units: dict[str, Any] = space.network.units
    latents, first = space.latents, space.state.tick.sample == 0
    guessed = [units[name].initial_variance is None for name in space.topology.dynamic for _ in space.places[name, 0]]
    wanted = np.pad(np.array(guessed, bool), (0, latents.size - space.carried)) | resting.loose

    def measure(old: StartVariances) -> StartVariances:
        dt, rows = space.network.dt, slice(space.generating, None)
        _, onward, noise = flow(motion(space, linear, resting, mean, dt), dt)
        slopes = (linear.errors.slopes * space.feedback.T)[rows]
        reaches = np.pad(space.reaches.T, ((0, 0), (0, latents.size - space.carried)), constant_values=True)

        def accumulate(_: int, loop: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            return loop[0] + (reaches * loop[1] ** 2).sum(axis=0), loop[1] @ onward

        sensed = slopes @ resting.slopes
        information, _ = jax.lax.fori_loop(0, space.carried + 1, accumulate, (jnp.zeros(latents.size), sensed))
        resolved = _finite(ratio(1.0, information))  # what a few samples could just tell, were all else known
        # How far each belief would have to move to explain its own errors.
        miss = ratio(linear.errors.after(resting.step)[rows] @ slopes, (slopes**2).sum(axis=0))
        guess, miss = (jnp.pad(part, (0, latents.size - space.size)) for part in (space.beliefs(), miss))
        drift = _finite(jnp.diag(noise))
        left = jax.lax.fori_loop(0, _LASTING, lambda _, power: power @ power, onward)
        is_linear = space.topology.linear_motion
        is_vague = resting.loose | is_linear & ~(jnp.abs(jnp.diag(left)) < 0.5)
        # A nonlinear motion must be linearised somewhere, so there a guess is taken to be of the right size.
        narrow = drift + (is_linear | (guess == 0)) * resolved
        variances = _OF_SIZE**2 * (guess**2 + _finite(miss) ** 2 + narrow) + is_vague * VAGUE**2 * (resolved + drift)
        scaled = information > 0
        due = ~old.scaled & (first | scaled | resting.loose & (old.variances == 0))
        variances = jnp.where(due & wanted, jnp.maximum(variances, old.variances), old.variances)
        reserve = jnp.maximum(due * wanted * ~is_vague * VAGUE * jnp.sqrt(narrow), old.reserve)
        return StartVariances(variances, reserve, jnp.where(due, resolved + drift, old.natural), old.scaled | scaled)

    return unless((old.scaled | ~(latents.is_carried | resting.loose)).all(), measure, old)


def reserve_drawn(space: StateSpace, errors: jax.Array, variances: jax.Array, reserve: jax.Array) -> jax.Array:
    """The share of each carried value's reserve that the measured errors call for.

    `variances` are those expected of the errors, and `reserve` says how they depend on each value's reserve.
    """
    is_refuted = errors**2 > (_REFUTED**2 + 2 * np.log(max(len(errors), 1))) * variances
    wanted = is_refuted * jnp.minimum(ratio(_AMPLE * errors**2, (reserve**2).sum(axis=1)), 1.0)
    return (space.reaches * wanted).max(axis=1, initial=0.0)


def reserve_left(reserve: jax.Array, variances: jax.Array) -> jax.Array:
    """Without the columns that have become negligible, so that the covariance can reach a steady state."""
    return reserve * (reserve**2 > _SPENT * variances[:, None]).any(axis=0)


def stated_variances(space: StateSpace) -> jax.Array:
    """Of the carried values, and 0 for a plain guess."""
    units: list[Any] = [space.network.units[name] for name in space.topology.dynamic]
    return joined(0 * unit.initial if unit.initial_variance is None else unit.initial_variance for unit in units)


def _finite(array: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(array), array, 0.0)
