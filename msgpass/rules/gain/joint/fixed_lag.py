"""`lookahead` under the joint gain: a fixed-lag Rauch-Tung-Striebel smoother, within each unit's own block.

The filter runs on through the later samples. Each one's correction c is then carried back: shift ← J (c + shift).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Fields, Sample, Tick
from msgpass.engine.network import Network, RunState
from msgpass.numerics.gaussians import solve
from msgpass.rules.gain.joint.filtering import FilteredSample
from msgpass.rules.gain.joint.state_space import StateSpace, select
from msgpass.units.continuous.signal import Signal

_Pair = tuple[jax.Array, jax.Array]


class Smoothing(NamedTuple):
    """What separates the smoothed beliefs from the filtered ones. Checkpoints store these fields by name."""

    later: tuple[Tick, Fields]  # ticks and data by unit, for the present sample and each later one
    shift: jax.Array  # of the beliefs, away from those that the next sample starts from
    narrowing: jax.Array  # of their variances

    @classmethod
    def blank(cls, space: StateSpace, lookahead: int) -> Smoothing:
        ticks = jax.tree.map(lambda leaf: jnp.stack([leaf] * (1 + lookahead)), space.state.tick)
        network = space.network
        data = {name: jnp.zeros((1 + lookahead, network.units[name].width)) for name in network.of_kind(Signal)}
        return cls((ticks, data), jnp.zeros(space.size), jnp.zeros(space.size))


def smoothed(space: StateSpace, take: Callable[[Network, RunState], tuple[RunState, FilteredSample]]) -> RunState:
    """Take the present sample, then the later ones on a copy. The result has moved by what those revealed."""
    network, carried = space.network.assuming(steady=False, values_only=False), space.carried
    smoothing: Smoothing = space.state.memory.hindsight
    own = np.zeros((carried, carried), bool)
    for name in space.topology.dynamic:
        own[np.ix_(*[space.places[name, 0]] * 2)] = True

    def forward(states: tuple[RunState, RunState], given: tuple[Any, ...]) -> tuple[Any, Any]:
        (present, state), (index, tick, data) = states, given
        state, outcome = take(network, select(index == 0, state, _observed(network, state, tick, data)))
        step = (StateSpace(network, state, space.topology).beliefs() - outcome.expected)[:carried]
        before, lagged = outcome.correction.before * own, outcome.lagged * own
        # The Rauch-Tung-Striebel gain, J = Cov(earlier, later) Cov(later)⁻¹, of each unit's own block.
        back = solve(before + jnp.diag(1e-13 * jnp.diag(before) + (jnp.diag(before) == 0)), lagged)[0].T
        gained = before - own * outcome.correction.uncertainty.covariance[:carried, :carried]
        return (select(index == 0, state, present), state), (step, back, gained, outcome.correction.following)

    def backward(total: _Pair, later: tuple[jax.Array, ...]) -> tuple[_Pair, None]:
        is_real, step, back, gained = later
        shift, narrowing = back @ (step + total[0]), back @ (gained + total[1]) @ back.T
        return (jnp.where(is_real, shift, 0.0), jnp.where(is_real, narrowing, 0.0)), None

    ticks, data = smoothing.later
    start = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), space.write(space.beliefs() - smoothing.shift))
    (state, _), (*found, following) = jax.lax.scan(forward, (start, start), (np.arange(len(ticks.time)), ticks, data))
    later = (jnp.diff(ticks.time) > 0, *(part[1:] for part in found))  # past the record's end, its last row repeats
    (moved, narrowing), _ = jax.lax.scan(backward, (jnp.zeros(carried), jnp.zeros((carried,) * 2)), later, reverse=True)
    smoothing = smoothing._replace(shift=following[0] @ moved, narrowing=jnp.pad(jnp.diag(narrowing), (0, space.free)))
    space = StateSpace(network, state._replace(memory=state.memory._replace(hindsight=smoothing)), space.topology)
    return space.write(space.beliefs() + smoothing.shift)


def _observed(network: Network, state: RunState, tick: Tick, data: dict[str, jax.Array]) -> RunState:
    state, units, count = state._replace(tick=tick), dict(state.units), network.rule.lookahead
    for name, now in data.items():
        fields, inbox, context = network.view(state, name)
        sample = Sample(now, jnp.full((count, len(now)), jnp.nan), tick.interval * np.arange(1, count + 1))
        units[name] = network.units[name].observe(fields, sample, inbox, context)
    return state._replace(units=units)
