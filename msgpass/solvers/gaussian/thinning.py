"""Which samples count as evidence while a precision is learned.

Smooth noise has almost no power at the highest frequencies, and the chain that stands for it has a little. Samples much
closer together than the smoothness show mostly those frequencies, and would teach a precision that is far too high.
Two smoothnesses apart, the chain and the true noise look alike. More samples count while a known input or an
oscillation changes too fast for that spacing.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array
from msgpass.numerics.arrays import joined
from msgpass.numerics.linear_flow import radius
from msgpass.solvers.gaussian.model import Given, Model

_SPACING = 2.0  # smoothnesses
_HARMLESS = 0.7  # a smoothness of up to this many intervals needs no thinning
_MOST_TURN = 1.5  # radians of the fastest oscillation, between two samples that count
_MOST_CHANGE = 0.5  # of a known input, between two samples that count, as a share of its range so far
_MOST_PHASES = 4


class Thinning(NamedTuple):
    spacing: Array  # (residuals,): the time between samples that count
    wait: Array  # (residuals,): the time until each counts again
    inputs: Array  # (3, known values): each at the last sample that counted, its lowest so far, and its highest

    @classmethod
    def none(cls, model: Model) -> Thinning | None:
        """Counts every sample. None for a model that never needs thinning."""
        if not (_stated(model) and _precision_setters(model)):
            return None
        inputs = np.repeat([[0.0], [np.finfo(float).max], [np.finfo(float).min]], model.known_size, axis=1)
        return cls(np.zeros(len(model.is_data)), np.zeros(len(model.is_data)), inputs)

    def suited_to(self, model: Model, z: jax.Array, given: Given) -> Thinning:
        """With the spacing that the noise asks for, as far as the motion about z stays easy to follow."""
        stated, count = _stated(model), model.carried
        smoothness = joined(jnp.full(model.errors[name].size, stated.get(name, 0.0)) for name in model.rows)

        def slopes_at(slow: dict[int, jax.Array]) -> jax.Array:
            return jax.jacfwd(model.rates)(z, model.spreads_at(z, given), given._replace(slow=slow))[:count, :count]

        nudges = {edge: 1.5 + np.sin(edge + np.arange(value.size)) for edge, value in given.slow.items()}
        slopes, changes = jax.jvp(slopes_at, (given.slow,), (nudges,))
        # A state's own decay need not be followed, unless a parameter sets it.
        pace = radius(jnp.where(np.eye(count, dtype=bool) & (changes == 0), jnp.maximum(slopes, 0.0), slopes))
        spacing = jnp.fmin(_SPACING * smoothness, _MOST_TURN / pace)
        learns = jnp.array([~model.layout.parameters[name].frozen for name in _precision_setters(model)]).any()
        return self._replace(spacing=jnp.where(learns & (smoothness > _HARMLESS * model.dt), spacing, 0.0))

    def phases(self, dt: float) -> list[Thinning]:
        """Starts that pick interleaved subsets of a record."""
        count = int(np.clip(np.ceil(self.spacing.max() / dt), 1, _MOST_PHASES))
        shift = (self.spacing > 0) * max(dt, self.spacing.max() / count)
        return [self._replace(wait=dt + phase * shift) for phase in range(count)]

    def step(self, model: Model, given: Given, interval: jax.Array) -> tuple[Thinning, Given]:
        """Its state after one more sample, and `given` with the residuals that count there."""
        last, lowest, highest = self.inputs
        known = jnp.where(model.is_sensed, 0.0, given.known)  # the choice of samples must not depend on what is sensed
        lowest, highest, wait = jnp.minimum(lowest, known), jnp.maximum(highest, known), self.wait - interval
        event = ((highest > lowest) & (jnp.abs(known - last) > _MOST_CHANGE * (highest - lowest))).any()
        given = given._replace(wanted=event | (wait <= 1e-9 * interval) | (self.spacing == 0))
        counted = model.counted(given)
        last = jnp.where((counted & (self.spacing > 0)).any() | (highest == lowest), known, last)
        return Thinning(self.spacing, jnp.where(counted, self.spacing, wait), jnp.stack([last, lowest, highest])), given


def may_thin(model: Model, dt: float) -> bool:
    learns = not all(model.layout.parameters[name].frozen for name in _precision_setters(model))
    return learns and any(smoothness > _HARMLESS * dt for smoothness in _stated(model).values())


def _stated(model: Model) -> dict[str, Array]:
    """The smoothness of each measured error that states one."""
    noises = {name: model.errors[name].noise for name in model.rows}
    return {name: noise.smoothness for name, noise in noises.items() if not (noise.white or noise.smoothness is None)}


def _precision_setters(model: Model) -> list[str]:
    return sorted(model.layout.modulators(model.errors) & model.layout.parameters.keys())
