"""Categorical rules are written once, over these two arithmetics.

Logs are always right. Probabilities are several times faster, and exact as long as no product underflows; a unit
that comes close reports `STRAINED`, and the run is repeated in logs.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.ports import Port
from msgpass.unit import Context

STRAINED = 1
# Any two positive numbers above this multiply without underflow.
SMALLEST_SAFE = 1e-145


class Probabilities:
    one = 1.0
    zero = 0.0
    multiply = staticmethod(jnp.multiply)
    divide = staticmethod(jnp.divide)
    total = staticmethod(jnp.sum)
    to_log = staticmethod(jnp.log)
    to_probability = of_probability = staticmethod(jnp.asarray)

    @staticmethod
    def contract(table: Any, vector: Any) -> Any:
        """Sum over the table's last axis."""
        # The barrier stops XLA from turning this into a matrix product of one column, which is 5 times slower.
        return jax.lax.optimization_barrier(table @ vector)

    @staticmethod
    def power(value: Any, weight: Any) -> Any:
        return value  # a weight other than 1 is left to logs; see `is_weighted`

    @staticmethod
    def is_strained(value: Any) -> Any:
        return jnp.any((value > 0) & (value < SMALLEST_SAFE))

    @staticmethod
    def is_weighted(weight: Any) -> Any:
        return weight != 1


class Logs:
    one = 0.0
    zero = -np.inf
    multiply = staticmethod(jnp.add)
    divide = staticmethod(jnp.subtract)
    total = staticmethod(jax.nn.logsumexp)
    to_log = staticmethod(jnp.asarray)
    to_probability = staticmethod(jnp.exp)
    of_probability = staticmethod(jnp.log)

    @staticmethod
    def contract(table: Any, vector: Any) -> Any:
        return jax.nn.logsumexp(table + vector, axis=-1)

    @staticmethod
    def power(value: Any, weight: Any) -> Any:
        return jnp.where(weight == 0, 0.0, weight * value)

    @staticmethod
    def is_strained(value: Any) -> Any:
        return False

    is_weighted = is_strained


def algebra_of(context: Context) -> Any:
    return Logs if context.mode.careful else Probabilities


@dataclass(frozen=True)
class CategoricalPort(Port):
    """Carries one number for each value of a variable. An edge's weight multiplies the message's log."""

    family: ClassVar[str] = "categorical"

    shown_as_log: bool = False

    def mismatch(self, source: Port, weight: np.ndarray) -> str | None:
        if source.family == self.family and weight.ndim:
            return "a categorical edge takes a number as its weight, not a matrix"
        if source.family == self.family and source.shape != self.shape:
            return f"one sends {source.shape[0]} values and the other takes {self.shape[0]}"
        return super().mismatch(source, weight)

    def receive(self, value: Any, weight: Any, context: Context) -> Any:
        return algebra_of(context).power(value, weight)

    def fold(self, signs: Sequence[int], values: Sequence[Any], context: Context) -> Any:
        algebra = algebra_of(context)
        return functools.reduce(algebra.multiply, values) if values else jnp.full(self.shape, algebra.one)

    def display(self, value: Any, context: Context) -> Any:
        algebra = algebra_of(context)
        return algebra.to_log(value) if self.shown_as_log else algebra.to_probability(value)
