"""The factors of a hidden Markov model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.categorical.algebra import STRAINED, CategoricalPort, algebra_of
from msgpass.categorical.outcome import Outcome
from msgpass.categorical.state import Categorical
from msgpass.categorical.tables import probability_table
from msgpass.errors import WiringError, unknown_name
from msgpass.ports import Inbox
from msgpass.unit import Context, Fields, Request, Sample, Unit

if TYPE_CHECKING:
    from msgpass.circuit import Circuit


def _size_of(circuit: Circuit, name: str, expected: type[Categorical | Outcome]) -> int:
    unit = circuit[name]
    if not isinstance(unit, expected):
        raise WiringError(f"It needs a unit of kind {expected.kind}, but {name!r} is of kind {unit.kind}.")
    return unit.size


def _expectation(probabilities: Any, logs: Any) -> Any:
    return jnp.where(probabilities > 0, probabilities * logs, 0.0).sum()


class _Factor(Unit):
    role = "factor"
    has_shortcut = True
    size: int
    strained: Any  # a table holds a probability too small to multiply safely

    def belief(self, inbox: Inbox, context: Context) -> Any:
        """The state's belief. A weighted or cut edge leaves it unnormalised; only logs take those on."""
        algebra, belief = algebra_of(context), inbox["belief"]
        if context.mode.careful or len(inbox.edges("belief")) != 1:
            return algebra.divide(belief, algebra.total(belief))
        return belief

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        weighted = [algebra_of(context).is_weighted(edge.weight) for port in self.inputs for edge in inbox.edges(port)]
        return (sum(weighted, jnp.asarray(self.strained, int)) > 0) * STRAINED


class Likelihood(_Factor):
    """A[o, s] = P(outcome o | state s). Sends ln Aᵀo up, and the prediction As down."""

    kind = "likelihood"

    def __init__(self, outcome: str, state: str, A: Any) -> None:
        self.request = Request(outcome=outcome, state=state, A=A)

    def bind(self, circuit: Circuit) -> None:
        self.size = _size_of(circuit, self.request.state, Categorical)
        self.outcomes = _size_of(circuit, self.request.outcome, Outcome)
        self.set("A", self.request.A)
        self.inputs = {
            "belief": CategoricalPort((self.size,), sign=-1, reply=+1),
            "outcome": CategoricalPort((self.outcomes,), sign=+1),
        }
        self.outputs = {"belief": self.inputs["belief"], "outcome": CategoricalPort((self.outcomes,), descends=True)}

    def wire(self, name: str, circuit: Circuit) -> None:
        circuit.link(self.request.outcome, name, "outcome")
        circuit.link(self.request.state, name, "belief")
        circuit.connect(name, self.request.outcome, source_port="outcome")

    def settings(self) -> dict[str, Any]:
        return {"A": self.A}

    def set(self, name: str, value: Any) -> None:
        if name != "A":
            raise unknown_name("value", name, ["A"])
        meaning = f" (outcomes of {self.request.outcome!r}, states of {self.request.state!r})"
        self.A = probability_table(value, "A", (self.outcomes, self.size), meaning)

    def prepare(self, context: Context) -> None:
        algebra = algebra_of(context)
        self.rows = algebra.of_probability(jnp.concatenate([self.A, np.ones((1, self.size))]))  # the last: missing
        self.strained = algebra.is_strained(self.rows)

    def start(self, context: Context) -> Fields:
        return {"likelihood": self.rows[-1]}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        algebra = algebra_of(context)
        rows = [
            algebra.power(jax.lax.dynamic_index_in_dim(self.rows, index, keepdims=False), edge.weight)
            for edge, index in inbox.notes("outcome", "index")
        ]
        return {"likelihood": self.inputs["belief"].fold([], rows, context)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        if port == "belief":
            return state["likelihood"]
        return algebra_of(context).contract(self.rows[:-1], self.belief(inbox, context))

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        algebra = algebra_of(context)
        belief = algebra.to_probability(self.belief(inbox, context))
        return {"prediction": self.A @ belief, "accuracy": _expectation(belief, algebra.to_log(state["likelihood"]))}


class Transition(_Factor):
    """B[s', s] = P(next state s' | state s), and D = P(state at the first sample), flat by default. Sends ln Bs on."""

    kind = "transition"
    B: np.ndarray
    D: np.ndarray

    def __init__(self, state: str, B: Any, D: Any = None) -> None:
        self.request = Request(state=state, B=B, D=D)

    def bind(self, circuit: Circuit) -> None:
        self.size = _size_of(circuit, self.request.state, Categorical)
        self.set("B", self.request.B)
        self.set("D", np.full(self.size, 1 / self.size) if self.request.D is None else self.request.D)
        self.inputs = self.outputs = {"belief": CategoricalPort((self.size,), sign=-1, reply=+1)}

    def wire(self, name: str, circuit: Circuit) -> None:
        circuit.link(self.request.state, name, "belief")

    def settings(self) -> dict[str, Any]:
        return {"B": self.B, "D": self.D}

    def set(self, name: str, value: Any) -> None:
        shapes = {"B": (self.size, self.size), "D": (self.size,)}
        if name not in shapes:
            raise unknown_name("value", name, shapes)
        setattr(self, name, probability_table(value, name, shapes[name], f" for the states of {self.request.state!r}"))

    def prepare(self, context: Context) -> None:
        algebra = algebra_of(context)
        self.onward, self.first = algebra.of_probability(self.B), algebra.of_probability(self.D)
        self.strained = algebra.is_strained(self.onward) | algebra.is_strained(self.first)

    def start(self, context: Context) -> Fields:
        return {"previous": self.first, "prior": self.first}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | {"previous": self.belief(inbox, context)}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        moved = algebra_of(context).contract(self.onward, state["previous"])
        return state | {"prior": jnp.where(context.tick.sample == 0, self.first, moved)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return state["prior"]

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        algebra = algebra_of(context)
        belief = self.belief(inbox, context)
        divergence = _expectation(
            algebra.to_probability(belief), algebra.to_log(belief) - algebra.to_log(state["prior"])
        )
        return {"prediction": algebra.to_probability(state["prior"]), "complexity": divergence}
