"""Gaussians in factored (LDL) form: z = mean + loadings · e, with independent sources e ~ N(0, diag(variances)).

No covariance is ever subtracted from another, so none loses its digits or turns negative. There is no square root
to spoil a derivative at zero, and no LAPACK call to keep a loop from becoming one kernel.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array

Kept = TypeVar("Kept")

_NOTHING = 1e-140  # a smaller variance counts as 0, since its square would underflow in a derivative
_MOST_UNROLLED = 4
_FEWEST_FOR_COVARIANCE, _LEAST_LEFT = 10, 1e-4  # rows, and the share of its variance that each must keep
_JITTER = 1e-14  # keeps the pivots of a nearly singular covariance above its rounding errors


class Gaussian(NamedTuple):
    mean: jax.Array  # (size,)
    loadings: jax.Array  # (size, sources)
    variances: jax.Array  # (sources,)

    def variance_of(self, slopes: jax.Array) -> jax.Array:
        """The variance of each component of slopes · z."""
        return (slopes @ self.loadings) ** 2 @ self.variances


def ratio(top: jax.Array | float, variance: jax.Array) -> jax.Array:
    """top / variance, or 0 where there is no variance. NaN stays NaN."""
    return top * jnp.where(variance < _NOTHING, 0.0, 1 / jnp.where(variance < _NOTHING, 1.0, variance))


class Regression(NamedTuple):
    """A partial LDL factorisation: all later rows, regressed on each of the first `count` in turn."""

    coefficients: jax.Array  # (rows, count): 1 on the diagonal, and 0 above it
    pivots: jax.Array  # (count,): the variance of each of those rows, given the ones before it
    rest: jax.Array  # the covariance of the other rows, given all those


def regress(rows: jax.Array, variances: jax.Array, count: int, *, likely_tame: bool) -> Regression:
    """Regress on the first `count` rows of loadings, by weighted Gram-Schmidt as in Thornton's UD filter.

    Factorising their covariance is several times quicker for many rows, but loses digits where regression explains
    nearly all of a row. With `likely_tame` that is tried first, and is kept if every row has retained enough variance.
    """
    if not likely_tame or len(rows) < _FEWEST_FOR_COVARIANCE:
        return _by_gram_schmidt(rows, variances, count)
    covariance = rows * variances @ rows.T
    coefficients, pivots = _eliminate(covariance, count)
    rest = covariance[count:, count:] - coefficients[count:] * pivots @ coefficients[count:].T
    is_tame = (jnp.append(pivots, jnp.diag(rest)) >= _LEAST_LEFT * jnp.diag(covariance)).all()
    return unless(is_tame, lambda _: _by_gram_schmidt(rows, variances, count), Regression(coefficients, pivots, rest))


def _by_gram_schmidt(rows: jax.Array, variances: jax.Array, count: int) -> Regression:
    order = np.arange(len(rows))

    def eliminate(i: int | jax.Array, carried: tuple) -> tuple[jax.Array, jax.Array, jax.Array]:
        rest, coefficients, pivots = carried
        pivot = _at(rest, i)
        products = rest @ (pivot * variances)
        column = jnp.where(order > i, ratio(products, _at(products, i)), 0.0)
        return rest - column[:, None] * pivot, _put(coefficients, column, i), _put(pivots, _at(products, i), i)

    rest, coefficients, pivots = _repeat(count, eliminate, (rows, jnp.zeros((count, len(rows))), jnp.zeros(count)))
    others = rest[count:] * variances @ rest[count:].T
    return Regression(coefficients.T + np.eye(len(rows), count), pivots, others)


def factorise(covariance: Array) -> tuple[jax.Array, jax.Array]:
    """Loadings and variances, L and d of L diag(d) Lᵀ."""
    size = len(covariance)
    loadings, pivots = _eliminate(covariance * (1 + _JITTER * size * np.eye(size)), size)
    return loadings, jnp.maximum(pivots, 0.0)


def _eliminate(covariance: Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The first columns of L and their d, in Crout's order: one matrix-vector product for each column."""
    order = np.arange(len(covariance))

    def eliminate(i: jax.Array, carried: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        coefficients, pivots = carried
        row = _at(covariance, i) - (_at(coefficients, i, axis=1) * pivots) @ coefficients
        column = jnp.where(order > i, ratio(row, _at(row, i)), 0.0)
        return _put(coefficients, column, i), _put(pivots, _at(row, i), i)

    coefficients, pivots = _repeat(count, eliminate, (jnp.zeros((count, len(covariance))), jnp.zeros(count)))
    return coefficients.T + np.eye(len(covariance), count), pivots


def substitute(loadings: Array, right: jax.Array) -> jax.Array:
    """L⁻¹ right, for a lower triangle L with 1 on its diagonal."""
    below = (loadings - np.eye(len(loadings))).T
    return _repeat(len(below), lambda i, rest: rest - _at(below, i)[:, None] * _at(rest, i), right)


def solve(matrix: jax.Array, right: Array) -> tuple[jax.Array, jax.Array]:
    """matrix⁻¹ right, and the pivots. Gauss-Jordan with no exchange of rows, so rescaling alters no step."""
    size = len(matrix)

    def eliminate(i: jax.Array, carried: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table, pivots = carried
        pivot = _at(_at(table, i), i)
        row = _at(table, i) / pivot
        return _put(table - _at(table, i, axis=1)[:, None] * row, row, i), _put(pivots, pivot, i)

    table, pivots = _repeat(size, eliminate, (jnp.concatenate([matrix, right], axis=1), jnp.zeros(size)))
    return table[:, size:], pivots


def unless(skip: Array, work: Callable[[Kept], Kept], kept: Kept) -> Kept:
    """`kept` if `skip`, or else `work(kept)`. Unlike `lax.cond`, a loop that runs 0 times copies nothing."""
    return jax.lax.while_loop(lambda loop: ~loop[0], lambda loop: (jnp.array(True), work(loop[1])), (skip, kept))[1]


def _repeat(count: int, step: Callable[..., Kept], start: Kept) -> Kept:
    if count > _MOST_UNROLLED:
        return jax.lax.fori_loop(0, count, step, start)
    return functools.reduce(lambda carried, i: step(i, carried), range(count), start)


def _at(array: Array, index: int | jax.Array, axis: int = 0) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)


def _put(array: jax.Array, value: jax.Array, index: int | jax.Array) -> jax.Array:
    """By a mask, since under `vmap` an indexed update becomes a scatter, which no single kernel can hold."""
    return jnp.where((np.arange(len(array)) == index).reshape(-1, *[1] * (array.ndim - 1)), value, array)
