"""A hidden categorical variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from msgpass.categorical.algebra import STRAINED, CategoricalPort, algebra_of
from msgpass.categorical.outcome import size_and_labels
from msgpass.errors import ImpossibleObservationError, StoppedError
from msgpass.ports import Inbox
from msgpass.unit import Context, Fields, Sample, Unit

_IMPOSSIBLE = 2


class Categorical(Unit):
    """Takes the softmax of the sum of its log messages. `states` is a list of labels, or their number."""

    kind = "categorical"
    has_shortcut = True

    def __init__(self, states: int | Sequence[Any]) -> None:
        self.size, self.labels = size_and_labels(states, "states")
        self.inputs = {"input": CategoricalPort((self.size,), sign=+1, shown_as_log=True)}
        self.outputs = {"belief": CategoricalPort((self.size,))}

    def settings(self) -> dict[str, Any]:
        return {"states": list(self.labels) if self.labels else self.size}

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return ImpossibleObservationError(
            f"The observation at {where} is impossible: it has probability 0 under every state of {name!r} that the "
            "earlier samples allow. Check that sample, or replace the zeros in the tables that rule it out."
        )

    def start(self, context: Context) -> Fields:
        algebra = algebra_of(context)
        belief = algebra.of_probability(jnp.full(self.size, 1 / self.size))
        return {"belief": belief, "evidence": jnp.array(algebra.one), "strained": jnp.array(False)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | {"evidence": jnp.array(algebra_of(context).one)}  # a unit that is not due weighs no evidence

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        algebra = algebra_of(context)
        product, *rest = inbox.each("input") or [state["belief"]]
        strained = jnp.array(False)
        for message in rest:
            strained |= algebra.is_strained(product) | algebra.is_strained(message)
            product = algebra.multiply(product, message)
        for edge in inbox.edges("input"):
            strained |= algebra.is_weighted(edge.weight)
        evidence = algebra.total(product)
        strained |= algebra.is_strained(product)
        return {"belief": algebra.divide(product, evidence), "evidence": evidence, "strained": strained}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return state["belief"]

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        algebra = algebra_of(context)
        return {
            "mean": algebra.to_probability(state["belief"]),
            "input": algebra.to_log(inbox["input"]),
            "energy": -algebra.to_log(state["evidence"]),  # -ln P(this outcome | earlier ones)
        }

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        return jnp.where(state["evidence"] > algebra_of(context).zero, state["strained"] * STRAINED, _IMPOSSIBLE)
