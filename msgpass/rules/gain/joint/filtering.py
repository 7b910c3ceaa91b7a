"""One sample under the joint gain: predict, then correct, as an iterated extended Kalman filter does."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.generalized import with_orders
from msgpass.engine.network import RunState
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import Gaussian, factorise, solve
from msgpass.rules.gain.joint.correction import Correction, Uncertainty, correct
from msgpass.rules.gain.joint.diffuse import start_variances, stated_variances
from msgpass.rules.gain.joint.inflation import InputBends, for_curvature, for_inputs
from msgpass.rules.gain.joint.prediction import Equilibrium, Motion, equilibrium, motion, predict
from msgpass.rules.gain.joint.state_space import Linearised, StateSpace

_MOST_ITERATIONS = 60
# In standard deviations: how far the errors may be from their linearisation, or from the mode. Where beliefs are
# carried through time, later samples mend what is left.
_AT_MODE, _NEAR_MODE = 0.02, 0.15
_SHORTEST, _DAMPING = 1e-12, 1e-9

Found = TypeVar("Found")
_Proposal = Callable[[jax.Array], tuple[jax.Array, Linearised, Found]]


class FilteredSample(NamedTuple):
    state: RunState
    expected: jax.Array  # the beliefs just before the sample
    correction: Correction
    lagged: jax.Array  # for smoothing: the covariance of the predicted carried values with the last sample's


def filter_sample(
    space: StateSpace, noise: jax.Array, known: Uncertainty, bends: InputBends, substeps: int
) -> FilteredSample:
    """From the beliefs in `space.state`, with `noise` and `known` as the last sample left them."""
    latents, carried = space.latents, space.carried
    last = known.remembered._replace(loadings=latents.remembered.T @ known.remembered.loadings)
    start, spread = jnp.append(space.beliefs()[:carried], noise[carried:]), jnp.sqrt(last.loadings**2 @ last.variances)
    predicted, begun = predict(space, start, spread, substeps)
    covariance = predicted.covariance
    if begun and carried and not space.topology.linear_motion:
        first_variances = known.widths.variances[:carried] + stated_variances(space)
        covariance += for_curvature(space, begun[0], known.covariance, first_variances)
    if begun and space.topology.smooth_inputs:
        covariance += for_inputs(space, *begun, bends)
    added = factorise(covariance)

    def propose(point: jax.Array) -> tuple[jax.Array, Linearised, tuple[jax.Array, Equilibrium, Motion, Correction]]:
        linear = space.linearise(point)
        resting = equilibrium(space, linear, predicted.mean, predicted.mean[:carried] - point[:carried])
        widths = start_variances(space, linear, resting, predicted.mean, known.widths)
        # A cause's white noise is drawn as an interval begins, and is held through it.
        is_drawn = ~latents.is_carried & ~latents.is_smooth & ((space.state.tick.sample == 0) | ~latents.is_motion)
        fresh = jnp.where(resting.loose, widths.vague, is_drawn + widths.variances - known.widths.variances)
        reserved = jnp.diag((widths.reserve - known.widths.reserve)[:carried])
        old = predicted.slopes @ last.loadings
        old += jnp.pad(reserved, ((0, latents.size - carried), (len(last.variances) - carried, 0)))
        loadings = jnp.hstack([predicted.slopes, added[0], old])
        prior = Gaussian(predicted.mean, loadings, joined([fresh, added[1], last.variances]))
        correction = correct(space, linear, resting, prior, widths)
        moving = motion(space, linear, resting, correction.noise, space.state.tick.interval)
        return resting.step + correction.step, linear, (point + resting.step, resting, moving, correction)

    # Causes are linearised where they last stood, since their prediction may lie where the data have no slope.
    point = jnp.append(predicted.mean[:carried], space.beliefs()[carried:])
    if space.topology.linear_at_samples:
        step, _, (expected, resting, moving, correction) = propose(point)
        beliefs = jnp.where(correction.stable, point + step, jnp.nan)
    else:
        beliefs, (expected, resting, moving, correction) = _find_mode(space, jax.jit(propose), point)
    lagged = predicted.slopes[:carried] @ last.loadings * last.variances @ last.loadings[:carried].T
    return FilteredSample(_with_derivatives(space, beliefs, resting, moving), expected, correction, lagged)


def _with_derivatives(space: StateSpace, beliefs: jax.Array, resting: Equilibrium, moving: Motion) -> RunState:
    """The orders above the free beliefs are those at which the derivatives of the errors vanish."""
    units, carried, means = space.state.units, space.carried, {}
    rate = jnp.append(beliefs[carried : 2 * carried], moving.rate[carried:])
    derivatives = [resting.slopes @ rate + resting.change]
    rate = moving._replace(rate=jnp.zeros(())).after(rate, 1.0)
    while len(derivatives) < max(len(units[name]["mean"]) for name in space.topology.states) - 1:
        derivatives.append(resting.slopes @ rate)
        rate = moving.slopes @ rate
    for name in space.topology.states:
        mean = [*space.by_unit(beliefs, name), *(space.by_unit(each, name)[-1] for each in derivatives)]
        means[name] = {"mean": with_orders(jnp.stack(mean), len(units[name]["mean"]))}
    return space.state.with_fields(means)


def _find_mode(space: StateSpace, propose: _Proposal[Found], point: jax.Array) -> tuple[jax.Array, Found]:
    """The posterior mode, by Gauss-Newton steps that are halved until their linearisation holds.

    `propose` gives the step from some beliefs, the linearisation there, and a by-product, of which the last is kept.
    """
    motions = [space.rows[error] for error, name in space.generators.items() if name in space.topology.dynamic]
    counted = ~np.isin(np.arange(space.count), np.concatenate([[], *motions]))  # a velocity takes up its own error
    tolerance = _NEAR_MODE if space.carried and not space.network.mode.settling else _AT_MODE

    def iterate(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        count, _, point, relaxation, last, _ = loop
        step, linear, found = propose(point)
        expected = (linear.errors.slopes @ step) * counted

        def halve(trial: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            share = trial[0] / 2
            actual = space.errors(space.write(point + share * step), space.rows) - linear.errors.value
            return share, jnp.where(counted, actual, 0.0) - share * expected

        def is_too_far(trial: tuple[jax.Array, jax.Array]) -> jax.Array:
            share, bend = trial
            return ~(bend @ bend <= share**2 * (expected**2).sum() / 4 + 0.1) & (share > _SHORTEST)

        # Steps that turn back, as they do at a kink, are cut short so that they close in on it.
        relaxation = jnp.where(expected @ last < 0, relaxation / 2, jnp.minimum(1.0, relaxation * 1.5))
        share, bend = jax.lax.while_loop(is_too_far, halve, (2 * relaxation, expected * jnp.nan))
        # Where errors remain, a change of their slopes moves the mode as well, by about 2 · errors · bend / length.
        length, left = jnp.sqrt(expected @ expected), linear.errors.value + expected
        arrived = (share == 1) & (bend @ bend <= tolerance**2) & (2 * jnp.abs(left @ bend) <= tolerance * length)
        arrived |= length <= tolerance / 10
        return count + 1, arrived, point + jnp.where(arrived, 1.0, share) * step, relaxation, expected, found

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(propose, point)[2])
    first = 0, False, point, 1.0, jnp.zeros(space.count), blank
    _, _, point, _, _, found = jax.lax.while_loop(lambda loop: (loop[0] < _MOST_ITERATIONS) & ~loop[1], iterate, first)
    return point, found


def stationary_beliefs(space: StateSpace) -> jax.Array:
    """With time standing still, the beliefs at which all messages cancel."""

    def propose(point: jax.Array) -> tuple[jax.Array, Linearised, None]:
        linear = space.linearise(point)
        errors, raw, gradients = linear.errors, linear.raw, linear.gradients
        curvature = linear.replies @ errors.slopes - raw.slopes - gradients.slopes
        is_held = jnp.diag(curvature) > 0
        messages = is_held * (raw.value + gradients.value - linear.replies @ errors.value)
        damping = jnp.where(is_held, _DAMPING * jnp.diag(curvature), 1.0)
        return solve(is_held[:, None] * curvature + jnp.diag(damping), messages[:, None])[0][:, 0], linear, None

    return _find_mode(space, propose, space.beliefs())[0]
