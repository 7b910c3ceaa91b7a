"""The probabilities of one hidden state, given others of the same sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msgpass.core.context import Context
from msgpass.core.errors import listing
from msgpass.core.ports import Inbox
from msgpass.core.unit import Builder, Fields, Request
from msgpass.units.categorical.algebra import Scope, Table
from msgpass.units.categorical.factor import Case, ports_for
from msgpass.units.categorical.tabular import Tabular


class Conditional(Tabular):
    """P[s, ...] = P(state s | the states and controls in `given`), at each sample anew. With none, it is a prior."""

    kind = "conditional"
    child = "belief"
    table_names = ("P",)
    identified_by = ["P"]
    P: np.ndarray

    def __init__(self, state: str, P: Any = None, *, given: str | Sequence[str] | None = None) -> None:
        self.request = Request(units=ports_for(belief=[state], given=given), P=P)

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        self.take_tables(P=self.request.P)

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {"P": (self.sizes, f" for the values of {listing(self.request.units.values())}")}

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        return [Case([Table(self.scope(self.place.axes), self.table("P", state, context))])]

    def tallied(self, state: Fields, inbox: Inbox, context: Context) -> dict[str, tuple[Scope, Case]]:
        return {"P": (self.scope(self.place.axes), self.cases(state, inbox, context)[0])}
