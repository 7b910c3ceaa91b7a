"""`lookahead` under the joint gain: a fixed-lag smoother in which each unit looks back along its own later steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.context import Sample, Tick
from msgpass.engine.network import Network, RunState
from msgpass.numerics.gaussians import solve
from msgpass.rules.gain.reading import Reader
from msgpass.rules.gain.sample import Taken
from msgpass.units.continuous.signal import Signal


class Hindsight(NamedTuple):
    later: Any  # ticks and data by unit, for the present sample and each later one
    shift: Any  # of the beliefs, away from those that the next sample starts from
    narrowing: Any  # of their variances

    @classmethod
    def blank(cls, reader: Reader, lookahead: int) -> Hindsight:
        ticks = jax.tree.map(lambda leaf: jnp.stack([leaf] * (1 + lookahead)), reader.state.tick)
        data = {name: jnp.zeros((1 + lookahead, reader.network.units[name].width)) for name in signals(reader.network)}
        return cls((ticks, data), jnp.zeros(reader.size), jnp.zeros(reader.size))


def signals(network: Network) -> list[str]:
    return [name for name, unit in network.units.items() if isinstance(unit, Signal)]


def look_back(reader: Reader, take: Callable[[Network, RunState], tuple[RunState, Taken]]) -> RunState:
    """Take the present sample, then the later ones on a copy. The result has moved by what those revealed."""
    network, carried = reader.network.assuming(steady=False, values_only=False), reader.carried
    hindsight: Hindsight = reader.state.memory.hindsight
    own = np.zeros((carried, carried), bool)
    for name in reader.roles.dynamic:
        own[np.ix_(*[reader.places[name, 0]] * 2)] = True

    def forward(states: tuple[RunState, RunState], given: Any) -> tuple[Any, Any]:
        (present, state), (index, tick, data) = states, given
        state = jax.tree.map(
            lambda now, later: jnp.where(index == 0, now, later), state, _observed(network, state, tick, data)
        )
        state, outcome = take(network, state)
        step = (Reader(network, state, reader.roles).beliefs() - outcome.expected)[:carried]
        before, lagged = own * outcome.before, own * outcome.lagged
        # The Rauch-Tung-Striebel gain, J = Cov(earlier, later) Cov(later)⁻¹, of each unit's own block.
        back = solve(before + jnp.diag(1e-13 * jnp.diag(before) + (jnp.diag(before) == 0)), lagged)[0].T
        gained = before - own * outcome.uncertainty.covariance[:carried, :carried]
        present = jax.tree.map(lambda new, old: jnp.where(index == 0, new, old), state, present)
        return (present, state), (step, back, gained, outcome.following)

    def backward(total: tuple[Any, Any], later: Any) -> tuple[Any, None]:
        is_real, step, back, gained = later
        return (
            jnp.where(is_real, back @ (step + total[0]), 0.0),
            jnp.where(is_real, back @ (gained + total[1]) @ back.T, 0.0),
        ), None

    ticks, data = hindsight.later
    start = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), reader.write(reader.beliefs() - hindsight.shift))
    (state, _), (*found, following) = jax.lax.scan(forward, (start, start), (np.arange(len(ticks.time)), ticks, data))
    later = (jnp.diff(ticks.time) > 0, *(part[1:] for part in found))  # past the record's end, its last row repeats
    (moved, narrowing), _ = jax.lax.scan(backward, (jnp.zeros(carried), jnp.zeros((carried,) * 2)), later, reverse=True)
    hindsight = hindsight._replace(shift=following[0] @ moved, narrowing=jnp.pad(jnp.diag(narrowing), (0, reader.free)))
    reader = Reader(network, state._replace(memory=state.memory._replace(hindsight=hindsight)), reader.roles)
    return reader.write(reader.beliefs() + hindsight.shift)


def _observed(network: Network, state: RunState, tick: Tick, data: dict[str, Any]) -> RunState:
    state, units, count = state._replace(tick=tick), dict(state.units), network.rule.lookahead
    for name, now in data.items():
        fields, inbox, context = network.view(state, name)
        sample = Sample(now, jnp.full((count, len(now)), jnp.nan), tick.interval * np.arange(1, count + 1))
        units[name] = network.units[name].observe(fields, sample, inbox, context)
    return state._replace(units=units)
