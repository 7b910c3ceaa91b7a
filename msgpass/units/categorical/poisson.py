"""The Poisson likelihood of a categorical state."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.context import Context
from msgpass.core.errors import InputError, unknown_name
from msgpass.core.ports import Inbox
from msgpass.core.unit import Builder, Fields, Request
from msgpass.units.categorical.averages import Averages, spread_over
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.factor import ports_for


class PoissonLikelihood(Emission):
    """Counts, with `rates[s]` as their mean in state s. Channels are independent."""

    kind = "poisson likelihood"
    learnable = ("rates",)
    identified_by = ["means"]
    domain = "a count is a whole number, 0 or more. Check that sample, or mark it as missing with NaN"

    def __init__(self, observation: str, state: str | Sequence[str], rates: Any) -> None:
        self.request = Request(observation=observation, units=ports_for(belief=state), rates=rates)

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        self.set("rates", self.request.rates)

    def settings(self) -> dict[str, Any]:
        return {"rates": self.means}

    def set(self, name: str, value: Any) -> None:
        if name != "rates":
            raise unknown_name("value", name, self.learnable)
        self.means = self.for_each_state(value, name)
        if (self.means < 0).any():
            raise InputError(f"A rate is 0 or more, not {self.means.min():g}.")

    def prepare(self, context: Context) -> None:
        self.log_rates = jnp.log(self.rows(self.means))

    def masked_log_density(self, value: Any, seen: Any, inbox: Inbox, context: Context) -> Any:
        scale = jnp.where((value >= 0) & (value == jnp.floor(value)), jax.lax.lgamma(value + 1), jnp.nan)
        logs = jnp.where(value == 0, 0.0, value * self.log_rates) - self.rows(self.means) - scale
        return jnp.where(seen, logs, 0.0).sum(axis=1)

    def moments(self) -> tuple[Any, Any]:
        return self.rows(self.means), self.rows(self.means)

    def refit(self, names: Collection[str], found: Fields) -> dict[str, Any]:
        rates = Averages(found["weights"], found["data"]).means(self.rows(self.means))
        return {"rates": rates.reshape(self.means.shape)}

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, Any]:
        old = self.rows(self.means)
        rates = (spread_over(found["data"], len(old), random) + random.uniform(0.1, 1, old.shape)) * (old > 0)
        return {"rates": rates.reshape(self.means.shape)}

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        return random.poisson(self.rows(self.means)[states])
