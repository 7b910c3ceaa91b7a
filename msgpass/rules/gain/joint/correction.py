"""The correction step: causes go to equilibrium, then each dynamic unit in turn moves by gain · messages.

A unit's gain is the regression of its own error on its own messages, G = Cov(x - μ, m) Cov(m)⁻¹. Next to the data that
is its posterior covariance. Further up, the messages are what the units below have left unexplained. Gains are computed
for edges at full strength, so a weakened edge stays weak. The new covariance is that of the optimal Kalman update, plus
the outer product of the difference between that update and the one that the units made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import Gaussian, ratio, regress, solve, substitute
from msgpass.rules.gain.joint.diffuse import StartVariances, reserve_drawn, reserve_left, stated_variances
from msgpass.rules.gain.joint.prediction import Equilibrium
from msgpass.rules.gain.joint.state_space import Linearised, StateSpace, part

_ROUNDING = 1e-7  # a message this much smaller than its terms is taken for rounding error
_SAME = 1e-12  # a relative difference that is only rounding
_MOST_PRIOR_GAIN = 30.0  # times a value's natural variance
_Messages = Callable[[jax.Array], jax.Array]


class Factored(NamedTuple):
    """The covariance loadings · diag(variances) · loadingsᵀ."""

    loadings: jax.Array
    variances: jax.Array


class Uncertainty(NamedTuple):
    """Once a linear circuit has forgotten its start, none of this depends on the data. Checkpoints store it by name."""

    remembered: Factored  # of the errors of the latents that outlast a sample. Its last columns are the reserve
    widths: StartVariances
    covariance: jax.Array  # of the beliefs' errors
    gains: jax.Array  # each unit's block holds its gain
    loose: jax.Array  # True for each belief that no error holds

    @classmethod
    def first(cls, space: StateSpace) -> Uncertainty:
        kept, measured = len(space.latents.remembered), space.count - space.generating
        noises, unused = jnp.ones(kept - space.carried), jnp.zeros(measured + space.carried)
        variances = joined([stated_variances(space), noises, unused])
        zero, square = jnp.zeros(space.latents.size), jnp.zeros((space.size,) * 2)
        remembered = Factored(jnp.eye(kept, len(variances)), variances)
        return cls(remembered, StartVariances(zero, zero, zero, zero > 0), square, square, jnp.ones(space.size, bool))


class Correction(NamedTuple):
    step: jax.Array  # of the beliefs, from their equilibrium
    noise: jax.Array  # what is now expected of each latent's noise
    uncertainty: Uncertainty
    before: jax.Array  # the covariance of the carried values before this correction
    following: jax.Array  # how the beliefs would follow a further move of the carried values
    stable: jax.Array  # False where raw connections outweigh the errors, so that the causes have no equilibrium


class _Optimal(NamedTuple):
    """The Kalman update from all the measured errors. The innovations are those errors, decorrelated and whitened."""

    errors: jax.Array  # these three are each a response to the innovations
    remembered: jax.Array
    beliefs: jax.Array
    left: Factored  # in the remembered latents, after that response
    posterior: jax.Array  # the covariance that is left in the beliefs
    # How the measured errors, the innovations, the remembered latents and the beliefs depend on the diffuse reserve.
    reserve: list[jax.Array]


class _Coupling:
    """How the summed messages depend on the errors (`replies`), and on the beliefs (minus the `curvature`)."""

    def __init__(self, space: StateSpace, replies: jax.Array, curvature: jax.Array) -> None:
        self.replies, self.curvature, first = replies, curvature, 2 * space.carried
        inverse, pivots = solve(curvature[first:, first:], jnp.eye(space.size - first))
        self.at_rest = jnp.pad(inverse, (first, 0))  # from messages to the step that takes the causes to equilibrium
        self.stable = (pivots > 0).all()  # whether there is one

    def with_causes(self, moves: jax.Array) -> jax.Array:
        """Some moves of dynamic units, and those by which the causes come to rest again."""
        return moves - self.at_rest @ (self.curvature @ moves)


def correct(
    space: StateSpace, linear: Linearised, resting: Equilibrium, prior: Gaussian, widths: StartVariances
) -> Correction:
    """`prior` is over the latents."""
    latents, slopes, first = space.latents, linear.errors.slopes, space.generating
    errors = linear.errors.after(resting.step) - linear.present * (latents.to_errors @ prior.mean)
    optimal = _optimal(space, linear, resting, prior)

    # The gains are those of the circuit whose edges, unless they are cut, are at full strength.
    replies, ridge = slopes.T * space.feedback, jnp.diag((resting.loose / widths.vague)[: space.size])
    intact = _Coupling(space, replies, replies @ slopes + ridge)
    gains, steps = _gains(space, slopes, intact, optimal, _prior_gains(space, optimal, widths.natural))

    others = jax.tree.map(jnp.add, linear.raw, linear.gradients)
    real = _Coupling(space, linear.replies, linear.replies @ slopes + ridge - others.slopes)
    real.at_rest = jnp.where(real.stable, real.at_rest, intact.at_rest)

    def messages(step: jax.Array) -> jax.Array:
        return others.after(resting.step + step) - real.replies @ (errors + slopes @ step) - ridge @ step

    step = _step(space, messages, real, intact, gains)

    # A smooth noise is whatever error is left in its error unit.
    follows = (latents.is_smooth & (linear.present @ latents.to_errors > 0))[:, None] * latents.to_errors.T
    carried = np.eye(latents.size, space.size) * latents.is_carried[:, None]
    moves = latents.remembered @ (carried @ steps + follows @ (optimal.errors + slopes @ steps))

    # Whatever of the optimal update the units missed stays in their errors.
    sensed, innovations, reserve, reserve_of_beliefs = optimal.reserve
    drawn = reserve_drawn(space, errors[first:], (optimal.errors[first:] ** 2).sum(axis=1), sensed)
    missed = jnp.hstack([optimal.beliefs - steps, (reserve_of_beliefs - steps @ innovations) * jnp.sqrt(drawn)])
    loadings, variances = optimal.left
    reserve = reserve_left(reserve - moves @ innovations, loadings**2 @ variances)
    loadings = jnp.hstack([loadings, optimal.remembered - moves, reserve])
    remembered = Factored(loadings, jnp.concatenate([variances, jnp.ones(len(sensed)), drawn]))
    first_turns = zip(_turns(space), gains, space.topology.dynamic)
    by_unit = sum((own.T @ gain @ own for own, gain, _ in first_turns), intact.at_rest)
    known = Uncertainty(remembered, widths, optimal.posterior + missed @ missed.T, by_unit, resting.loose[: space.size])
    before = prior.loadings[: space.carried] * prior.variances @ prior.loadings[: space.carried].T
    following = intact.with_causes(resting.slopes[:, : space.carried])
    return Correction(step, prior.mean + follows @ (errors + slopes @ step), known, before, following, real.stable)


def _optimal(space: StateSpace, linear: Linearised, resting: Equilibrium, prior: Gaussian) -> _Optimal:
    latents, first, kept = space.latents, space.generating, len(space.latents.remembered)
    count = space.count - first
    sensed = latents.to_errors * linear.present[:, None] - linear.errors.slopes @ resting.slopes
    rows = jnp.concatenate([sensed[first:], latents.remembered, resting.slopes]) @ prior.loadings
    is_white = ~latents.to_errors[first:].any(axis=1) | ~linear.present[first:]
    variances = jnp.append(prior.variances, jnp.where(is_white, 1.0, _SAME))
    all_rows = jnp.hstack([rows, np.eye(len(rows), count)])
    coefficients, pivots, rest = regress(all_rows, variances, count + kept, likely_tame=False)
    spreads = jnp.sqrt(pivots[:count])
    errors, remembered, beliefs = jnp.split(coefficients[:, :count] * spreads, [count, count + kept])
    factor, onto = jnp.split(coefficients[count:, count:], [kept])
    reserve = jnp.split(rows[:, rows.shape[1] - space.carried :], [count, count + kept])
    innovations = substitute(coefficients[:count, :count], reserve[0]) / spreads[:, None]
    errors, left = jnp.pad(errors, ((first, 0), (0, 0))), Factored(factor, pivots[count:])
    posterior = onto * left.variances @ onto.T + rest
    return _Optimal(errors, remembered, beliefs, left, posterior, [reserve[0], innovations, *reserve[1:]])


def _prior_gains(space: StateSpace, optimal: _Optimal, natural: jax.Array) -> jax.Array:
    """The gains for messages that no innovation makes, such as raw ones: the prior covariance, within bounds."""
    covariance = optimal.posterior + optimal.beliefs @ optimal.beliefs.T
    shares = jnp.ones(space.size)
    for name in space.topology.dynamic:
        place = space.places[name, 0]
        variances = part(jnp.diag(covariance), place)
        share = jnp.where(variances > 0, ratio(_MOST_PRIOR_GAIN * part(natural, place), variances), 1.0).min()
        shares = jnp.where(np.isin(np.arange(space.size), space.of_unit(name)), jnp.minimum(share, 1.0), shares)
    return shares * covariance


def _turns(space: StateSpace) -> np.ndarray:
    """For each turn, the rows that pick one dynamic unit's beliefs.

    It is a symmetric Gauss-Seidel sweep: from the data up, and down again to take in what other senses have changed.
    """
    blocks = [np.eye(space.size)[space.of_unit(name)] for name in space.topology.dynamic]
    width = max(map(len, blocks), default=0)
    padded = [np.pad(block, ((0, width - len(block)), (0, 0))) for block in blocks]
    turns = np.reshape(padded, (len(blocks), width, space.size))
    return np.concatenate([turns, turns[-2::-1]]) if space.count - space.generating > 1 else turns


def _gains(
    space: StateSpace, slopes: jax.Array, intact: _Coupling, optimal: _Optimal, prior_gains: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The gain at each turn, and the step of all beliefs for each innovation."""

    def turn(steps: jax.Array, given: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        own, is_first = given
        incoming, wanted = own @ intact.replies, own @ (optimal.beliefs - steps)
        messages = -incoming @ (optimal.errors + slopes @ steps)
        terms = jnp.abs(incoming) @ (jnp.abs(optimal.errors) + jnp.abs(slopes) @ jnp.abs(steps))
        fallback = is_first * own @ prior_gains @ own.T
        # Under a very precise sensor its products would cancel to the wanted step, and leave it no digits.
        cancelling = ratio(((jnp.abs(fallback) @ jnp.abs(messages)) ** 2).sum(axis=1), (wanted**2).sum(axis=1))
        fallback /= jnp.maximum(_ROUNDING * jnp.sqrt(cancelling.max()) * 10, 1.0)
        gain = fallback + _regression(wanted - fallback @ messages, messages, _ROUNDING**2 * (terms**2).sum(axis=1))
        return steps + intact.with_causes(own.T) @ (gain @ messages), gain

    turns, steps = jnp.asarray(_turns(space)), -intact.at_rest @ (intact.replies @ optimal.errors)
    if not len(turns):
        return jnp.zeros(0), steps
    steps, gains = jax.lax.scan(turn, steps, (turns, jnp.arange(len(turns)) < len(space.topology.dynamic)))
    return gains, steps


def _regression(wanted: jax.Array, messages: jax.Array, floor: jax.Array) -> jax.Array:
    """Ridge regression: the G that brings G · messages nearest to `wanted`. `floor` is each row's noise variance."""
    size = len(messages)
    rows = jnp.block([[messages, jnp.eye(size)], [wanted, jnp.zeros((size, size))]])
    coefficients = regress(rows, jnp.append(jnp.ones(messages.shape[1]), floor), size, likely_tame=False).coefficients
    return coefficients[size:] @ substitute(coefficients[:size], jnp.eye(size))


def _step(space: StateSpace, messages: _Messages, real: _Coupling, intact: _Coupling, gains: jax.Array) -> jax.Array:
    """The same turns, by the messages as they really are after any step of the beliefs."""

    def turn(step: jax.Array, given: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        own, gain = given
        moves = real.with_causes(own.T)
        # Edges that are stronger than the gain allows for act at the step's end, so that it does not overshoot.
        strong, usual = own @ real.curvature @ moves, own @ intact.curvature @ intact.with_causes(own.T)
        rounding = _SAME * jnp.abs(own) @ jnp.abs(intact.curvature) @ jnp.abs(own.T)
        excess = jnp.trace(gain @ jnp.where(jnp.abs(strong - usual) > rounding, strong - usual, 0.0))
        return step + moves @ (gain @ (own @ messages(step))) / (1 + jnp.maximum(excess, 0.0)), None

    step = real.at_rest @ messages(jnp.zeros(space.size))
    return jax.lax.scan(turn, step, (jnp.asarray(_turns(space)), gains))[0] if space.carried else step
