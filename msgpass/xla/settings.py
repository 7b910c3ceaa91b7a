"""The JAX settings that msgpass works under, whatever the user's own are."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def own_settings() -> Iterator[None]:
    """For this thread, and only inside the block or the decorated call.

    Arithmetic is in float64. Infinities stand for flat priors and NaN for missing data, so JAX must not stop at either.
    """
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.check_tracer_leaks(False),
        jax.transfer_guard("allow"),
    ):
        yield
