"""Which samples count as evidence while a precision is learned.

Smooth noise has almost no power at the highest frequencies, and the chain that stands for it has a little. Samples much
closer together than the smoothness show mostly those frequencies, and would teach a precision that is far too high.
Two smoothnesses apart, the chain and the true noise look alike. More count wherever those few could miss an event.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined
from msgpass.numerics.linear_flow import radius
from msgpass.solvers.gaussian.model import Given, Model

_SPACING = 2.0  # smoothnesses
_HARMLESS = 0.7  # a smoothness of up to this many intervals needs no thinning
_MOST_TURN = 1.5  # radians of the fastest oscillation, between two samples that count
_MOST_CHANGE = 0.5  # of a known input, between two samples that count, as a share of its range so far
_MOST_PHASES = 4


class Thinning(NamedTuple):
    spacing: Any  # a time for each residual
    wait: Any  # until each counts again
    inputs: Any  # of each known value: what it was at the last sample that counted, its lowest and its highest

    @classmethod
    def none(cls, model: Model) -> Thinning | None:
        """Counts every sample. It is None for a model that can need no other."""
        if not (_stated(model) and _precision_setters(model)):
            return None
        inputs = np.repeat([[0.0], [np.finfo(float).max], [np.finfo(float).min]], model.known_size, axis=1)
        return cls(np.zeros(len(model.is_data)), np.zeros(len(model.is_data)), inputs)

    def suited_to(self, model: Model, z: Any, given: Given) -> Thinning:
        """With the spacing that the noise asks for, as far as the motion about z stays easy to follow."""
        stated, count = _stated(model), model.carried
        smoothness = joined(jnp.full(model.errors[name].size, stated.get(name, 0.0)) for name in model.measured)

        def slopes_at(slow: Mapping[int, Any]) -> Any:
            moved = given._replace(slow=dict(slow))
            return jax.jacfwd(model.rates)(z, model.spreads_at(z, given), moved)[:count, :count]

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

    def step(self, model: Model, given: Given, interval: Any) -> tuple[Thinning, Given]:
        last, lowest, highest = self.inputs
        known = jnp.where(_is_input(model), given.known, 0.0)
        lowest, highest, wait = jnp.minimum(lowest, known), jnp.maximum(highest, known), self.wait - interval
        event = ((highest > lowest) & (jnp.abs(known - last) > _MOST_CHANGE * (highest - lowest))).any()
        given = given._replace(wanted=event | (wait <= 1e-9 * interval) | (self.spacing == 0))
        counted = model.counted(given)
        last = jnp.where((counted & (self.spacing > 0)).any() | (highest == lowest), known, last)
        return Thinning(self.spacing, jnp.where(counted, self.spacing, wait), jnp.stack([last, lowest, highest])), given


def may_thin(model: Model, dt: float) -> bool:
    learns = not all(model.layout.parameters[name].frozen for name in _precision_setters(model))
    return learns and any(smoothness > _HARMLESS * dt for smoothness in _stated(model).values())


def _stated(model: Model) -> dict[str, Any]:
    noises = {name: model.errors[name].noise for name in model.measured}
    return {name: noise.smoothness for name, noise in noises.items() if not (noise.white or noise.smoothness is None)}


def _precision_setters(model: Model) -> list[str]:
    setters = model.layout.modulators(model.errors)
    return [name for name in model.layout.parameters if name in setters]


def _is_input(model: Model) -> np.ndarray:
    """The choice of samples must not depend on what is sensed."""
    flags = np.zeros(model.known_size, bool)
    for name, place in model.known_places.items():
        flags[place] = not model.network.units[name].sensory
    return flags
