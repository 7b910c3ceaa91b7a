import jax.monitoring
import pytest

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: _compilations.append(event) if event.endswith("backend_compile_duration") else None
)


@pytest.fixture
def compilations():
    """A function that counts the programs compiled so far."""
    return lambda: len(_compilations)
