"""One step of the ideal observer, as a pure function of the run state that forward-mode derivatives pass through."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import Network, RunState
from msgpass.observer import start
from msgpass.observer.factors import Gaussian
from msgpass.observer.layout import obstacle
from msgpass.observer.model import Given, Model, Values, joined, value_and_slopes
from msgpass.observer.transition import Transition, transition
from msgpass.observer.update import Surprise, compress, update

__all__ = ["Innovation", "Memory", "Observer", "obstacle"]


class Innovation(NamedTuple):
    """The data minus their prediction from earlier samples. A missing channel has error 0 and variance 1."""

    error: Any
    covariance: Any
    seen: Any


class Memory(NamedTuple):
    belief: Gaussian
    vague: Values


class Usual(NamedTuple):
    """The transition over `dt` of a model whose motion is invariant, from z = 0 with every known value at 0."""

    transition: Transition
    drive: Any  # how its end depends on the known values and their slopes


class Observer:
    """Gaussian sum-product on a circuit for which `obstacle` finds nothing.

    It reads the sample from the observation and input units, parameters from the messages on their edges, and the
    interval from the tick. `usual` is a stored `usual_transition`, for as long as no parameter changes.
    """

    def __init__(self, network: Network, state: RunState, usual: Usual | None = None) -> None:
        self.model, self._state, self._usual = Model(network), state, usual

    def start(self) -> Memory:
        natural = start.natural_scales(self.model, self.model.given(self._state, {}))
        return Memory(start.first_belief(self.model, natural), start.vague_scales(natural))

    def step(self, memory: Memory, state: RunState) -> tuple[Memory, Innovation]:
        memory, surprise = self.advance(memory, state)
        data = np.flatnonzero(self.model.is_data)
        first = data[0] if data.size else len(self.model.is_data)  # the data come after all other residuals
        loadings, seen = surprise.loadings[first:, first:], surprise.counted[first:]
        covariance = loadings * surprise.variances[first:] @ loadings.T + jnp.diag(1 - seen)
        return memory, Innovation(loadings @ surprise.errors[first:], covariance, seen)

    def advance(self, memory: Memory, state: RunState) -> tuple[Memory, Surprise]:
        """`step`, with the errors made independent."""
        given = self.model.given(state, memory.vague)
        prior = self.predict(memory.belief, self.carried_over(memory.belief.mean), given, state)
        posterior, surprise = update(self.model, prior, given)
        return memory._replace(belief=compress(posterior)), surprise

    def carried_over(self, z: Any, fresh: Any = 0.0) -> Any:
        """z as an interval begins, with new values for the noise that is fresh at each sample."""
        return jnp.where(self.model.fresh, fresh, z)

    def predict(self, belief: Gaussian, point: Any, given: Given, state: RunState) -> Gaussian:
        """The belief just before the sample. Its first sources are those of `belief`."""
        fresh = np.flatnonzero(self.model.fresh)
        step = self._transition(point, given, state)
        kept = jnp.where(self.model.fresh[:, None], 0.0, belief.loadings)
        renewed = step.slopes @ np.eye(self.model.size)[:, fresh]
        return Gaussian(
            step.end + step.slopes @ (self.carried_over(belief.mean) - point),
            jnp.concatenate([step.slopes @ kept, renewed, step.loadings], axis=1),
            joined([belief.variances, jnp.ones(len(fresh)), step.variances]),
        )

    def usual_transition(self, vague: Values) -> Usual | None:
        if not self.model.motion_is_invariant:
            return None
        given = self.model.given(self._state, vague)

        def driven(drive: Any) -> tuple[Any, Transition]:
            known, slope = jnp.split(drive, 2)
            found = transition(
                self.model, jnp.zeros(self.model.size), given._replace(known=known, slope=slope), self.model.dt
            )
            return found.end, found

        drive, found = jax.jacfwd(driven, has_aux=True)(jnp.zeros(2 * len(given.known)))
        return Usual(found, drive)

    def beliefs(self, belief: Gaussian, given: Given) -> dict[str, tuple[Any, Any]]:
        """Each state unit's mean and variance."""
        spreads = self.model.spreads_at(belief.mean, given)
        means, slopes = value_and_slopes(lambda z: self.model.values_at(z, spreads, given), belief.mean)
        return {name: (mean, belief.variance_of(slopes[name])) for name, mean in means.items()}

    def _transition(self, point: Any, given: Given, state: RunState) -> Transition:
        begun, size = state.tick.sample > 0, self.model.size  # the prior stands at the first sample

        def computed() -> Transition:
            return transition(self.model, point, given, jnp.where(begun, state.tick.interval, 0.0))

        def stored() -> Transition:
            assert self._usual is not None
            usual, drive = self._usual
            usual = usual._replace(end=usual.end + usual.slopes @ point + drive @ joined([given.known, given.slope]))
            still = Transition(point, jnp.eye(size), usual.loadings, jnp.zeros(size))
            return jax.tree.map(lambda moved, kept: jnp.where(begun, moved, kept), usual, still)

        if self._usual is None:
            return computed()
        if self.model.network.mode.steady:
            return stored()
        return jax.lax.cond(state.tick.interval == self.model.dt, stored, computed)
