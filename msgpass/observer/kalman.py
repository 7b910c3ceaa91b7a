"""The ideal observer as a rule of the scheduler."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from msgpass.engine.network import Network, RunState, Wiring
from msgpass.generalized import with_orders
from msgpass.observer.filtering import Observer, Usual
from msgpass.observer.layout import require_representable
from msgpass.observer.mixture import Mixture
from msgpass.observer.model import Model
from msgpass.rules.base import Rule
from msgpass.rules.coordinates import Coordinates
from msgpass.units.parameter import Parameter


class Kalman(Rule):
    """Gaussian sum-product, with one joint covariance carried through time: the best filter that the model allows.

    It is exact for linear circuits with white noise, and otherwise an iterated extended Kalman filter. It has no gain,
    and its answer does not depend on units of measure. Its free energy is -ln p(this sample | the earlier ones).
    """

    first_fields = ("mean", "std")
    weighs_derivatives = False

    def __init__(self) -> None:
        self.usual: Usual | None = None
        self.values_stay = False  # nothing is learned, so a transition can be stored

    def check(self, wiring: Wiring) -> None:
        require_representable(wiring, "Kalman")

    def suited_to(self, wiring: Wiring) -> Rule:
        suited: Any = super().suited_to(wiring).copy()
        suited.values_stay = all(unit.frozen for unit in wiring.units if isinstance(unit, Parameter))
        return suited

    def start(self, network: Network, state: RunState) -> Mixture:
        observer = Observer(network, state)
        mixture = Mixture.first(observer, state)
        if self.values_stay:
            self.usual = observer.usual_transition(mixture.member(0).vague)
        return mixture

    def move(self, network: Network, state: RunState) -> RunState:
        if network.mode.settling:  # one pass has already reached the posterior
            return state
        observer = Observer(network, state, self.usual)
        mixture = state.memory.advance(observer, state)
        means = observer.model.by_state(jnp.stack([mixture.summary.means, mixture.summary.rates]))
        units = {
            name: state.units[name] | {"mean": with_orders(mean, len(state.units[name]["mean"]))}
            for name, mean in means.items()
        }
        return _move_the_rest(network, state._replace(units=state.units | units, memory=mixture))

    def spread(self, network: Network, state: RunState) -> dict[str, Any]:
        """It keeps no account of the uncertainty of derivatives."""
        stds = Model(network).by_state(jnp.sqrt(state.memory.summary.variances)[None])
        return {name: with_orders(std, len(state.units[name]["mean"]), jnp.inf) for name, std in stds.items()}

    def free_energy(self, state: RunState, summed: Any) -> Any:
        return state.memory.summary.free_energy

    def __repr__(self) -> str:
        return "Kalman()"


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
