"""The circuit's flow as a vector field, integrated by local linearisation (Ozaki): Δμ = (e^{JΔt} - I) J⁻¹ dμ/dt."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp

from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.exponential import expm1
from msgpass.numerics.series import exp_times
from msgpass.rules.coordinates import Coordinates

_MOST_DENSE = 160  # coordinates. Larger circuits use no dense Jacobian
_Rates = Callable[[jax.Array, jax.Array], jax.Array]


class VectorField:
    """The rates of some units, by default all that are not learned, as a function of their values and the data."""

    def __init__(self, network: Network, state: RunState, names: Iterable[str] | None = None) -> None:
        self._network, self._state = network, state
        self.beliefs = Coordinates.moving(network, state, network.fast_movers if names is None else names)
        self.data = Coordinates.moving(network, state, network.of_role("source"))
        terms = max((shape[-2] for shape in self.data.shapes.values()), default=1)
        self._terms = 1 if network.mode.settling else terms

    def rates(self, beliefs: jax.Array, data: jax.Array) -> jax.Array:
        state = self._network.replay(self.data.write(self.beliefs.write(self._state, beliefs), data))
        return self.beliefs.read(self._network.rates(state, self.beliefs.names))

    def drift(self, data: jax.Array) -> jax.Array:
        """The rate at which the data move along their own derivatives."""
        return self.data.read(self._network.rates(self.data.write(self._state, data), self.data.names))

    def path(self, data: jax.Array, offset: jax.Array) -> list[jax.Array]:
        """The data and their time derivatives, `offset` after the sample. They are polynomials, so this is exact."""
        shifted = data
        for k in range(self._terms - 1, 0, -1):
            shifted = data + offset / k * self.drift(shifted)
        path = [shifted]
        while len(path) < self._terms:
            path.append(self.drift(path[-1]))
        return path

    def change(self, beliefs: jax.Array, path: list[jax.Array], step: jax.Array) -> jax.Array:
        """Δμ over one step. The data enter through the powers of time, however many channels they have."""

        def rates(at: jax.Array, powers: jax.Array) -> jax.Array:  # powers are (t/step)^k / k!, for k from 1
            terms = (power * step**k * term for k, (power, term) in enumerate(zip(powers, path[1:]), start=1))
            return self.rates(at, sum(terms, path[0]))

        size, generator = len(beliefs), jnp.eye(len(path), k=-1)
        if size <= _MOST_DENSE:
            return _exponential(rates, beliefs, generator, step, column=size)
        rate, slope = jax.linearize(rates, beliefs, jnp.zeros(len(path) - 1))

        def product(vector: jax.Array) -> jax.Array:  # of the same matrix that `_exponential` builds
            top = slope(vector[:size], vector[size + 1 :]) + vector[size] * rate
            return jnp.concatenate([step * top, generator @ vector[size:]])

        return exp_times(product, jnp.eye(1, size + len(path), size)[0], size)[:size]

    def propagator(self, step: jax.Array) -> jax.Array:
        """For a linear circuit, the matrix that takes (beliefs, 1, data at the step's end) to Δμ."""
        drift = jax.jacfwd(self.drift)(jnp.zeros(self.data.size))

        def rates(beliefs: jax.Array, data: jax.Array) -> jax.Array:  # data are counted from the end of the step
            return self.rates(beliefs, self.path(data, -step)[0])

        return _exponential(rates, jnp.zeros(self.beliefs.size), jnp.pad(drift * step, ((1, 0), (1, 0))), step)


def _exponential(
    rates: _Rates, beliefs: jax.Array, generator: jax.Array, step: jax.Array, column: int | None = None
) -> jax.Array:
    """The beliefs' rows of e^M - I, for the linearised flow of (Δμ, 1, inputs).

    `rates` takes beliefs and inputs, and `generator` moves (1, inputs) over one step.
    """
    size = len(beliefs)
    point = jnp.concatenate([beliefs, jnp.zeros(len(generator) - 1)])
    rate, slopes = value_and_slopes(lambda at: rates(at[:size], at[size:]), point)
    top = step * jnp.concatenate([slopes[:, :size], rate[:, None], slopes[:, size:]], axis=1)
    matrix = jnp.concatenate([top, jnp.pad(generator, ((0, 0), (size, 0)))])
    return expm1(matrix, jnp.abs(top[:, :size]).sum(axis=0).max(), column)[:size]
