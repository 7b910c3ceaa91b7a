"""The factor between hidden states and a categorical outcome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Builder, Context, Edge, Fields, Inbox, Request
from msgpass.core.errors import WiringError, listing
from msgpass.units.categorical.algebra import Axis, CategoricalPort, Scope, Table
from msgpass.units.categorical.factor import Case, ports_for, sent_by
from msgpass.units.categorical.tables import Dirichlet
from msgpass.units.categorical.tabular import Tabular


class Likelihood(Tabular):
    """The table A[o, s] = P(outcome o | state s). It sends ln Aᵀo up, and the prediction As down.

    Parameters
    ----------
    outcome : str
        An `Outcome` or a `SoftOutcome`.
    state : str or sequence of str
        The state. With a list of states and controls, A has an axis for each.
    A : array_like or Dirichlet, shape (outcomes, states, ...)
        Its columns sum to 1. A `Dirichlet` is learned as the samples arrive. A subclass may leave it out, and declare
        `A` as a property of values that it names in `learnable`.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind.
    InputError
        Then too, if a table has the wrong shape, or a column does not sum to 1.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", mp.Outcome(2))
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_o", mp.Likelihood("o", "s", [[0.9, 0.3], [0.1, 0.7]]))
    >>> mp.run(circuit, {"o": [1]}).mean("s").round(3)
    array([[0.125, 0.875]])
    """

    kind = "likelihood"
    table_names = ("A",)
    identified_by = ["A", "outcomes", "is_soft"]
    data_port = "outcome"
    A: np.ndarray

    def __init__(self, outcome: str, state: str | Sequence[str], A: ArrayLike | Dirichlet | None = None) -> None:
        self.request = Request(outcome=outcome, units=ports_for(belief=state), A=A)

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        name = self.request.outcome
        if (sent := sent_by(circuit[name])) is None or not circuit[name].sensory:
            raise WiringError(f"It needs a unit of kind outcome, but {name!r} is of kind {circuit[name].kind}.")
        self.outcomes, self.is_soft = sent.shape[0], sent.carries != "index"
        self.take_tables(A=self.request.A)
        self.inputs = {**self.inputs, "outcome": CategoricalPort((self.outcomes,), sign=+1)}
        self.outputs = {**self.outputs, "outcome": CategoricalPort((self.outcomes,), descends=True)}

    def wire(self, name: str, circuit: Builder) -> None:
        circuit.link(self.request.outcome, name, "outcome")
        super().wire(name, circuit)
        if "prediction" in circuit[self.request.outcome].inputs:
            circuit.connect(name, self.request.outcome, source_port="outcome", target_port="prediction")

    def check(self, edges: Sequence[Edge]) -> None:
        if len(sources := [edge.source for edge in edges if edge.target_port == "outcome"]) > 1:
            raise WiringError(f"It reads the outcomes {listing(sources)}. Give each a likelihood of its own.")

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        meaning = f" (outcomes of {self.request.outcome!r}, states of {listing(self.request.units.values())})"
        return {"A": ((self.outcomes, *self.sizes), meaning)}

    @property
    def outcome_axis(self) -> Axis:
        """A hard outcome has one more value, for a missing sample."""
        return Axis(("outcome",), self.outcomes + (not self.is_soft))

    def ready(self, name: str, table: Array, context: Context) -> jax.Array:
        padded = table if self.is_soft else jnp.concatenate([table, np.ones((1, *self.sizes))])
        return super().ready(name, padded, context)

    def known(self, inbox: Inbox) -> dict[Axis, Any]:
        index = next((index for _, index in inbox.notes("outcome", "index")), self.outcomes)
        return super().known(inbox) | ({} if self.is_soft else {self.outcome_axis: index})

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        scope, table = (self.outcome_axis, *self.scope(self.place.axes)), self.table("A", state, context)
        if self.is_soft:
            return [Case([Table(scope, table), Table(scope[:1], inbox["outcome"])])]
        for edge in inbox.edges("outcome"):
            table = self.weigh(table, edge, context)
        return [Case([Table(scope, table)])]

    def tallied(self, state: Fields, inbox: Inbox, context: Context) -> dict[str, tuple[Scope, Case]]:
        (case,) = self.cases(state, inbox, context)
        seen = next((note for _, note in inbox.notes("outcome", "seen")), bool(inbox.edges("outcome")))
        return {"A": (case.tables[0].scope, case._replace(holds=seen))}

    def predicted(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        arithmetic, scope = self.arithmetic(context), (self.outcome_axis, *self.scope(self.place.axes))
        table = Table(scope, self.table("A", state, context))
        belief = Table(scope[1:], self.belief(scope[1:], state, inbox, context))
        return arithmetic.contract([table, belief], scope[:1])[: self.outcomes]

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        if port == "outcome":
            return {"value": self.predicted(state, inbox, context)}
        message = super().send(port, state, inbox, context)
        for _, offset in inbox.notes("outcome", "offset"):
            message |= {"offset": offset, "lossy": inbox.notes("outcome", "lossy")[0][1] | self.has_tiny_entries}
        return message

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        prediction = self.arithmetic(context).to_probability(self.predicted(state, inbox, context))
        return super().report(state, inbox, context) | {"prediction": prediction}

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        """Outcomes, as their numbers, for the given joint states."""
        running = np.cumsum(self.A, axis=0).reshape(self.outcomes, -1)[:, states]
        return (running > random.random(len(states)) * running[-1]).argmax(axis=0)
