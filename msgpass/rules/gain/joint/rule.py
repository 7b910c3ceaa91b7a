"""`Flow` with gains from one covariance of all the beliefs' errors."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Tick
from msgpass.core.generalized import with_orders
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import factorise
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.gain.joint.correction import Uncertainty
from msgpass.rules.gain.joint.diffuse import VAGUE
from msgpass.rules.gain.joint.filtering import FilteredSample, filter_sample, stationary_beliefs
from msgpass.rules.gain.joint.fixed_lag import Smoothing, smoothed
from msgpass.rules.gain.joint.inflation import InputBends
from msgpass.rules.gain.joint.state_space import StateSpace, part, select
from msgpass.rules.gain.joint.topology import Topology
from msgpass.rules.vector_field import VectorField
from msgpass.units.continuous.signal import Signal

_SETTLED = 1e-11  # the relative change of a covariance that counts as none
_PROBE = 2.0**100  # beside an input this large, the constant part of an affine map is below rounding


class JointMemory(NamedTuple):
    """What the rule keeps from sample to sample. Checkpoints store these fields by name."""

    noise: jax.Array  # what is expected of each smooth noise
    expected: jax.Array  # the beliefs just before the sample, if any unit answers their errors
    uncertainty: Uncertainty
    bends: InputBends
    hindsight: Smoothing | None
    settled: jax.Array  # the covariance has reached its steady state
    shortcut: jax.Array  # the steady-state filter: from (beliefs, noise, data, 1) to (beliefs, noise, expected)


class JointGain(Rule):
    """Between samples the beliefs follow their own predictions, and at each they are corrected by its errors."""

    values_only = True
    centres_windows = False  # it looks ahead by smoothing

    explanation = (
        "Each belief is first carried to the sample by its predicted motion, and then moves by its gain times the "
        "signed sum of its messages there. The messages shown use the same edges, from the beliefs as they stood."
    )

    def __init__(self, topology: Topology, lookahead: int, substeps: int) -> None:
        self.topology, self.lookahead, self.substeps = topology, lookahead, substeps
        self.can_settle = topology.linear and not lookahead
        # Standard deviations come with every sample, but recording them would slow the shortcut by a third.
        self.first_fields = ("mean",) if self.can_settle else ("mean", "std")
        if lookahead:
            self.explanation += " The later samples then smooth it."

    def start(self, network: Network, state: RunState) -> JointMemory:
        space, field = StateSpace(network, state, self.topology), VectorField(network, state, self.topology.states)
        is_answered = any(unit.answers_surprise for unit in network.units.values())
        noise, expected = jnp.zeros(space.latents.is_smooth.sum()), jnp.zeros(space.size * is_answered)
        kept = field.beliefs.size + noise.size
        shortcut = jnp.zeros((kept + expected.size, kept + field.data.size + 1) if self.can_settle else 0)
        bends = InputBends.first(state, self.topology.smooth_inputs)
        smoothing = Smoothing.blank(space, self.lookahead) if self.lookahead else None
        return JointMemory(noise, expected, Uncertainty.first(space), bends, smoothing, jnp.array(False), shortcut)

    def look_ahead(self, network: Network, state: RunState, ticks: Tick, data: Mapping[str, jax.Array]) -> RunState:
        later = ticks, {name: data[name] for name in network.of_kind(Signal)}
        return state._replace(memory=state.memory._replace(hindsight=state.memory.hindsight._replace(later=later)))

    def move(self, network: Network, state: RunState) -> RunState:
        if network.mode.settling:
            space = StateSpace(network, state, self.topology)
            return space.write(stationary_beliefs(space))
        if self.lookahead:
            state = smoothed(StateSpace(network, state, self.topology), self._sample)
        else:
            state = self._linear_sample(network, state) if self.can_settle else self._sample(network, state)[0]
        rest = [name for name in network.fast_movers if name not in self.topology.states]  # such as actions
        # A unit that `answers_surprise` moves by the errors as they were before the correction.
        for early in (False, True):
            if names := [name for name in rest if network.units[name].answers_surprise == early]:
                basis = StateSpace(network, state, self.topology).write(state.memory.expected) if early else state
                field = VectorField(network, basis, names)
                at, data = field.beliefs.read(state.units), field.data.read(state.units)
                state = field.beliefs.write(state, at + field.change(at, [data], state.tick.interval))
        return state

    def may_settle(self, varying: Collection[str]) -> bool:
        return self.can_settle and not any(name in varying for name in self.topology.smooth_inputs)

    def has_settled(self, state: RunState) -> jax.Array:
        return state.memory.settled

    def spread(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        """Infinite for a belief that nothing holds, and for the derivatives that the noise leaves undefined."""
        space, known = StateSpace(network, state, self.topology), state.memory.uncertainty
        variances = jnp.diag(known.covariance)
        if self.lookahead:
            variances = jnp.abs(variances - state.memory.hindsight.narrowing)
        is_unknown = known.loose & (variances >= known.widths.variances[: space.size] / VAGUE)
        std = jnp.where(is_unknown, jnp.inf, jnp.sqrt(variances))
        orders = {name: len(state.units[name]["mean"]) for name in self.topology.states}
        return {name: with_orders(space.by_unit(std, name), count, jnp.inf) for name, count in orders.items()}

    def deviations(self, network: Network, state: RunState) -> jax.Array:
        space, beliefs = StateSpace(network, state, self.topology), Coordinates.inferred(network, state)
        loadings, variances = factorise(state.memory.uncertainty.covariance)
        placed = jax.jacfwd(lambda low: beliefs.read(space.write(low).units))(space.beliefs())
        return (placed @ loadings * jnp.sqrt(variances)).T

    def gains(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        places = StateSpace(network, state, self.topology).places
        return {name: _block(state.memory.uncertainty.gains, places[name, 0])[None] for name in self.topology.states}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[jax.Array, jax.Array]:
        size = state.units[name]["mean"].shape[1]
        if state.memory is None or name not in self.topology.states:  # the rule has yet to start, or does not move it
            return jnp.zeros(size), jnp.zeros((size, size))
        place = StateSpace(network, state, self.topology).places[name, 0]
        return jnp.zeros(size), _block(state.memory.uncertainty.covariance, place)

    def __repr__(self) -> str:
        return f"Flow(gain from the joint covariance{f', lookahead={self.lookahead}' if self.lookahead else ''})"

    def _sample(
        self, network: Network, state: RunState, bends: InputBends | None = None
    ) -> tuple[RunState, FilteredSample]:
        space, memory = StateSpace(network, state, self.topology), state.memory
        bends = bends or memory.bends.after(state, self.topology.smooth_inputs)
        smooth = np.eye(space.latents.size)[space.latents.is_smooth]
        found = filter_sample(space, memory.noise @ smooth, memory.uncertainty, bends, self.substeps)
        noise = smooth @ jnp.where(space.latents.is_smooth, found.correction.noise, 0.0)
        kept = noise, found.expected[: len(memory.expected)], found.correction.uncertainty, bends
        return found.state._replace(memory=JointMemory(*kept, *memory[len(kept) :])), found

    def _linear_sample(self, network: Network, state: RunState) -> RunState:
        """Once the covariance has settled, a sample's work is one matrix, whose columns come from the full step."""
        field, memory = VectorField(network, state, self.topology.states), state.memory
        means, data = field.beliefs, field.data
        inputs = joined([means.read(state.units), memory.noise, data.read(state.units), jnp.ones(1)])
        bends = memory.bends.after(state, self.topology.smooth_inputs)
        regular = state.tick.regular & (state.tick.sample > 0) & ~bends.misses.any()
        cuts = means.size, means.size + len(memory.noise)

        def turn(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            """Turn -1 takes the sample. If that settles, turn i finds column i of the matrix, from input i alone."""
            index, outputs, known, settled, shortcut = loop
            chosen = np.arange(len(inputs)) == index
            beliefs, noise, sample = jnp.split(jnp.where(index < 0, inputs, _PROBE * chosen)[:-1], cuts)
            at = data.write(means.write(state, beliefs), sample)
            at = at._replace(memory=memory._replace(noise=noise, uncertainty=known))
            after, outcome = self._sample(network, at, bends)
            found = joined([means.read(after.units), after.memory.noise, after.memory.expected])
            is_steady = regular & _is_same(after.memory.uncertainty, known, len(outcome.lagged))
            taken = found, after.memory.uncertainty, is_steady
            outputs, known, settled = select(index < 0, taken, (outputs, known, settled))
            shortcut = jnp.where(chosen, found[:, None] / np.append(np.full(len(inputs) - 1, _PROBE), 1), shortcut)
            return jnp.where(settled, index + 1, len(inputs)), outputs, known, settled, shortcut

        first = jnp.where(memory.settled & regular, len(inputs), -1)
        loop = first, memory.shortcut @ inputs, memory.uncertainty, memory.settled, memory.shortcut
        if not network.mode.settled:
            loop = jax.lax.while_loop(lambda loop: loop[0] < len(inputs), turn, loop)
        _, outputs, uncertainty, settled, shortcut = loop
        beliefs, noise, expected = jnp.split(outputs, cuts)
        memory = JointMemory(noise, expected, uncertainty, bends, None, settled, shortcut)
        return means.write(state, beliefs)._replace(memory=memory)


def _block(matrix: jax.Array, place: np.ndarray) -> jax.Array:
    return part(part(matrix, place).T, place).T


def _is_same(new: Uncertainty, old: Uncertainty, carried: int) -> jax.Array:
    scale, pivots = jnp.sqrt(jnp.diag(new.covariance)), new.remembered.variances
    same = (jnp.abs(new.covariance - old.covariance) <= _SETTLED * scale * scale[:, None]).all()
    reserve = new.remembered.loadings[:, len(pivots) - carried :]
    return same & ~reserve.any() & (jnp.abs(pivots - old.remembered.variances) <= _SETTLED * pivots).all()
