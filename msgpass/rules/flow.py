"""The circuit's flow, integrated by local linearisation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from msgpass import checks
from msgpass.errors import unknown_name
from msgpass.generalized import MOST_ORDERS
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.descent import Descent
from msgpass.rules.exponential import expm1
from msgpass.rules.series import exp_times

if TYPE_CHECKING:
    from msgpass.engine.network import Network, RunState, Wiring

# Numbers of coordinates. Larger circuits use no dense Jacobian.
_MOST_DENSE = 160
_MOST_PRECOMPUTED = 600


class Flow(Descent):
    """Δμ = (e^{JΔt} - I) J⁻¹ dμ/dt over the interval that ends at the new sample. High precision cannot blow it up.

    J comes from replaying the circuit's own messages, and the data move along their polynomial during the step.
    `substeps` linearises that many times per sample. `lookahead=n` centres the data's window on each sample, using
    up to n later ones; the belief at the first sample is then the starting guess.

    Parameters and log precisions are learned with the states integrated out, where the circuit is small and whole
    enough for that. Otherwise, or with `learning="local"`, they learn from their messages at the present beliefs.
    """

    def __init__(
        self, gain: float | None = None, lookahead: int = 0, substeps: int = 1, *, learning: str = "auto"
    ) -> None:
        super().__init__(gain)
        if learning not in ("auto", "local"):
            raise unknown_name("way of learning", learning, ["auto", "local"])
        self.learning = learning
        self.lookahead = checks.whole(lookahead, "lookahead", least=0, most=MOST_ORDERS)
        self.substeps = checks.whole(substeps, "substeps", most=checks.MOST_SUBSTEPS)
        self.propagator: Any = None

    def start(self, network: Network, state: RunState) -> None:
        field = _Field(network, state)
        linear = not network.paces and all(unit.linear for unit in network.units.values())
        if linear and field.beliefs.size and field.beliefs.size + field.data.size <= _MOST_PRECOMPUTED:
            self.propagator = field.propagator(network.dt)

    def move(self, network: Network, state: RunState) -> RunState:
        field = _Field(network, state)
        if not field.beliefs.size:
            return state
        beliefs, data = field.beliefs.read(state.units), field.data.read(state.units)

        def linearised() -> Any:
            step = state.tick.interval / self.substeps

            def substep(k: Any, at: Any) -> Any:
                return at + field.change(at, field.path(data, (k - self.substeps) * step), step)

            return substep(0, beliefs) if self.substeps == 1 else jax.lax.fori_loop(0, self.substeps, substep, beliefs)

        def precomputed() -> Any:
            return beliefs + self.propagator @ jnp.concatenate([beliefs, jnp.ones(1), data])

        if self.propagator is None or network.mode.settling:
            moved = linearised()
        elif network.mode.steady:
            moved = precomputed()
        else:
            moved = jax.lax.cond(state.tick.regular, precomputed, linearised)
        if self.lookahead and not network.mode.settling:
            moved = jnp.where(state.tick.sample == 0, beliefs, moved)
        return field.beliefs.write(state, moved)

    def advice(self, wiring: Wiring) -> str:
        if self.gain_is_default and all(getattr(unit, "gain", None) is None for unit in wiring.units if unit.inferred):
            return ""
        return "Under Flow, too low a gain lets beliefs outrun their errors: leave every gain out, or raise it."

    def __repr__(self) -> str:
        return f"Flow(gain={self.gain:g}, lookahead={self.lookahead}, substeps={self.substeps})"


class _Field:
    """The rates of all beliefs as a function of beliefs and data, each one vector."""

    def __init__(self, network: Network, state: RunState) -> None:
        self._network, self._state = network, state
        self.beliefs = Coordinates.moving(
            network, state, [name for name in network.movers if not network.units[name].parameter_like]
        )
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

    def twice(point: Any) -> tuple[Any, Any]:
        value = rates(point[:size], point[size:])
        return value, value

    slopes, rate = jax.jacfwd(twice, has_aux=True)(jnp.concatenate([beliefs, jnp.zeros(len(generator) - 1)]))
    top = step * jnp.concatenate([slopes[:, :size], rate[:, None], slopes[:, size:]], axis=1)
    matrix = jnp.concatenate([top, jnp.pad(generator, ((0, 0), (size, 0)))])
    return expm1(matrix, jnp.abs(top[:, :size]).sum(axis=0).max(), column)[:size]
