"""Traced programs: calling them, and asking what they compute."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

CONSTANT, AFFINE, NONLINEAR = range(3)

_LINEAR_IN_ALL = frozenset(
    {"add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "copy", "copy_p"}
    | {"reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "slice", "concatenate", "pad", "split", "tile"}
    | {"stack", "unstack", "gather", "dynamic_slice", "dynamic_update_slice", "scatter", "scatter-add", "select_n"}
)


class Jaxpr(NamedTuple):
    """A traced function of flat arguments and results."""

    jaxpr: core.Jaxpr
    constants: Sequence[object]
    shapes: Any  # the tree that the function returns, with each array's shape

    @classmethod
    def of(cls, function: Callable[..., object], *examples: object) -> Jaxpr:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        return cls(closed.jaxpr, closed.consts, shapes)

    def __call__(self, *arguments: object) -> list[jax.Array]:
        return jax.core.eval_jaxpr(self.jaxpr, self.constants, *arguments)

    def fingerprint(self) -> bytes:
        numbers = [np.asarray(array).tobytes() for array in (*self.constants, *_inner_constants(self.jaxpr))]
        return hashlib.sha256(b"".join([str(self.jaxpr).encode(), *numbers])).digest()

    def has_choices(self) -> bool:
        """Whether it selects between values anywhere, as `np.where` and an assignment into an array do."""
        return any(equation.primitive.name == "select_n" for equation in equations(self.jaxpr))

    def is_affine_in(self, chosen: Iterable[bool]) -> bool:
        """In the marked arguments, taken together."""
        return degree(self.jaxpr, [AFFINE if is_chosen else CONSTANT for is_chosen in chosen]) <= AFFINE


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    """Every equation, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def _inner_constants(jaxpr: core.Jaxpr) -> Iterator[object]:
    """The numbers that a program's text may leave out."""
    for equation in equations(jaxpr):
        yield from (variable.val for variable in equation.invars if isinstance(variable, core.Literal))
        for inner in jax.tree.leaves(equation.params):
            yield from getattr(inner, "consts", ())


def degree(jaxpr: core.Jaxpr, input_degrees: Sequence[int]) -> int:
    """CONSTANT, AFFINE, or NONLINEAR wherever the program is not plainly one of the others."""
    degrees = {id(variable): given for variable, given in zip(jaxpr.invars, input_degrees)}
    for equation in jaxpr.eqns:
        result = _degree_of(equation, [degrees.get(id(variable), CONSTANT) for variable in equation.invars])
        degrees.update({id(variable): min(result, NONLINEAR) for variable in equation.outvars})
    return max(degrees.get(id(variable), CONSTANT) for variable in jaxpr.outvars)


def _degree_of(equation: core.JaxprEqn, inputs: list[int]) -> int:
    name = equation.primitive.name
    if not any(inputs):
        return CONSTANT
    # Indices and conditions come from comparisons or rounding, which are already marked nonlinear.
    if name in _LINEAR_IN_ALL or (name == "convert_element_type" and equation.params["new_dtype"].kind == "f"):
        return max(inputs)
    if name in ("mul", "dot_general"):
        return sum(inputs)
    if name == "div" and inputs[1] == CONSTANT:
        return inputs[0]
    if name == "jit":
        return degree(next(iter(core.jaxprs_in_params(equation.params))), inputs)
    return NONLINEAR
