"""The probabilities of one hidden state, given others of the same sample."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Builder, Context, Fields, Inbox, Request
from msgpass.core.errors import listing
from msgpass.units.categorical.algebra import Scope, Table
from msgpass.units.categorical.factor import Case, ports_for
from msgpass.units.categorical.tables import Dirichlet
from msgpass.units.categorical.tabular import Tabular


class Conditional(Tabular):
    """The table P[s, r, ...] = P(state s | the states and controls in `given`), at each sample anew.

    With one parent r, it sends ln Pr down to s, and ln Pᵀs up to r, each from what that state's other factors say.
    With none, it is a prior.

    Parameters
    ----------
    state : str
        The state whose probabilities it gives.
    P : array_like or Dirichlet, shape (states, ...)
        Its columns sum to 1. A `Dirichlet` is learned as the samples arrive.
    given : str or sequence of str, optional
        The parents, with an axis of P for each.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind,
        or the state already has a prior, or would depend on itself.
    InputError
        Then too, if a table has the wrong shape, or a column does not sum to 1.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("season", mp.Control(["winter", "summer"]))
    >>> _ = circuit.add("s", mp.Categorical(["rain", "sun"]))
    >>> _ = circuit.add("e_s", mp.Conditional("s", [[0.7, 0.2], [0.3, 0.8]], given="season"))
    >>> mp.run(circuit, {"season": ["summer"]}).mean("s").round(3)
    array([[0.2, 0.8]])
    """

    kind = "conditional"
    child = "belief"
    table_names = ("P",)
    identified_by = ["P"]
    P: np.ndarray

    def __init__(
        self, state: str, P: ArrayLike | Dirichlet | None = None, *, given: str | Sequence[str] | None = None
    ) -> None:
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
