"""Compiling, with the settings that suit small programs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from msgpass.engine import products
from msgpass.tracing.jaxprs import equations

# XLA's CPU runtime dispatches each operation of a loop body apart, which costs more than a small circuit's
# arithmetic. A call with these marks becomes one native function instead: 10 times faster for an 8-state HMM.
_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}
# XLA's library kernels pay only for large products. On a population's short axes they are 20 times slower.
_PLAIN: dict[str, str | bool] = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_multi_thread_eigen": False}
# From JAX 0.12, a call is not made into a kernel if any operation in it has been shared among threads.
_ONE_THREAD = _PLAIN | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_NEEDS_RUNTIME = (
    *("scatter", "sort", "top_k", "fft", "conv_", "ffi_call", "pure_callback", "io_callback", "debug"),
    *("cholesky", "lu", "qr", "geqrf", "svd", "eig", "triangular_solve", "schur", "tridiagonal"),
)
_MOST_EQUATIONS = 10_000
_ALIGNMENT = 64  # bytes


def compile_function(function: Callable[..., Any], *examples: Any, reads_all: bool = False) -> Callable[..., Any]:
    """Compile for arguments shaped like the examples. `reads_all` promises that the results depend on every one."""
    traced = jax.jit(function).trace(*examples)
    found = list(equations(traced.jaxpr.jaxpr))
    if jax.default_backend() != "cpu" or any(map(products.is_large, found)):
        return traced.lower().compile()
    if len(found) > _MOST_EQUATIONS or any(equation.primitive.name.startswith(_NEEDS_RUNTIME) for equation in found):
        return traced.lower().compile(_PLAIN)
    layout: Any = jax.tree.structure(traced.out_info)
    program = products.plain(traced.jaxpr)

    def kernel(*leaves: Any) -> Any:
        results = layout.unflatten(jax.core.eval_jaxpr(program.jaxpr, program.consts, *leaves))
        # XLA aborts on a kernel with an argument that nothing reads, so one extra result reads them all.
        return results if reads_all else (results, sum(leaf.ravel()[0].astype(float) for leaf in leaves if leaf.size))

    def as_one_kernel(*arguments: Any) -> Any:
        return set_xla_metadata(jax.jit(kernel)(*jax.tree.leaves(arguments)), **_ONE_KERNEL)

    try:
        compiled = jax.jit(as_one_kernel).lower(*examples).compile(_ONE_THREAD)
    except jax.errors.JaxRuntimeError:  # an operation in a user's function that only the runtime can do
        return traced.lower().compile()
    return compiled if reads_all else lambda *arguments: compiled(*arguments)[0]


def argument_buffer(size: int) -> np.ndarray:
    """Zeros that a compiled call reads where they lie. XLA copies an argument that is not aligned."""
    padded = np.zeros(size + _ALIGNMENT // 8)
    return padded[-padded.ctypes.data % _ALIGNMENT // 8 :][:size]
