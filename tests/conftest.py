"""Nearly all of the tests' time goes on tracing and compiling, and these settings cut both."""

import gc
import os
from pathlib import Path

import pytest

# JAX's own cache of compiled programs, which it keys by their whole text. Subprocesses inherit it.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parent.parent / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # recording where each operation was written is slow
# Tracing makes millions of small objects, and each collection would visit all that earlier tests left in caches.
gc.set_threshold(200_000, 20, 100)

_compilations = []


def pytest_configure():
    import jax.monitoring  # JAX reads the environment when it is imported

    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: _compilations.append(event) if event.endswith("backend_compile_duration") else None
    )


@pytest.fixture
def compilations():
    """A function that counts the programs compiled so far, or fetched from the cache."""
    return lambda: len(_compilations)
