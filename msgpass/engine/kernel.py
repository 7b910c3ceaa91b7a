"""Compiling, with the settings that suit small programs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from msgpass.tracing.jaxprs import equations

# XLA's CPU runtime dispatches each operation of a loop body apart, which costs more than a small circuit's
# arithmetic. A call with these marks becomes one native function instead: 10 times faster for an 8-state HMM.
_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}
# XLA's library kernels pay only for large products. On a population's short axes they are 20 times slower.
_PLAIN: dict[str, str | bool] = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_multi_thread_eigen": False}
_NEEDS_RUNTIME = (
    *("scatter", "sort", "top_k", "fft", "conv_", "ffi_call", "pure_callback", "io_callback", "debug"),
    *("cholesky", "lu", "qr", "geqrf", "svd", "eig", "triangular_solve", "schur", "tridiagonal"),
)
_MOST_EQUATIONS = 6000
_MOST_WORK = 70_000  # multiplications of a matrix by a vector, past which threads and library kernels win
# Within one kernel, XLA multiplies matrices quickly only up to these sizes. Past them it is 10 times slower.
_TILE_WIDTH, _TILE_LENGTH, _MOST_UNTILED_WORK = 32, 128, 20_000


def compile_function(function: Callable[..., Any], *examples: Any, reads_all: bool = False) -> Callable[..., Any]:
    """Compile for arguments shaped like the examples. `reads_all` promises that the results depend on every one."""
    traced = jax.jit(function).trace(*examples)
    found = list(equations(traced.jaxpr.jaxpr))
    if jax.default_backend() != "cpu" or any(map(_is_large_product, found)):
        return traced.lower().compile()
    if len(found) > _MOST_EQUATIONS or any(equation.primitive.name.startswith(_NEEDS_RUNTIME) for equation in found):
        return traced.lower().compile(_PLAIN)
    layout: Any = jax.tree.structure(traced.out_info)
    program = traced.jaxpr

    def kernel(*leaves: Any) -> Any:
        results = layout.unflatten(jax.core.eval_jaxpr(program.jaxpr, program.consts, *leaves))
        # XLA aborts on a kernel with an argument that nothing reads, so one extra result reads them all.
        return results if reads_all else (results, sum(leaf.ravel()[0].astype(float) for leaf in leaves if leaf.size))

    def as_one_kernel(*arguments: Any) -> Any:
        return set_xla_metadata(jax.jit(kernel)(*jax.tree.leaves(arguments)), **_ONE_KERNEL)

    try:
        compiled = jax.jit(as_one_kernel).lower(*examples).compile(_PLAIN)
    except jax.errors.JaxRuntimeError:  # an operation in a user's function that only the runtime can do
        return traced.lower().compile()
    return compiled if reads_all else lambda *arguments: compiled(*arguments)[0]


def tiled_product(left: Any, right: Any) -> Any:
    """left @ right, in strips that one kernel multiplies quickly."""
    (rows, inner), columns = left.shape, right.shape[1]
    if _fits_a_tile(rows, inner, columns) or max(rows, inner, columns) > _TILE_LENGTH:
        return left @ right
    return jnp.concatenate([left[first : first + _TILE_WIDTH] @ right for first in range(0, rows, _TILE_WIDTH)])


def _fits_a_tile(rows: int, inner: int, columns: int) -> bool:
    return min(rows, columns) <= _TILE_WIDTH and max(rows, inner, columns) <= _TILE_LENGTH


def _is_large_product(equation: Any) -> bool:
    """Of one matrix product: a batch of small ones is not."""
    if equation.primitive.name != "dot_general":
        return False
    contracted, batch = equation.params["dimension_numbers"]
    (inner, rows), (_, columns) = (
        (
            math.prod(shape[axis] for axis in summed),
            math.prod(size for axis, size in enumerate(shape) if axis not in (*summed, *apart)),
        )
        for shape, summed, apart in zip((operand.aval.shape for operand in equation.invars), contracted, batch)
    )
    if min(rows, columns) == 1:
        return rows * inner * columns > _MOST_WORK
    return rows * inner * columns > _MOST_UNTILED_WORK and not _fits_a_tile(rows, inner, columns)
