"""The mode of a nonlinear sample, by Gauss-Newton steps that go as far as their linearisation holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.gaussians import solve
from msgpass.rules.gain.reading import Reader, Reading

_MOST_ITERATIONS = 60
# In standard deviations: how far the errors may be from their linearisation, or from the mode. Where beliefs are
# carried through time, later samples mend what is left.
_AT_MODE, _NEAR_MODE = 0.02, 0.15
_SHORTEST, _DAMPING = 1e-12, 1e-9

Proposal = Callable[[Any], tuple[Any, Reading, Any]]  # beliefs -> their step, the reading there, and what else it found


def search(reader: Reader, propose: Proposal, point: Any) -> tuple[Any, Any]:
    """The beliefs at the mode, and what the last proposal found."""
    motions = [reader.rows[error] for error, name in reader.generators.items() if name in reader.roles.dynamic]
    counted = ~np.isin(np.arange(reader.count), np.concatenate([[], *motions]))  # a velocity takes up its own error
    tolerance = _NEAR_MODE if reader.carried and not reader.network.mode.settling else _AT_MODE

    def iterate(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        count, _, point, relaxation, last, _ = loop
        step, reading, found = propose(point)
        expected = counted * (reading.errors.slopes @ step)

        def halve(trial: tuple[Any, Any]) -> tuple[Any, Any]:
            share = trial[0] / 2
            actual = jnp.where(counted, reader.errors(point + share * step, reader.rows) - reading.errors.value, 0.0)
            return share, actual - share * expected

        def is_too_far(trial: tuple[Any, Any]) -> Any:
            share, bend = trial
            return ~(bend @ bend <= share**2 * (expected**2).sum() / 4 + 0.1) & (share > _SHORTEST)

        # Steps that turn back, as they do at a kink, are cut short so that they close in on it.
        relaxation = jnp.where(expected @ last < 0, relaxation / 2, jnp.minimum(1.0, relaxation * 1.5))
        share, bend = jax.lax.while_loop(is_too_far, halve, (2 * relaxation, expected * jnp.nan))
        # Where errors remain, a change of their slopes moves the mode as well, by about 2 · errors · bend / length.
        length, left = jnp.sqrt(expected @ expected), reading.errors.value + expected
        arrived = (share == 1) & (bend @ bend <= tolerance**2) & (2 * jnp.abs(left @ bend) <= tolerance * length)
        arrived |= length <= tolerance / 10
        return count + 1, arrived, point + jnp.where(arrived, 1.0, share) * step, relaxation, expected, found

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(propose, point)[2])
    _, _, point, _, _, found = jax.lax.while_loop(
        lambda loop: (loop[0] < _MOST_ITERATIONS) & ~loop[1],
        iterate,
        (0, False, point, 1.0, jnp.zeros(reader.count), blank),
    )
    return point, found


def descend(reader: Reader) -> Any:
    """With time standing still, the beliefs at which all messages cancel."""

    def propose(point: Any) -> tuple[Any, Reading, Any]:
        reading = reader.read(point)
        errors, raw, gradients = reading.errors, reading.raw, reading.gradients
        curvature = reading.replies @ errors.slopes - raw.slopes - gradients.slopes
        is_held = jnp.diag(curvature) > 0
        messages = is_held * (raw.value + gradients.value - reading.replies @ errors.value)
        damping = jnp.where(is_held, _DAMPING * jnp.diag(curvature), 1.0)
        return solve(is_held[:, None] * curvature + jnp.diag(damping), messages[:, None])[0][:, 0], reading, ()

    return search(reader, propose, reader.beliefs())[0]
