"""Matrix products, in the forms that XLA multiplies well inside one kernel."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

# On JAX 0.10, a product that fits no tile takes a loop that is 10 times slower.
_TILE_WIDTH, _TILE_LENGTH = 32, 128
# Multiplications past which threads and library kernels win: by a vector, in that slow loop, and in tiles.
_MOST_BY_VECTOR, _MOST_UNTILED = 70_000, 20_000
_MOST_TILED = 600_000 if jax.__version_info__ < (0, 12) else 70_000


def is_large(equation: core.JaxprEqn) -> bool:
    """Of one matrix product: a batch of small ones is not."""
    if equation.primitive.name != "dot_general":
        return False
    rows, inner, columns = _sizes(equation)
    if min(rows, columns) == 1:
        return rows * inner * columns > _MOST_BY_VECTOR
    return rows * inner * columns > (_MOST_TILED if max(inner, columns) <= _TILE_LENGTH else _MOST_UNTILED)


def tiled(program: Any) -> Any:
    """The same jaxpr, with every product of matrices as rows times columns, in tiles.

    Derivatives and `vmap` sum over other axes. From JAX 0.12, one such product keeps a whole loop from being a kernel.
    """
    if isinstance(program, tuple):
        parts = [tiled(part) for part in program]
        return program if all(new is old for new, old in zip(parts, program)) else tuple(parts)
    if isinstance(program, core.ClosedJaxpr) and program.jaxpr is not program:
        return program.replace(jaxpr=tiled(program.jaxpr))
    if not isinstance(program, core.Jaxpr):
        return program
    equations = []
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            equations += _tiled_product(equation)
        elif equation.primitive.name in ("while", "cond", "scan", "jit"):
            equations.append(equation.replace(params={key: tiled(value) for key, value in equation.params.items()}))
        else:
            equations.append(equation)
    return program.replace(eqns=equations)


def _sizes(equation: Any) -> tuple[int, int, int]:
    summed, batch = equation.params["dimension_numbers"]
    left, right = (operand.aval.shape for operand in equation.invars)
    rows, columns = (
        math.prod(shape[axis] for axis in _free(len(shape), summed[side], batch[side]))
        for side, shape in enumerate((left, right))
    )
    return rows, math.prod(left[axis] for axis in summed[0]), columns


def _free(axes: int, summed: tuple[int, ...], batch: tuple[int, ...]) -> list[int]:
    return [axis for axis in range(axes) if axis not in (*summed, *batch)]


def _tiled_product(equation: Any) -> list[core.JaxprEqn]:
    rows, inner, columns = _sizes(equation)
    operands, (result,) = [operand.aval for operand in equation.invars], equation.outvars
    if min(rows, inner, columns) <= 1 or any(operand.dtype != result.aval.dtype for operand in operands):
        return [equation]
    product = _traced_product(
        equation.params["dimension_numbers"], (rows, inner, columns), *operands, result.aval.shape
    )
    # Each use needs variables of its own.
    renamed = dict(zip([*product.invars, *product.outvars], [*equation.invars, result]))
    for made in (variable for part in product.eqns for variable in part.outvars):
        renamed.setdefault(made, core.Var(made.aval))
    return [
        part.replace(invars=[renamed[name] for name in part.invars], outvars=[renamed[name] for name in part.outvars])
        for part in product.eqns
    ]


@functools.lru_cache(1024)
def _traced_product(numbers: Any, sizes: tuple[int, int, int], left: Any, right: Any, shape: tuple[int, ...]) -> Any:
    (summed, batch), (rows, inner, columns) = numbers, sizes
    batches, strip = shape[: len(batch[0])], _TILE_LENGTH if columns <= _TILE_WIDTH else _TILE_WIDTH

    def product(left: jax.Array, right: jax.Array) -> jax.Array:
        left = left.transpose(*batch[0], *_free(left.ndim, summed[0], batch[0]), *summed[0])
        right = right.transpose(*batch[1], *summed[1], *_free(right.ndim, summed[1], batch[1]))
        left, right = left.reshape(*batches, rows, inner), right.reshape(*batches, inner, columns)
        numbers = ((left.ndim - 1,), (left.ndim - 2,)), (tuple(range(len(batches))),) * 2
        strips = [
            jax.lax.dot_general(jax.lax.slice_in_dim(left, first, min(first + strip, rows), axis=-2), right, numbers)
            for first in range(0, rows, strip)
        ]
        # The barrier stops XLA from folding a later transpose back into the product.
        return jax.lax.optimization_barrier(jnp.concatenate(strips, axis=-2)).reshape(shape)

    return jax.make_jaxpr(product)(*(jax.ShapeDtypeStruct(part.shape, part.dtype) for part in (left, right))).jaxpr
