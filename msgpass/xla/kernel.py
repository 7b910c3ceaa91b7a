"""The fast path: small programs as one native function, called on the caller's own thread."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.interpreters.partial_eval import dce_jaxpr
from jaxlib.xla_client import make_cpu_client

from msgpass.xla import products
from msgpass.xla.jaxprs import Jaxpr, equations

_IS_NEW = jax.__version_info__ >= (0, 12)
# From JAX 0.12, a loop that reads 256 kB or more is not made into one kernel.
MOST_DATA_VALUES = 30_000 if _IS_NEW else sys.maxsize
# From JAX 0.12, XLA's own product of a matrix and a longer vector is up to 20 times slower than adding rows.
MOST_FOR_XLA = 32 if _IS_NEW else sys.maxsize

# XLA's CPU runtime dispatches each operation of a loop body apart, which costs more than a small circuit's
# arithmetic. A call with these marks becomes one native function instead: 10 times faster for an 8-state HMM.
_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}
# XLA's library kernels pay only for large products. On a population's short axes they are 20 times slower.
_NO_LIBRARIES: dict[str, str | bool] = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_multi_thread_eigen": False}
# From JAX 0.12, a call is not made into a kernel if any operation in it has been shared among threads.
_ONE_THREAD = _NO_LIBRARIES | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_NEEDS_RUNTIME = (
    *("scatter", "sort", "top_k", "fft", "conv_", "ffi_call", "pure_callback", "io_callback", "debug"),
    *("cholesky", "lu", "qr", "geqrf", "svd", "eig", "triangular_solve", "schur", "tridiagonal"),
)
_MOST_EQUATIONS = 10_000


def compile_function(function: Callable[..., Any], *examples: Any, inline: bool = False) -> Callable[..., Any]:
    """Compile for arguments shaped like the examples.

    An `inline` function runs on the caller's thread. It takes NumPy arrays, and its results must depend on every one.
    """
    if inline:
        here = jax.sharding.make_single_device_sharding(_inline_device())
        examples = tuple(jax.ShapeDtypeStruct(part.shape, part.dtype, sharding=here) for part in examples)
    traced = jax.jit(function).trace(*examples)
    found = list(equations(traced.jaxpr.jaxpr))
    if jax.default_backend() != "cpu" or any(map(products.is_large, found)):
        return traced.lower().compile()
    if len(found) > _MOST_EQUATIONS or any(equation.primitive.name.startswith(_NEEDS_RUNTIME) for equation in found):
        return traced.lower().compile(_NO_LIBRARIES)
    layout: Any = jax.tree.structure(traced.out_info)
    program = products.tiled(traced.jaxpr)

    def kernel(*leaves: jax.Array) -> object:
        results = layout.unflatten(jax.core.eval_jaxpr(program.jaxpr, program.consts, *leaves))
        # XLA aborts on a kernel with an argument that nothing reads, so one extra result reads them all.
        return results if inline else (results, sum(leaf.ravel()[0].astype(float) for leaf in leaves if leaf.size))

    def as_one_kernel(*arguments: object) -> object:
        return set_xla_metadata(jax.jit(kernel)(*jax.tree.leaves(arguments)), **_ONE_KERNEL)

    try:
        compiled = jax.jit(as_one_kernel).lower(*examples).compile(_ONE_THREAD)
    except jax.errors.JaxRuntimeError:  # an operation in a user's function that only the runtime can do
        return traced.lower().compile()
    return compiled if inline else lambda *arguments: compiled(*arguments)[0]


def prune(program: Jaxpr, outputs: Sequence[bool], inputs: Sequence[bool] | bool = False) -> tuple[Jaxpr, list[bool]]:
    """The part of a program that gives the marked outputs, and which inputs it takes. Marked `inputs` are kept."""
    jaxpr, taken = dce_jaxpr(program.jaxpr, outputs, instantiate=inputs)
    return program._replace(jaxpr=jaxpr), taken


@functools.cache
def _inline_device() -> jax.Device:
    """JAX hands all but tiny programs to another thread, which takes longer to wake than a step takes to run.

    Its setting for that is global, so steps get a client of their own. Only NumPy arrays pass between the two.
    """
    client: Any = make_cpu_client(asynchronous=False)
    return client.devices()[0]
