"""A soft constraint among the hidden states of one sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msgpass.core import checks
from msgpass.core.context import Context
from msgpass.core.errors import InputError, listing, unknown_name
from msgpass.core.ports import Inbox
from msgpass.core.unit import Builder, Fields, Request
from msgpass.units.categorical.algebra import Table
from msgpass.units.categorical.factor import Case, Factor, ports_for
from msgpass.units.categorical.node import refuse_large


class Potential(Factor):
    """A weight, 0 or more, for each joint value of some states, at each sample. It reports their "joint" belief.

    With no `table` every weight is 1, so that it only watches.
    """

    kind = "potential"
    letter = "ψ"
    identified_by = ["table"]

    def __init__(self, states: str | Sequence[str], table: Any = None) -> None:
        self.request = Request(units=ports_for(belief=states), table=table)

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        refuse_large(int(np.prod(self.sizes, dtype=object)), "Its joint table", "Split it into smaller factors.")
        self.set("table", np.ones(self.sizes) if self.request.table is None else self.request.table)

    def set(self, name: str, value: Any) -> None:
        if name != "table":
            raise unknown_name("value", name, ["table"])
        self.table = checks.finite(value, "The table")
        if self.table.shape != self.sizes:
            units = listing(self.request.units.values())
            raise InputError(f"The table has shape {self.table.shape}, but must have shape {self.sizes} for {units}.")
        if (self.table < 0).any() or not self.table.any():
            raise InputError("The table's weights must be 0 or more, and not all 0. Are they logs?")

    def settings(self) -> dict[str, Any]:
        return {"table": self.table}

    def is_simple(self) -> bool:
        return False

    def prepare(self, context: Context) -> None:
        self.weights = self.arithmetic(context).of_probability(self.table)

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        return [Case([Table(self.scope(self.place.axes), self.weights)])]

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        joint = self.arithmetic(context).to_probability(self.belief(self.scope(self.place.axes), state, inbox, context))
        return super().report(state, inbox, context) | {"joint": joint[None]}
