"""Every private or version-bound interface of JAX. Nothing outside this folder uses one.

`compile_function` has two paths with the same results. The fast one marks small programs for XLA. With the environment
variable MSGPASS_PLAIN_JIT set, it is plain `jax.jit`, and the modules behind the fast path are not even imported.
"""

import os

from msgpass.xla.jaxprs import Jaxpr, is_traced
from msgpass.xla.settings import own_settings

if os.environ.get("MSGPASS_PLAIN_JIT"):
    from msgpass.xla.plain import MOST_DATA_VALUES, MOST_FOR_XLA, compile_function, prune
else:
    from msgpass.xla.kernel import MOST_DATA_VALUES, MOST_FOR_XLA, compile_function, prune

__all__ = ["MOST_DATA_VALUES", "MOST_FOR_XLA", "Jaxpr", "compile_function", "is_traced", "own_settings", "prune"]
