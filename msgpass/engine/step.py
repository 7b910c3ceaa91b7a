"""The cheapest call of a small compiled step: one vector in, one vector out, on the caller's own thread."""

import functools
import struct
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.data.rows import aligned_zeros
from msgpass.engine.wiring import Packed
from msgpass.xla import compile_function, own_settings

# (constants, state, the rows as one flat list) -> (state, outcome)
SampleCall = Callable[[Packed, Packed, list[float]], tuple[Packed, np.ndarray]]
_Slots = list[jax.ShapeDtypeStruct]
_Traced = Callable[..., tuple[Packed, jax.Array]]


def compile_step(step: _Traced, constants: _Slots, state: _Slots, rows: np.ndarray) -> Callable[[], SampleCall]:
    """Compile (constants, state, rows) -> (state, vector). The other arguments give the shapes.

    The result makes a `SampleCall` for each caller, since each has a buffer. It works under any JAX settings.
    """
    if jax.default_backend() != "cpu" or len(constants) > 1 or len(state) > 1:  # large arrays are best not copied
        compiled = compile_function(step, constants, state, rows)

        def call(fixed: Packed, before: Packed, window: list[float]) -> tuple[Packed, np.ndarray]:
            with own_settings():
                after, outcome = compiled(fixed, before, np.array(window, float).reshape(rows.shape))
            return after, np.asarray(outcome)

        return lambda: call
    sizes = constants[0].size, state[0].size, rows.size

    def flat(halves: jax.Array) -> jax.Array:
        fixed, before, window = jnp.split(jax.lax.bitcast_convert_type(halves, float), np.cumsum(sizes[:-1]))
        (after,), outcome = step([fixed], [before], window.reshape(rows.shape))
        return jnp.concatenate([after, outcome])

    # Each float travels as two 32-bit halves, which JAX leaves alone whatever its precision setting is.
    halves = np.zeros((sum(sizes), 2), np.uint32)
    return functools.partial(_caller, compile_function(flat, halves, inline=True), *sizes)


def _caller(compiled: Callable[..., jax.Array], constants: int, state: int, rows: int) -> SampleCall:
    """Fills one vector in place, since allocating it would add a third to the cost of the call."""
    vector = aligned_zeros(constants + state + rows)
    halves, carried = vector.view(np.uint32).reshape(-1, 2), vector[constants : constants + state]
    put_rows = functools.partial(struct.Struct(f"{rows}d").pack_into, vector.data, 8 * (constants + state))
    held = None

    def call(fixed: Packed, before: Packed, window: list[float]) -> tuple[Packed, np.ndarray]:
        nonlocal held
        if fixed is not held:
            vector[:constants], held = fixed[0], fixed
        carried[...] = before[0]
        put_rows(*window)
        try:
            result = np.asarray(compiled(halves))
        except Exception:  # JAX's checks for infinities or transfers are on. Always suspending them would be slow
            with own_settings():
                result = np.asarray(compiled(halves))
        return [result[:state]], result[state:]

    return call
