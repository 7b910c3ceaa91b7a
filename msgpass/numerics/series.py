"""The exponential of a large stiff flow, from products with its Jacobian alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

_Product = Callable[[jax.Array], jax.Array]  # multiplies a vector by a matrix
_MOST_TERMS = 2**15
_MOST_PIECES = 2**12
_POWER_STEPS = 12
_TOLERANCE = 1e-9
_MOST_GROWTH = 1e5  # of a term over the sum, past which too many digits cancel


def exp_times(product: _Product, start: jax.Array, size: int) -> jax.Array:
    """e^M start, where `product` multiplies by M. Only the first `size` coordinates are stiff.

    A Chebyshev series on the negative axis takes about 6 √(spectral radius) products. It converges for any M, but
    loses digits where modes oscillate or grow; then the step is cut into more pieces. NaN if no cut is enough.
    """
    stiff = jnp.arange(len(start)) < size

    def power_step(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        image = stiff * product(carry[0])
        length = jnp.linalg.norm(image)
        return image / jnp.where(length > 0, length, 1.0), length

    arbitrary = stiff * jnp.sin(jnp.arange(len(start)) ** 2 + 1.0)
    _, radius = jax.lax.fori_loop(0, _POWER_STEPS, power_step, (arbitrary, 0.0))

    def attempt(carry: tuple) -> tuple:
        pieces, width, _, _ = carry
        span = jnp.maximum(width / pieces, 1.0)
        coefficients, terms = _coefficients(span)

        def piece(loop: tuple) -> tuple:
            return loop[0] + 1, *_series(lambda v: v + 2 / (span * pieces) * product(v), loop[1], coefficients, terms)

        _, result, good = jax.lax.while_loop(lambda loop: loop[2] & (loop[0] < pieces), piece, (0, start, True))
        return 2 * pieces, 1.3 * width, result, good

    # The power method approaches the radius from below.
    width = 1.3 * radius
    fewest = jnp.ceil(width / ((_MOST_TERMS - 16) / 6) ** 2).clip(1)
    first = (fewest, width, start, False)
    _, _, result, good = jax.lax.while_loop(lambda carry: ~carry[3] & (carry[0] <= _MOST_PIECES), attempt, first)
    return jnp.where(good, result, jnp.nan)


def _coefficients(span: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Of e^z in T_k(1 + 2z / span), and their number: Bessel functions I_k(span / 2), by Miller's recurrence."""
    terms = jnp.minimum(6 * jnp.sqrt(span) + 14, _MOST_TERMS - 1).astype(int)

    def lower(step: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        table, above, here = carry
        k = terms - step
        return jax.lax.dynamic_update_index_in_dim(table, 2 * here, k, 0), here, above + 4 * k / span * here

    table, _, first = jax.lax.fori_loop(0, terms, lower, (jnp.zeros(_MOST_TERMS), 0.0, 1e-100))
    table = jax.lax.dynamic_update_index_in_dim(table, first, 0, 0)
    return table / table.sum(), terms


def _series(mapped: _Product, start: jax.Array, coefficients: jax.Array, terms: jax.Array) -> tuple[jax.Array, ...]:
    """Σ c_k T_k(mapped) start, and whether that sum has converged without cancelling too many digits."""

    def add_term(k: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        before, last, total, largest, _ = carry
        new = jnp.where(k == 1, 1.0, 2.0) * mapped(last) - before
        length = coefficients[k] * jnp.sqrt(new @ new)
        return last, new, total + coefficients[k] * new, jnp.maximum(largest, length), length

    first = (jnp.zeros_like(start), start, coefficients[0] * start, 0.0, 0.0)
    _, _, total, largest, tail = jax.lax.fori_loop(1, terms + 1, add_term, first)
    length = jnp.linalg.norm(total)
    return total, jnp.isfinite(length) & (tail <= _TOLERANCE * length) & (largest <= _MOST_GROWTH * length)
