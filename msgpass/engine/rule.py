"""What the scheduler asks of a rule, and what a rule asks of its learner."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from msgpass.core.context import Tick
from msgpass.core.errors import InputError, listing
from msgpass.core.structure import Structured
from msgpass.core.unit import Fields
from msgpass.engine.network import Network, RunState
from msgpass.engine.wiring import Wiring


class Learner(Structured):
    """Moves the parameters and log precisions, after the states have moved. Its memory is `state.learning`."""

    reads_whole_circuit = False  # so alike units cannot be merged, and its standard deviations are costly to find again

    def start(self, network: Network[Rule], state: RunState) -> RunState:
        raise NotImplementedError

    def learn(self, network: Network[Rule], state: RunState) -> RunState:
        raise NotImplementedError


class Rule(Structured):
    """Moves all continuous beliefs together. Like a unit, it keeps its numbers in NumPy arrays on `self`."""

    explanation = ""  # what moves a belief, for a reader who is stepping through the messages
    first_fields: tuple[str, ...] = ("mean",)  # recorded by every run; the rest is computed when read
    takes_populations = False  # it reads units only through their protocol, so that alike ones may be merged
    learner: Learner | None = None
    is_resumed = False  # from a file, whose circuit it accepted and whose learner it has: neither is decided again
    derived = ["learner", "is_resumed", "gain_was_unstated"]
    # Its `RuleTraits`:
    gain: Any = np.ones(())
    lookahead = 0
    values_only = False
    weighs_derivatives = True
    centres_windows = True

    def arguments(self) -> dict[str, object]:
        """Those that make this rule again."""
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
        state = self.equip(network, state)
        state = state._replace(memory=self.start(network, state))
        return self.learner.start(network, state) if self.learner else state

    def advance(self, network: Network[Rule], state: RunState) -> RunState:
        """The schedule's verb `move`."""
        state = network.limit(self.move(network, state))
        return self.learner.learn(network, state) if self.learner and not network.mode.settling else state

    def equip(self, network: Network, state: RunState) -> RunState:
        """Add the fields that this rule keeps in the units' own states."""
        return state

    def start(self, network: Network, state: RunState) -> Any:
        """The rule's first memory. Store on `self` whatever can be computed once."""
        return None

    def look_ahead(self, network: Network, state: RunState, ticks: Tick, data: Mapping[str, Any]) -> RunState:
        """Under `lookahead`, as a sample begins. The ticks and the data have a row for it and each later one."""
        return state

    def move(self, network: Network, state: RunState) -> RunState:
        raise NotImplementedError

    def may_settle(self, varying: Collection[str]) -> bool:
        """Whether its work may stop changing, on regular samples in which only these units have records."""
        return False

    def has_settled(self, state: RunState) -> Any:
        """If so, all samples from now on are taken under `mode.settled`."""
        return False

    def spread(self, network: Network, state: RunState) -> dict[str, Any]:
        """Standard deviations by unit, shaped like the means."""
        return {}

    def deviations(self, network: Network, state: RunState) -> Any:
        """Rows over all beliefs, whose outer products add up to their covariance. None if the rule keeps none."""
        return None

    def gains(self, network: Network, state: RunState) -> dict[str, Any]:
        """The gain in force, by state unit: a matrix over its values, or a diagonal, with a leading axis of 1."""
        return {}

    def details(self, network: Network, state: RunState, reports: dict[str, Fields]) -> dict[str, Fields]:
        """The units' reports, with what only the rule knows."""
        return reports | {name: reports[name] | {"gain": gain} for name, gain in self.gains(network, state).items()}

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[Any, Any]:
        """The step from one state unit's flattened mean to the minimum of this sample's F, and the covariance there."""
        raise InputError(f"A unit needs the posterior of {name!r}, which {self!r} does not give. Use Flow or Euler.")

    def free_energy(self, state: RunState, summed: Any) -> Any:
        """This sample's free energy, given the sum of the units' terms."""
        return summed


class Idle(Rule):
    """Neither moves nor teaches a circuit. Solvers use it to start one, and to send its messages."""

    weighs_derivatives = False

    def suited_to(self, wiring: Wiring) -> Rule:
        return self
