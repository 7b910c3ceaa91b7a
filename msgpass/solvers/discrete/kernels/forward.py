"""The forward algorithm, keeping α for the way back."""

import jax.numpy as jnp

from msgpass.core import Context, Fields, Inbox
from msgpass.solvers.discrete.kernels.common import FUTURE, FixedTables, SweptTransition


class ForwardTransition(SweptTransition):
    """Loopy propagation goes forward more than once, and is then given the β that the last sweep back found."""

    def columns(self) -> dict[str, int]:
        return self.memories_given(FUTURE if self.place.loopy else "")

    def start(self, context: Context) -> Fields:
        return super().start(context) | (self.flat_memories(FUTURE, context) if self.place.loopy else {})

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        kept = [self.remembered(port, state, inbox, context).ravel() for port in self.place.memories]
        return super().report(state, inbox, context) | ({"memory": jnp.concatenate(kept)} if kept else {})


FORWARD = (ForwardTransition, FixedTables)
