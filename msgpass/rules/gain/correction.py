"""At a sample: causes come to rest, and each dynamic unit in turn moves by its gain times its summed messages.

A unit's gain is the regression of its own error on its own messages, G = Cov(x - μ, m) Cov(m)⁻¹. Next to the data
that is its posterior covariance. Further up, the messages are what the units below have left unexplained, and the gain
makes the most of them. It is reckoned for edges at full strength, so a weakened edge stays weak.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.gaussians import Gaussian, ratio, regress, solve, substitute
from msgpass.rules.gain import start
from msgpass.rules.gain.prediction import Latents, Rest
from msgpass.rules.gain.reading import Reader, Reading, part

_ROUNDING = 1e-7  # a message this much smaller than its terms is taken for rounding error
_SAME = 1e-12  # a relative difference that is only rounding
_MOST_PLAIN = 30.0  # times a value's natural variance


class Correction(NamedTuple):
    step: Any  # of the beliefs, from where they rested
    noise: Any  # what is now expected of each latent's noise
    remembered: Gaussian  # the error of the latents that outlast the sample. Its mean is not used
    covariance: Any  # of the beliefs' errors
    gains: Any  # each unit's block holds its gain
    following: Any  # how the beliefs would follow a further move of the carried values
    stable: Any  # False where raw connections outweigh the errors, so that the beliefs cannot rest


class _Learnable(NamedTuple):
    """What an observer of all the measured errors could learn. Their independent parts are the innovations."""

    errors: Any  # these three are each a response to the innovations
    remembered: Any
    beliefs: Any
    left: Gaussian  # in the remembered latents, after that response
    posterior: Any  # the covariance that is left in the beliefs
    reserve: list[Any]  # how the measured errors, the innovations, the remembered latents and the beliefs depend on it


class _Coupling(NamedTuple):
    """How the summed messages depend on the errors, and on the beliefs."""

    replies: Any
    curvature: Any
    at_rest: Any  # from messages to the step that brings the causes to rest
    stable: Any  # whether there is such a rest

    @classmethod
    def of(cls, reader: Reader, replies: Any, curvature: Any) -> _Coupling:
        first = 2 * reader.carried
        inverse, pivots = solve(curvature[first:, first:], np.eye(reader.size - first))
        return cls(replies, curvature, jnp.pad(inverse, (first, 0)), (pivots > 0).all())

    def with_causes(self, moves: Any) -> Any:
        """Some moves of dynamic units, and those by which the causes come to rest again."""
        return moves - self.at_rest @ (self.curvature @ moves)


def correct(
    reader: Reader, latents: Latents, reading: Reading, resting: Rest, prior: Gaussian, widths: start.Widths
) -> Correction:
    """`prior` is over the latents."""
    slopes, first = reading.errors.slopes, reader.generating
    errors = reading.errors.after(resting.step) - reading.present * (latents.to_errors @ prior.mean)
    ideal = _learnable(reader, latents, reading, resting, prior)

    # The gains are those of the circuit whose edges, unless they are cut, are at full strength.
    replies, ridge = slopes.T * reader.hears, jnp.diag((resting.loose / widths.vague)[: reader.size])
    intact = _Coupling.of(reader, replies, replies @ slopes + ridge)
    gains, steps = _gains(reader, slopes, intact, ideal, _plain(reader, ideal, widths.natural))
    step, stable = _step(reader, reading, resting, errors, ridge, intact, gains)

    # A smooth noise is whatever error is left in its error unit.
    follows = (latents.is_smooth & (reading.present @ latents.to_errors > 0))[:, None] * latents.to_errors.T
    carried = np.eye(latents.size, reader.size) * latents.is_carried[:, None]
    moves = latents.remembered @ (carried @ steps + follows @ (ideal.errors + slopes @ steps))

    # What the units did not hear stays in their errors.
    sensed, innovations, reserve, reserve_of_beliefs = ideal.reserve
    drawn = start.drawn(reader, errors[first:], (ideal.errors[first:] ** 2).sum(axis=1), sensed)
    unheard = jnp.hstack([ideal.beliefs - steps, (reserve_of_beliefs - steps @ innovations) * jnp.sqrt(drawn)])
    _, loadings, variances = ideal.left
    reserve = start.unspent(reserve - moves @ innovations, loadings**2 @ variances)
    loadings = jnp.hstack([loadings, ideal.remembered - moves, reserve])
    return Correction(
        step,
        prior.mean + follows @ (errors + slopes @ step),
        Gaussian(None, loadings, jnp.concatenate([variances, jnp.ones(len(sensed)), drawn])),
        ideal.posterior + unheard @ unheard.T,
        sum((own.T @ gain @ own for own, gain, _ in zip(_turns(reader), gains, reader.roles.dynamic)), intact.at_rest),
        intact.with_causes(resting.slopes[:, : reader.carried]),
        stable,
    )


def _learnable(reader: Reader, latents: Latents, reading: Reading, resting: Rest, prior: Gaussian) -> _Learnable:
    first, kept = reader.generating, len(latents.remembered)
    count = reader.count - first
    sensed = latents.to_errors * reading.present[:, None] - reading.errors.slopes @ resting.slopes
    rows = jnp.concatenate([sensed[first:], latents.remembered, resting.slopes]) @ prior.loadings
    is_white = ~latents.to_errors[first:].any(axis=1) | ~reading.present[first:]
    variances = jnp.append(prior.variances, jnp.where(is_white, 1.0, _SAME))
    all_rows = jnp.hstack([rows, np.eye(len(rows), count)])
    coefficients, pivots, rest = regress(all_rows, variances, count + kept, likely_tame=False)
    spreads = jnp.sqrt(pivots[:count])
    errors, remembered, beliefs = jnp.split(coefficients[:, :count] * spreads, [count, count + kept])
    factor, onto = jnp.split(coefficients[count:, count:], [kept])
    reserve = jnp.split(rows[:, rows.shape[1] - reader.carried :], [count, count + kept])
    innovations = substitute(coefficients[:count, :count], reserve[0]) / spreads[:, None]
    return _Learnable(
        jnp.pad(errors, ((first, 0), (0, 0))),
        remembered,
        beliefs,
        Gaussian(None, factor, pivots[count:]),
        onto * pivots[count:] @ onto.T + rest,
        [reserve[0], innovations, *reserve[1:]],
    )


def _plain(reader: Reader, ideal: _Learnable, natural: Any) -> Any:
    """The gains for messages that no innovation makes, such as raw ones: the prior covariance, within bounds."""
    covariance = ideal.posterior + ideal.beliefs @ ideal.beliefs.T
    shares = jnp.ones(reader.size)
    for name in reader.roles.dynamic:
        place = reader.places[name, 0]
        variances = part(jnp.diag(covariance), place)
        share = jnp.where(variances > 0, ratio(_MOST_PLAIN * part(natural, place), variances), 1.0).min()
        shares = jnp.where(np.isin(np.arange(reader.size), reader.of_unit(name)), jnp.minimum(share, 1.0), shares)
    return shares * covariance


def _turns(reader: Reader) -> np.ndarray:
    """For each turn, the rows that pick one dynamic unit's beliefs.

    Units move from the data up, and then down again, where they hear what the others made of other senses.
    """
    blocks = [np.eye(reader.size)[reader.of_unit(name)] for name in reader.roles.dynamic]
    width = max(map(len, blocks), default=0)
    turns = np.reshape(
        [np.pad(block, ((0, width - len(block)), (0, 0))) for block in blocks], (len(blocks), width, reader.size)
    )
    return np.concatenate([turns, turns[-2::-1]]) if reader.count - reader.generating > 1 else turns


def _gains(reader: Reader, slopes: Any, intact: _Coupling, ideal: _Learnable, plain_gains: Any) -> tuple[Any, Any]:
    """The gain at each turn, and the step of all beliefs for each innovation."""

    def turn(steps: Any, given: tuple[Any, Any]) -> tuple[Any, Any]:
        own, is_first = given
        hearing, wanted = own @ intact.replies, own @ (ideal.beliefs - steps)
        heard = -hearing @ (ideal.errors + slopes @ steps)
        terms = jnp.abs(hearing) @ (jnp.abs(ideal.errors) + jnp.abs(slopes) @ jnp.abs(steps))
        plain = is_first * own @ plain_gains @ own.T
        # Under a very precise sensor its products would cancel to the wanted step, and leave it no digits.
        cancelling = ratio(((jnp.abs(plain) @ jnp.abs(heard)) ** 2).sum(axis=1), (wanted**2).sum(axis=1))
        plain /= jnp.maximum(_ROUNDING * jnp.sqrt(cancelling.max()) * 10, 1.0)
        gain = plain + _regression(wanted - plain @ heard, heard, _ROUNDING**2 * (terms**2).sum(axis=1))
        return steps + intact.with_causes(own.T) @ (gain @ heard), gain

    turns, steps = _turns(reader), -intact.at_rest @ (intact.replies @ ideal.errors)
    if not len(turns):
        return (), steps
    steps, gains = jax.lax.scan(turn, steps, (turns, np.arange(len(turns)) < len(reader.roles.dynamic)))
    return gains, steps


def _regression(wanted: Any, heard: Any, floor: Any) -> Any:
    """The G that brings G · heard nearest to `wanted`, where each row of `heard` has noise of the variance `floor`."""
    size = len(heard)
    rows = jnp.block([[heard, jnp.eye(size)], [wanted, jnp.zeros((size, size))]])
    coefficients = regress(rows, jnp.append(jnp.ones(heard.shape[1]), floor), size, likely_tame=False).coefficients
    return coefficients[size:] @ substitute(coefficients[:size], jnp.eye(size))


def _step(
    reader: Reader, reading: Reading, resting: Rest, errors: Any, ridge: Any, intact: _Coupling, gains: Any
) -> tuple[Any, Any]:
    """The same turns, by the messages as they really are. Also whether the causes have a rest."""
    slopes, others = reading.errors.slopes, jax.tree.map(jnp.add, reading.raw, reading.gradients)
    real = _Coupling.of(reader, reading.replies, reading.replies @ slopes + ridge - others.slopes)
    real = real._replace(at_rest=jnp.where(real.stable, real.at_rest, intact.at_rest))

    def messages(step: Any) -> Any:
        return others.after(resting.step + step) - real.replies @ (errors + slopes @ step) - ridge @ step

    def turn(step: Any, given: tuple[Any, Any]) -> tuple[Any, None]:
        own, gain = given
        moves = real.with_causes(own.T)
        # Edges that are stronger than the gain allows for act at the step's end, so that it does not overshoot.
        strong, usual = own @ real.curvature @ moves, own @ intact.curvature @ intact.with_causes(own.T)
        rounding = _SAME * jnp.abs(own) @ jnp.abs(intact.curvature) @ jnp.abs(own.T)
        excess = jnp.trace(gain @ jnp.where(jnp.abs(strong - usual) > rounding, strong - usual, 0.0))
        return step + moves @ (gain @ (own @ messages(step))) / (1 + jnp.maximum(excess, 0.0)), None

    step = real.at_rest @ messages(jnp.zeros(reader.size))
    return jax.lax.scan(turn, step, (_turns(reader), gains))[0] if reader.carried else step, real.stable
