"""Questions asked of traced programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.extend import core

CONSTANT, AFFINE, NONLINEAR = range(3)

_LINEAR_IN_ALL = frozenset(
    {"add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "copy", "copy_p"}
    | {"reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "slice", "concatenate", "pad", "split", "tile"}
    | {"stack", "unstack", "gather", "dynamic_slice", "dynamic_update_slice", "scatter", "scatter-add", "select_n"}
)


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def inner_constants(jaxpr: Any) -> Iterator[Any]:
    """The numbers that a program's text may leave out."""
    for equation in equations(jaxpr):
        yield from (variable.val for variable in equation.invars if isinstance(variable, core.Literal))
        for inner in jax.tree.leaves(equation.params):
            yield from getattr(inner, "consts", ())


def degree(jaxpr: Any, input_degrees: Sequence[int]) -> int:
    """CONSTANT, AFFINE, or NONLINEAR wherever the program is not plainly one of the others."""
    degrees = {id(variable): given for variable, given in zip(jaxpr.invars, input_degrees)}
    for equation in jaxpr.eqns:
        result = _degree_of(equation, [degrees.get(id(variable), CONSTANT) for variable in equation.invars])
        degrees.update({id(variable): min(result, NONLINEAR) for variable in equation.outvars})
    return max(degrees.get(id(variable), CONSTANT) for variable in jaxpr.outvars)


def _degree_of(equation: Any, inputs: list[int]) -> int:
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
