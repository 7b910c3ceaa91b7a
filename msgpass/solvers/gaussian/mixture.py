"""One filter for each hypothesis about the starting guess, weighed by the evidence, until only one is left."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import RunState
from msgpass.numerics.gaussians import Gaussian, unless
from msgpass.solvers.gaussian.filtering import Filter, Observer
from msgpass.solvers.gaussian.start import hypotheses
from msgpass.solvers.gaussian.steady import Steady, can_settle, is_regular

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
    members: Filter  # stacked
    weights: Any
    steady: Steady  # of the member that led before this sample
    summary: Summary

    @classmethod
    def first(cls, observer: Observer, state: RunState) -> Mixture:
        model, starts = observer.model, observer.starts()
        weights = jnp.array([hypothesis.weight for hypothesis in hypotheses(model)])
        steady = jax.tree.map(jnp.asarray, Steady.blank(model, model.size))
        summary = summarise(observer, starts[0], state, jnp.zeros(()))
        return cls(jax.tree.map(lambda *leaves: jnp.stack(leaves), *starts), weights, steady, summary)

    def member(self, index: Any) -> Filter:
        return jax.tree.map(lambda leaf: leaf[index], self.members)

    def advance(self, observer: Observer, state: RunState) -> Mixture:
        if not can_settle(observer):
            return self.advance_all(observer, state)
        memory, skip = self.member(self.weights.argmax()), self.steady.settled & is_regular(state)
        mean, surprise = self.steady.step(observer, memory.belief.mean, observer.model.given(state, memory.vague))
        summary = summarise(
            observer, memory._replace(belief=memory.belief._replace(mean=mean)), state, surprise.free_energy()
        )
        beliefs = self.members.belief._replace(mean=jnp.where(skip, mean, self.members.belief.mean))
        members, steady = self.members._replace(belief=beliefs), self.steady._replace(surprise=surprise)
        quick = Mixture(members, self.weights, steady, summary._replace(variances=self.summary.variances))
        return unless(skip, lambda mixture: mixture.advance_all(observer, state), quick)

    def advance_all(self, observer: Observer, state: RunState) -> Mixture:
        def step(memory: Filter) -> tuple[Gaussian, Summary, Steady]:
            after, surprise = observer.advance(memory, state)
            steady = self.steady._replace(surprise=surprise)
            if can_settle(observer):
                steady = Steady.after(observer.model, state, memory.belief, after.belief, surprise)
            return after.belief, summarise(observer, after, state, surprise.free_energy()), steady

        if len(self.weights) == 1:
            belief, summary, steady = step(self.member(0))
            beliefs = jax.tree.map(lambda leaf: leaf[None], belief)
            return Mixture(self.members._replace(belief=beliefs), self.weights, steady, summary)
        alive, order = self.weights > 0, np.arange(len(self.weights))

        def next_alive(first: Any) -> Any:
            return jnp.where(alive & (order >= first), order, len(order)).min()

        def step_next(loop: tuple[Any, Any, Steady]) -> tuple[Any, Any, Steady]:
            index, stacks, kept = loop
            belief, summary, steady = step(self.member(index))
            put, leads = jax.lax.dynamic_update_index_in_dim, index == self.weights.argmax()
            stacks = jax.tree.map(lambda stack, one: put(stack, one, index, 0), stacks, (belief, summary))
            return next_alive(index + 1), stacks, jax.tree.map(lambda *both: jnp.where(leads, *both), steady, kept)

        blank = jax.tree.map(lambda leaf: jnp.zeros((len(order), *leaf.shape)), self.summary)
        _, (beliefs, each), steady = jax.lax.while_loop(
            lambda loop: loop[0] < len(order), step_next, (next_alive(0), (self.members.belief, blank), self.steady)
        )
        weights, summary = _weigh(self.weights, each)
        leader = weights.argmax()
        distance = (each.means - each.means[leader]) ** 2 + _ALIKE * jnp.abs(each.variances - each.variances[leader])
        # Filters of unequal slack never come to agree, so one joins the leader once it barely moves the moments.
        same_slack = self.members.slack == self.members.slack[leader]
        distance *= jnp.where(same_slack, 1.0, weights)[:, None]
        alike = (distance <= _ALIKE**2 * each.variances[leader]).all(axis=1) & (weights > 0)
        alike &= same_slack | (state.tick.sample >= _SLACK_SHOWS)
        weights = jnp.where(order == leader, jnp.maximum(weights @ alike, weights), jnp.where(alike, 0.0, weights))
        steady = steady._replace(settled=steady.settled & (alive.sum() == 1))
        return Mixture(self.members._replace(belief=beliefs), weights, steady, summary)


def summarise(observer: Observer, memory: Filter, state: RunState, free_energy: Any) -> Summary:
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
