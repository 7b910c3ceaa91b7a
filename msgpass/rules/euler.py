"""One explicit step of the flow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgpass.rules.coordinates import Coordinates
from msgpass.rules.descent import Descent

if TYPE_CHECKING:
    from msgpass.engine.network import Network, RunState


class Euler(Descent):
    """μ ← μ + dt · dμ/dt, from the very messages that stepping shows, so that each step can be checked by hand.

    It diverges where gain · precision · dt exceeds 2. Parameters and log precisions follow their damped flows.
    """

    learning = "flow"

    def __init__(self, gain: float | None = None) -> None:
        super().__init__(gain)

    def move(self, network: Network, state: RunState) -> RunState:
        beliefs = Coordinates.moving(network, state, network.movers)
        rates = beliefs.read(network.rates(state, network.movers))
        return beliefs.write(state, beliefs.read(state.units) + state.tick.interval * rates)

    def __repr__(self) -> str:
        return f"Euler(gain={self.gain:g})"
