"""Explicit steps of the flow."""

from __future__ import annotations

from collections.abc import Sequence

import jax

from msgpass.core import Array, Fields, checks
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.engine.wiring import Wiring
from msgpass.rules.descent import Descent
from msgpass.rules.learners.local import DampedFlow

_ByUnit = dict[str, Fields]


class Euler(Descent):
    """The explicit Euler method: μ ← μ + dt · dμ/dt, where dμ~/dt = Dμ~ + gain · messages.

    It uses the very messages that stepping shows, so each step can be checked by hand. It diverges where
    gain · precision · dt exceeds 2. Parameters and log precisions follow their damped flows.

    Parameters
    ----------
    gain : float, optional
        A rate, in the units of the model, for every state unit that states none of its own. 1 by default.
    substeps : int
        States take this many shorter steps on each sample, with the messages sent again for each. Parameters then take
        one, from the errors that remain: a predictive-coding network's settling and learning.

    Raises
    ------
    InputError
        If `gain` is negative or not finite, or `substeps` is not a positive whole number.

    Examples
    --------
    Each step closes half of the error:

    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> y, v = circuit.add("y", mp.Observation()), circuit.add("v", mp.Cause([0.0]))
    >>> error = circuit.add("e_y", mp.Error(y, v))
    >>> mp.run(circuit, {"y": [1.0, 1.0, 1.0]}, rule=mp.Euler(gain=0.5)).mean("v").round(3).tolist()
    [[0.5], [0.75], [0.875]]
    """

    def __init__(self, gain: float | None = None, substeps: int = 1) -> None:
        super().__init__(gain)
        self.substeps = checks.whole(substeps, "substeps", most=checks.MOST_SUBSTEPS)

    def suited_to(self, wiring: Wiring) -> Rule:
        suited = self.copy()
        suited.learner = DampedFlow() if any(unit.parameter_like for unit in wiring.units) else None
        if self.substeps > 1:
            suited.explanation += " Those are the first substep's: each later one sends the messages again."
        return suited

    def move(self, network: Network, state: RunState) -> RunState:
        interval, fast = state.tick.interval, network.fast_movers
        if self.substeps == 1:
            return state.with_fields(_stepped(network, state, state, network.movers, interval))

        def substep(_: int, moving: _ByUnit) -> _ByUnit:
            now = state.with_fields(moving)
            return _stepped(network, now, network.replay(now), fast, interval / self.substeps)

        state = state.with_fields(jax.lax.fori_loop(0, self.substeps, substep, _moving(network, state, fast)))
        return state.with_fields(_stepped(network, state, network.replay(state), network.slow_movers, interval))

    def advice(self) -> str:
        return "Under Euler, lower the gain or dt, or use Flow with no gain."

    def __repr__(self) -> str:
        return f"Euler(gain={self.gain:g}" + (f", substeps={self.substeps})" if self.substeps > 1 else ")")


def _stepped(network: Network, state: RunState, sent: RunState, names: Sequence[str], span: Array) -> _ByUnit:
    """The moving fields of some units after `span`, at the rates that the messages in `sent` give."""
    rates = network.rates(sent, names)
    return jax.tree.map(lambda value, rate: value + span * rate, _moving(network, state, names), rates)


def _moving(network: Network, state: RunState, names: Sequence[str]) -> _ByUnit:
    return {name: {field: state.units[name][field] for field in network.units[name].moving} for name in names}
