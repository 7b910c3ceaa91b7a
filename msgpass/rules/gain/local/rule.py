"""`Flow` with gains from each unit's own covariance, at a cost that is linear in the edges."""

import functools
from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp

from msgpass.core import Fields, Unit
from msgpass.core.generalized import with_orders
from msgpass.core.ports import FEEDBACK_PORT
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.numerics.gaussians import factorise
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.descent import MOST_JOINT_VALUES, Descent, laplace_std
from msgpass.rules.gain.local.curvature import curvatures, diagonal_of, in_blocks, through
from msgpass.rules.gain.local.riccati import unit_gain
from msgpass.rules.vector_field import VectorField
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.state import State

_BEND, _OF_CHANGE = 0.3, 0.1  # how far an error may leave its linearisation: in standard deviations, and as a share
_SHORTEST = 2.0**-12  # of an interval


class LocalGain(Rule):
    """The flow itself, in which each unit's gain is a matrix over its value and its velocity."""

    values_only = True
    posterior = Descent.posterior

    takes_populations = True
    explanation = (
        "Each belief moves along its own velocity, plus its gain times the signed sum of its messages. The gain comes "
        "from its own variance. The messages shown are those at the start: the flow is integrated over the interval."
    )

    def __init__(self, reason: str, lookahead: int, substeps: int) -> None:
        self.reason, self.lookahead, self.substeps = reason, lookahead, substeps

    def advice(self) -> str:
        return f"Each unit found its gain alone, as {self.reason}. Run a part that has the joint gain, or state a gain."

    def begin(self, network: Network, state: RunState) -> RunState:
        return super().begin(network, _with_gains(network, state, starting=True))

    def move(self, network: Network, state: RunState) -> RunState:
        interval = jnp.where(state.tick.sample > 0, state.tick.interval, network.dt)
        if not network.mode.settling:
            state = _with_gains(network, state._replace(tick=state.tick._replace(interval=interval)))
        field = VectorField(network, state)
        beliefs, data = field.beliefs.read(state.units), field.data.read(state.units)
        if all(unit.linear for unit in network.units.values() if unit.role == "factor") and self.substeps == 1:
            return field.beliefs.write(state, beliefs + field.change(beliefs, field.path(data, -interval), interval))

        def attempt(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            """One adaptive step, which is kept if the errors at its end are near their linearisation."""
            done, share, at = loop
            share = jnp.minimum(share, 1 - done)
            path = field.path(data, (done - 1) * interval)
            change = field.change(at, path, share * interval)

            def errors(point: jax.Array) -> jax.Array:
                return network.whitened_errors(field.beliefs.write(state, point))

            before, expected = jax.jvp(errors, (at,), (change,))
            allowed = _BEND + _OF_CHANGE * jnp.abs(expected)
            held = (jnp.abs(errors(at + change) - before - expected) <= allowed).all() | (share <= _SHORTEST)
            later = jnp.where(held, jnp.minimum(2 * share, 1 / self.substeps), share / 4)
            return done + held * share, later, jnp.where(held, at + change, at)

        moved = jax.lax.while_loop(lambda loop: loop[0] < 1 - 1e-12, attempt, (0.0, 1 / self.substeps, beliefs))[2]
        return field.beliefs.write(state, moved)

    def spread(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        is_static = not any("riccati" in fields for fields in state.units.values())
        if is_static and Coordinates.inferred(network, state).size <= MOST_JOINT_VALUES:
            return laplace_std(network, state)  # exact, as nothing is carried from sample to sample

        def std(_: Unit, fields: Fields) -> jax.Array:
            variances = diagonal_of(fields["covariance"])
            known = jnp.where(variances > 0, jnp.sqrt(variances), jnp.inf)
            return with_orders(known[None], len(fields["mean"]), jnp.inf)

        return {name: network.units[name].each(std, state.units[name]) for name in network.of_kind(State)}

    def deviations(self, network: Network, state: RunState) -> jax.Array:
        """One random draw of each unit's own error."""

        def drawn(_: Unit, given: tuple[Fields, jax.Array]) -> jax.Array:
            fields, signs = given

            def times(covariance: jax.Array, order: int) -> jax.Array:
                loadings, variances = jax.vmap(factorise)(covariance)
                return (loadings * (jnp.sqrt(variances) * in_blocks(signs[order]))[:, None]).sum(axis=2)

            value = times(fields["covariance"], 0)
            if "slopes" not in fields:
                return with_orders(value.reshape(1, -1), len(signs))
            velocity = (fields["slopes"] * value[:, None]).sum(axis=2) + times(fields["unheard"], 1)
            return with_orders(jnp.stack([value.ravel(), velocity.ravel()]), len(signs))

        beliefs = Coordinates.inferred(network, state)
        signs = beliefs.split(jax.random.rademacher(jax.random.key(state.tick.sample), (beliefs.size,), float))
        draws: dict[str, Fields] = {name: {"mean": 0.0} for name in beliefs.names}
        for name in network.of_kind(State):
            draws[name]["mean"] = network.units[name].each(drawn, (state.units[name], signs[name]["mean"]))
        return beliefs.read(draws)[None]

    def gains(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        def of_value(_: Unit, fields: Fields) -> jax.Array:
            width = fields["covariance"].shape[-1]
            blocks = fields["gain"][:, :width, :width]
            return blocks if len(blocks) == 1 else diagonal_of(blocks)[None]

        return {name: network.units[name].each(of_value, state.units[name]) for name in network.of_kind(State)}

    def __repr__(self) -> str:
        return f"Flow(gain from each unit's own covariance, as {self.reason})"


def _with_gains(network: Network, state: RunState, *, starting: bool = False) -> RunState:
    """One round of Gaussian belief propagation, of variances alone: from the state units to the errors, and back."""
    states, errors = network.of_kind(State), network.of_kind(Error)
    messages = list(state.messages)
    for index in () if starting else network.routes.sent_by(states, to=errors):
        fields = state.units[network.edges[index].source]
        messages[index] = messages[index] | {"above": fields["above"], "below": fields["below"]}
    told = state._replace(messages=messages)
    notes = {}
    for name in errors:
        tell = functools.partial(curvatures, network.paces[name].every if name in network.paces else None)
        notes[name] = network.units[name].apply(tell, *network.view(told, name))
    received: dict[str, Fields] = defaultdict(dict)
    for edge in (network.edges[index] for index in network.routes.sent_by(errors, to=states)):
        for note, blocks in notes[edge.source].get(edge.source_port, {}).items():
            if edge.target_port == FEEDBACK_PORT:
                arrived = network.units[edge.target].arriving(through, edge.weight, blocks)
                received[edge.target][note] = received[edge.target].get(note, 0.0) + arrived
    update = functools.partial(unit_gain, state.tick.interval, network.dt, starting)
    gains = {name: network.units[name].each(update, (state.units[name], received[name])) for name in states}
    return state.with_fields(gains)
