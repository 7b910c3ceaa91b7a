"""Explicit steps of the flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from msgpass.core import checks
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.engine.wiring import Wiring
from msgpass.rules.descent import Descent
from msgpass.rules.learners.local import DampedFlow


class Euler(Descent):
    """μ ← μ + dt · dμ/dt, from the very messages that stepping shows, so that each step can be checked by hand.

    It diverges where gain · precision · dt exceeds 2. Parameters and log precisions follow their damped flows.
    With `substeps=n`, states take n shorter steps on each sample, and parameters then take one, from the errors that
    remain: a predictive-coding network's settling and learning.
    """

    def __init__(self, gain: float | None = None, substeps: int = 1) -> None:
        super().__init__(gain)
        self.substeps = checks.whole(substeps, "substeps", most=checks.MOST_SUBSTEPS)

    def suited_to(self, wiring: Wiring) -> Rule:
        suited = self.copy()
        suited.learner = DampedFlow() if any(unit.parameter_like for unit in wiring.units) else None
        return suited

    def move(self, network: Network, state: RunState) -> RunState:
        interval = state.tick.interval
        if self.substeps == 1:
            return _stepped(network, state, state, network.movers, interval)
        slow = [name for name in network.movers if network.units[name].parameter_like]
        fast = [name for name in network.movers if name not in slow]

        def substep(_: Any, moving: Any) -> Any:
            now = _with(state, moving)
            return _moving(network, _stepped(network, now, network.replay(now), fast, interval / self.substeps), fast)

        state = _with(state, jax.lax.fori_loop(0, self.substeps, substep, _moving(network, state, fast)))
        return _stepped(network, state, network.replay(state), slow, interval)

    def advice(self) -> str:
        return "Under Euler, lower the gain or dt, or use Flow with no gain."

    def __repr__(self) -> str:
        return f"Euler(gain={self.gain:g}" + (f", substeps={self.substeps})" if self.substeps > 1 else ")")


def _stepped(network: Network, state: RunState, heard: RunState, names: Sequence[str], span: Any) -> RunState:
    """Some units of `state` after `span`, at the rates that the messages in `heard` give."""
    rates = network.rates(heard, names)
    moving = _moving(network, state, names)
    return _with(state, jax.tree.map(lambda value, rate: value + span * rate, moving, rates))


def _moving(network: Network, state: RunState, names: Sequence[str]) -> dict[str, Any]:
    return {name: {field: state.units[name][field] for field in network.units[name].moving} for name in names}


def _with(state: RunState, changed: dict[str, Any]) -> RunState:
    return state._replace(units=state.units | {name: state.units[name] | fields for name, fields in changed.items()})
