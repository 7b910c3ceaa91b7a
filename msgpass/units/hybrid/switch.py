"""The link between a categorical state and the continuous cause whose prior it sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from msgpass.core import Context, Edge, Inbox, checks
from msgpass.core.errors import InputError, WiringError
from msgpass.core.generalized import with_orders
from msgpass.core.unit import Builder, Fields, Sent
from msgpass.core.writer import TRANSPOSED, Writer
from msgpass.units.categorical.algebra import CategoricalPort
from msgpass.units.categorical.factor import sent_by
from msgpass.units.continuous.error import Error


class Switch(Error):
    """The error unit of a cause whose prior mean is `means[m]` when a categorical state has the value m.

    Down comes the belief s, from which it predicts the Bayesian model average η. Up goes the log evidence for each
    hypothesis against η, by Bayesian model reduction from the cause's posterior covariance Σ:

        η = Σₘ sₘ ηₘ,   ε = μ~ - η~,   δₘ = ηₘ - η
        ln p(y | m) - ln p(y | η) = δₘᵀΠε - ½ δₘᵀ(Π - ΠΣΠ)δₘ

    Parameters
    ----------
    of : str
        The continuous state.
    state : str
        The categorical state.
    means : array_like, shape (values of `state`, size of `of`)
        With a size of 1, a flat list will do.
    inputs, params, log_precision, precision, time_constant, orders, smoothness : optional
        As for `Error`.

    Raises
    ------
    WiringError
        When it is added to a circuit, if `of` is not a continuous belief or `state` is not categorical.
    InputError
        Then too, if `means` has the wrong shape.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("v", mp.Cause())
    >>> _ = circuit.add("s", mp.Categorical(["left", "right"]))
    >>> _ = circuit.add("e_v", mp.Switch("v", "s", [-1.0, 1.0], precision=4.0))
    >>> sorted(edge.target for edge in circuit.edges(source="e_v"))
    ['e_v', 's', 'v']
    """

    kind = "switch"
    runs_in_populations = False
    identified_by = ["means", "hypotheses"]

    def __init__(
        self,
        of: str,
        state: str,
        means: ArrayLike,
        *,
        inputs: Mapping[str, str] | None = None,
        params: Mapping[str, ArrayLike] | None = None,
        log_precision: ArrayLike | Callable[..., ArrayLike] | None = None,
        precision: ArrayLike | None = None,
        time_constant: float | None = None,
        orders: int | None = None,
        smoothness: float | None = None,
    ) -> None:
        super().__init__(
            of,
            inputs=inputs,
            params=params,
            log_precision=log_precision,
            precision=precision,
            time_constant=time_constant,
            orders=orders,
            smoothness=smoothness,
        )
        self.request.state, self.request.means = state, checks.finite(means, "means")

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        name = self.request.state
        state = circuit[name]
        if (sent := sent_by(state)) is None or sent.carries != "belief":
            raise WiringError(f"It needs a unit of kind categorical, but {name!r} is of kind {state.kind}.")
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

    def settings(self) -> dict[str, object]:
        return {"means": self.means} | {key: value for key, value in super().settings().items() if key != "mean"}

    def set(self, name: str, value: object) -> None:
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

    def average(self, inbox: Inbox, context: Context) -> jax.Array:
        """η. Cut from the state, it weighs the hypotheses alike."""
        return jax.nn.softmax(inbox["belief"]) @ self.means

    def error(self, inbox: Inbox, context: Context) -> jax.Array:
        return inbox[self.compared_port] - with_orders(self.average(inbox, context)[None], self.orders)

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        prediction = with_orders(self.average(inbox, context)[None], self.orders)
        return super().report(state, inbox, context) | {"prediction": prediction}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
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
            orders = len(step) // onto.shape[2]
            flat = jax.vmap(with_orders, (0, None))(onto, orders).reshape(len(onto), -1)
            evidence += flat @ step + jnp.sum(flat @ covariance * flat, axis=1) / 2
        return evidence  # a circuit with a switch runs in logs
