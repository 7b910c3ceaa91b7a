"""The matrix exponential of a stiff flow."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

_SERIES_NORM = 0.125  # the series below is then right to 1e-9 of the fastest mode, and far closer for slower ones
_SQUARINGS = (3, 200)


def expm1(matrix: Any, norm: Any) -> Any:
    """e^M - I, by scaling and squaring. `norm` bounds the diagonal blocks of M, which is block triangular.

    Leaving out the identity keeps the digits of slow modes, which I + M / 2^s would round away.
    """
    squarings = jnp.clip(jnp.nan_to_num(jnp.ceil(jnp.log2(norm / _SERIES_NORM))), *_SQUARINGS)
    a = matrix * 2.0**-squarings
    a2 = a @ a
    result = a + a2 / 2 + a2 @ (a / 6 + a2 / 24 + a2 @ (a / 120 + a2 / 720))
    return jax.lax.fori_loop(0, squarings.astype(int), lambda _, e: 2 * e + e @ e, result)
