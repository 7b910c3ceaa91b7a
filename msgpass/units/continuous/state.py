"""State units: continuous beliefs that move down the gradient of free energy."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Inbox, Normal, Port, Writer, checks
from msgpass.core.context import Context, RuleTraits, Sample
from msgpass.core.errors import unknown_name
from msgpass.core.generalized import MOST_ORDERS, shift_down, shift_up, with_orders
from msgpass.core.unit import NOT_FINITE, Builder, Fields, Sent, Unit


class Estimate(Unit):
    """What states, learned values and actions share: a mean that begins at `initial`, and that a rule moves."""

    runs_in_populations = True
    moving: tuple[str, ...] = ("mean",)
    initial: np.ndarray

    def example(self) -> np.ndarray:
        return self.initial

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | {"before": state["mean"]}  # so that a unit that is not due reports no step

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        return shift_down(state["mean"]) if port == "motion" else state["mean"]

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": state["mean"], "input": state["input"], "step": state["mean"] - state["before"]}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        return jnp.where(jnp.abs(state["mean"]).sum() < 1e150, 0, NOT_FINITE)


class State(Estimate):
    """dμ~/dt = Dμ~ + gain · (the signed sum of its inputs). Dμ~ arrives on an edge from the unit to itself."""

    identified_by = ["initial", "initial_variance", "orders", "gain"]
    linear = True
    inferred = True

    def __init__(
        self,
        start: ArrayLike | Normal = 0.0,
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

    def settings(self) -> dict[str, object]:
        sure = self.initial_variance
        start = self.initial if sure is None else Normal(self.initial, variance=sure)
        return {"start": start, "orders": self.orders, "gain": self.gain}

    def set(self, name: str, value: object) -> None:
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

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        if "gain" in state:  # a matrix that the rule keeps here. A raw connection then acts at order 0 only
            pairs = zip(inbox.edges("input"), inbox.each("input"))
            terms = (edge.sign * (value[:1] if edge.source_port == "mean" else value) for edge, value in pairs)
            descent = _times(state["gain"], sum((with_orders(term, self.orders) for term in terms), 0 * state["mean"]))
        else:
            descent = inbox["input"] * self.stated_gain(context.rule)
        rate = descent if context.mode.settling else descent + inbox["drift"]
        # The velocity keeps up with f as the value moves, as a belief about the acceleration would make it.
        return {"mean": rate + shift_up(_times(state["slopes"], rate)) if "slopes" in state else rate}

    def stated_gain(self, rule: RuleTraits) -> Array:
        return rule.gain * (1.0 if self.gain is None else self.gain)


def _times(gain: Array, messages: Array) -> jax.Array:
    """A block-diagonal gain times the messages. Each block covers some components, at their lowest orders."""
    blocks, size = len(gain), messages.shape[1]
    orders = gain.shape[1] * blocks // size
    low = messages[:orders].reshape(orders, blocks, -1).swapaxes(0, 1).reshape(blocks, 1, -1)
    product = (gain * low).sum(axis=2).reshape(blocks, orders, -1).swapaxes(0, 1)
    return with_orders(product.reshape(orders, size), len(messages))


class Hidden(State):
    """A hidden state x, whose motion an error unit predicts.

    Its belief descends the free energy in generalized coordinates of motion, as in generalized filtering:

        dμ~ₓ/dt = Dμ~ₓ + κ (g~ₓᵀ ξ_y + f~ₓᵀ ξₓ - Dᵀξₓ)

    Each term is one edge. With no gain stated, `Flow` takes the bracket as one step at each sample. `Kalman` moves the
    belief by a filter of the same model instead.

    Parameters
    ----------
    start : array_like or Normal, default 0.0
        The first guess, whose length is the unit's size. A `Normal` also states how sure it is.
    orders : int, optional
        How many orders of motion it keeps, the value included. By default the circuit's.
    gain : float, optional
        κ, a rate, which multiplies the rule's. If none is stated anywhere, `Flow` takes each unit's from the model's
        uncertainty.
    labels : sequence of str, optional
        A name for each component.

    Raises
    ------
    InputError
        If a value is not finite, or has the wrong shape.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=2)
    >>> _ = circuit.add("x", mp.Hidden([1.0]))
    >>> _ = circuit.add("e_x", mp.Error("x", lambda x: -x, motion=True))
    >>> [(edge.source, edge.sign) for edge in circuit.edges(target="x")]
    [('x', 1), ('e_x', -1), ('e_x', 1)]
    """

    kind = "hidden"
    letter = "x"


class Cause(State):
    """An autonomous state v, whose value the level above predicts.

    Its belief descends the free energy, pulled by the errors that it causes and held back by its own:

        dμ~ᵥ/dt = Dμ~ᵥ + κ (g~ᵥᵀ ξ_y + f~ᵥᵀ ξₓ - ξᵥ)

    Each term is one edge. With no gain stated, `Flow` brings it to rest where the bracket is 0. `Kalman` moves the
    belief by a filter of the same model instead.

    Parameters
    ----------
    start : array_like or Normal, default 0.0
        The first guess, whose length is the unit's size. A `Normal` also states how sure it is.
    orders : int, optional
        How many orders of motion it keeps, the value included. By default the circuit's.
    gain : float, optional
        κ, a rate, which multiplies the rule's. If none is stated anywhere, `Flow` takes each unit's from the model's
        uncertainty.
    labels : sequence of str, optional
        A name for each component.

    Raises
    ------
    InputError
        If a value is not finite, or has the wrong shape.

    Examples
    --------
    A prior of 0 and a sample of 2, at equal precisions:

    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("v", mp.Cause())
    >>> _ = circuit.add("e_y", mp.Error("y", "v"))
    >>> _ = circuit.add("e_v", mp.Error("v", 0.0))
    >>> mp.run(circuit, {"y": [2.0]}).mean("v").round(3)
    array([[1.]])
    """

    kind = "autonomous"
    letter = "v"
