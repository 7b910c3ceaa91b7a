"""The matrix exponential of a stiff flow."""

import jax
import jax.numpy as jnp

# The series below is off by (norm)⁶ / 5040 at most, and then only for the fastest modes, which soon decay.
_SERIES_NORM = 0.5
_FEWEST_SQUARINGS, _MOST_SQUARINGS = 4, 200
_VECTOR_WIDTH = 4  # matrix products are quickest at multiples of this size


def exponent_bits(value: jax.Array) -> jax.Array:
    """A float's binary exponent plus 1023. It is 2047 for infinity and NaN."""
    return (jax.lax.bitcast_convert_type(value, jnp.int64) >> 52) & 2047


def halvings(size: jax.Array, fewest: int, most: int) -> tuple[jax.Array, jax.Array]:
    """The n that brings size / 2ⁿ below 1, and 2⁻ⁿ. Both go through a float's exponent bits, and take no logarithm."""
    exponent = exponent_bits(size)
    count = jnp.where(exponent == 2047, fewest, jnp.clip(exponent - 1022, fewest, most))  # halving cannot shrink NaN
    return count, jax.lax.bitcast_convert_type((1023 - count) << 52, float)


def expm1(matrix: jax.Array, norm: jax.Array, column: int | None = None) -> jax.Array:
    """e^M - I, or one column of it, by scaling and squaring. `norm` bounds the diagonal blocks of the triangular M.

    Leaving out the identity keeps the digits of slow modes, which I + M / 2^s would round away.
    """
    size = len(matrix)
    # The whole matrix is computed once for a record, so it can afford more squarings, which make fast modes exact too.
    spare = 4 if column is None else 0
    squarings, share = halvings(norm / _SERIES_NORM * 2**spare, _FEWEST_SQUARINGS, _MOST_SQUARINGS)
    a = jnp.pad(matrix, (0, -size % _VECTOR_WIDTH)) * share
    a2 = a @ a
    series = a + a2 / 2 + a2 @ (a / 6 + a2 / 24 + a2 @ (a / 120 + a2 / 720))

    def squared(times: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, times, lambda _, e: 2 * e + e @ e, series)

    if column is None:
        return squared(squarings)[:size, :size]
    # For one column, the last squarings cost more than applying the matrix over and over.
    part = squared(squarings - _FEWEST_SQUARINGS)
    first = part[:, column]
    return jax.lax.fori_loop(1, 2**_FEWEST_SQUARINGS, lambda _, e: e + first + part @ e, first)[:size]
