"""A hidden categorical variable."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp

from msgpass.core import Array, Context, Edge, Fields, Inbox, Sample, Writer
from msgpass.core.errors import ImpossibleObservationError, StoppedError, unknown_name
from msgpass.core.schedule import Arranger
from msgpass.units.categorical.algebra import (
    SMALLEST_SAFE,
    UNDERFLOW,
    Axis,
    CategoricalPort,
    Scope,
    Table,
    expectation,
    union,
)
from msgpass.units.categorical.message_order import arrange
from msgpass.units.categorical.node import Propagation, Variable
from msgpass.units.categorical.outcome import size_and_labels

_IMPOSSIBLE = 2


class Categorical(Variable, Arranger):
    """A hidden state that takes one of a few values. Its belief is the sum-product rule's, in logs:

        s = softmax(ln Aᵀo + ln B sₜ₋₁ + ...)

    with a term for each factor that holds it. With no factor to give it a prior, its prior is flat.

    Parameters
    ----------
    states : int or sequence
        The labels of its values, or their number.

    Raises
    ------
    InputError
        If the labels repeat, or one is None or NaN.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", mp.Outcome(2))
    >>> _ = circuit.add("s", mp.Categorical(["rain", "sun"]))
    >>> _ = circuit.add("e_o", mp.Likelihood("o", "s", [[0.9, 0.3], [0.1, 0.7]]))
    >>> mp.run(circuit, {"o": [0]}).mean("s").round(3)
    array([[0.75, 0.25]])
    """

    kind = "categorical"
    letter = "s"
    addresses_edges = True
    identified_by = ["size"]
    arrange = staticmethod(arrange)

    def __init__(self, states: int | Sequence[Hashable]) -> None:
        self.size, self.labels = size_and_labels(states, "states")
        self.inputs = {"input": CategoricalPort((self.size,), sign=+1, shown_as_log=True)}
        self.outputs = {"belief": CategoricalPort((self.size,), carries="belief", follows_arithmetic=True)}

    def settings(self) -> dict[str, object]:
        own = {} if self.propagation == Propagation() else vars(self.propagation)
        return {"states": list(self.labels) if self.labels else self.size} | own

    def set(self, name: str, value: object) -> None:
        if type(value) is not {"variants": tuple, "propagation": Propagation}.get(name):
            raise unknown_name("value", name, [])
        setattr(self, name, value)

    def equation(self, write: Writer) -> str:
        return rf"{write.symbol} = \mathrm{{softmax}}\,({write.sum()})"

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return ImpossibleObservationError(
            f"The observation at {where} is impossible: it has probability 0 under every state of {name!r} that the "
            "earlier samples allow. Check that sample, or replace the zeros in the tables that rule it out."
        )

    @property
    def axis(self) -> Axis:
        return self.place.axes["input"]

    @property
    def cluster(self) -> Scope:
        """Its own axis, and those that its messages carry round a loop."""
        return union([[self.axis], *self.place.links.values()])

    def start(self, context: Context) -> Fields:
        arithmetic = self.arithmetic(context)
        belief = {"joint": arithmetic.normalised(arithmetic.ones(self.cluster)), "lossy": jnp.array(False)}
        return belief | {"evidence": arithmetic.ones(()), "offset": jnp.zeros(())}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        # A unit that is not due weighs no evidence.
        return state | {"evidence": self.arithmetic(context).ones(()), "offset": jnp.zeros(())}

    def arrived(self, inbox: Inbox, context: Context, only: Hashable = None) -> list[tuple[Hashable, Table]]:
        """Each message with its link, and the flat prior where there is no other. Or `only` those on one link."""
        arithmetic, own = self.arithmetic(context), (self.axis,)
        wide = {(edge.source, edge.source_port): table for edge, table in inbox.notes("input", "table")}
        found: list[tuple[Hashable, Table]] = []
        for edge, value in inbox.notes("input", "value"):
            link = (edge.source, edge.source_port)
            if only in (None, link) and (scope := self.place.links.get(link, own)):
                values = value if scope == own else wide.get(link, arithmetic.ones(scope))
                found.append((link, Table(scope, self.weigh(values, edge, context))))
        return found if self.place.has_prior or only else [*found, (None, arithmetic.flat(own))]

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        arithmetic, arrived = self.arithmetic(context), self.arrived(inbox, context)
        product = arithmetic.product([table for _, table in arrived], self.cluster)
        joint, evidence = arithmetic.split(product)
        state = state | {"joint": joint, "evidence": evidence}
        if context.mode.careful:
            return state
        possible = functools.reduce(jnp.logical_and, [table.values > 0 for _, table in arrived])
        lossy = [(possible & (product < SMALLEST_SAFE)).any(), *(note for _, note in inbox.notes("input", "lossy"))]
        offset = sum((note for _, note in inbox.notes("input", "offset")), jnp.zeros(()))
        return state | {"lossy": functools.reduce(jnp.logical_or, lossy), "offset": offset}

    def marginal(self, scope: Scope, state: Fields, context: Context) -> jax.Array:
        return self.arithmetic(context).contract([Table(self.cluster, state["joint"])], scope)

    def send_along(self, edge: Edge, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """Its belief, and as "others" what all its other links say. Towards the root it sends only that."""
        arithmetic, link, own = self.arithmetic(context), (edge.target, edge.target_port), (self.axis,)
        scope = self.place.links.get(link, ())
        if link == self.place.parent:
            others = arithmetic.contract([table for k, table in self.arrived(inbox, context) if k != link], scope)
            return {"value": arithmetic.normalised(arithmetic.contract([Table(scope, others)], own)), "others": others}
        message = {"value": self.marginal(own, state, context), "lossy": state["lossy"]}
        if not scope:
            return message
        joint = self.marginal(scope, state, context)
        answers = [table for _, table in self.arrived(inbox, context, only=link)]
        message["others"] = arithmetic.ratio(joint, arithmetic.product(answers, scope))
        return message if scope == own else message | {"joint": joint}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        arithmetic = self.arithmetic(context)
        report = {
            "mean": arithmetic.to_probability(self.marginal((self.axis,), state, context)),
            "input": arithmetic.to_log(inbox["input"]),
        }
        return report | self.free_energy_terms(state, inbox, context)

    def free_energy_terms(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        arithmetic = self.arithmetic(context)
        energy = -arithmetic.to_log(state["evidence"]) - state["offset"]  # in a chain, -ln P(sample | earlier ones)
        joint = arithmetic.to_probability(state["joint"])
        own = [table for link, table in self.arrived(inbox, context) if link in self.place.links]
        expected = expectation(joint, arithmetic.to_log(arithmetic.product(own, self.cluster)))
        return {"energy": energy, "complexity": energy + expected}  # in a chain, minus its entropy

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        if context.mode.careful:
            return jnp.where(state["evidence"] > -jnp.inf, 0, _IMPOSSIBLE)
        return jnp.where(state["evidence"] >= SMALLEST_SAFE, 0, UNDERFLOW) if self.has_shortcut else UNDERFLOW
