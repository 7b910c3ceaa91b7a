"""The link between a categorical state and the continuous cause whose prior it sets."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp

from msgpass.core import checks
from msgpass.core.context import Context
from msgpass.core.errors import InputError, WiringError
from msgpass.core.generalized import with_orders
from msgpass.core.ports import Edge, Inbox
from msgpass.core.unit import Builder, Fields
from msgpass.core.writer import TRANSPOSED, Writer
from msgpass.units.categorical.algebra import CategoricalPort
from msgpass.units.categorical.factor import sent_by
from msgpass.units.continuous.error import Error


class Switch(Error):
    """The error unit of a cause whose prior mean is `means[m]` when `state` has the value m.

    Down comes the belief s, from which it predicts η = Σ s_m η_m. Up goes the log evidence for each hypothesis
    against η, by Bayesian model reduction from the cause's posterior. `noise` is `log_precision` or `precision`,
    and the other keywords of `Error`.
    """

    kind = "switch"
    runs_in_populations = False
    identified_by = ["means", "hypotheses"]

    def __init__(self, of: str, state: str, means: Any, **noise: Any) -> None:
        super().__init__(of, 0.0, motion=False, **noise)
        self.request.state, self.request.means = state, checks.finite(means, "means")

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        state = circuit[self.request.state]
        if (sent := sent_by(state)) is None or sent.carries != "belief":
            raise WiringError(
                f"It needs a unit of kind categorical, but {self.request.state!r} is of kind {state.kind}."
            )
        self.hypotheses = sent.shape[0]
        self.set("means", self.request.means)
        if not circuit[self.request.of].inferred:
            raise WiringError(f"{self.request.of!r} is not a continuous belief. For data, use mp.GaussianLikelihood.")
        self.inputs = {**self.inputs, "belief": CategoricalPort(sent.shape, sign=-1, reply=+1)}
        # The evidence waits for the backward pass, when the cause has moved to its posterior.
        self.outputs = {**self.outputs, "belief": CategoricalPort(sent.shape, descends=True)}
        self.linear = False

    def wire(self, name: str, circuit: Builder) -> None:
        super().wire(name, circuit)
        circuit.link(self.request.state, name, "belief")

    def settings(self) -> dict[str, Any]:
        return {"means": self.means} | {key: value for key, value in super().settings().items() if key != "mean"}

    def set(self, name: str, value: Any) -> None:
        if name != "means":
            super().set(name, value)
            return
        means, shape = checks.finite(value, name), (self.hypotheses, self.size)
        if means.shape not in ((shape, shape[:1]) if self.size == 1 else (shape,)):
            raise InputError(
                f"means has shape {means.shape}, but must have shape {shape}: a row for each value of "
                f"{self.request.state!r}, and a column for each component of {self.request.of!r}."
            )
        self.means = means.reshape(shape)

    def _less_prediction(self, write: Writer) -> str:
        return rf"-\,η{TRANSPOSED}{read}" if (read := write.each("belief")) else r"-\,η"

    def message_formula(self, edge: Edge, write: Writer) -> str:
        if edge.source_port == "belief":
            return rf"\ln\,p(\mathrm{{data}}|{write.of(edge.target).symbol})"
        return super().message_formula(edge, write)

    def average(self, inbox: Inbox, context: Context) -> Any:
        """η. Cut from the state, it weighs the hypotheses alike."""
        return jax.nn.softmax(inbox["belief"]) @ self.means

    def error(self, inbox: Inbox, context: Context) -> Any:
        return inbox[self.compared_port] - with_orders(self.average(inbox, context)[None], self.orders)

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        prediction = with_orders(self.average(inbox, context)[None], self.orders)
        return super().report(state, inbox, context) | {"prediction": prediction}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        if port != "belief":
            return super().send(port, state, inbox, context)
        precision, error = self.precision(inbox, context), self.error(inbox, context)
        shifts = jax.vmap(lambda mean: with_orders(mean[None], self.orders))(self.means - self.average(inbox, context))
        pulls = jax.vmap(precision.weigh)(shifts)
        # With δ = η_m - η, ln P(y | m) - ln P(y | η) = δᵀΠε - ½ δᵀ(Π - ΠΣΠ)δ, for the cause's posterior ε and Σ.
        evidence = (pulls * (error - shifts / 2)).sum(axis=(1, 2))
        for edge in inbox.edges(self.compared_port):
            # A belief that is still on its way would count its own lag as evidence, so ε is taken where it is heading.
            step, covariance = context.posterior(edge.source)
            onto = pulls @ edge.weight if edge.weight.ndim else pulls * edge.weight
            flat = jax.vmap(functools.partial(with_orders, orders=len(step) // onto.shape[2]))(onto).reshape(
                len(onto), -1
            )
            evidence += flat @ step + jnp.sum(flat @ covariance * flat, axis=1) / 2
        return evidence  # a circuit with a switch runs in logs
