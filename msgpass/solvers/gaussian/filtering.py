"""One step of the Kalman filter, as a pure function of the run state that forward-mode derivatives pass through."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Tick
from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import joined, value_and_slopes
from msgpass.numerics.gaussians import Gaussian, factorise, ratio, substitute
from msgpass.solvers.gaussian.interval import LinearStep, transition
from msgpass.solvers.gaussian.model import ByUnit, Given, Model
from msgpass.solvers.gaussian.start import first_variances, hypotheses
from msgpass.solvers.gaussian.thinning import Thinning
from msgpass.solvers.gaussian.update import Surprise, update

_Flag = jax.Array | bool
_Step = tuple[jax.Array, jax.Array, jax.Array, jax.Array]  # as the first four fields of `Usual`
_MOST_CURVED = 16  # carried states, past which the second derivatives of f would cost more than all else
_NOISE_MOVE = 30.0  # for the slack, a standard deviation of motion noise counts as a move this many times as long
_CEILING = 10.0  # times the starting variance


class Filter(NamedTuple):
    """What one filter keeps from sample to sample."""

    belief: Gaussian  # about z
    vague: ByUnit  # as in `Given`
    slack: Array  # as in `Hypothesis`
    ceiling: jax.Array  # (carried,): the variance of each state up to which curvature may raise it
    thinning: Thinning | None = None

    def with_mean(self, mean: jax.Array) -> Filter:
        return self._replace(belief=self.belief._replace(mean=mean))


class Usual(NamedTuple):
    """The transition over `dt` of a model whose motion is invariant, from z = 0 with every known value at 0."""

    end: jax.Array  # (size,)
    slopes: jax.Array  # (size, size)
    loadings: jax.Array  # (size, size), with `variances` the factored covariance of the noise
    variances: jax.Array  # (size,)
    drive: jax.Array  # (size, 2 · known values): how its end depends on the known values and their slopes


class Observer:
    """The iterated extended Kalman filter of a circuit that `gaussian_claims` accounts for.

    It reads the sample from the observation and input units, parameters from the messages on their edges, and the
    interval from the tick. `usual` is a stored `usual_transition`, for as long as no parameter changes.
    """

    def __init__(self, network: Network, state: RunState, usual: Usual | None = None) -> None:
        self.model, self._state, self.usual = Model(network), state, usual

    @property
    def can_settle(self) -> bool:
        """Whether the covariance tends to a steady state."""
        return self.usual is not None and self.model.is_invariant

    def start(self) -> Filter:
        return self.starts()[0]

    def starts(self) -> list[Filter]:
        """One for each hypothesis about the starting guess."""
        model = self.model
        each, vague = first_variances(model, model.given(self._state, {}))
        beliefs = [Gaussian(model.guess(), jnp.eye(model.size), variances) for variances in each]
        return [
            Filter(belief, vague, jnp.array(hypothesis.slack), _CEILING * belief.variances[: model.carried])
            for belief, hypothesis in zip(beliefs, hypotheses(model))
        ]

    def advance(self, memory: Filter, state: RunState) -> tuple[Filter, Surprise]:
        given, thinning = self.model.given(state, memory.vague), memory.thinning
        if thinning is not None:
            thinning, given = thinning.step(self.model, given, state.tick.interval)
        prior = self.predict(memory, self.model.carried_over(memory.belief.mean), given, state.tick, curved=True)
        belief, _, surprise = update(self.model, prior, given, prior.mean)
        return memory._replace(belief=belief, thinning=thinning), surprise

    def predict(self, memory: Filter, point: jax.Array, given: Given, tick: Tick, curved: _Flag) -> Gaussian:
        """The time update, linearised about the path from `point`. The last belief's sources come first in it."""
        model, belief = self.model, memory.belief
        end, slopes, loadings, variances = self.transition(memory, point, given, tick, curved)
        renewed = slopes @ np.eye(model.size)[:, model.fresh]
        return Gaussian(
            end + slopes @ (model.carried_over(belief.mean) - point),
            jnp.concatenate([slopes @ model.carried_over(belief.loadings.T).T, renewed, loadings], axis=1),
            joined([belief.variances, jnp.ones(renewed.shape[1]), variances]),
        )

    def transition(self, memory: Filter, point: jax.Array, given: Given, tick: Tick, curved: _Flag) -> _Step:
        """Where `point` ends, how that depends on it, and the loadings and variances of the noise on the way.

        If `curved`, that noise includes the variance of the motion's second-order term.
        """
        model, begun = self.model, tick.sample > 0  # the prior stands at the first sample

        def computed() -> _Step:
            interval = jnp.where(begun, tick.interval, 0.0)
            step = transition(model, point, given, interval)
            covariance = step.covariance
            if not model.motion_is_affine:
                added = _inflation(memory, point, step, model.carried)
                if curved is not False and model.carried <= _MOST_CURVED:
                    added += curved * _second_order(model, memory, point, given, interval)
                covariance += jnp.pad(added, (0, model.size - model.carried))
            return step.end, step.slopes, *factorise(covariance)

        def stored() -> _Step:
            assert self.usual is not None
            _, slopes, loadings, variances, _ = self.usual
            end = jnp.where(begun, self.usual_end(point, given), point)
            return end, jnp.where(begun, slopes, np.eye(model.size)), loadings, begun * variances

        if self.usual is None:
            return computed()
        if model.network.mode.steady:
            return stored()
        return jax.lax.cond(tick.interval == model.dt, stored, computed)

    def usual_transition(self, vague: ByUnit) -> Usual | None:
        model = self.model
        if not model.motion_is_invariant:
            return None
        given = model.given(self._state, vague)

        def driven(drive: jax.Array) -> tuple[jax.Array, LinearStep]:
            known, slope = jnp.split(drive, 2)
            found = transition(model, jnp.zeros(model.size), given._replace(known=known, slope=slope), model.dt)
            return found.end, found

        drive, found = jax.jacfwd(driven, has_aux=True)(jnp.zeros(2 * len(given.known)))
        return Usual(found.end, found.slopes, *factorise(found.covariance), drive)

    def usual_end(self, point: jax.Array, given: Given) -> jax.Array:
        assert self.usual is not None
        return self.usual.end + self.usual.slopes @ point + self.usual.drive @ joined([given.known, given.slope])


