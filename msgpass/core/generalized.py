"""Generalized coordinates: arrays of shape (orders, size) that hold a value and its time derivatives."""

import math
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.types import Array

MOST_ORDERS = 16


def with_orders(value: Array, orders: int, fill: float = 0.0) -> jax.Array:
    """Drop the orders past `orders`, or add orders that hold `fill`."""
    if len(value) >= orders:
        return value[:orders]  # type: ignore[return-value]
    return jnp.concatenate([value, jnp.full((orders - len(value), *value.shape[1:]), fill, float)])


def shift_down(value: Array) -> jax.Array:
    """D: each order takes the value of the one above, and the top becomes 0."""
    return with_orders(value[1:], len(value))


def shift_up(value: Array) -> jax.Array:
    """Dᵀ: each order takes the value of the one below, and order 0 becomes 0."""
    return jnp.concatenate([jnp.zeros_like(value[:1]), value[:-1]])


def temporal_root(orders: int, smoothness: Array) -> tuple[jax.Array, jax.Array]:
    """Lower triangular W and its inverse, with WᵀW = S⁻¹ for noise of autocorrelation exp(-h² / 4s²).

    That noise has a Gaussian spectrum, so Hermite polynomials make its derivatives independent, and no matrix
    needs inverting. With smoothness 0, both keep order 0 alone.
    """
    root, inverse = np.zeros((2, orders, orders))
    for k in range(orders):
        for pairs in range(k // 2 + 1):
            j = k - 2 * pairs
            matchings = math.factorial(k) / (math.factorial(pairs) * math.factorial(j) * 2**pairs)
            root[k, j] = matchings / math.sqrt(math.factorial(k))
            inverse[k, j] = (-1) ** pairs * matchings * math.sqrt(math.factorial(j))
    order = np.arange(orders)
    counted = ((smoothness > 0) | (order == 0))[:, None]
    scale = (math.sqrt(2) * jnp.where(smoothness > 0, smoothness, 1.0)) ** order
    return counted * root * scale, counted * inverse / scale[:, None]


def embed(values: Sequence[jax.Array], times: Sequence[jax.Array | float], used: Sequence[jax.Array]) -> jax.Array:
    """The value and derivatives, at time 0, of the polynomial through the used samples of each channel.

    The first sample is always used, and lies at time 0. This is Newton's form, which adds one sample at a time.
    """
    count, zero = len(values), jnp.zeros_like(values[0])
    polynomial = [values[0]] + [zero] * (count - 1)  # coefficients of 1, t, t², ...
    basis = [zero, zero + 1] + [zero] * (count - 2)  # vanishes at every sample so far
    for terms, (value, time, use) in enumerate(zip(values[1:], times[1:], used[1:]), start=2):
        miss = jnp.where(use, value - _horner(polynomial[:terms], time), 0.0)
        amount = miss / jnp.where(use, _horner(basis[:terms], time), 1.0)
        polynomial[1:terms] = [old + amount * term for old, term in zip(polynomial[1:terms], basis[1:terms])]
        if terms < count:
            basis[1 : terms + 1] = [
                jnp.where(use, basis[k - 1] - time * basis[k], basis[k]) for k in range(1, terms + 1)
            ]
    return jnp.stack([math.factorial(k) * coefficient for k, coefficient in enumerate(polynomial)])


def spaced(distances: Iterable[jax.Array], used: Sequence[jax.Array], least: jax.Array) -> list[jax.Array]:
    """`used`, without each sample that lies within `least` of the last one kept. Distances rise from a sample at 0."""
    kept, last = [], jnp.zeros(())
    for distance, use in zip(distances, used):
        kept.append(use & (distance - last >= least))
        last = jnp.where(kept[-1], distance, last)
    return kept


def _horner(coefficients: Sequence[jax.Array], time: jax.Array | float) -> jax.Array:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * time + coefficient
    return total
