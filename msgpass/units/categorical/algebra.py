"""Categorical rules are written once, over tables with named axes and a semiring: sum-product, or max-product.

Logs never underflow. Plain probabilities are several times faster, and are used for a single chain with its
likelihoods. There, rounding to 0 loses less than 1e-308 of the joint probability, which changes no later digit while
each sample's evidence and each predicted probability stay above `SMALLEST_SAFE`. Otherwise a unit reports the fault
`UNDERFLOW`, and the run is repeated in logs. No probability is ever floored.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Context, Port
from msgpass.xla import MOST_FOR_XLA

UNDERFLOW = 1
SMALLEST_SAFE = 1e-100  # three such numbers multiply without underflow
_ROWS_AT_ONCE = 8


class Axis(NamedTuple):
    """The values of one variable, at the present sample or at the one before."""

    name: Hashable
    size: int
    past: bool = False

    @property
    def before(self) -> Axis:
        return self._replace(past=True)


Scope = tuple[Axis, ...]


class Table(NamedTuple):
    """An array with an `Axis` for each of its dimensions."""

    scope: Scope
    values: Array

    def over(self, scope: Scope) -> jax.Array:
        """The values, ready to broadcast over a wider scope."""
        order = [self.scope.index(axis) for axis in scope if axis in self.scope]
        return jnp.transpose(self.values, order).reshape([axis.size if axis in self.scope else 1 for axis in scope])

    def at(self, known: Mapping[Axis, Array | int]) -> Table:
        """The slice in which some axes have known values."""
        scope, values = list(self.scope), self.values
        for axis in self.scope:
            if axis in known:
                values = jax.lax.dynamic_index_in_dim(
                    values, known[axis], scope.index(axis), keepdims=False, allow_negative_indices=False
                )
                scope.remove(axis)
        return Table(tuple(scope), values)


def shape_of(scope: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.size for axis in scope)


def size_of(scope: Iterable[Axis]) -> int:
    return math.prod(shape_of(scope))


def union(scopes: Iterable[Iterable[Axis]]) -> Scope:
    return tuple(dict.fromkeys(axis for scope in scopes for axis in scope))


class Arithmetic:
    """A semiring, and variable elimination in it."""

    one: float
    zero: float
    multiply: Callable[..., jax.Array]
    divide: Callable[..., jax.Array]
    total: Callable[..., jax.Array]
    power: Callable[..., jax.Array]
    to_log: Callable[[Array], jax.Array]
    to_probability: Callable[[Array], jax.Array]
    of_probability: Callable[[Array], jax.Array]

    def ones(self, scope: Scope) -> jax.Array:
        return jnp.full(shape_of(scope), self.one, float)

    def flat(self, scope: Scope) -> Table:
        return Table(scope, self.of_probability(jnp.full(shape_of(scope), 1 / size_of(scope), float)))

    def certain(self, axis: Axis, index: Array | int) -> Table:
        return Table((axis,), jnp.where(index == np.arange(axis.size), self.one, self.zero).astype(float))

    def split(self, values: Array) -> tuple[jax.Array, jax.Array]:
        """The normalised values, and their total."""
        total = self.total(values)
        return self.divide(values, total), total

    def normalised(self, values: Array) -> jax.Array:
        return self.split(values)[0]

    def ratio(self, values: Array, factor: Array) -> jax.Array:
        """The values with one of their factors taken out. What that factor rules out stays ruled out."""
        return jnp.where(factor > self.zero, self.divide(values, factor), self.zero)

    def product(self, tables: Sequence[Table], scope: Scope) -> jax.Array:
        if not tables:
            return self.ones(scope)
        ordered = [table.over(scope) for table in sorted(tables, key=lambda table: size_of(table.scope))]
        return jnp.broadcast_to(functools.reduce(self.multiply, ordered), shape_of(scope))

    def contract(self, tables: Sequence[Table], keep: Scope) -> jax.Array:
        """The product of the tables, totalled over every axis that is not kept, the cheapest first."""
        tables = list(tables)
        while summed := [axis for axis in union(table.scope for table in tables) if axis not in keep]:
            axis = min(summed, key=lambda axis: size_of(union(t.scope for t in tables if axis in t.scope)))
            touching = [table for table in tables if axis in table.scope]
            tables = [table for table in tables if axis not in table.scope]
            needed = union([keep, *(table.scope for table in tables)])
            tables.append(self._eliminate(touching, needed))
        return self.product(tables, keep)

    def _eliminate(self, tables: Sequence[Table], needed: Scope) -> Table:
        *vectors, matrix = sorted(tables, key=lambda table: len(table.scope))
        along, kept = union(table.scope for table in vectors), tuple(axis for axis in matrix.scope if axis in needed)
        if len(matrix.scope) == 2 and len(along) == len(kept) == 1 and along != kept:
            return Table(kept, self._times(matrix, Table(along, self.product(vectors, along))))
        scope = union(table.scope for table in [matrix, *vectors])
        summed = tuple(place for place, axis in enumerate(scope) if axis not in needed)
        return Table(tuple(axis for axis in scope if axis in needed), self.total(self.product(tables, scope), summed))

    def _times(self, matrix: Table, vector: Table) -> jax.Array:
        return self.total(self.product([matrix, vector], matrix.scope), (matrix.scope.index(vector.scope[0]),))

    def _by_rows(self, matrix: Table, vector: Table, add: Callable[..., jax.Array]) -> jax.Array:
        """Totals over the first axis, a few whole rows at a time. That is 4 times faster than XLA's own reduction."""
        blocks, odd = divmod(len(vector.values) - 1, _ROWS_AT_ONCE)

        def include(first: Array | int, count: int, total: jax.Array) -> jax.Array:
            rows, terms = (
                jax.lax.dynamic_slice_in_dim(table.values, first, count, allow_negative_indices=False)
                for table in (matrix, vector)
            )
            return functools.reduce(add, (self.multiply(rows[j], terms[j]) for j in range(count)), total)

        def include_block(block: Array, total: jax.Array) -> jax.Array:
            return include(odd + 1 + block * _ROWS_AT_ONCE, _ROWS_AT_ONCE, total)

        total = include(0, odd + 1, jnp.full(matrix.values.shape[1], self.zero))
        return jax.lax.fori_loop(0, blocks, include_block, total) if blocks else total


