"""The JAX settings that msgpass works under, whatever the user's own are."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

import jax

_DEFAULTS = {
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
    **dict.fromkeys(["jax_disable_jit", "jax_debug_nans", "jax_debug_infs", "jax_check_tracer_leaks"], False),
    **dict.fromkeys(f"jax_transfer_guard_{way}" for way in ("host_to_device", "device_to_device", "device_to_host")),
}
_in_force, _USUAL = operator.attrgetter(*_DEFAULTS), tuple(_DEFAULTS.values())


@contextmanager
def own_settings() -> Iterator[None]:
    """For this thread, and only inside the block or the decorated call.

    Arithmetic is in float64. Infinities stand for flat priors and NaN for missing data, so JAX must not stop at either.
    """
    with jax.enable_x64(True):
        if _in_force(jax.config) == _USUAL:  # setting them all would slow a short run by a quarter
            yield
            return
        with (
            jax.numpy_dtype_promotion("standard"),
            jax.numpy_rank_promotion("allow"),
            jax.disable_jit(False),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.check_tracer_leaks(False),
            jax.transfer_guard("allow"),
        ):
            yield
