"""Conditioning a Gaussian belief on one sample."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.observer.factors import Gaussian, orthogonalise, ratio
from msgpass.observer.model import Given, Model, value_and_slopes

_MOST_ITERATIONS = 60
_SETTLED = 1e-2  # in standard deviations of the noise: how far the residuals may be from their linearisation


class Surprise(NamedTuple):
    """A sample's residuals against the prediction, each given those before it, and so independent."""

    errors: Any
    variances: Any
    loadings: Any  # from these errors to the plain ones
    counted: Any  # 1 for each that is data
    gain: Any  # from these errors to the change of the mean

    def whitened(self) -> tuple[Any, Any]:
        """r and s, with ½ Σ (r² + s) as the free energy: the errors in standard deviations, and ln 2πσ²."""
        variances = jnp.where(self.counted > 0, self.variances, 1.0)
        return self.counted * self.errors / jnp.sqrt(variances), self.counted * jnp.log(2 * np.pi * variances)

    def free_energy(self) -> Any:
        """-ln p(this sample | the earlier ones)."""
        errors, spreads = self.whitened()
        return (errors**2 + spreads).sum() / 2


def condition(model: Model, prior: Gaussian, given: Given, point: Any, spreads: Any) -> tuple[Gaussian, Surprise]:
    """With the residuals linearised at `point`. Rows of the prior past z are carried along, as a smoother needs.

    The loadings of the result have a column for each of the prior's, and then one for each residual.
    """
    counted = model.counted(given)
    residuals, slopes = value_and_slopes(lambda z: model.residuals(z, spreads, given), point)
    size, count = model.size, len(residuals)
    errors = residuals + slopes @ (prior.mean[:size] - point)
    # The last column has no variance. It rides along to become the independent errors, and minus the mean's change.
    sensed = jnp.concatenate([-slopes @ prior.loadings[:size], model.residual_spread(spreads), errors[:, None]], axis=1)
    rows = jnp.concatenate(
        [jnp.where(counted[:, None], sensed, 0.0), jnp.pad(prior.loadings, ((0, 0), (0, count + 1)))]
    )
    variances = jnp.concatenate([prior.variances, jnp.ones(count), jnp.zeros(1)])
    loadings, pivots, rest = orthogonalise(rows, variances, count)
    posterior = Gaussian(prior.mean - rest[count:, -1], rest[count:, :-1], variances[:-1])
    return posterior, Surprise(
        rest[:count, -1], pivots, loadings[:count], (counted & model.is_data).astype(float), loadings[count:]
    )


def update(model: Model, prior: Gaussian, given: Given, point: Any, search: Any = True) -> tuple[Gaussian, Surprise]:
    """Linearise at `point`, or `search` from there for the mode, by Gauss-Newton steps that go as far as they hold."""
    spreads, size = model.spreads_at(point, given), model.size
    if model.senses_are_affine:
        return condition(model, prior, given, point, spreads)
    counted, noise = model.counted(given), model.residual_variances(spreads)

    def residuals(z: Any) -> Any:
        return jnp.where(counted, model.residuals(z, spreads, given), 0.0)

    def length(vector: Any) -> Any:
        return ratio(jax.lax.stop_gradient(vector) ** 2, noise).sum()

    def iterate(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        count, _, point, relaxation, last, _ = loop
        result = condition(model, prior, given, point, spreads)
        step = result[0].mean[:size] - point
        here, expected = jax.jvp(residuals, (point,), (step,))

        def bend(share: Any) -> Any:
            return length(residuals(point + share * step) - here - share * expected)

        def too_far(share: Any) -> Any:
            return ~(bend(share) <= length(share * expected) / 4 + 1) & (share > 1e-12)

        turned = ratio(step * last, prior.loadings[:size] ** 2 @ prior.variances).sum() < 0
        relaxation = jnp.where(turned, relaxation / 2, jnp.minimum(1.0, relaxation * 1.5))
        share = jax.lax.while_loop(too_far, lambda share: share / 2, relaxation)
        settled = jnp.logical_not(search) | (bend(1.0) <= _SETTLED**2)
        return count + 1, settled, point + share * step, relaxation, step, result

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: condition(model, prior, given, point, spreads)))
    _, settled, point, _, _, (posterior, surprise) = jax.lax.while_loop(
        lambda loop: (loop[0] < _MOST_ITERATIONS) & ~loop[1], iterate, (0, False, point, 1.0, jnp.zeros(size), empty)
    )
    # At a kink the steps never settle, but they do close in on it.
    mean = jnp.where(settled, posterior.mean, jnp.concatenate([point, posterior.mean[size:]]))
    return posterior._replace(mean=mean), surprise


def compress(belief: Gaussian) -> Gaussian:
    """The same Gaussian with one source for each component."""
    loadings, variances, _ = orthogonalise(belief.loadings, belief.variances, len(belief.mean))
    return Gaussian(belief.mean, loadings, variances)