class Probabilities(Arithmetic):
    one, zero = 1.0, 0.0
    multiply, divide, total = staticmethod(jnp.multiply), staticmethod(jnp.divide), staticmethod(jnp.sum)
    to_log = staticmethod(jnp.log)
    to_probability = of_probability = staticmethod(jnp.asarray)

    def power(self, values: jax.Array, weight: Array) -> jax.Array:
        return values  # circuits with weights other than 1 run in logs

    def _times(self, matrix: Table, vector: Table) -> jax.Array:
        if matrix.scope[:1] == vector.scope and len(vector.values) > MOST_FOR_XLA:
            return self._by_rows(matrix, vector, jnp.add)
        result = matrix.values @ vector.values if matrix.scope[1:] == vector.scope else vector.values @ matrix.values
        # The barrier stops XLA from turning this into a matrix product of one column, which is 5 times slower.
        return jax.lax.optimization_barrier(result)


class Logs(Arithmetic):
    one, zero = 0.0, -np.inf
    multiply, divide = staticmethod(jnp.add), staticmethod(jnp.subtract)
    to_log = staticmethod(jnp.asarray)
    to_probability, of_probability = staticmethod(jnp.exp), staticmethod(jnp.log)

    def total(self, values: Array, axes: tuple[int, ...] | None = None) -> jax.Array:
        top = finite_top(values, axes)
        return jnp.log(jnp.exp(values - top).sum(axes)) + top.squeeze(axes)

    def split(self, values: Array) -> tuple[jax.Array, jax.Array]:
        top = finite_top(values)  # taken out first, so that a huge log total leaves the ratios their digits
        rest = jnp.log(jnp.exp(values - top).sum())
        return values - top - rest, top.squeeze() + rest

    def power(self, values: Array, weight: Array) -> jax.Array:
        return jnp.where(weight == 0, 0.0, weight * values)


