"""One step of the ideal observer, as a pure function of the run state that forward-mode derivatives pass through."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import joined, value_and_slopes
from msgpass.numerics.gaussians import Gaussian, factorise, ratio
from msgpass.solvers.gaussian import start
from msgpass.solvers.gaussian.interval import LinearStep, transition
from msgpass.solvers.gaussian.model import Given, Model, Values
from msgpass.solvers.gaussian.thinning import Thinning
from msgpass.solvers.gaussian.update import Surprise, update

_MOST_CURVED = 16  # carried states, past which the second derivatives of f would cost more than all else
_NOISE_MOVE = 30.0  # for the slack, a standard deviation of motion noise counts as a move this many times as long
_CEILING = 10.0  # times the starting variance


class Filter(NamedTuple):
    belief: Gaussian
    vague: Values
    slack: Any
    ceiling: Any  # the variance of each carried state up to which curvature may raise it
    thinning: Thinning | None = None


class Usual(NamedTuple):
    """The transition over `dt` of a model whose motion is invariant, from z = 0 with every known value at 0."""

    end: Any
    slopes: Any
    loadings: Any
    variances: Any
    drive: Any  # how its end depends on the known values and their slopes


class Observer:
    """Gaussian sum-product on a circuit that `gaussian_claims` accounts for.

    It reads the sample from the observation and input units, parameters from the messages on their edges, and the
    interval from the tick. `usual` is a stored `usual_transition`, for as long as no parameter changes.
    """

    def __init__(self, network: Network, state: RunState, usual: Usual | None = None) -> None:
        self.model, self._state, self.usual = Model(network), state, usual

    def start(self) -> Filter:
        return self.starts()[0]

    def starts(self) -> list[Filter]:
        """One for each hypothesis about the starting guess."""
        model = self.model
        scales = start.scales(model, model.given(self._state, {}))

        def memory(hypothesis: start.Hypothesis) -> Filter:
            variances = start.first_variances(model, scales, hypothesis)
            belief, vague = Gaussian(model.guess(), jnp.eye(model.size), variances), start.vague_scales(model, scales)
            return Filter(belief, vague, jnp.array(hypothesis.slack), _CEILING * variances[: model.carried])

        return [memory(hypothesis) for hypothesis in start.hypotheses(model)]

    def advance(self, memory: Filter, state: RunState) -> tuple[Filter, Surprise]:
        given, thinning = self.model.given(state, memory.vague), memory.thinning
        if thinning is not None:
            thinning, given = thinning.step(self.model, given, state.tick.interval)
        prior = self.predict(memory, self.model.carried_over(memory.belief.mean), given, state)
        belief, _, surprise = update(self.model, prior, given, prior.mean)
        return memory._replace(belief=belief, thinning=thinning), surprise

    def predict(self, memory: Filter, point: Any, given: Given, state: RunState, curved: Any = True) -> Gaussian:
        """The belief just before the sample, linearised about the path from `point`. The old sources come first."""
        model, belief = self.model, memory.belief
        end, slopes, loadings, variances = self.transition(memory, point, given, state, curved)
        renewed = slopes @ np.eye(model.size)[:, model.fresh]
        return Gaussian(
            end + slopes @ (model.carried_over(belief.mean) - point),
            jnp.concatenate([slopes @ model.carried_over(belief.loadings.T).T, renewed, loadings], axis=1),
            joined([belief.variances, jnp.ones(renewed.shape[1]), variances]),
        )

    def transition(self, memory: Filter, point: Any, given: Given, state: RunState, curved: Any) -> tuple[Any, ...]:
        """Where `point` ends, how that depends on it, and the loadings and variances of the noise on the way."""
        model, begun = self.model, state.tick.sample > 0  # the prior stands at the first sample

        def computed() -> tuple[Any, ...]:
            interval = jnp.where(begun, state.tick.interval, 0.0)
            step = transition(model, point, given, interval)
            covariance = step.covariance
            if not model.is_linear:
                doubt = self._doubt(memory, point, step, given, interval, curved)
                covariance += jnp.pad(doubt, (0, model.size - model.carried))
            return step.end, step.slopes, *factorise(covariance)

        def stored() -> tuple[Any, ...]:
            assert self.usual is not None
            _, slopes, loadings, variances, _ = self.usual
            end = jnp.where(begun, self.usual_end(point, given), point)
            return end, jnp.where(begun, slopes, np.eye(model.size)), loadings, begun * variances

        if self.usual is None:
            return computed()
        if model.network.mode.steady:
            return stored()
        return jax.lax.cond(state.tick.interval == model.dt, stored, computed)

    def usual_transition(self, vague: Values) -> Usual | None:
        model = self.model
        if not model.motion_is_invariant:
            return None
        given = model.given(self._state, vague)

        def driven(drive: Any) -> tuple[Any, LinearStep]:
            known, slope = jnp.split(drive, 2)
            found = transition(model, jnp.zeros(model.size), given._replace(known=known, slope=slope), model.dt)
            return found.end, found

        drive, found = jax.jacfwd(driven, has_aux=True)(jnp.zeros(2 * len(given.known)))
        return Usual(found.end, found.slopes, *factorise(found.covariance), drive)

    def usual_end(self, point: Any, given: Given) -> Any:
        assert self.usual is not None
        return self.usual.end + self.usual.slopes @ point + self.usual.drive @ joined([given.known, given.slope])

    def moments(self, belief: Gaussian, given: Given) -> tuple[Any, Any]:
        """The means and variances of all state units, end to end."""
        spreads = self.model.spreads_at(belief.mean, given)
        means, slopes = value_and_slopes(lambda z: self.model.states_at(z, spreads, given), belief.mean)
        return means, belief.variance_of(slopes)

    def _doubt(self, memory: Filter, point: Any, step: LinearStep, given: Given, interval: Any, curved: Any) -> Any:
        """The covariance of what linearising leaves out. Without it, a filter that starts unsure learns falsehoods."""
        model, count, belief = self.model, self.model.carried, memory.belief
        if model.motion_is_affine:
            return jnp.zeros((count, count))
        slack = jnp.diag(
            memory.slack**2 * ((step.end - point) ** 2 + _NOISE_MOVE**2 * jnp.diag(step.covariance))[:count]
        )
        if count > _MOST_CURVED or curved is False:
            return slack
        spreads, sources = model.spreads_at(point, given), belief.variances[:count]

        def rates(shift: Any) -> Any:
            return model.rates(point + jnp.pad(shift, (0, model.size - count)), spreads, given)[:count]

        slopes, bends = value_and_slopes(jax.jacfwd(rates), jnp.zeros(count))
        loadings = belief.loadings[:count, :count]
        duration = interval / (1 + interval * jnp.abs(jnp.diag(slopes)))  # a fast state forgets most of the interval
        bends = (duration[:, None, None] * (loadings.T @ bends @ loadings)).reshape(count, -1)
        covariance = bends * jnp.outer(sources, sources).ravel() @ bends.T / 2  # of the quadratic term
        # It grows as the square of the variance, so unchecked it would run away where no data come.
        room = jnp.maximum(memory.ceiling - loadings**2 @ sources, 0.0)
        share = ratio(room, room + jnp.diag(covariance)) * (curved & (model.counted(given) & model.is_data).any())
        covariance = share[:, None] * covariance * share
        return slack + jnp.where(jnp.isfinite(covariance).all(), covariance, 0.0)
