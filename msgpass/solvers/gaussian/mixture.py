"""A Gaussian sum filter: one member for each hypothesis about the starting guess, until the evidence leaves one."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array
from msgpass.engine.network import RunState
from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.gaussians import Gaussian, unless
from msgpass.solvers.gaussian.filtering import Filter, Observer, Steady
from msgpass.solvers.gaussian.start import hypotheses

_REFUTED, NEGLIGIBLE = 1e-20, 1e-15  # weights below which a filter is dropped, and has no say in the moments
_ALIKE = 0.01  # in standard deviations: a filter this close to the leader joins it
_SLACK_SHOWS = 100  # samples, before which the evidence may not yet tell filters of unequal slack apart


class Summary(NamedTuple):
    """The moments of all state units, end to end."""

    means: jax.Array  # (state_size,)
    variances: jax.Array
    rates: jax.Array  # of change of the means
    free_energy: jax.Array  # -ln p(this sample | the earlier ones)


class Mixture(NamedTuple):
    members: Filter  # stacked along a first axis
    weights: jax.Array  # (members,): 0 for one that has been dropped
    steady: Steady  # of the member that led before this sample
    summary: Summary

    @classmethod
    def first(cls, observer: Observer, state: RunState) -> Mixture:
        model, starts = observer.model, observer.starts()
        weights = jnp.array([hypothesis.weight for hypothesis in hypotheses(model)])
        steady = jax.tree.map(jnp.asarray, Steady.blank(model, model.size))
        summary = _summary(observer, starts[0], state, jnp.zeros(()))
        return cls(jax.tree.map(lambda *leaves: jnp.stack(leaves), *starts), weights, steady, summary)

    def member(self, index: jax.Array | int) -> Filter:
        return jax.tree.map(lambda leaf: leaf[index], self.members)

    def advance(self, observer: Observer, state: RunState) -> Mixture:
        """One sample, by the steady-state filter where that holds."""
        if not observer.can_settle:
            return self.advance_all(observer, state)
        memory, skip = self.member(self.weights.argmax()), self.steady.holds_at(state.tick)
        mean, steady = self.steady.step(observer, memory.belief.mean, observer.model.given(state, memory.vague))
        summary = _summary(observer, memory.with_mean(mean), state, steady.surprise.free_energy())
        members = self.members.with_mean(jnp.where(skip, mean, self.members.belief.mean))
        quick = Mixture(members, self.weights, steady, summary._replace(variances=self.summary.variances))
        return unless(skip, lambda mixture: mixture.advance_all(observer, state), quick)

    def advance_all(self, observer: Observer, state: RunState) -> Mixture:
        """One sample, by a full step of each member that is left."""

        def step(memory: Filter) -> tuple[Gaussian, Summary, Steady]:
            after, surprise = observer.advance(memory, state)
            steady = self.steady._replace(surprise=surprise)
            if observer.can_settle:
                steady = Steady.after(observer.model, state.tick, memory.belief, after.belief, surprise)
            return after.belief, _summary(observer, after, state, surprise.free_energy()), steady

        if len(self.weights) == 1:
            belief, summary, steady = step(self.member(0))
            beliefs = jax.tree.map(lambda leaf: leaf[None], belief)
            return Mixture(self.members._replace(belief=beliefs), self.weights, steady, summary)
        alive, order = self.weights > 0, np.arange(len(self.weights))

        def next_alive(first: jax.Array | int) -> jax.Array:
            return jnp.where(alive & (order >= first), order, len(order)).min()

        def step_next(loop: tuple[jax.Array, tuple, Steady]) -> tuple[jax.Array, tuple, Steady]:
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
        weights = _merged(weights, each, self.members.slack, state.tick.sample)
        steady = steady._replace(settled=steady.settled & (alive.sum() == 1))
        return Mixture(self.members._replace(belief=beliefs), weights, steady, summary)


def _summary(observer: Observer, memory: Filter, state: RunState, free_energy: jax.Array) -> Summary:
    model, z = observer.model, memory.belief.mean
    given = model.given(state, memory.vague)
    spreads = model.spreads_at(z, given)

    def states_at(at: jax.Array, known: jax.Array = given.known) -> jax.Array:
        return model.states_at(at, spreads, given._replace(known=known))

    _, rates = jax.jvp(states_at, (z, given.known), (model.rates(z, spreads, given), given.slope))
    means, slopes = value_and_slopes(states_at, z)
    return Summary(means, memory.belief.variance_of(slopes), rates, free_energy)


def _merged(weights: jax.Array, each: Summary, slack: Array, sample: jax.Array) -> jax.Array:
    """The weights once the leader has taken over those of the members that agree with it."""
    leader = weights.argmax()
    distance = (each.means - each.means[leader]) ** 2 + _ALIKE * jnp.abs(each.variances - each.variances[leader])
    # Filters of unequal slack never come to agree, so one joins the leader once it barely moves the moments.
    same_slack = slack == slack[leader]
    distance *= jnp.where(same_slack, 1.0, weights)[:, None]
    alike = (distance <= _ALIKE**2 * each.variances[leader]).all(axis=1) & (weights > 0)
    alike &= same_slack | (sample >= _SLACK_SHOWS)
    leads = np.arange(len(weights)) == leader
    return jnp.where(leads, jnp.maximum(weights @ alike, weights), jnp.where(alike, 0.0, weights))


def _weigh(weights: jax.Array, each: Summary) -> tuple[jax.Array, Summary]:
    """Bayes' rule, and the moments of the mixture. If every filter has diverged, they are NaN."""
    sound = (weights > 0) & jnp.isfinite((each.means + each.variances + each.rates).sum(axis=1) + each.free_energy)
    least = jnp.where(sound, each.free_energy, jnp.inf).min()
    weights = jnp.where(sound, weights * jnp.exp(least - each.free_energy), 0.0)
    total = weights.sum()
    weights = jnp.where(weights < _REFUTED * total, 0.0, weights / total)

    def average(values: jax.Array) -> jax.Array:
        return weights @ jnp.where(weights[:, None] > NEGLIGIBLE, values, 0.0)

    means = average(each.means)
    variances = average(each.variances + (each.means - means) ** 2)
    return weights, Summary(means, variances, average(each.rates), least - jnp.log(total))
