"""A soft constraint among the hidden states of one sample."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Builder, Context, Fields, Inbox, Request, checks
from msgpass.core.errors import InputError, listing, unknown_name
from msgpass.units.categorical.algebra import Table
from msgpass.units.categorical.factor import Case, Factor, ports_for
from msgpass.units.categorical.node import refuse_large


class Potential(Factor):
    """A soft constraint: a weight ψ[s, r, ...] for each joint value of some states, at each sample.

    To s it sends ln Σᵣ ψ[s, r] m(r), where m is what the other factors say of r. It reports their "joint" belief.

    Parameters
    ----------
    states : str or sequence of str
        The states, with an axis of the table for each.
    table : array_like, optional
        Weights of 0 or more. By default all are 1, so that it only reports.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind.
    InputError
        Then too, if the table has the wrong shape, a negative weight, or only zeros.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("u", mp.Control(1))
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("r", mp.Categorical(2))
    >>> _ = circuit.add("e_s", mp.Conditional("s", [[1.0], [0.0]], given="u"))
    >>> _ = circuit.add("agree", mp.Potential(["s", "r"], [[3, 1], [1, 3]]))
    >>> mp.run(circuit, {"u": [0]}).mean("r").round(3)
    array([[0.75, 0.25]])
    """

    kind = "potential"
    letter = "ψ"
    identified_by = ["table"]

    def __init__(self, states: str | Sequence[str], table: ArrayLike | None = None) -> None:
        self.request = Request(units=ports_for(belief=states), table=table)

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        refuse_large(int(np.prod(self.sizes, dtype=object)), "Its joint table", "Split it into smaller factors.")
        self.set("table", np.ones(self.sizes) if self.request.table is None else self.request.table)

    def set(self, name: str, value: object) -> None:
        if name != "table":
            raise unknown_name("value", name, ["table"])
        self.table = checks.finite(value, "The table")
        if self.table.shape != self.sizes:
            units = listing(self.request.units.values())
            raise InputError(f"The table has shape {self.table.shape}, but must have shape {self.sizes} for {units}.")
        if (self.table < 0).any() or not self.table.any():
            raise InputError("The table's weights must be 0 or more, and not all 0. Are they logs?")

    def settings(self) -> dict[str, object]:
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
