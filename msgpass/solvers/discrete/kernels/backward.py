"""The backward half of forward-backward.

Every unit follows the rules that it follows going forward. Only a transition differs: it is given the α that it kept,
and passes β from each sample to the one before.
"""

import jax.numpy as jnp

from msgpass.core import Context, Fields, Inbox, Sample
from msgpass.solvers.discrete.kernels.common import FUTURE, FixedTables, SweptTransition
from msgpass.units.categorical.algebra import Table
from msgpass.units.categorical.node import Variant
from msgpass.units.categorical.transition import PAST
from msgpass.xla import MOST_FOR_XLA

_BACK = "back:"  # begins the name of the field for β at the sample before


class Revised(Variant):
    """The forward sweep has already found the evidence, and any fault."""

    def free_energy_terms(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> int:
        return 0


class ReversedTransition(SweptTransition):
    """Takes the samples from last to first."""

    is_transposed = False  # β, counts and choices all read B by rows

    def columns(self) -> dict[str, int]:
        return self.memories_given(PAST)

    def carried_over(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {}


class BackwardTransition(ReversedTransition):
    closes_sample = True

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        # A large B is multiplied by adding up its rows, so it is kept both ways round: to predict, and to send β on.
        self.onward = jnp.swapaxes(self.tables["B"], 0, 1) if self.sizes[0] > MOST_FOR_XLA else None

    def moving_table(self, state: Fields, context: Context, *, predicting: bool) -> Table:
        scope, values = super().moving_table(state, context, predicting=predicting)
        onward = self.onward if predicting else None
        return Table(scope, values) if onward is None else Table((scope[1], scope[0], *scope[2:]), onward)

    def start(self, context: Context) -> Fields:
        return super().start(context) | self.flat_memories(FUTURE, context) | self.flat_memories(_BACK, context)

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        new, one = super().observe(state, sample, inbox, context), self.arithmetic(context).one
        follows = new["position"] == state["position"] - 1  # still within one record
        return new | {FUTURE + port: jnp.where(follows, state[_BACK + port], one) for port in self.place.memories}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        state = super().update(state, inbox, context)
        for port, axes in self.place.memories.items():
            cases = self.cases(state, inbox, context, without=port, predicting=False)
            cases = cases[1:] if self.restart is None else cases  # nothing comes before the first sample
            before = tuple(axis.before for axis in axes)
            back = self.contract(cases, self.around(inbox, context), before, self.known(inbox), context)
            state[_BACK + port] = self.arithmetic(context).normalised(back) if self.place.loopy else back
        return state

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report = {key: value for key, value in super().report(state, inbox, context).items() if key != "prediction"}
        kept = [state[FUTURE + port].ravel() for port in self.place.memories if self.place.loopy]
        return report | ({"memory": jnp.concatenate(kept)} if kept else {})


BACKWARD = (Revised, BackwardTransition, FixedTables)
