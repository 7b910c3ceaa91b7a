"""Which samples teach parameters and precisions.

Smooth noise has almost no power at the highest frequencies, and the chain that stands for it has a little. Samples much
closer together than the smoothness show mostly those frequencies, and would teach whatever hides the difference: above
all, a precision that is far too high. Two smoothnesses apart, the chain and the true noise look alike.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.observer.model import Given, Model, joined
from msgpass.observer.transition import radius

_SPACING = 2.0  # smoothnesses
_HARMLESS = 0.7  # a smoothness of up to this many intervals needs no thinning
_MOST_TURN = 1.5  # radians of the fastest oscillation, between two samples that count
_MOST_PHASES = 4


class Thinning(NamedTuple):
    """Times, one for each residual."""

    spacing: Any
    wait: Any  # until it counts again

    @classmethod
    def none(cls, model: Model) -> Thinning | None:
        """Counts every sample. It is None if no sensor states a smoothness, since then no other is needed."""
        return cls(*np.zeros((2, len(model.is_data)))) if _stated(model) else None

    def suited_to(self, model: Model, z: Any, given: Given) -> Thinning:
        """With the spacing that the noise asks for, as far as the motion about z stays easy to follow."""
        stated, count = _stated(model), model.carried
        smoothness = joined(jnp.full(model.errors[name].size, stated.get(name, 0.0)) for name in model.measured)
        slopes = jax.jacfwd(model.rates)(z, model.spreads_at(z, given), given)[:count, :count]
        turning = radius(jnp.where(np.eye(count, dtype=bool), jnp.maximum(slopes, 0.0), slopes))  # decay does no harm
        spacing = jnp.fmin(_SPACING * smoothness, _MOST_TURN / turning)
        return self._replace(spacing=jnp.where(smoothness > _HARMLESS * model.dt, spacing, 0.0))

    def phases(self, dt: float) -> list[Thinning]:
        """Starts that pick interleaved subsets of a record."""
        count = int(np.clip(np.ceil(self.spacing.max() / dt), 1, _MOST_PHASES))
        return [
            self._replace(wait=dt + (self.spacing > 0) * max(dt, self.spacing.max() / count) * k) for k in range(count)
        ]

    def step(self, model: Model, given: Given, interval: Any) -> tuple[Thinning, Given]:
        wait = self.wait - interval
        given = given._replace(wanted=(wait <= 1e-9 * interval) | (self.spacing == 0))
        return self._replace(wait=jnp.where(model.counted(given), self.spacing, wait)), given


def may_thin(model: Model, dt: float) -> bool:
    return any(smoothness > _HARMLESS * dt for smoothness in _stated(model).values())


def _stated(model: Model) -> dict[str, Any]:
    noises = {name: model.errors[name].noise for name in model.measured}
    return {name: noise.smoothness for name, noise in noises.items() if not (noise.white or noise.smoothness is None)}
