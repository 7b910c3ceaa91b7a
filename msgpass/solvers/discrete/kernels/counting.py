"""The E step of Baum-Welch: a sweep back that also gathers expected counts."""

import jax
import jax.numpy as jnp

from msgpass.core import Context, Fields, Inbox
from msgpass.solvers.discrete.kernels.backward import BACKWARD
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.node import Variant
from msgpass.units.categorical.tabular import COUNTS, Tabular


class CountingTable(Variant, Tabular):
    @property
    def counted(self) -> tuple[str, ...]:
        return self.table_names

    def is_informed(self, state: Fields, inbox: Inbox, context: Context) -> bool:
        return True

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        # The compiler drops state on which no record or fault depends. This keeps the counts, to be read at the end.
        return jnp.isnan(sum(state[name + COUNTS].ravel()[0] for name in self.counted))


class CountingEmission(Variant, Emission):
    stored = ("converged", "weights", "data")

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        found = {"weights": self.weights(state, inbox, context), "data": self.data(inbox, context)}
        return super().report(state, inbox, context) | found


COUNTING = (CountingTable, CountingEmission, *BACKWARD)
