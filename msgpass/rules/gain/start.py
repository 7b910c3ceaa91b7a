"""How unsure a plain guess is, and a belief that no error holds. Every scale comes from the model and the data.

A guess may be nearly right or very far off. A vague start would let the first few samples throw it far away, and a
narrow one would cling to it. So it starts narrow, with a vague *reserve* that is drawn on if the data refute it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import ratio, unless
from msgpass.rules.gain.prediction import Latents, Rest, flow, motion
from msgpass.rules.gain.reading import Reader, Reading

VAGUE = 1e5  # times a value's natural scale
_OF_SIZE = 3.0  # times that scale, the size of the guess, and that of its miss
_LASTING = 10  # a value that still remembers its start after 2¹⁰ samples has no typical size
_REFUTED = 4.0  # standard deviations of one innovation
_AMPLE = 30.0  # times the variance that would just explain it
_SPENT = 1e-4  # of a value's variance: a reserve that has faded to this is dropped


class Widths(NamedTuple):
    """For each latent."""

    variances: Any  # of a plain guess, or of a belief that no error holds
    reserve: Any  # the standard deviation that a guess may be widened to
    natural: Any  # the variance that a few samples resolve, and that one adds
    scaled: Any  # True once data have told its scale

    @property
    def vague(self) -> Any:
        """The variances, and 1 where nothing has given a scale, since any will then do."""
        return jnp.where(self.variances > 0, self.variances, 1.0)


def widen(reader: Reader, latents: Latents, reading: Reading, resting: Rest, mean: Any, old: Widths) -> Widths:
    """A latent takes its width at the first sample, and again when data first bear on it."""
    units: dict[str, Any] = reader.network.units
    first = reader.state.tick.sample == 0
    unsure = [units[name].initial_variance is None for name in reader.roles.dynamic for _ in reader.places[name, 0]]
    wanted = np.pad(np.array(unsure, bool), (0, latents.size - reader.carried)) | resting.loose

    def measure(old: Widths) -> Widths:
        dt, rows = reader.network.dt, slice(reader.generating, None)
        _, onward, noise = flow(motion(reader, latents, reading, resting, mean, dt), dt)
        heard = (reading.errors.slopes * reader.hears.T)[rows]
        reaches = np.pad(reader.reaches.T, ((0, 0), (0, latents.size - reader.carried)), constant_values=True)

        def accumulate(_: Any, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            return loop[0] + (reaches * loop[1] ** 2).sum(axis=0), loop[1] @ onward

        sensed = heard @ resting.slopes
        information, _ = jax.lax.fori_loop(0, reader.carried + 1, accumulate, (jnp.zeros(latents.size), sensed))
        resolved = _finite(ratio(1.0, information))  # what a few samples could just tell, were all else known
        # How far each belief would have to move to explain its own errors.
        miss = ratio(reading.errors.after(resting.step)[rows] @ heard, (heard**2).sum(axis=0))
        guess, miss = (jnp.pad(part, (0, latents.size - reader.size)) for part in (reader.beliefs(), miss))
        drift = _finite(jnp.diag(noise))
        left = jax.lax.fori_loop(0, _LASTING, lambda _, power: power @ power, onward)
        is_linear = reader.roles.linear_motion
        is_vague = resting.loose | is_linear & ~(jnp.abs(jnp.diag(left)) < 0.5)
        # A nonlinear motion must be linearised somewhere, so there a guess is taken to be of the right size.
        narrow = drift + (is_linear | (guess == 0)) * resolved
        variances = _OF_SIZE**2 * (guess**2 + _finite(miss) ** 2 + narrow) + is_vague * VAGUE**2 * (resolved + drift)
        scaled = information > 0
        due = ~old.scaled & (first | scaled | resting.loose & (old.variances == 0))
        variances = jnp.where(due & wanted, jnp.maximum(variances, old.variances), old.variances)
        reserve = jnp.maximum(due * wanted * ~is_vague * VAGUE * jnp.sqrt(narrow), old.reserve)
        return Widths(variances, reserve, jnp.where(due, resolved + drift, old.natural), old.scaled | scaled)

    return unless((old.scaled | ~(latents.is_carried | resting.loose)).all(), measure, old)


def drawn(reader: Reader, errors: Any, variances: Any, reserve: Any) -> Any:
    """The share of each carried value's reserve that the measured errors call for.

    `variances` are those expected of the errors, and `reserve` says how they depend on each value's reserve.
    """
    is_refuted = errors**2 > (_REFUTED**2 + 2 * np.log(max(len(errors), 1))) * variances
    wanted = is_refuted * jnp.minimum(ratio(_AMPLE * errors**2, (reserve**2).sum(axis=1)), 1.0)
    return (reader.reaches * wanted).max(axis=1, initial=0.0)


def unspent(reserve: Any, variances: Any) -> Any:
    return reserve * (reserve**2 > _SPENT * variances[:, None]).any(axis=0)


def stated_variances(reader: Reader) -> Any:
    """Of the carried values, and 0 for a plain guess."""
    units: list[Any] = [reader.network.units[name] for name in reader.roles.dynamic]
    return joined(0 * unit.initial if unit.initial_variance is None else unit.initial_variance for unit in units)


def _finite(array: Any) -> Any:
    return jnp.where(jnp.isfinite(array), array, 0.0)