class Maxima(Logs):
    """Max-product, for the most probable path."""

    split = Arithmetic.split

    def total(self, values: Array, axes: tuple[int, ...] | None = None) -> jax.Array:
        return values.max(axes)

    def _times(self, matrix: Table, vector: Table) -> jax.Array:
        if matrix.scope[:1] != vector.scope:
            return super()._times(matrix, vector)
        return self._by_rows(matrix, vector, lambda best, candidate: jnp.where(candidate > best, candidate, best))


PROBABILITIES, LOGS, MAXIMA = Probabilities(), Logs(), Maxima()


def arithmetic_of(context: Context) -> Arithmetic:
    return LOGS if context.mode.careful else PROBABILITIES


def finite_top(logs: Array, axes: tuple[int, ...] | None = None) -> jax.Array:
    """The shift for log-sum-exp: the largest log, or 0 where all are -inf."""
    top = logs.max(axes, keepdims=True)
    return jnp.where(top > -np.inf, top, 0.0)


def expectation(probabilities: Array, logs: Array) -> jax.Array:
    return jnp.where(probabilities > 0, probabilities * logs, 0.0).sum()


@dataclass(frozen=True)
class CategoricalPort(Port):
    """A port that carries one number for each value of a variable. An edge's weight multiplies the message's log.

    A user's own unit sends and receives logs.

    Parameters
    ----------
    shape : tuple of int
        (values,).
    sign, reply, descends : optional
        As for `Port`.
    shown_as_log : bool, default False
        Stepping shows what arrives here as logs, and not as probabilities.
    carries : {"logs", "index", "belief"}
        What an output sends beside its logs: the index of one certain value, or the notes that a hidden state gives its
        factors.
    follows_arithmetic : bool, default False
        The output sends probabilities while a run works in those. Any other output keeps the whole run in logs.

    Examples
    --------
    >>> import msgpass as mp
    >>> class Classifier(mp.Unit):
    ...     role, sensory = "source", True
    ...     outputs = {"logits": mp.CategoricalPort((2,))}
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", Classifier())
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_o", mp.Likelihood("o", "s", [[0.9, 0.3], [0.1, 0.7]]))
    >>> circuit.edges(source="o")[0].source_port
    'logits'
    """

    family: ClassVar[str] = "categorical"

    shown_as_log: bool = False
    carries: Literal["logs", "index", "belief"] = "logs"
    follows_arithmetic: bool = False

    def mismatch(self, source: Port, weight: np.ndarray) -> str | None:
        if source.family == self.family and weight.ndim:
            return "a categorical edge takes a number as its weight, not a matrix"
        if source.family == self.family and source.shape != self.shape:
            return f"one sends {source.shape[0]} values and the other takes {self.shape[0]}"
        return super().mismatch(source, weight)

    def receive(self, value: Array, weight: Array, context: Context) -> jax.Array:
        return arithmetic_of(context).power(value, weight)

    def fold(self, signs: Sequence[int], values: Sequence[jax.Array], context: Context) -> jax.Array:
        arithmetic = arithmetic_of(context)
        return functools.reduce(arithmetic.multiply, values) if values else jnp.full(self.shape, arithmetic.one)

    def display(self, value: Array, context: Context) -> jax.Array:
        arithmetic = arithmetic_of(context)
        return arithmetic.to_log(value) if self.shown_as_log else arithmetic.to_probability(value)


def scaled(logs: Array, context: Context) -> dict[str, Array]:
    """Log likelihoods as a message.

    As probabilities they are divided by the largest, whose log goes beside them as "offset". The note "lossy" says that
    one of them is small enough to underflow.
    """
    if context.mode.careful:
        return {"value": logs}
    top = finite_top(logs)
    lossy = ((logs > -np.inf) & (logs - top < np.log(SMALLEST_SAFE))).any()
    return {"value": jnp.exp(logs - top), "offset": top.squeeze(), "lossy": lossy}
