"""The Poisson likelihood of a categorical state."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Builder, Context, Fields, Inbox, Request
from msgpass.core.errors import InputError, unknown_name
from msgpass.units.categorical.averages import Averages, spread_over
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.factor import ports_for


class PoissonLikelihood(Emission):
    """Counts, with a rate λₛ for each state and independent channels. It sends up

        ln p(y | s) = Σ (y ln λₛ - λₛ - ln y!)

    Parameters
    ----------
    observation : str
        An `Observation`.
    state : str or sequence of str
        The categorical state, or several states and controls.
    rates : array_like, shape (states, channels)
        The mean counts. With one channel, a flat list will do.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind.
    InputError
        Then too, if `rates` has the wrong shape, or a rate is negative.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_y", mp.PoissonLikelihood("y", "s", [1.0, 4.0]))
    >>> mp.run(circuit, {"y": [0, 5]}).mean("s")[:, 1].round(3)
    array([0.047, 0.981])
    """

    kind = "poisson likelihood"
    learnable = ("rates",)
    identified_by = ["means"]
    domain = "a count is a whole number, 0 or more. Check that sample, or mark it as missing with NaN"

    def __init__(self, observation: str, state: str | Sequence[str], rates: ArrayLike) -> None:
        self.request = Request(observation=observation, units=ports_for(belief=state), rates=rates)

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        self.set("rates", self.request.rates)

    def settings(self) -> dict[str, object]:
        return {"rates": self.means}

    def set(self, name: str, value: object) -> None:
        if name != "rates":
            raise unknown_name("value", name, self.learnable)
        self.means = self.for_each_state(value, name)
        if (self.means < 0).any():
            raise InputError(f"A rate is 0 or more, not {self.means.min():g}.")

    def prepare(self, context: Context) -> None:
        self.log_rates = jnp.log(self.rows(self.means))

    def masked_log_density(self, value: Array, seen: Array, inbox: Inbox, context: Context) -> jax.Array:
        scale = jnp.where((value >= 0) & (value == jnp.floor(value)), jax.lax.lgamma(value + 1), jnp.nan)
        logs = jnp.where(value == 0, 0.0, value * self.log_rates) - self.rows(self.means) - scale
        return jnp.where(seen, logs, 0.0).sum(axis=1)

    def moments(self) -> tuple[Array, Array]:
        return self.rows(self.means), self.rows(self.means)

    def refit(self, names: Collection[str], found: Fields) -> dict[str, np.ndarray]:
        rates = Averages(found["weights"], found["data"]).means(self.rows(self.means))
        return {"rates": rates.reshape(self.means.shape)}

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, np.ndarray]:
        old = self.rows(self.means)
        rates = (spread_over(found["data"], len(old), random) + random.uniform(0.1, 1, old.shape)) * (old > 0)
        return {"rates": rates.reshape(self.means.shape)}

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        return random.poisson(self.rows(self.means)[states])
