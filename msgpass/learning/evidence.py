"""The learned units of a circuit, and what one sample says about them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.ports import Edge
from msgpass.rules.coordinates import Coordinates
from msgpass.units.parameter import LogPrecision

if TYPE_CHECKING:
    from msgpass.engine.network import Network, RunState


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

    def each(self, value_of: Callable[[str], Any]) -> Any:
        """One value, or one for each component, from every unit."""
        return self.read({name: {"mean": value_of(name)} for name in self.names})

    @property
    def is_precision(self) -> np.ndarray:
        flags = [isinstance(self.network.units[name], LogPrecision) for name in self.names]
        return np.repeat(flags, [shape[1] for shape in self.shapes.values()])

    def summed(self, state: RunState, name: str, *, from_prior: bool) -> Any:
        """The signed messages into a unit: from the errors that compare it with a prior, or from all others."""
        inbox = self.network.view(state, name)[1]
        pairs = zip(inbox.edges("input"), inbox.each("input"))
        return sum((edge.sign * value for edge, value in pairs if is_prior(edge) == from_prior), jnp.zeros(()))

    def prior_precision(self, state: RunState, name: str) -> Any:
        edges = filter(is_prior, self.network.view(state, name)[1].edges("input"))
        return sum((edge.weight * self._precision(state, edge.source) for edge in edges), jnp.zeros(()))

    def _precision(self, state: RunState, error: str) -> Any:
        unit: Any = self.network.units[error]
        precision = unit.precision(*self.network.view(state, error)[1:])
        return precision.temporal_precision[0, 0] * precision.scale**2


def is_prior(edge: Edge) -> bool:
    return edge.source_port == "value"
