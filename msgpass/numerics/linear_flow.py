"""The mean and covariance of a linear flow that white noise drives."""

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.exponential import halvings

_Flow = tuple[jax.Array, jax.Array, jax.Array]  # shaped (size,), (size, size) and (size, size)

_SERIES_RADIUS = 0.25
_MOST_SQUARINGS = 200


def radius(slopes: jax.Array) -> jax.Array:
    """A bound on the spectral radius: ‖|A|⁸‖ to the power 1/8, which barely depends on the units of the components."""
    magnitudes, reach = jnp.abs(jax.lax.stop_gradient(slopes)), jnp.ones(len(slopes))
    for _ in range(8):
        reach = magnitudes @ reach
    return jnp.sqrt(jnp.sqrt(jnp.sqrt(reach.max(initial=0.0))))


def linear_flow(rate: jax.Array, slopes: jax.Array, diffusion: jax.Array, step: jax.Array, degree: int) -> _Flow:
    """For du/dt = rate + slopes · u + diffusion · white noise from u = 0: the mean, e^(slopes · step), the covariance.

    By scaling and squaring: a Taylor series of this `degree` covers a short time, which is then doubled repeatedly.
    That is stable however stiff the flow.
    """
    size = len(rate)
    squarings, share = halvings(radius(slopes) * jax.lax.stop_gradient(step) / _SERIES_RADIUS, 0, _MOST_SQUARINGS)
    short = step * share
    scaled = slopes * short
    terms = [jnp.concatenate([np.eye(size), rate[:, None], diffusion], axis=1)]  # (slopes · t)^k / k! times each
    for k in range(1, degree + 1):
        terms.append(scaled @ terms[-1] / k)
    growth = sum(term[:, :size] for term in terms[1:])  # without the identity, slow modes keep their digits
    change = short * sum(term[:, size] / (k + 1) for k, term in enumerate(terms))
    covariance = jnp.zeros((size, size))
    for node, weight in zip(*np.polynomial.legendre.leggauss((degree + 1) // 2)):  # exact to the series' own degree
        driven = jnp.asarray(sum(term[:, size + 1 :] * ((1 + node) / 2) ** k for k, term in enumerate(terms)))
        covariance += short * weight / 2 * driven @ driven.T

    def double(_: int, half: _Flow) -> _Flow:
        change, growth, covariance = half
        whole = growth + np.eye(size)
        return change + whole @ change, 2 * growth + growth @ growth, covariance + whole @ covariance @ whole.T

    change, growth, covariance = jax.lax.fori_loop(0, squarings, double, (change, growth, covariance))
    return change, growth + np.eye(size), covariance
