"""Gaussians kept as sums of independent sources: z = mean + loadings · e, with e ~ N(0, diag(variances)).

No covariance is ever subtracted from another, so none loses its digits or turns negative. There is no square root
to spoil a derivative at zero, and no LAPACK call to keep a loop from becoming one kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Kept = TypeVar("Kept")

_NOTHING = 1e-140  # a variance whose square still is a float
_MOST_UNROLLED = 4
_FEWEST_FOR_COVARIANCE, _LEAST_LEFT = 10, 1e-4  # rows, and the share of its variance that each must keep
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


class Regression(NamedTuple):
    """Of all later rows on each of the first few in turn."""

    coefficients: Any  # (rows, few): 1 on the diagonal, and 0 above it
    pivots: Any  # the variance that was left in each of those first rows
    rest: Any  # the covariance that is left in the others


def regress(rows: Any, variances: Any, count: int, *, likely_tame: bool) -> Regression:
    """For rows of loadings on sources with these variances.

    Going through their covariance is several times quicker for many rows, but loses digits where regression explains
    nearly all of a row. It is tried if that is unlikely, and kept only if it has not happened.
    """
    if not likely_tame or len(rows) < _FEWEST_FOR_COVARIANCE:
        return _by_gram_schmidt(rows, variances, count)
    covariance = rows * variances @ rows.T
    coefficients, pivots = _eliminate(covariance, count)
    rest = covariance[count:, count:] - coefficients[count:] * pivots @ coefficients[count:].T
    is_tame = (jnp.append(pivots, jnp.diag(rest)) >= _LEAST_LEFT * jnp.diag(covariance)).all()
    return unless(is_tame, lambda _: _by_gram_schmidt(rows, variances, count), Regression(coefficients, pivots, rest))


def _by_gram_schmidt(rows: Any, variances: Any, count: int) -> Regression:
    order = np.arange(len(rows))

    def eliminate(i: Any, carried: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        rest, coefficients, pivots = carried
        pivot = _at(rest, i)
        products = rest @ (pivot * variances)
        column = jnp.where(order > i, ratio(products, _at(products, i)), 0.0)
        return rest - column[:, None] * pivot, _put(coefficients, column, i), _put(pivots, _at(products, i), i)

    rest, coefficients, pivots = _repeat(count, eliminate, (rows, jnp.zeros((count, len(rows))), jnp.zeros(count)))
    others = rest[count:] * variances @ rest[count:].T
    return Regression(coefficients.T + np.eye(len(rows), count), pivots, others)


def factorise(covariance: Any) -> tuple[Any, Any]:
    """Loadings and variances, L and d of L diag(d) Lᵀ."""
    size = len(covariance)
    loadings, pivots = _eliminate(covariance * (1 + _JITTER * size * np.eye(size)), size)
    return loadings, jnp.maximum(pivots, 0.0)


def _eliminate(covariance: Any, count: int) -> tuple[Any, Any]:
    """The first columns of L, and their d. Each takes one product with those before it."""
    order = np.arange(len(covariance))

    def eliminate(i: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        coefficients, pivots = carried
        row = _at(covariance, i) - (_at(coefficients, i, axis=1) * pivots) @ coefficients
        column = jnp.where(order > i, ratio(row, _at(row, i)), 0.0)
        return _put(coefficients, column, i), _put(pivots, _at(row, i), i)

    coefficients, pivots = _repeat(count, eliminate, (jnp.zeros((count, len(covariance))), jnp.zeros(count)))
    return coefficients.T + np.eye(len(covariance), count), pivots


def substitute(loadings: Any, right: Any) -> Any:
    """L⁻¹ right, for a lower triangle L with 1 on its diagonal."""
    below = (loadings - np.eye(len(loadings))).T
    return _repeat(len(below), lambda i, rest: rest - _at(below, i)[:, None] * _at(rest, i), right)


def solve(matrix: Any, right: Any) -> tuple[Any, Any]:
    """matrix⁻¹ right, and the pivots. Gauss-Jordan with no exchange of rows, whose course no units can alter."""
    size = len(matrix)

    def eliminate(i: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        table, pivots = carried
        pivot = _at(_at(table, i), i)
        row = _at(table, i) / pivot
        return _put(table - _at(table, i, axis=1)[:, None] * row, row, i), _put(pivots, pivot, i)

    table, pivots = _repeat(size, eliminate, (jnp.concatenate([matrix, right], axis=1), jnp.zeros(size)))
    return table[:, size:], pivots


def unless(skip: Any, work: Callable[[Kept], Kept], kept: Kept) -> Kept:
    """`kept` if `skip`, or else `work(kept)`. A loop of no turns, unlike a conditional, copies nothing."""
    return jax.lax.while_loop(lambda loop: ~loop[0], lambda loop: (jnp.array(True), work(loop[1])), (skip, kept))[1]


def _repeat(count: int, step: Any, start: Any) -> Any:
    if count > _MOST_UNROLLED:
        return jax.lax.fori_loop(0, count, step, start)
    return functools.reduce(lambda carried, i: step(i, carried), range(count), start)


def _at(array: Any, index: Any, axis: int = 0) -> Any:
    return jax.lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)


def _put(array: Any, value: Any, index: Any) -> Any:
    """By a mask, since under `vmap` an indexed update becomes a scatter, which no single kernel can hold."""
    return jnp.where((np.arange(len(array)) == index).reshape(-1, *[1] * (array.ndim - 1)), value, array)
