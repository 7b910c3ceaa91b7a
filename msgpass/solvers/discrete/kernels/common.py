"""What all sweeps share: units are fed data of their own, and tables do not learn on the way."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Context, Fields, Inbox, Sample, checks
from msgpass.core.errors import InputError
from msgpass.core.structure import end_to_end
from msgpass.units.categorical.algebra import shape_of, size_of
from msgpass.units.categorical.node import Place, Variant
from msgpass.units.categorical.tabular import Tabular
from msgpass.units.categorical.transition import PAST, Transition

FUTURE = "future:"  # begins the name of the field for β: the likelihood of the later samples


class Fed(Variant):
    """A unit to which the sweep feeds a row of data at each sample."""

    def columns(self) -> dict[str, int]:
        """The parts of that row, with their widths."""
        return {}

    def take_place(self, place: Place) -> None:
        super().take_place(place)
        self.width = sum(self.columns().values())
        self.required = self.width > 0

    def encode(self, record: object, first: int) -> np.ndarray:
        rows = checks.floats(record, "The data")
        if rows.shape[1:] != (self.width,):
            raise InputError(f"The data have shape {rows.shape}, but need shape (samples, {self.width}).")
        return rows

    def given(self, sample: Sample | None) -> Fields:
        row = jnp.zeros(self.width) if sample is None else sample.now
        return {name: row[place] for name, place in end_to_end(self.columns()).items()}


class InLogs(Variant):
    """Rules out the faster path through probabilities."""

    def is_simple(self) -> bool:
        return False


class FixedTables(Variant, Tabular):
    """Does not add to its Dirichlet counts on the way."""

    def is_simple(self) -> bool:
        return True

    def take_place(self, place: Place) -> None:
        super().take_place(place)
        self.counts = {}


class SweptTransition(Fed, Transition):
    """Is told each sample's number, so that records can be taken end to end and in either order."""

    stored = ("converged", "memory")

    def memories_given(self, stem: str) -> dict[str, int]:
        """The columns for the position and, where `stem` is PAST or FUTURE, for α or β."""
        return {"position": 1} | {stem + port: size_of(scope) for port, scope in self.place.memories.items() if stem}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        given, new = self.given(sample), super().observe(state, sample, inbox, context)
        for port, scope in self.place.memories.items():
            new |= {s + port: given[s + port].reshape(shape_of(scope)) for s in (PAST, FUTURE) if s + port in given}
        return new | {"position": given["position"][0].astype(int)}

    def future(self, port: str, state: Fields) -> jax.Array | None:
        return state.get(FUTURE + port)

    def flat_memories(self, stem: str, context: Context) -> Fields:
        return {stem + port: self.arithmetic(context).ones(scope) for port, scope in self.place.memories.items()}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        if port not in self.linked and FUTURE + port in state:
            return state[FUTURE + port]
        return super().send(port, state, inbox, context)
