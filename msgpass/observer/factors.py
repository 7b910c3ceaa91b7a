"""Gaussians kept as sums of independent sources: z = mean + loadings · e, with e ~ N(0, diag(variances)).

No covariance is ever subtracted from another, so none loses its digits or turns negative. There is no square root
to spoil a derivative at zero, and no LAPACK call to keep a loop from becoming one kernel.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_NOTHING = 1e-140  # a variance whose square still is a float
_MOST_UNROLLED = 3
_JITTER = 1e-14  # keeps the pivots of a nearly singular covariance above its rounding errors


class Gaussian(NamedTuple):
    mean: Any
    loadings: Any
    variances: Any

    def variance_of(self, slopes: Any) -> Any:
        """The variance of each component of slopes · z."""
        return (slopes @ self.loadings) ** 2 @ self.variances


def ratio(top: Any, variance: Any) -> Any:
    """top / variance, or 0 where there is no variance. NaN stays NaN."""
    return top * jnp.where(variance < _NOTHING, 0.0, 1 / jnp.where(variance < _NOTHING, 1.0, variance))


def orthogonalise(rows: Any, variances: Any, count: int) -> tuple[Any, Any, Any]:
    """Regress all later rows on each of the first `count` in turn, by weighted Gram-Schmidt.

    Returns the coefficients (rows, count), which are 1 on the diagonal and 0 above it, the variance that was left in
    each of those first rows, and what is left of all rows.
    """
    order = np.arange(len(rows))

    def eliminate(i: Any, carried: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        rest, coefficients, pivots = carried
        pivot = _at(rest, i)
        products = rest @ (pivot * variances)
        column = jnp.where(order > i, ratio(products, _at(products, i)), 0.0)
        return rest - column[:, None] * pivot, _put(coefficients, column, i), _put(pivots, _at(products, i), i)

    rest, coefficients, pivots = _repeat(count, eliminate, (rows, jnp.zeros((count, len(rows))), jnp.zeros(count)))
    return coefficients.T + np.eye(len(rows), count), pivots, rest


def factorise(covariance: Any) -> tuple[Any, Any]:
    """Loadings and variances, L and d of L diag(d) Lᵀ."""
    size = len(covariance)
    order = np.arange(size)

    def eliminate(i: Any, carried: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        rest, coefficients, pivots = carried
        row = _at(rest, i)
        column = jnp.where(order > i, ratio(row, _at(row, i)), 0.0)
        return rest - column[:, None] * row, _put(coefficients, column, i), _put(pivots, _at(row, i), i)

    start = (covariance * (1 + _JITTER * size * np.eye(size)), jnp.zeros((size, size)), jnp.zeros(size))
    _, coefficients, pivots = _repeat(size, eliminate, start)
    return coefficients.T + np.eye(size), jnp.maximum(pivots, 0.0)


def invert(loadings: Any) -> Any:
    """Of a lower triangle with 1 on its diagonal."""
    below = (loadings - np.eye(len(loadings))).T
    return _repeat(len(below), lambda i, rest: rest - _at(below, i)[:, None] * _at(rest, i), jnp.eye(len(below)))


def _repeat(count: int, step: Any, start: Any) -> Any:
    if count > _MOST_UNROLLED:
        return jax.lax.fori_loop(0, count, step, start)
    return functools.reduce(lambda carried, i: step(i, carried), range(count), start)


def _at(array: Any, index: Any) -> Any:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _put(array: Any, value: Any, index: Any) -> Any:
    """By a mask, since under `vmap` an indexed update becomes a scatter, which no single kernel can hold."""
    return jnp.where((np.arange(len(array)) == index).reshape(-1, *[1] * (array.ndim - 1)), value, array)
