"""The ideal observer as a rule of the scheduler."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from msgpass.engine.network import Network, RunState, Wiring
from msgpass.generalized import with_orders
from msgpass.observer.filtering import Memory, Observer, Usual
from msgpass.observer.layout import require_representable
from msgpass.rules.base import Rule
from msgpass.rules.coordinates import Coordinates


class _Carried(NamedTuple):
    filter: Memory
    free_energy: Any


class Kalman(Rule):
    """Gaussian sum-product, with one joint covariance carried through time: the best filter that the model allows.

    It is exact for linear circuits with white noise, and otherwise an iterated extended Kalman filter. It has no gain,
    and its answer does not depend on units of measure. Its free energy is -ln p(this sample | the earlier ones).
    """

    first_fields = ("mean", "std")

    def __init__(self) -> None:
        self.usual: Usual | None = None

    def check(self, wiring: Wiring) -> None:
        require_representable(wiring, "Kalman")

    def start(self, network: Network, state: RunState) -> _Carried:
        observer = Observer(network, state)
        memory = observer.start()
        if not observer.model.has_parameters:
            self.usual = observer.usual_transition(memory.vague)
        return _Carried(memory, jnp.zeros(()))

    def move(self, network: Network, state: RunState) -> RunState:
        if network.mode.settling:  # one pass has already reached the posterior
            return state
        observer = Observer(network, state, self.usual)
        memory, surprise = observer.advance(state.memory.filter, state)
        state = _with_means(observer, memory, state._replace(memory=_Carried(memory, surprise.free_energy())))
        return _move_the_rest(network, state)

    def spread(self, network: Network, state: RunState) -> dict[str, Any]:
        observer, memory = Observer(network, state), state.memory.filter
        beliefs = observer.beliefs(memory.belief, observer.model.given(state, memory.vague))
        unknown = {name: jnp.full_like(state.units[name]["mean"][1:], jnp.inf) for name in beliefs}
        return {
            name: jnp.concatenate([jnp.sqrt(variance)[None], unknown[name]]) for name, (_, variance) in beliefs.items()
        }

    def free_energy(self, state: RunState, summed: Any) -> Any:
        return state.memory.free_energy

    def __repr__(self) -> str:
        return "Kalman()"


def _with_means(observer: Observer, memory: Memory, state: RunState) -> RunState:
    """Each state unit takes its expected value and rate of change."""
    model, z = observer.model, memory.belief.mean
    given = model.given(state, memory.vague)
    spreads = model.spreads_at(z, given)
    values, rates = jax.jvp(
        lambda at, known: model.values_at(at, spreads, given._replace(known=known)),
        (z, given.known),
        (model.rates(z, spreads, given), given.slope),
    )
    means = {
        name: with_orders(jnp.stack([values[name], rates[name]]), unit.orders)
        for name, unit in model.layout.states.items()
    }
    return state._replace(
        units=state.units | {name: state.units[name] | {"mean": mean} for name, mean in means.items()}
    )


def _move_the_rest(network: Network, state: RunState) -> RunState:
    """Error units that have a time constant come to rest, and actions follow the errors that the new beliefs leave."""
    rest = [name for name in network.movers if not (network.units[name].inferred or network.units[name].parameter_like)]
    if not rest:
        return state
    replayed = network.assuming(resting=True).replay(state)
    errors = {name: replayed.units[name]["weighted_error"] for name in rest if network.units[name].role == "factor"}
    actions = Coordinates.moving(network, state, [name for name in rest if name not in errors])
    change = state.tick.interval * actions.read(network.rates(replayed, actions.names))
    state = actions.write(state, actions.read(state.units) + change)
    return state._replace(
        units=state.units | {name: state.units[name] | {"weighted_error": errors[name]} for name in errors}
    )
