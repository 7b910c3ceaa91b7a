"""The action unit, which changes the world so that sensations match their predictions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Builder, Context, Fields, Inbox, Port, Request, Structured, Writer, checks
from msgpass.core.errors import DivergenceError, StoppedError, WiringError, about, unknown_name
from msgpass.core.generalized import with_orders
from msgpass.tracing.function import TracedFunction, arguments_of
from msgpass.units.continuous.state import Estimate

SENSE, READS = "sense:", "reads:"  # begin the names of its input ports
# The share of a sensory error that the default gain would undo in one sample: under a rule with a stated gain, and
# with none. Past 1, a loop in which the action sets the sensation would oscillate for ever.
_SHARE_PER_SAMPLE, _SHARE_OF_SURPRISE = 0.5, 0.75


class ForwardModel(Structured):
    """∂y~/∂a for one sensory error unit, as an array of shape (orders, channels, actions)."""

    identified_by = ["function", "matrix", "shape"]

    def __init__(
        self,
        given: ArrayLike | Callable[..., ArrayLike],
        orders: int,
        channels: int,
        examples: Mapping[str, np.ndarray],
    ) -> None:
        self.function = TracedFunction(given, examples) if callable(given) else None
        self.matrix = None if callable(given) else checks.finite(given, "The forward model")
        shape = self.function.shape if self.function else np.asarray(self.matrix).shape
        self.shape = {0: (1, channels, channels), 1: (1, *shape, 1), 2: (1, *shape)}.get(len(shape), shape)
        if len(self.shape) != 3 or self.shape[1] != channels or self.shape[0] > orders or 0 in self.shape:
            raise WiringError(
                f"The forward model has shape {shape}, but the error has {channels} channel(s) and {orders} order(s). "
                f"Give a sign, a matrix of shape ({channels}, actions), or one such matrix for each order."
            )

    def slope(self, values: Mapping[str, Array]) -> jax.Array:
        slope = self.function(**values) if self.function else jnp.asarray(self.matrix)
        return slope * jnp.eye(self.shape[1])[None] if slope.ndim == 0 else slope.reshape(self.shape)


class Action(Estimate):
    """Changes the world so that sensations match their predictions. Action enters the world, and never the model.

        da/dt = -κ (∂y~/∂a)ᵀ ξ_y

    Parameters
    ----------
    forward : array_like, callable or mapping, default 1.0
        The forward model ∂y/∂a: a sign, a matrix (channels, actions) that acts on order 0, one such matrix for each
        order, or a function that returns one of those. The function's arguments are `a`, or units. For several senses,
        give a mapping from error units to forward models, in place of `error`.
    gain : float, optional
        κ. By the forward model's account, the default undoes three quarters of the error that each sample evokes. Under
        `Kalman`, or where any gain is stated, it undoes half of the error that the beliefs leave.
    error : str, default "e_y"
        The sensory error unit that drives it.
    inputs : mapping of str to str, optional
        The unit that each argument of `forward` reads, where that is not the unit of the same name.
    initial : array_like, default 0.0
        The first action.
    limits : (lowest, highest), optional
        Each is one number, one for each action, or None.
    start : float, optional
        The time until which the action keeps its `initial` value.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a forward model does not fit its error, or the limits are out of order.

    Examples
    --------
    A sensation 2 below its prediction drives the action up:

    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("e_y", mp.Error("y", 2.0))
    >>> _ = circuit.add("a", mp.Action(gain=0.5))
    >>> mp.run(circuit, {"y": [0.0]}, rule=mp.Euler()).mean("a")
    array([[1.]])
    """

    identified_by = ["initial", "gain", "begins", "limits", "models", "sources", "shapes"]
    kind = "action"
    letter = "a"
    answers_surprise = True

    def __init__(
        self,
        forward: ArrayLike | Callable[..., ArrayLike] | Mapping[str, ArrayLike | Callable[..., ArrayLike]] = 1.0,
        gain: float | None = None,
        *,
        error: str = "e_y",
        inputs: Mapping[str, str] | None = None,
        initial: ArrayLike = 0.0,
        limits: tuple[ArrayLike | None, ArrayLike | None] | None = None,
        start: float | None = None,
    ) -> None:
        senses = dict(forward) if isinstance(forward, Mapping) else {error: forward}
        self.request = Request(senses=senses, inputs=dict(inputs or {}), limits=limits)
        self.initial = checks.vector(initial, "The initial action")
        self.set("gain", gain)
        self.set("start", start)

    def reading(self, **units: str) -> Action:
        """A copy whose forward model reads these units for its arguments, unless `inputs` names others."""
        twin = self.copy()
        twin.request = Request(**vars(self.request) | {"inputs": units | self.request.inputs})
        return twin

    def bind(self, circuit: Builder) -> None:
        if not self.request.senses:
            raise WiringError("An action needs at least one sensory error unit.")
        self.sources: dict[str, str] = {}
        self.models, ports = {}, {}
        for error, given in self.request.senses.items():
            with about(f"For {error!r}"):
                if "value" not in circuit[error].outputs:
                    raise WiringError("Action follows an error unit that compares a value, such as 'e_y'.")
                orders, channels = circuit[error].outputs["value"].shape
                arguments = arguments_of(given) if callable(given) else []
                self.sources |= {name: self.request.inputs.get(name, name) for name in arguments if name != "a"}
                examples = {
                    name: self.initial if name == "a" else circuit[self.sources[name]].example() for name in arguments
                }
                self.models[SENSE + error] = ForwardModel(given, orders, channels, examples)
                ports[SENSE + error] = Port((orders, channels), sign=-1)
        sizes = {model.shape[2] for model in self.models.values()}
        if len(sizes) > 1:
            raise WiringError(f"The forward models disagree on the number of actions: {sorted(sizes)}.")
        functions = [model.function for model in self.models.values() if model.function]
        if any("a" in function.arguments for function in functions) and {self.initial.size} != sizes:
            raise WiringError("The forward model reads `a`, so give `initial` one value for each action.")
        self.initial = checks.vector(self.initial, "The initial action", sizes.pop())
        self.set("limits", self.request.limits)
        self.shapes = {name: circuit[source].example().shape for name, source in self.sources.items()}
        reads = {READS + name: Port((1, int(np.prod(shape))), sign=+1) for name, shape in self.shapes.items()}
        self.inputs = ports | reads
        self.outputs = {"mean": Port((1, self.initial.size))}

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.begins is None and not any(model.function for model in self.models.values())

    def wire(self, name: str, circuit: Builder) -> None:
        for error in self.request.senses:
            circuit.connect(error, name, source_port="value", target_port=SENSE + error)
        for argument, source in self.sources.items():
            circuit.connect(source, name, target_port=READS + argument)

    def settings(self) -> dict[str, object]:
        models = {port: model.function or model.matrix for port, model in self.models.items()}
        gain = "a share of each error" if self.gain is None else self.gain
        return models | {"gain": gain, "initial": self.initial, "limits": self.limits, "start": self.begins}

    def set(self, name: str, value: object) -> None:
        if name == "gain":
            self.gain = None if value is None else checks.number(value, "gain", zero_allowed=True)
        elif name == "start":
            self.begins = None if value is None else checks.vector(value, "start", 1).reshape(())
        elif name == "initial":
            self.initial = checks.vector(value, "The initial action", self.initial.size)
        elif name == "limits":
            self.limits = _limits((None, None) if value is None else value, self.initial.size)
        else:
            raise unknown_name("value", name, ["gain", "start", "initial", "limits"])

    def equation(self, write: Writer) -> str:
        flow = rf"d{write.symbol}/dt = κ_{{{write.letter}}}\,[{write.plus(SENSE) or 0}]"
        return rf"{flow}\;\mathrm{{at}}\;({read})" if (read := write.each(READS)) else flow

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return DivergenceError(
            f"The loop ran away at unit {name!r} at {where}: the action is no longer finite. Check the sign of the "
            "forward model, lower the action's gain, or give it limits."
        )

    def start(self, context: Context) -> Fields:
        mean = jnp.clip(self.initial, *self.limits)[None]
        return {"mean": mean, "before": mean, "input": jnp.zeros_like(mean)}

    def slopes(self, state: Fields, inbox: Inbox) -> dict[str, jax.Array]:
        values = {name: inbox[READS + name].reshape(shape) for name, shape in self.shapes.items()}
        return {port: model.slope(values | {"a": state["mean"][0]}) for port, model in self.models.items()}

    def drive(self, state: Fields, inbox: Inbox) -> jax.Array:
        """-(∂y~/∂a)ᵀ ξ_y."""
        terms = [slope * inbox[port][: len(slope), :, None] for port, slope in self.slopes(state, inbox).items()]
        return -jnp.concatenate([term.sum(axis=0) for term in terms]).sum(axis=0, keepdims=True)

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return state | {"input": self.drive(state, inbox)}

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        gain = self._default_gain(state, inbox, context) if self.gain is None else self.gain
        if self.begins is not None:
            gain = gain * (context.tick.time >= self.begins)
        return {"mean": (0.0 if context.mode.settling else gain) * self.drive(state, inbox)}

    def _default_gain(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        curvature = jnp.zeros((self.initial.size,) * 2)  # (∂y~/∂a)ᵀ Π~ (∂y~/∂a)
        for port, slope in self.slopes(state, inbox).items():
            for (_, temporal), (_, channels) in zip(inbox.notes(port, "temporal"), inbox.notes(port, "channels")):
                slope = with_orders(slope, len(temporal))
                curvature += jnp.einsum("ica,ij,c,jcb->ab", slope, temporal, channels, slope)
        largest = jax.lax.stop_gradient(jnp.abs(curvature).sum(axis=1).max())  # bounds its eigenvalues
        share = _SHARE_OF_SURPRISE if context.rule.values_only else _SHARE_PER_SAMPLE
        return jnp.where(largest > 0, share / (context.dt * jnp.where(largest > 0, largest, 1.0)), 0.0)

    def limit(self, state: Fields, context: Context) -> Fields:
        return state | {"mean": jnp.clip(state["mean"], *self.limits)}


def _limits(given: Any, size: int) -> np.ndarray:
    try:
        low, high = given
        bounds = (-np.inf if low is None else low, np.inf if high is None else high)
        limits = np.array([np.broadcast_to(bound, size) for bound in bounds], float)
    except (TypeError, ValueError):
        raise WiringError(f"limits is (lowest, highest), each one number or {size}, not {given!r}.") from None
    if not (limits[0] <= limits[1]).all():
        raise WiringError(f"The lowest action must not be above the highest, but limits is {given!r}.")
    return limits
