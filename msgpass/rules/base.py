"""What the scheduler asks of a rule."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from msgpass.errors import InputError
from msgpass.learning.learner import Learner
from msgpass.structure import Structured
from msgpass.unit import Tick

if TYPE_CHECKING:
    from msgpass.engine.network import Network, RunState, Wiring


class Rule(Structured):
    """Moves all continuous beliefs together. Like a unit, it keeps its numbers in NumPy arrays on `self`."""

    first_fields: tuple[str, ...] = ("mean",)  # recorded by every run; the rest is computed when read
    values_only: ClassVar[bool] = False  # the derivatives of errors are no terms of F
    # Where no smoothness is stated, the derivatives of errors count as if it were half a sample, or else not at all.
    weighs_derivatives: bool = True
    centres_windows: ClassVar[bool] = True  # under `lookahead`, the data's derivatives come from later samples too
    gain: Any = np.ones(())
    lookahead: int = 0
    learning: str = "auto"  # or "local"; `suited_to` turns "auto" into a method of `Learner`

    @property
    def takes_populations(self) -> bool:
        """Whether it reads units only through their protocol, so that alike ones may be merged."""
        return False

    def check(self, wiring: Wiring) -> None:
        """Refuse a circuit that this rule cannot run."""

    def advice(self, wiring: Wiring) -> str:
        """How to mend a run that diverges. A rule that has any may be unstable, and its runs are watched for that."""
        return ""

    def suited_to(self, wiring: Wiring) -> Rule:
        """This rule, with whatever it leaves to the circuit decided."""
        self.check(wiring)
        if self.learning != "auto" or not any(unit.parameter_like for unit in wiring.units):
            return self
        from msgpass.learning import ideal  # which builds on the rules

        suited = self.copy()
        suited.learning = "ideal" if ideal.applies_to(wiring) else "local"
        return suited

    def learner(self, network: Network, state: RunState) -> Learner:
        return Learner(network, state, self.learning)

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

    def posterior(self, network: Network, state: RunState, name: str) -> tuple[Any, Any]:
        """The step from one state unit's flattened mean to the minimum of this sample's F, and the covariance there."""
        raise InputError(f"A unit needs the posterior of {name!r}, which {self!r} does not give. Use Flow or Euler.")

    def free_energy(self, state: RunState, summed: Any) -> Any:
        """This sample's free energy, given the sum of the units' terms."""
        return summed
