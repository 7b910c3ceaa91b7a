"""The classical Runge-Kutta method."""

from collections.abc import Callable

import jax


def runge_kutta_rate(rate: Callable[[jax.Array, float], jax.Array], x: jax.Array, step: jax.Array | float) -> jax.Array:
    """The mean rate over one classical fourth-order step. `rate` takes x and the part of the step gone by."""
    first = rate(x, 0.0)
    second = rate(x + step / 2 * first, 0.5)
    third = rate(x + step / 2 * second, 0.5)
    return (first + 2 * second + 2 * third + rate(x + step * third, 1.0)) / 6