def _inflation(memory: Filter, point: jax.Array, step: LinearStep, count: int) -> jax.Array:
    """The process noise that a filter's slack adds to the carried states."""
    return jnp.diag(memory.slack**2 * ((step.end - point) ** 2 + _NOISE_MOVE**2 * jnp.diag(step.covariance))[:count])


def _second_order(model: Model, memory: Filter, point: jax.Array, given: Given, interval: jax.Array) -> jax.Array:
    """The covariance of the quadratic term that linearising leaves out. A filter that starts unsure needs it."""
    count, spreads = model.carried, model.spreads_at(point, given)
    loadings, sources = memory.belief.loadings[:count, :count], memory.belief.variances[:count]

    def rates(shift: jax.Array) -> jax.Array:
        return model.rates(point + jnp.pad(shift, (0, model.size - count)), spreads, given)[:count]

    slopes, bends = value_and_slopes(jax.jacfwd(rates), jnp.zeros(count))
    duration = interval / (1 + interval * jnp.abs(jnp.diag(slopes)))  # a fast state forgets most of the interval
    bends = (duration[:, None, None] * (loadings.T @ bends @ loadings)).reshape(count, -1)
    covariance = bends * jnp.outer(sources, sources).ravel() @ bends.T / 2
    # It grows as the square of the variance, so unchecked it would run away where no data come.
    room = jnp.maximum(memory.ceiling - loadings**2 @ sources, 0.0)
    share = ratio(room, room + jnp.diag(covariance)) * (model.counted(given) & model.is_data).any()
    covariance = share[:, None] * covariance * share
    return jnp.where(jnp.isfinite(covariance).all(), covariance, 0.0)


class Steady(NamedTuple):
    """The steady-state Kalman filter: once the covariance has `settled`, a regular sample moves only the mean."""

    settled: Array
    whitening: Array  # (residuals, residuals): from the plain errors to the independent ones
    surprise: Surprise  # of the last sample, with the gain that the last full step found

    @classmethod
    def blank(cls, model: Model, rows: int) -> Steady:
        vector, square = np.zeros(len(model.is_data)), np.zeros((len(model.is_data),) * 2)
        return cls(np.array(False), square, Surprise(vector, vector, square, vector, np.zeros((rows, len(vector)))))

    @classmethod
    def after(cls, model: Model, tick: Tick, old: Gaussian, new: Gaussian, surprise: Surprise) -> Steady:
        moved, variances = (new.loadings - old.loadings) ** 2 @ new.variances, new.loadings**2 @ new.variances
        same = jnp.abs(new.variances - old.variances) <= model.tolerance * new.variances
        settled = (same & (moved <= model.tolerance**2 * variances)).all() & tick.regular & (tick.sample > 0)
        return cls(settled, substitute(surprise.loadings, jnp.eye(len(surprise.errors))), surprise)

    def step(self, observer: Observer, mean: jax.Array, given: Given) -> tuple[jax.Array, Steady]:
        """The new mean, with any rows that augment it, and itself with the new innovations."""
        model, gain = observer.model, self.surprise.gain
        expected = observer.usual_end(model.carried_over(mean), given)
        residuals = model.residuals(expected, model.spreads_at(expected, given), given)
        errors = self.whitening @ jnp.where(model.counted(given), residuals, 0.0)
        mean = jnp.pad(expected, (0, len(gain) - model.size)) + gain @ errors
        return mean, self._replace(surprise=self.surprise._replace(errors=errors))

    def holds_at(self, tick: Tick) -> Array:
        return self.settled & tick.regular & (tick.sample > 0)
