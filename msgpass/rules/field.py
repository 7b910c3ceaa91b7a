"""The circuit's flow as a vector field, and its exact integral once it is linearised."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp

from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.exponential import expm1
from msgpass.numerics.series import exp_times
from msgpass.rules.coordinates import Coordinates

_MOST_DENSE = 160  # coordinates. Larger circuits use no dense Jacobian


class Field:
    """The rates of some units, by default all that are not learned, as a function of their values and the data."""

    def __init__(self, network: Network, state: RunState, names: Iterable[str] | None = None) -> None:
        self._network, self._state = network, state
        unlearned = (name for name in network.movers if not network.units[name].parameter_like)
        self.beliefs = Coordinates.moving(network, state, unlearned if names is None else names)
        sources = [name for name, unit in network.units.items() if unit.role == "source"]
        self.data = Coordinates.moving(network, state, sources)
        terms = max((shape[-2] for shape in self.data.shapes.values()), default=1)
        self._terms = 1 if network.mode.settling else terms

    def rates(self, beliefs: Any, data: Any) -> Any:
        state = self._network.replay(self.data.write(self.beliefs.write(self._state, beliefs), data))
        return self.beliefs.read(self._network.rates(state, self.beliefs.names))

    def drift(self, data: Any) -> Any:
        return self.data.read(self._network.rates(self.data.write(self._state, data), self.data.names))

    def path(self, data: Any, offset: Any) -> list[Any]:
        """The data and their time derivatives, `offset` after the sample. They are polynomials, so this is exact."""
        shifted = data
        for k in range(self._terms - 1, 0, -1):
            shifted = data + offset / k * self.drift(shifted)
        path = [shifted]
        while len(path) < self._terms:
            path.append(self.drift(path[-1]))
        return path

    def change(self, beliefs: Any, path: list[Any], step: Any) -> Any:
        """Δμ over one step. The data enter through the powers of time, however many channels they have."""

        def rates(at: Any, powers: Any) -> Any:  # powers are (t/step)^k / k!, for k from 1
            terms = (power * step**k * term for k, (power, term) in enumerate(zip(powers, path[1:]), start=1))
            return self.rates(at, sum(terms, path[0]))

        size, generator = len(beliefs), jnp.eye(len(path), k=-1)
        if size <= _MOST_DENSE:
            return _exponential(rates, beliefs, generator, step, column=size)
        rate, slope = jax.linearize(rates, beliefs, jnp.zeros(len(path) - 1))

        def product(vector: Any) -> Any:  # of the same matrix that `_exponential` builds
            top = slope(vector[:size], vector[size + 1 :]) + vector[size] * rate
            return jnp.concatenate([step * top, generator @ vector[size:]])

        return exp_times(product, jnp.eye(1, size + len(path), size)[0], size)[:size]

    def propagator(self, step: Any) -> Any:
        """For a linear circuit, the matrix that takes (beliefs, 1, data at the step's end) to Δμ."""
        drift = jax.jacfwd(self.drift)(jnp.zeros(self.data.size))

        def rates(beliefs: Any, data: Any) -> Any:  # data are counted from the end of the step
            return self.rates(beliefs, self.path(data, -step)[0])

        return _exponential(rates, jnp.zeros(self.beliefs.size), jnp.pad(drift * step, ((1, 0), (1, 0))), step)


def _exponential(
    rates: Callable[[Any, Any], Any], beliefs: Any, generator: Any, step: Any, column: int | None = None
) -> Any:
    """The beliefs' rows of e^M - I, for the linearised flow of (Δμ, 1, inputs).

    `rates` takes beliefs and inputs, and `generator` moves (1, inputs) over one step.
    """
    size = len(beliefs)

    point = jnp.concatenate([beliefs, jnp.zeros(len(generator) - 1)])
    rate, slopes = value_and_slopes(lambda at: rates(at[:size], at[size:]), point)
    top = step * jnp.concatenate([slopes[:, :size], rate[:, None], slopes[:, size:]], axis=1)
    matrix = jnp.concatenate([top, jnp.pad(generator, ((0, 0), (size, 0)))])
    return expm1(matrix, jnp.abs(top[:, :size]).sum(axis=0).max(), column)[:size]
