"""One sample under the joint gain: predict, then correct."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from msgpass.core.generalized import with_orders
from msgpass.engine.network import RunState
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import Gaussian, factorise
from msgpass.rules.gain import doubt, start
from msgpass.rules.gain.correction import Correction, correct
from msgpass.rules.gain.prediction import Latents, Motion, Predicted, Rest, motion, predict, rest
from msgpass.rules.gain.reading import Reader, Reading
from msgpass.rules.gain.search import search


class Uncertainty(NamedTuple):
    """Once a linear circuit has forgotten its start, none of this depends on the data."""

    remembered: Gaussian  # of the errors of the latents that outlast a sample. Its last columns are the reserve
    widths: start.Widths
    covariance: Any  # of the beliefs' errors
    gains: Any
    loose: Any  # True for each belief that no error holds

    @classmethod
    def first(cls, reader: Reader, latents: Latents) -> Uncertainty:
        kept, measured = len(latents.remembered), reader.count - reader.generating
        variances = joined(
            [start.stated_variances(reader), jnp.ones(kept - reader.carried), jnp.zeros(measured + reader.carried)]
        )
        zero, square = jnp.zeros(latents.size), jnp.zeros((reader.size,) * 2)
        remembered = Gaussian(None, jnp.eye(kept, len(variances)), variances)
        return cls(remembered, start.Widths(zero, zero, zero, zero > 0), square, square, jnp.ones(reader.size, bool))


class Taken(NamedTuple):
    state: RunState
    noise: Any  # what is expected of each latent's noise
    expected: Any  # the beliefs just before the sample
    uncertainty: Uncertainty
    # For looking back: the covariance of the carried values just before the sample, and that with the last ones.
    before: Any
    lagged: Any
    following: Any  # as in `Correction`


class _Pass(NamedTuple):
    """What one linearisation of the sample found."""

    expected: Any
    resting: Rest
    moving: Motion
    widths: start.Widths
    correction: Correction
    before: Any


def take(reader: Reader, noise: Any, known: Uncertainty, bends: doubt.Bends, substeps: int) -> Taken:
    """From the beliefs in the reader's state, with `noise` and `known` as the last sample left them."""
    latents, carried = Latents(reader), reader.carried
    last = known.remembered._replace(loadings=latents.remembered.T @ known.remembered.loadings)
    predicted = _predict_with_doubt(reader, latents, noise, known, last, bends, substeps)
    added = factorise(predicted.covariance)

    def propose(point: Any) -> tuple[Any, Reading, _Pass]:
        reading = reader.read(point)
        resting = rest(reader, latents, reading, predicted.mean, predicted.mean[:carried] - point[:carried])
        widths = start.widen(reader, latents, reading, resting, predicted.mean, known.widths)
        # A cause's white noise is drawn as an interval begins, and is held through it.
        is_drawn = ~latents.is_carried & ~latents.is_smooth & ((reader.state.tick.sample == 0) | ~latents.is_motion)
        fresh = jnp.where(resting.loose, widths.vague, is_drawn + widths.variances - known.widths.variances)
        reserved = jnp.diag((widths.reserve - known.widths.reserve)[:carried])
        old = predicted.slopes @ last.loadings
        old += jnp.pad(reserved, ((0, latents.size - carried), (len(last.variances) - carried, 0)))
        prior = Gaussian(
            predicted.mean, jnp.hstack([predicted.slopes, added[0], old]), joined([fresh, added[1], last.variances])
        )
        correction = correct(reader, latents, reading, resting, prior, widths)
        moving = motion(reader, latents, reading, resting, correction.noise, reader.state.tick.interval)
        before = prior.loadings[:carried] * prior.variances @ prior.loadings[:carried].T
        found = _Pass(point + resting.step, resting, moving, widths, correction, before)
        return resting.step + correction.step, reading, found

    # Causes are linearised where they last stood, since their prediction may lie where the data have no slope.
    point = jnp.append(predicted.mean[:carried], reader.beliefs()[carried:])
    if reader.roles.linear_at_samples:
        step, _, found = propose(point)
        beliefs = jnp.where(found.correction.stable, point + step, jnp.nan)
    else:
        beliefs, found = search(reader, jax.jit(propose), point)
    correction, loose = found.correction, found.resting.loose[: reader.size]
    return Taken(
        _with_derivatives(reader, beliefs, found.resting, found.moving),
        jnp.where(latents.is_smooth, correction.noise, 0.0),
        found.expected,
        Uncertainty(correction.remembered, found.widths, correction.covariance, correction.gains, loose),
        found.before,
        predicted.slopes[:carried] @ last.loadings * last.variances @ last.loadings[:carried].T,
        correction.following,
    )


def _predict_with_doubt(
    reader: Reader, latents: Latents, noise: Any, known: Uncertainty, last: Gaussian, bends: doubt.Bends, substeps: int
) -> Predicted:
    carried, spread = reader.carried, jnp.sqrt(last.loadings**2 @ last.variances)
    predicted, begun = predict(
        reader, latents, jnp.append(reader.beliefs()[:carried], noise[carried:]), spread, substeps
    )
    covariance = predicted.covariance
    if begun and carried and not reader.roles.linear_motion:
        first_variances = known.widths.variances[:carried] + start.stated_variances(reader)
        covariance += doubt.of_curvature(reader, latents, begun[0], known.covariance, first_variances)
    if begun and reader.roles.smooth_inputs:
        covariance += doubt.of_inputs(reader, latents, *begun, bends)
    return predicted._replace(covariance=covariance)


def _with_derivatives(reader: Reader, beliefs: Any, resting: Rest, moving: Motion) -> RunState:
    """The orders above the free beliefs are those at which the derivatives of the errors vanish."""
    units, carried = dict(reader.state.units), reader.carried
    rate = jnp.append(beliefs[carried : 2 * carried], moving.rate[carried:])
    derivatives = [resting.slopes @ rate + resting.change]
    rate = moving._replace(rate=0.0).after(rate, 1.0)
    while len(derivatives) < max(len(units[name]["mean"]) for name in reader.roles.states) - 1:
        derivatives.append(resting.slopes @ rate)
        rate = moving.slopes @ rate
    for name in reader.roles.states:
        mean = [*reader.by_unit(beliefs, name), *(reader.by_unit(each, name)[-1] for each in derivatives)]
        units[name] = units[name] | {"mean": with_orders(jnp.stack(mean), len(units[name]["mean"]))}
    return reader.state._replace(units=units)
