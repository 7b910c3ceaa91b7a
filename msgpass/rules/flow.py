"""The circuit's flow, integrated by local linearisation."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from msgpass.core import checks
from msgpass.core.generalized import MOST_ORDERS
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.engine.wiring import Wiring
from msgpass.rules.descent import Descent
from msgpass.rules.gain.joint import JointGain
from msgpass.rules.gain.joint.topology import moving_states, topology_of, why_not_joint
from msgpass.rules.gain.local import LocalGain
from msgpass.rules.learners.choice import checked_learning, learner_for
from msgpass.rules.vector_field import VectorField
from msgpass.units.continuous.action import Action
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.state import State

_MOST_PRECOMPUTED = 600  # coordinates


class Flow(Descent):
    """The default rule: each belief moves by its gain times the messages that reach it.

    With no gain stated, each state unit takes its own from the model's uncertainty. There is then nothing to tune, and
    no result depends on units of measure. `trace.method` says whether the gains came from one joint covariance or,
    as in a large circuit, from each unit's own.

    With a gain stated here or on any unit, or a time constant on an error unit, the flow dμ~/dt = Dμ~ + gain · messages
    is integrated by Ozaki's local linearisation, over the interval that ends at the new sample:
    Δμ = (e^{JΔt} - I) J⁻¹ dμ/dt. State units with no gain of their own then have a gain of 1.

    Parameters
    ----------
    gain : float, optional
        A rate, in the units of the model.
    lookahead : int
        How many later samples each belief may use. Under the joint gain this is fixed-lag smoothing. Otherwise it
        centres the window that gives the data's derivatives, and with a stated gain the belief at the first sample is
        then the starting guess.
    substeps : int
        How many times each interval is linearised. With no gain stated this is the fewest.
    learning : {"auto", "ideal", "local"}
        The learner of parameters and log precisions. The ideal one integrates the states out, and refuses a circuit
        that is no generative model. The local one learns from the messages at the present beliefs. "auto" is the ideal
        one, unless the circuit is too large for it or has categorical units.

    Raises
    ------
    InputError
        If `gain` is negative or not finite, `lookahead` or `substeps` is not a whole number in its range, or
        `learning` is none of the three names.

    Examples
    --------
    With no gain stated, a random walk is filtered as a Kalman filter would:

    >>> import graphs
    >>> import msgpass as mp
    >>> level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], std=1.0))
    >>> trace = mp.run(graphs.hierarchy([level]), {"y": [1.0, 2.0]}, rule=mp.Flow())
    >>> trace.mean("x0").round(3).tolist()
    [[0.5], [1.4]]
    >>> trace.method
    'Flow(gain from the joint covariance)'
    """

    explanation = (
        "Each belief moves along its own velocity, plus its gain times the signed sum of its messages. The messages "
        "shown are those at the start: they change as the beliefs move, and that flow is integrated over the interval."
    )

    def __init__(
        self, gain: float | None = None, lookahead: int = 0, substeps: int = 1, *, learning: str = "auto"
    ) -> None:
        super().__init__(gain)
        self.learning = checked_learning(learning)
        self.lookahead = checks.whole(lookahead, "lookahead", least=0, most=MOST_ORDERS)
        self.substeps = checks.whole(substeps, "substeps", most=checks.MOST_SUBSTEPS)
        self.propagator: Any = None  # of a linear circuit, over a regular interval

    def suited_to(self, wiring: Wiring) -> Rule:
        is_stated, suited = self._has_stated_gain(wiring), self.copy()
        suited.gain_is_default, suited.weighs_derivatives = not is_stated, is_stated
        rule: Rule = suited
        if not is_stated and moving_states(wiring):
            options, reason = (self.lookahead, self.substeps), why_not_joint(wiring)
            rule = LocalGain(reason, *options) if reason else JointGain(topology_of(wiring), *options)
        rule.learner = learner_for(self, self.learning, wiring)
        return rule

    def start(self, network: Network, state: RunState) -> None:
        field = VectorField(network, state)
        linear = not network.paces and all(unit.linear for unit in network.units.values())
        if linear and field.beliefs.size and field.beliefs.size + field.data.size <= _MOST_PRECOMPUTED:
            self.propagator = field.propagator(network.dt)

    def move(self, network: Network, state: RunState) -> RunState:
        field = VectorField(network, state)
        if not field.beliefs.size:
            return state
        beliefs, data = field.beliefs.read(state.units), field.data.read(state.units)

        def linearised() -> jax.Array:
            step = state.tick.interval / self.substeps

            def substep(k: int, at: jax.Array) -> jax.Array:
                return at + field.change(at, field.path(data, (k - self.substeps) * step), step)

            return substep(0, beliefs) if self.substeps == 1 else jax.lax.fori_loop(0, self.substeps, substep, beliefs)

        def precomputed() -> jax.Array:
            return beliefs + self.propagator @ jnp.concatenate([beliefs, jnp.ones(1), data])

        if self.propagator is None or network.mode.settling:
            moved = linearised()
        elif network.mode.steady:
            moved = precomputed()
        else:
            moved = jax.lax.cond(state.tick.regular, precomputed, linearised)
        if self.lookahead and not network.mode.settling:
            moved = jnp.where(state.tick.sample == 0, beliefs, moved)
        return field.beliefs.write(state, moved)

    def advice(self) -> str:
        if self.gain_is_default:
            return ""
        return (
            "Under Flow, too low a gain lets beliefs outrun their errors: leave every gain out, or raise it. A time "
            "constant counts as a gain."
        )

    def __repr__(self) -> str:
        if self.gain_is_default and (self.lookahead, self.substeps) == (0, 1):
            return "Flow()"
        gain = "" if self.gain_is_default else f"gain={self.gain:g}, "
        return f"Flow({gain}lookahead={self.lookahead}, substeps={self.substeps})"

    def _has_stated_gain(self, wiring: Wiring) -> bool:
        """A time constant is a rate in the model's units too. A subclass moves the beliefs in a way of its own."""
        rates = [unit.gain for unit in wiring.units if isinstance(unit, State | Action)]
        rates += [unit.time_constant for unit in wiring.units if isinstance(unit, Error)]
        return any(rate is not None for rate in rates) or not self.gain_is_default or type(self) is not Flow
