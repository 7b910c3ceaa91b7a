"""The measurement update of the iterated extended Kalman filter: conditioning a Gaussian belief on one sample."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array
from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.gaussians import Gaussian, ratio, regress, substitute
from msgpass.solvers.gaussian.model import ByUnit, Given, Model

_MOST_ITERATIONS = 60
_SETTLED = 1e-2  # in standard deviations of the noise: how far the residuals may be from their linearisation


class Surprise(NamedTuple):
    """A sample's innovations: each residual against its prediction given those before it, and so independent."""

    errors: Array  # (residuals,)
    variances: Array  # (residuals,)
    loadings: Array  # (residuals, residuals): from these errors to the plain, correlated ones
    counted: Array  # (residuals,): 1 for each that is data
    gain: Array  # (rows of the prior, residuals): from these errors to the change of the mean

    def whitened(self) -> tuple[Array, Array]:
        """r and s, with ½ Σ (r² + s) as the free energy: the errors in standard deviations, and ln 2πσ²."""
        variances = jnp.where(self.counted > 0, self.variances, 1.0)
        return self.counted * self.errors / jnp.sqrt(variances), self.counted * jnp.log(2 * np.pi * variances)

    def free_energy(self) -> jax.Array:
        """-ln p(this sample | the earlier ones)."""
        errors, spreads = self.whitened()
        return (errors**2 + spreads).sum() / 2


class Posterior(NamedTuple):
    belief: Gaussian  # about z, with one source for each component
    # The prior's rows past z, given z: an offset, their loadings on the belief's sources, and the covariance left over.
    augmented: tuple[jax.Array, ...]
    surprise: Surprise


def _condition(model: Model, prior: Gaussian, given: Given, point: jax.Array, spreads: ByUnit) -> Posterior:
    """With the residuals linearised at `point`. A smoother augments the prior with rows past z."""
    counted = model.counted(given)
    residuals, slopes = value_and_slopes(lambda z: model.residuals(z, spreads, given), point)
    size, count = model.size, len(residuals)
    sensed = jnp.concatenate([-slopes @ prior.loadings[:size], model.residual_spread(spreads)], axis=1)
    rows = jnp.concatenate([jnp.where(counted[:, None], sensed, 0.0), jnp.pad(prior.loadings, ((0, 0), (0, count)))])
    variances = jnp.concatenate([prior.variances, jnp.ones(count)])
    # Under smooth noise a sample explains nearly all of one row, which only Gram-Schmidt can take without loss.
    coefficients, pivots, rest = regress(rows, variances, count + size, likely_tame=not model.has_smooth_noise)
    mixing, gain, loadings = coefficients[:count, :count], coefficients[count:, :count], coefficients[count:, count:]
    errors = jnp.where(counted, residuals + slopes @ (prior.mean[:size] - point), 0.0)
    errors = substitute(mixing, errors[:, None])[:, 0]
    mean = prior.mean + gain @ errors
    surprise = Surprise(errors, pivots[:count], mixing, (counted & model.is_data).astype(float), gain)
    belief = Gaussian(mean[:size], loadings[:size], pivots[count:])
    return Posterior(belief, (mean[size:], loadings[size:], rest), surprise)


def update(model: Model, prior: Gaussian, given: Given, point: jax.Array, search: jax.Array | bool = True) -> Posterior:
    """Linearise at `point`, or `search` from there for the mode by Gauss-Newton.

    A step is halved until the linearisation holds along it, and is relaxed when it turns back on the last one.
    """
    spreads, size = model.spreads_at(point, given), model.size
    if model.senses_are_affine:
        return _condition(model, prior, given, point, spreads)
    counted, noise = model.counted(given), model.residual_variances(spreads)

    def residuals(z: jax.Array) -> jax.Array:
        return jnp.where(counted, model.residuals(z, spreads, given), 0.0)

    def length(vector: jax.Array) -> jax.Array:
        return ratio(jax.lax.stop_gradient(vector) ** 2, noise).sum()

    def iterate(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        count, _, point, relaxation, last, _ = loop
        result = _condition(model, prior, given, point, spreads)
        step = result.belief.mean - point
        here, expected = jax.jvp(residuals, (point,), (step,))

        def bend(share: jax.Array | float) -> jax.Array:
            return length(residuals(point + share * step) - here - share * expected)

        def too_far(share: jax.Array) -> jax.Array:
            return ~(bend(share) <= length(share * expected) / 4 + 1) & (share > 1e-12)

        turned = ratio(step * last, prior.loadings[:size] ** 2 @ prior.variances).sum() < 0
        relaxation = jnp.where(turned, relaxation / 2, jnp.minimum(1.0, relaxation * 1.5))
        share = jax.lax.while_loop(too_far, lambda share: share / 2, relaxation)
        settled = jnp.logical_not(search) | (bend(1.0) <= _SETTLED**2)
        return count + 1, settled, point + share * step, relaxation, step, result

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: _condition(model, prior, given, point, spreads)))
    _, settled, point, _, _, result = jax.lax.while_loop(
        lambda loop: (loop[0] < _MOST_ITERATIONS) & ~loop[1], iterate, (0, False, point, 1.0, jnp.zeros(size), empty)
    )
    # At a kink the steps never settle, but they do close in on it.
    return result._replace(belief=result.belief._replace(mean=jnp.where(settled, result.belief.mean, point)))
