"""Joining arrays, and taking Jacobians."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def joined(parts: Iterable[ArrayLike]) -> jax.Array:
    """One vector of all the parts, flattened. There may be none."""
    return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(part) for part in parts)])


def block_diagonal(blocks: Sequence[jax.Array]) -> jax.Array:
    ends = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
    rows = [jnp.pad(block, ((0, 0), (ends[i], ends[-1] - ends[i + 1]))) for i, block in enumerate(blocks)]
    return jnp.concatenate([jnp.zeros((0, ends[-1])), *rows])


def value_and_slopes(function: Callable[..., Any], point: ArrayLike) -> tuple[Any, Any]:
    """A function's result, which may be any tree of arrays, and its Jacobian, from one forward-mode pass."""
    slopes, value = jax.jacfwd(lambda at: (function(at),) * 2, has_aux=True)(point)
    return value, slopes
