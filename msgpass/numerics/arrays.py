"""Joining arrays, and taking slopes."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp


def joined(parts: Any) -> Any:
    return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(part) for part in parts)])


def block_diagonal(blocks: list[Any]) -> Any:
    ends = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
    rows = [jnp.pad(block, ((0, 0), (ends[i], ends[-1] - ends[i + 1]))) for i, block in enumerate(blocks)]
    return jnp.concatenate([jnp.zeros((0, ends[-1])), *rows])


def value_and_slopes(function: Any, point: Any) -> tuple[Any, Any]:
    slopes, value = jax.jacfwd(lambda at: (function(at),) * 2, has_aux=True)(point)
    return value, slopes
