"""The error unit: one Gaussian factor, and one term of the free energy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.errors import DivergenceError, StoppedError, WiringError, unknown_name
from msgpass.generalized import MOST_ORDERS, shift_up
from msgpass.ports import Edge, Inbox, Port
from msgpass.unit import Context, Fields, Request, Unit, like
from msgpass.units.noise import Noise, Precision
from msgpass.units.prediction import Prediction

if TYPE_CHECKING:
    from msgpass.circuit import Circuit

ARGUMENT = "argument:"  # begins the name of the port for each argument of the prediction
_DIVERGED_MISFIT = 1e40  # εᵀξ: errors of 1e20 standard deviations
_RUNAWAY, _UNDEFINED = 1, 3


class Error(Unit):
    """Compares a unit with its prediction: ε = μ~ - g~ and ξ = Π~ε. With `motion=True`, ε = Dμ~ - f~.

    `predict` is a function, the name of a unit, or a constant. A function's arguments are matched by name: to
    `params` (fixed values), to `inputs` (argument: unit), or else to the unit of that name. Adding the unit adds an
    edge for every term that it puts in the equations.

    Give `log_precision` (a number, or one for each channel) or `precision` (those, or a matrix). With a
    `time_constant` τ, ξ follows τ dξ/dt = ε - Π~⁻¹ξ instead of sitting at rest.
    """

    kind = "error"
    role = "factor"

    def __init__(
        self,
        of: str,
        predict: Any = 0.0,
        *,
        motion: bool = False,
        inputs: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        log_precision: Any = None,
        precision: Any = None,
        time_constant: float | None = None,
        orders: int | None = None,
        smoothness: float | None = None,
    ) -> None:
        if log_precision is not None and precision is not None:
            raise WiringError(f"The error of {of!r} is given both log_precision and precision. Keep one.")
        self.compared_port = "motion" if motion else "value"
        self.time_constant = None if time_constant is None else checks.number(time_constant, "time_constant")
        self.orders = 0 if orders is None else checks.whole(orders, "orders", most=MOST_ORDERS)
        self.request = Request(
            of=of,
            predict=predict,
            inputs=dict(inputs or {}),
            params=dict(params or {}),
            log_precision=log_precision,
            precision=precision,
            smoothness=smoothness,
        )

    def bind(self, circuit: Circuit) -> None:
        request = self.request
        compared = next(iter(circuit[request.of].outputs.values()), None)
        if type(compared) is not Port:
            raise WiringError(f"It cannot compare {request.of!r} ({circuit[request.of].kind}), which is not continuous.")
        self.size, self.orders = compared.shape[-1], self.orders or circuit.orders
        self.prediction = self._bind_prediction(circuit)
        if self.prediction.size != self.size:
            sources = ", ".join(map(repr, self.prediction.sources.values())) or "constants"
            raise WiringError(
                f"{request.of!r} has size {self.size}, but its prediction from {sources} has size "
                f"{self.prediction.size}. Predict exactly one value for each component; nothing is broadcast."
            )
        smoothness = circuit.smoothness if request.smoothness is None else request.smoothness
        self.noise = Noise(self.size, self.orders, smoothness)
        for name in ("log_precision", "precision"):
            if getattr(request, name) is not None:
                self.set(name, getattr(request, name))
        shape = (self.orders, self.size)
        self.inputs = self.outputs = {
            self.compared_port: Port(shape, sign=+1, reply=-1),
            **{
                ARGUMENT + name: Port((self.orders, int(np.prod(argument))), sign=-1, reply=+1)
                for name, argument in self.prediction.shapes.items()
            },
            "self": Port(shape, sign=-1),
        }
        self.moving = () if self.time_constant is None else ("weighted_error",)
        self.linear = self.prediction.affine

    def _bind_prediction(self, circuit: Circuit) -> Prediction:
        request = self.request
        if callable(request.predict):
            return Prediction(request.predict, request.inputs, request.params, circuit)
        if request.inputs or request.params:
            raise WiringError("inputs= and params= are the arguments of a function, but the prediction is not one.")
        if isinstance(request.predict, str):
            circuit[request.predict]
            return Prediction(_identity, {"mean": request.predict}, {}, circuit)
        return Prediction(_identity, {}, {"mean": checks.vector(request.predict, "The prediction", self.size)}, circuit)

    def wire(self, name: str, circuit: Circuit) -> None:
        source_port = "motion" if self.compared_port == "motion" else None
        circuit.link(self.request.of, name, self.compared_port, source_port=source_port)
        for argument, source in self.prediction.sources.items():
            circuit.link(source, name, ARGUMENT + argument)
        circuit.connect(name, name, -1, source_port="self", target_port="self")

    def check(self, edges: Sequence[Edge]) -> None:
        inhibition = [edge.weight for edge in edges if edge.target_port == "self"]
        if any(weight.ndim for weight in inhibition):
            raise WiringError("Its self-inhibition takes a number as its weight, not a matrix.")
        if self.time_constant is None and not sum(inhibition):
            raise WiringError(
                "Without self-inhibition an error unit has no resting value. Give it a time_constant to watch it "
                "integrate, or set its precision to 0 to silence it."
            )

    def settings(self) -> dict[str, Any]:
        function = {} if self.prediction.function.title.startswith("_identity") else {"predict": self.prediction.function}
        timing = {"orders": self.orders, "time_constant": self.time_constant}
        return function | self.prediction.params | self.noise.settings() | timing

    def set(self, name: str, value: Any) -> None:
        if name in self.prediction.params:
            self.prediction.params[name] = like(self.prediction.params[name], value, name)
        elif name in ("log_precision", "precision", "smoothness"):
            getattr(self.noise, f"set_{name}")(value)
        elif name == "time_constant":
            self.time_constant, self.moving = checks.number(value, name), ("weighted_error",)
        else:
            known = [*self.prediction.params, "log_precision", "precision", "smoothness", "time_constant"]
            raise unknown_name("value", name, known)

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        if fault == _UNDEFINED:
            return DivergenceError(
                f"The run diverged at unit {name!r} at {where}: its prediction is not a finite number. Keep the "
                "beliefs inside the function's domain, for example by modelling the log of a positive quantity."
            )
        return DivergenceError(
            f"The run diverged at unit {name!r} at {where}: its error is no longer finite or is past 1e20 standard "
            "deviations. Under Euler, lower the gain or dt, or use Flow. Otherwise look for an unstable f, an "
            "excitatory loop, or beliefs that left the domain of the prediction."
        )

    def prepare(self, context: Context) -> None:
        self.noise.prepare(context.dt)

    def start(self, context: Context) -> Fields:
        zero = jnp.zeros((self.orders, self.size))
        return {"error": zero, "weighted_error": zero}

    def arguments(self, inbox: Inbox) -> dict[str, Any]:
        return {name: inbox[ARGUMENT + name] for name in self.prediction.shapes}

    def seen(self, inbox: Inbox) -> Any:
        """1 for each channel that has data, or None for an error that compares no observation."""
        notes = inbox.notes(self.compared_port, "seen")
        missing = [(edge.weight != 0) @ (1 - seen) if edge.weight.ndim else 1 - seen for edge, seen in notes]
        return (sum(missing) == 0).astype(float) if notes else None

    def precision(self, inbox: Inbox, context: Context) -> Precision:
        seen = None if context.mode.steady else self.seen(inbox)
        return self.noise.whole if seen is None else Precision(self.noise, None, seen)

    def error(self, inbox: Inbox, context: Context) -> jax.Array:
        error = inbox[self.compared_port] - self.prediction.generalized(self.arguments(inbox), self.orders)
        seen = None if context.mode.steady else self.seen(inbox)
        return error if seen is None else jnp.where(seen > 0, error, 0.0)

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        error = self.error(inbox, context)
        if self.time_constant is not None and not context.mode.resting:
            return state | {"error": error}
        # τ dξ/dt = ε - wΠ⁻¹ξ rests at Πε / w, where w is the weight of the self-inhibition.
        inhibition = sum(edge.weight for edge in inbox.edges("self"))
        return {"error": error, "weighted_error": self.precision(inbox, context).weigh(error) / inhibition}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        weighted = state["weighted_error"]
        if self.time_constant is not None:
            weighted = self.precision(inbox, context).mask(weighted)
        if port == "self":
            return self.precision(inbox, context).unweigh(weighted)
        if port == self.compared_port:
            return shift_up(weighted) if port == "motion" else weighted
        name, arguments = port.removeprefix(ARGUMENT), self.arguments(inbox)
        _, transpose = jax.vjp(lambda at: self.prediction.generalized(arguments | {name: at}, self.orders), arguments[name])
        return transpose(weighted)[0]  # g~ᵀξ, or f~ᵀξ

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        error = self.precision(inbox, context).mask(state["error"])
        return {"weighted_error": (error - inbox["self"]) / self.time_constant}

    def whitened_error(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        return self.precision(inbox, context).whiten(self.error(inbox, context))

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        precision = self.precision(inbox, context)
        misfit = jnp.sum(self.whitened_error(state, inbox, context) ** 2)
        energy = (misfit - precision.log_det) / 2
        share = {"accuracy": -energy} if inbox.notes(self.compared_port, "seen") else {"complexity": energy}
        return share | {
            "error": state["error"],
            "weighted_error": state["weighted_error"],
            "prediction": self.prediction.generalized(self.arguments(inbox), self.orders),
            "energy": energy,
            # In standard deviations of the stated noise: near 1, or below, where that noise is right.
            "misfit": jnp.sqrt(jnp.sum((state["error"][0] * precision.scale) ** 2) / jnp.maximum(precision.present.sum(), 1)),
        }

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        misfit = jnp.sum(self.whitened_error(state, inbox, context) ** 2)
        return jnp.where(jnp.isfinite(state["error"].sum()), jnp.where(misfit < _DIVERGED_MISFIT, 0, _RUNAWAY), _UNDEFINED)


def _identity(mean: Any) -> Any:
    return mean
