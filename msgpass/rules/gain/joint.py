"""`Flow` with gains from one covariance of all the beliefs' errors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.context import Tick
from msgpass.core.generalized import with_orders
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import factorise
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.field import Field
from msgpass.rules.gain.doubt import Bends
from msgpass.rules.gain.hindsight import Hindsight, look_back, signals
from msgpass.rules.gain.prediction import Latents
from msgpass.rules.gain.reading import Reader, part
from msgpass.rules.gain.roles import Roles
from msgpass.rules.gain.sample import Taken, Uncertainty, take
from msgpass.rules.gain.search import descend
from msgpass.rules.gain.start import VAGUE

_SETTLED = 1e-11  # the relative change of a covariance that counts as none
_PROBE = 2.0**100  # beside an input this large, the constant part of an affine map is below rounding


class Carried(NamedTuple):
    noise: Any  # what is expected of each smooth noise
    expected: Any  # the beliefs just before the sample, if any unit answers their errors
    uncertainty: Uncertainty
    bends: Bends
    hindsight: Hindsight | None
    settled: Any  # the uncertainty has stopped changing, so that `shortcut` does a regular sample's work
    shortcut: Any


class JointGain(Rule):
    """Between samples the beliefs follow their own predictions, and at each they answer its errors."""

    values_only = True
    centres_windows = False  # it looks ahead by smoothing

    explanation = (
        "Each belief is first carried to the sample by its predicted motion, and then moves by its gain times the "
        "signed sum of its messages there. The messages shown use the same edges, from the beliefs as they stood."
    )

    def __init__(self, roles: Roles, lookahead: int, substeps: int) -> None:
        self.roles, self.lookahead, self.substeps = roles, lookahead, substeps
        self.can_settle = roles.linear and not lookahead
        # Standard deviations come with every sample, but recording them would slow the shortcut by a third.
        self.first_fields = ("mean",) if self.can_settle else ("mean", "std")

    def start(self, network: Network, state: RunState) -> Carried:
        reader, field = Reader(network, state, self.roles), Field(network, state, self.roles.states)
        latents, is_answered = Latents(reader), any(unit.answers_surprise for unit in network.units.values())
        noise, expected = jnp.zeros(latents.is_smooth.sum()), jnp.zeros(reader.size * is_answered)
        kept = field.beliefs.size + noise.size
        return Carried(
            noise,
            expected,
            Uncertainty.first(reader, latents),
            Bends.first(state, self.roles.smooth_inputs),
            Hindsight.blank(reader, self.lookahead) if self.lookahead else None,
            jnp.array(False),
            jnp.zeros((kept + expected.size, kept + field.data.size + 1) if self.can_settle else 0),
        )

    def look_ahead(self, network: Network, state: RunState, ticks: Tick, data: Mapping[str, Any]) -> RunState:
        later = ticks, {name: data[name] for name in signals(network)}
        return state._replace(memory=state.memory._replace(hindsight=state.memory.hindsight._replace(later=later)))

    def move(self, network: Network, state: RunState) -> RunState:
        if network.mode.settling:
            reader = Reader(network, state, self.roles)
            return reader.write(descend(reader))
        if self.lookahead:
            state = look_back(Reader(network, state, self.roles), self._sample)
        else:
            state = self._linear_sample(network, state) if self.can_settle else self._sample(network, state)[0]
        # What is left are units that no belief hears, such as actions.
        rest = [
            name for name in network.movers if not (name in self.roles.states or network.units[name].parameter_like)
        ]
        for early in (False, True):
            if names := [name for name in rest if network.units[name].answers_surprise == early]:
                heard = Reader(network, state, self.roles).write(state.memory.expected) if early else state
                field = Field(network, heard, names)
                at, data = field.beliefs.read(state.units), field.data.read(state.units)
                state = field.beliefs.write(state, at + field.change(at, [data], state.tick.interval))
        return state

    def may_settle(self, varying: Collection[str]) -> bool:
        return self.can_settle and not any(name in varying for name in self.roles.smooth_inputs)

    def has_settled(self, state: RunState) -> Any:
        return state.memory.settled

    def spread(self, network: Network, state: RunState) -> dict[str, Any]:
        """Infinite for a belief that nothing holds, and for the derivatives that the noise leaves undefined."""
        reader, known = Reader(network, state, self.roles), state.memory.uncertainty
        variances = jnp.diag(known.covariance)
        if self.lookahead:
            variances = jnp.abs(variances - state.memory.hindsight.narrowing)
        is_unknown = known.loose & (variances >= known.widths.variances[: reader.size] / VAGUE)
        std = jnp.where(is_unknown, jnp.inf, jnp.sqrt(variances))
        return {
            name: with_orders(reader.by_unit(std, name), len(state.units[name]["mean"]), jnp.inf)
            for name in self.roles.states
        }

    def deviations(self, network: Network, state: RunState) -> Any:
        reader, beliefs = Reader(network, state, self.roles), Coordinates.inferred(network, state)
        loadings, variances = factorise(state.memory.uncertainty.covariance)
        placed = jax.jacfwd(lambda low: beliefs.read(reader.write(low).units))(reader.beliefs())
        return (placed @ loadings * jnp.sqrt(variances)).T

    def gains(self, network: Network, state: RunState) -> dict[str, Any]:
        places = Reader(network, state, self.roles).places
        return {name: _block(state.memory.uncertainty.gains, places[name, 0])[None] for name in self.roles.states}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[Any, Any]:
        size = state.units[name]["mean"].shape[1]
        if state.memory is None or name not in self.roles.states:  # the rule has yet to start, or does not move it
            return jnp.zeros(size), jnp.zeros((size, size))
        place = Reader(network, state, self.roles).places[name, 0]
        return jnp.zeros(size), _block(state.memory.uncertainty.covariance, place)

    def __repr__(self) -> str:
        return f"Flow(gain from the joint covariance{f', lookahead={self.lookahead}' if self.lookahead else ''})"

    def _sample(self, network: Network, state: RunState, bends: Bends | None = None) -> tuple[RunState, Taken]:
        reader, memory = Reader(network, state, self.roles), state.memory
        bends = bends or memory.bends.after(state, self.roles.smooth_inputs)
        is_smooth = Latents(reader).is_smooth
        smooth = np.eye(len(is_smooth))[is_smooth]
        found = take(reader, memory.noise @ smooth, memory.uncertainty, bends, self.substeps)
        kept = smooth @ found.noise, found.expected[: len(memory.expected)], found.uncertainty, bends
        return found.state._replace(memory=Carried(*kept, *memory[len(kept) :])), found

    def _linear_sample(self, network: Network, state: RunState) -> RunState:
        """Once the covariance has settled, a sample's work is one matrix, whose columns come from the full step."""
        field, memory = Field(network, state, self.roles.states), state.memory
        means, data = field.beliefs, field.data
        inputs = joined([means.read(state.units), memory.noise, data.read(state.units), jnp.ones(1)])
        bends = memory.bends.after(state, self.roles.smooth_inputs)
        regular = state.tick.regular & (state.tick.sample > 0) & ~bends.misses.any()
        cuts = means.size, means.size + len(memory.noise)

        def turn(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            """The first turn takes the sample. Any further one takes one input alone, or in the end none."""
            index, outputs, known, settled, shortcut = loop
            chosen = np.arange(len(inputs)) == index
            beliefs, noise, sample = jnp.split(jnp.where(index < 0, inputs, _PROBE * chosen)[:-1], cuts)
            at = data.write(means.write(state, beliefs), sample)
            after, outcome = self._sample(
                network, at._replace(memory=memory._replace(noise=noise, uncertainty=known)), bends
            )
            found = joined([means.read(after.units), after.memory.noise, after.memory.expected])
            taken = (
                found,
                after.memory.uncertainty,
                regular & _is_same(after.memory.uncertainty, known, len(outcome.before)),
            )
            outputs, known, settled = jax.tree.map(
                lambda new, old: jnp.where(index < 0, new, old), taken, (outputs, known, settled)
            )
            shortcut = jnp.where(chosen, found[:, None] / np.append(np.full(len(inputs) - 1, _PROBE), 1), shortcut)
            return jnp.where(settled, index + 1, len(inputs)), outputs, known, settled, shortcut

        first = jnp.where(memory.settled & regular, len(inputs), -1)
        loop = first, memory.shortcut @ inputs, memory.uncertainty, memory.settled, memory.shortcut
        if not network.mode.settled:
            loop = jax.lax.while_loop(lambda loop: loop[0] < len(inputs), turn, loop)
        _, outputs, uncertainty, settled, shortcut = loop
        beliefs, noise, expected = jnp.split(outputs, cuts)
        return means.write(state, beliefs)._replace(
            memory=Carried(noise, expected, uncertainty, bends, None, settled, shortcut)
        )


def _block(matrix: Any, place: np.ndarray) -> Any:
    return part(part(matrix, place).T, place).T


def _is_same(new: Uncertainty, old: Uncertainty, carried: int) -> Any:
    scale, pivots = jnp.sqrt(jnp.diag(new.covariance)), new.remembered.variances
    same = (jnp.abs(new.covariance - old.covariance) <= _SETTLED * scale * scale[:, None]).all()
    reserve = new.remembered.loadings[:, len(pivots) - carried :]
    return same & ~reserve.any() & (jnp.abs(pivots - old.remembered.variances) <= _SETTLED * pivots).all()
