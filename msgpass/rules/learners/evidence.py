"""The learned units of a circuit, and what one sample says about them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import Network, RunState
from msgpass.rules.coordinates import Coordinates


class Evidence(NamedTuple):
    """One sample's log likelihood, to second order about the present values."""

    score: Any
    information: Any  # a matrix, or only its diagonal
    # With only the diagonal: the true curvature along a direction, which stops correlated steps from overshooting.
    curvature_along: Callable[[Any], Any] | None = None


class Learned(Coordinates):
    """The means of all learned units, as one vector."""

    def __init__(self, network: Network, state: RunState) -> None:
        self.network = network
        super().__init__(state, [(name, "mean") for name in network.movers if network.units[name].parameter_like])

    def lesson(self, state: RunState, field: str) -> Any:
        """One field of every unit's `Parameter.lesson`."""
        units: dict[str, Any] = self.network.units
        return self.read(
            {name: {"mean": units[name].lesson(*self.network.view(state, name))[field]} for name in self.names}
        )

    def remembered(self, state: RunState) -> Any:
        """The share of the earlier evidence that outlasts this interval, by each unit's forgetting time."""
        return jnp.exp(-state.tick.interval / self.lesson(state, "forgetting"))

    def with_variance(self, state: RunState, variance: Any) -> RunState:
        changed = {name: state.units[name] | {"variance": part["mean"]} for name, part in self.split(variance).items()}
        return state._replace(units=state.units | changed)

    def due(self, state: RunState) -> Any:
        return self.read({name: {"mean": state.due.get(name, True)} for name in self.names})

    @property
    def is_precision(self) -> np.ndarray:
        flags = [self.network.units[name].is_precision for name in self.names]
        return np.repeat(flags, [np.prod(shape) for shape in self.shapes.values()])
