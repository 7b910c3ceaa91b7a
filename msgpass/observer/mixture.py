"""One filter for each hypothesis about the starting guess, weighed by the evidence, until only one is left."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import RunState
from msgpass.observer.filtering import Memory, Observer
from msgpass.observer.start import hypotheses

_REFUTED, NEGLIGIBLE = 1e-20, 1e-15  # weights below which a filter is dropped, and has no say in the moments
_ALIKE = 0.01  # in standard deviations: a filter this close to the leader joins it
_SLACK_SHOWS = 100  # samples


class Summary(NamedTuple):
    """Of all state units, end to end."""

    means: Any
    variances: Any
    rates: Any
    free_energy: Any


class Mixture(NamedTuple):
    members: Memory  # stacked
    weights: Any

    @classmethod
    def first(cls, observer: Observer) -> Mixture:
        weights = jnp.array([hypothesis.weight for hypothesis in hypotheses(observer.model)])
        return cls(jax.tree.map(lambda *leaves: jnp.stack(leaves), *observer.starts()), weights)

    def member(self, index: Any) -> Memory:
        return jax.tree.map(lambda leaf: leaf[index], self.members)

    def advance(self, observer: Observer, state: RunState) -> tuple[Mixture, Summary]:
        def step(index: Any) -> tuple[Memory, Summary]:
            memory, surprise = observer.advance(self.member(index), state)
            return memory, summarise(observer, memory, state, surprise.free_energy())

        if len(self.weights) == 1:
            memory, summary = step(0)
            return self._replace(members=jax.tree.map(lambda leaf: leaf[None], memory)), summary
        alive, order = self.weights > 0, np.arange(len(self.weights))

        def next_alive(first: Any) -> Any:
            return jnp.where(alive & (order >= first), order, len(order)).min()

        def step_next(loop: tuple[Any, Any]) -> tuple[Any, Any]:
            index, stacks = loop
            memory, summary = step(index)
            put = jax.lax.dynamic_update_index_in_dim
            return next_alive(index + 1), jax.tree.map(
                lambda all, one: put(all, one, index, 0), stacks, (memory.belief, summary)
            )

        zeros = jnp.zeros((len(order), observer.model.state_size))
        blank = Summary(zeros, zeros, zeros, jnp.zeros(len(order)))
        _, (beliefs, each) = jax.lax.while_loop(
            lambda loop: loop[0] < len(order), step_next, (next_alive(0), (self.members.belief, blank))
        )
        weights, summary = _weigh(self.weights, each)
        leader = weights.argmax()
        distance = (each.means - each.means[leader]) ** 2 + _ALIKE * jnp.abs(each.variances - each.variances[leader])
        alike = (distance <= _ALIKE**2 * each.variances[leader]).all(axis=1) & (weights > 0)
        alike &= (self.members.slack == self.members.slack[leader]) | (state.tick.sample >= _SLACK_SHOWS)
        weights = jnp.where(order == leader, jnp.maximum(weights @ alike, weights), jnp.where(alike, 0.0, weights))
        return Mixture(self.members._replace(belief=beliefs), weights), summary


def summarise(observer: Observer, memory: Memory, state: RunState, free_energy: Any) -> Summary:
    model, z = observer.model, memory.belief.mean
    given = model.given(state, memory.vague)
    spreads = model.spreads_at(z, given)
    _, rates = jax.jvp(
        lambda at, known: model.states_at(at, spreads, given._replace(known=known)),
        (z, given.known),
        (model.rates(z, spreads, given), given.slope),
    )
    return Summary(*observer.moments(memory.belief, given), rates, free_energy)


def _weigh(weights: Any, each: Summary) -> tuple[Any, Summary]:
    """Bayes' rule, and the moments of the mixture. If every filter has diverged, they are NaN."""
    sound = (weights > 0) & jnp.isfinite((each.means + each.variances + each.rates).sum(axis=1) + each.free_energy)
    least = jnp.where(sound, each.free_energy, jnp.inf).min()
    weights = jnp.where(sound, weights * jnp.exp(least - each.free_energy), 0.0)
    total = weights.sum()
    weights = jnp.where(weights < _REFUTED * total, 0.0, weights / total)

    def average(values: Any) -> Any:
        return weights @ jnp.where(weights[:, None] > NEGLIGIBLE, values, 0.0)

    means = average(each.means)
    variances = average(each.variances + (each.means - means) ** 2)
    return weights, Summary(means, variances, average(each.rates), least - jnp.log(total))
