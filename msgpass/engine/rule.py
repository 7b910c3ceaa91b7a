"""What the scheduler asks of a rule, and what a rule asks of its learner."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from msgpass.core import Fields, Structured, Tick
from msgpass.core.errors import InputError, listing
from msgpass.engine.network import Network, RunState
from msgpass.engine.wiring import Wiring


class Learner(Structured):
    """Moves the parameters and log precisions, after the states have moved. Its memory is `state.learning`."""

    reads_whole_circuit = False  # units then cannot run as populations, and `std` is recorded on the first run

    def start(self, network: Network[Rule], state: RunState) -> RunState:
        raise NotImplementedError

    def learn(self, network: Network[Rule], state: RunState) -> RunState:
        raise NotImplementedError


class Rule(Structured):
    """The base class of rules, which say how the summed messages move the continuous beliefs over one sample.

    A subclass defines `move`, which JAX traces. Like a unit, it keeps its numbers in NumPy arrays on `self`, so that
    they can change without compiling again. It has no learner, and so refuses a circuit with parameters that are not
    frozen, unless its `suited_to` gives it one.

    Attributes
    ----------
    explanation : str
        What moves a belief, for a reader who is stepping through the messages.

    See Also
    --------
    Flow, Euler, Kalman

    Examples
    --------
    A rule that moves each belief by a tenth of its rate of change:

    >>> import msgpass as mp
    >>> class Nudge(mp.Rule):
    ...     def move(self, network, state):
    ...         rates = network.rates(state, network.movers)
    ...         means = {name: {"mean": state.units[name]["mean"] + rates[name]["mean"] / 10} for name in rates}
    ...         return state.with_fields(means)
    >>> circuit = mp.Circuit(orders=1)
    >>> y, v = circuit.add("y", mp.Observation()), circuit.add("v", mp.Cause([0.0]))
    >>> error = circuit.add("e_y", mp.Error(y, v))
    >>> mp.run(circuit, {"y": [1.0, 1.0]}, rule=Nudge()).mean("v").round(3).tolist()
    [[0.1], [0.19]]
    """

    explanation = ""
    first_fields: tuple[str, ...] = ("mean",)  # recorded by every run; the rest is computed when read
    takes_populations = False  # it reads units only through their protocol, so that alike ones may be merged
    learner: Learner | None = None
    is_resumed = False  # loaded from a checkpoint, so it keeps the saved learner and does not check the circuit again
    derived = ["learner", "is_resumed", "gain_was_unstated"]
    # Its `RuleTraits`:
    gain: Any = np.ones(())
    lookahead = 0
    values_only = False
    weighs_derivatives = True
    centres_windows = True

    def arguments(self) -> dict[str, object]:
        """The arguments of its class that make this rule again."""
        given = {name: getattr(self, name, None) for name in inspect.signature(type(self)).parameters}
        return {name: value.item() if isinstance(value, np.ndarray) else value for name, value in given.items()}

    def suited_to(self, wiring: Wiring) -> Rule:
        """This rule, with whatever it leaves to the circuit decided. It refuses a circuit that it cannot run."""
        if wiring.learned and self.learner is None:
            raise InputError(f"{type(self).__name__} has no learner for {listing(wiring.learned)}. Freeze them.")
        return self

    def advice(self) -> str:
        """How to mend a run that diverges. A rule that has any may be unstable, and its runs are watched for that."""
        return ""

    def begin(self, network: Network[Rule], state: RunState) -> RunState:
        """Start the rule and its learner, before the first sample."""
        state = state._replace(memory=self.start(network, state))
        return self.learner.start(network, state) if self.learner and network.slow_movers else state

    def advance(self, network: Network[Rule], state: RunState) -> RunState:
        """The schedule's verb `move`."""
        state = network.limit(self.move(network, state))
        learner = self.learner if network.slow_movers and not network.mode.settling else None
        return learner.learn(network, state) if learner else state

    def start(self, network: Network, state: RunState) -> object:
        """The rule's first memory. Store on `self` whatever can be computed once."""
        return None

    def look_ahead(self, network: Network, state: RunState, ticks: Tick, data: Mapping[str, jax.Array]) -> RunState:
        """Under `lookahead`, as a sample begins. The ticks and the data have a row for it and each later one."""
        return state

    def move(self, network: Network, state: RunState) -> RunState:
        """The state after `network.movers` have moved over the interval that ends at this sample."""
        raise NotImplementedError

    def may_settle(self, varying: Collection[str]) -> bool:
        """Whether its gain may reach a steady state, on regular samples in which only these units have records."""
        return False

    def has_settled(self, state: RunState) -> jax.Array | bool:
        """If so, all samples from now on are taken under `mode.settled`."""
        return False

    def spread(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        """Standard deviations by unit, shaped like the means."""
        return {}

    def deviations(self, network: Network, state: RunState) -> jax.Array | None:
        """Rows over all beliefs, whose outer products add up to their covariance. None if the rule keeps none."""
        return None

    def gains(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        """The gain in force, by state unit: a matrix over its values, or a diagonal, with a leading axis of 1."""
        return {}

    def details(self, network: Network, state: RunState, reports: dict[str, Fields]) -> dict[str, Fields]:
        """The units' reports, with what only the rule knows."""
        return reports | {name: reports[name] | {"gain": gain} for name, gain in self.gains(network, state).items()}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[jax.Array, jax.Array]:
        """The step from one state unit's flattened mean to the minimum of this sample's F, and the covariance there."""
        raise InputError(f"A unit needs the posterior of {name!r}, which {self!r} does not give. Use Flow or Euler.")

    def free_energy(self, state: RunState, summed: jax.Array) -> jax.Array:
        """This sample's free energy, given the sum of the units' terms."""
        return summed


class Idle(Rule):
    """Moves nothing and learns nothing. Solvers use it to start a circuit, and to send its messages."""

    weighs_derivatives = False

    def suited_to(self, wiring: Wiring) -> Rule:
        return self
