"""State units: continuous beliefs that move down the gradient of free energy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.context import Context, RuleTraits, Sample
from msgpass.core.errors import unknown_name
from msgpass.core.generalized import MOST_ORDERS, shift_down, shift_up, with_orders
from msgpass.core.normal import Normal
from msgpass.core.ports import Inbox, Port
from msgpass.core.unit import NOT_FINITE, Builder, Fields, Unit
from msgpass.core.writer import Writer


class State(Unit):
    """dμ~/dt = Dμ~ + gain · (the signed sum of its inputs). Dμ~ arrives on an edge from the unit to itself.

    `start` is the first guess, or a `Normal` that also states how sure it is. A `gain` is a rate, and
    multiplies the rule's. If none is stated anywhere, `Flow` takes each unit's from the model's uncertainty.
    """

    identified_by = ["initial", "initial_variance", "orders", "gain"]
    moving = ("mean",)
    linear = True
    inferred = True
    runs_in_populations = True

    def __init__(
        self,
        start: Any = 0.0,
        *,
        orders: int | None = None,
        gain: float | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        self.initial_variance: np.ndarray | None = None
        self.initial = checks.vector(start.mean if isinstance(start, Normal) else start, "The starting value")
        self.set("start", start)
        self.set("gain", gain)
        self.orders = 0 if orders is None else checks.whole(orders, "orders", most=MOST_ORDERS)
        self.labels = checks.labels(labels, self.initial.size)

    def bind(self, circuit: Builder) -> None:
        self.orders = self.orders or circuit.orders
        port = Port((self.orders, self.initial.size))
        self.inputs = {"input": port, "drift": port}
        self.outputs = {"mean": port, "motion": port}

    def wire(self, name: str, circuit: Builder) -> None:
        circuit.connect(name, name, +1, source_port="motion", target_port="drift")

    def example(self) -> np.ndarray:
        return self.initial

    def settings(self) -> dict[str, Any]:
        sure = self.initial_variance
        start = self.initial if sure is None else Normal(self.initial, variance=sure)
        return {"start": start, "orders": self.orders, "gain": self.gain}

    def set(self, name: str, value: Any) -> None:
        if name == "gain":
            self.gain = None if value is None else checks.number(value, "gain", zero_allowed=True)
        elif name == "start" and isinstance(value, Normal):
            self.initial_variance = checks.vector(value.variance, "The starting variance", self.initial.size)
            self.set("start", value.mean)
        elif name == "start":
            self.initial = checks.vector(value, "The starting value", self.initial.size)
        else:
            raise unknown_name("value", name, ["start", "gain"])

    def equation(self, write: Writer) -> str:
        mean, letter, messages = write.symbol, write.letter, write.sum("input")
        flow = f"d{mean}/dt = {write.sum('drift')}"
        if write.moved_by == "flow":
            return rf"{flow} +\,κ_{{{letter}}}\,[{messages}]"
        if write.moved_by == "step":
            return rf"{flow} \mathrm{{;\;at\;a\;sample,}}\;Δ{mean} = G_{{{letter}}}\,[{messages}]"
        if write.moved_by == "rest":
            return rf"{mean}\;\mathrm{{rests\;where}}\;{messages} = 0"
        if write.moved_by == "filter":
            update = rf"μ_{{{letter}}} = \mathrm{{predicted}} + K\,·\,\mathrm{{innovation}}"
            return rf"{update};\;\mathrm{{shown\;only}}\;({write.each()})"
        return super().equation(write)

    def start(self, context: Context) -> Fields:
        mean = with_orders(self.initial[None], self.orders)
        return {"mean": mean, "before": mean, "input": jnp.zeros_like(mean)}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return state | {"before": state["mean"], "input": inbox["input"]}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | {"before": state["mean"]}  # a unit that is not due takes no step

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return state["mean"] if port == "mean" else shift_down(state["mean"])

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        if "gain" in state:  # the rule's own, for values only: a raw connection's derivatives do not count
            pairs = zip(inbox.edges("input"), inbox.each("input"))
            terms = (edge.sign * (value[:1] if edge.source_port == "mean" else value) for edge, value in pairs)
            descent = _times(state["gain"], sum((with_orders(term, self.orders) for term in terms), 0 * state["mean"]))
        else:
            descent = self.stated_gain(context.rule) * inbox["input"]
        rate = descent if context.mode.settling else descent + inbox["drift"]
        # The velocity keeps up with f as the value moves, as a belief about the acceleration would make it.
        return {"mean": rate + shift_up(_times(state["slopes"], rate)) if "slopes" in state else rate}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": state["mean"], "input": state["input"], "step": state["mean"] - state["before"]}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        return jnp.where(jnp.abs(state["mean"]).sum() < 1e150, 0, NOT_FINITE)

    def stated_gain(self, rule: RuleTraits) -> Any:
        return rule.gain * (1.0 if self.gain is None else self.gain)


def _times(gain: Any, messages: Any) -> Any:
    """A gain in blocks, each of which is a matrix over the lowest orders of some of the values."""
    blocks, size = len(gain), messages.shape[1]
    orders = gain.shape[1] * blocks // size
    low = messages[:orders].reshape(orders, blocks, -1).swapaxes(0, 1).reshape(blocks, 1, -1)
    product = (gain * low).sum(axis=2).reshape(blocks, orders, -1).swapaxes(0, 1)
    return with_orders(product.reshape(orders, size), len(messages))


class Hidden(State):
    """A hidden state x, whose motion an error unit predicts."""

    kind = "hidden"
    letter = "x"


class Cause(State):
    """An autonomous state v, whose value the level above predicts."""

    kind = "autonomous"
    letter = "v"
