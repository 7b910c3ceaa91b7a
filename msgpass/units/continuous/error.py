"""The error unit: one Gaussian factor, and one term of the free energy."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Context, Edge, Inbox, Normal, Port, checks
from msgpass.core.errors import DivergenceError, StoppedError, WiringError, listing, unknown_name
from msgpass.core.generalized import MOST_ORDERS, shift_up, with_orders
from msgpass.core.text import brief
from msgpass.core.unit import NOT_FINITE, Builder, Fields, Request, Sent, Unit, like, written_in_jax
from msgpass.core.writer import TRANSPOSED, Writer
from msgpass.numerics.exponential import exponent_bits
from msgpass.tracing.function import arguments_of
from msgpass.units.continuous.action import SENSE
from msgpass.units.continuous.noise import Noise, Precision
from msgpass.units.continuous.prediction import Arguments, Prediction
from msgpass.xla import Jaxpr, own_settings

ARGUMENT = "argument:"  # begins the name of the port for each argument of the prediction
MODULATOR = "precision:"  # likewise, for each argument of the log precision
_DIVERGED_MISFIT = 1e40  # εᵀξ: errors of 1e20 standard deviations
_UNDEFINED = NOT_FINITE + 1


class Error(Unit):
    """A Gaussian factor, which compares a unit with its prediction.

        ε = μ~ - g~,   or with `motion=True`   ε = Dμ~ - f~
        ξ = Π~ε
        F = ½ εᵀΠ~ε - ½ ln |Π~ / 2π|

    Adding it adds an edge for every term that it puts in the equations: -ξ to the unit that it compares, and g~ᵀξ,
    through the Jacobian, to each unit that the prediction reads.

    Parameters
    ----------
    of : str
        The unit to compare.
    predict : callable, str or array_like, default 0.0
        A function in plain NumPy, the name of a unit, or a constant. A function's arguments are matched by name: to
        `params`, to `inputs`, or else to the unit of that name.
    motion : bool, default False
        Predict the unit's rate of change, and not its value.
    inputs : mapping of str to str, optional
        The unit that each argument reads.
    params : mapping of str to array_like, optional
        Fixed values of arguments.
    log_precision : array_like, str or callable, optional
        ln Π: one number, or one for each channel. It may also be the name of a unit, such as a `LogPrecision`, or a
        function of units, matched like the prediction. By default 0.
    precision : array_like, optional
        Π itself, in place of `log_precision`: one number, one for each channel, or a matrix.
    time_constant : float, optional
        τ, with which ξ follows τ dξ/dt = ε - Π~⁻¹ξ instead of sitting at rest.
    orders : int, optional
        How many orders of motion it keeps, the value included. By default the circuit's.
    smoothness : float, optional
        The width of the noise's autocorrelation, in time units; 0 is white. By default the circuit's.

    Raises
    ------
    WiringError
        If both forms of precision are given. When it is added to a circuit, if an argument matches nothing or the
        prediction's size is not that of the unit.

    Notes
    -----
    A subclass may define a method `predict`, in `jax.numpy`, whose arguments are units. Every rule and solver then
    accepts it. To show its formula in pictures, add to `equation`.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("e_y", mp.Error("y", 1.0, precision=4.0))
    >>> trace = mp.run(circuit, {"y": [1.5]})
    >>> trace.error("e_y"), trace.weighted_error("e_y").round(3)
    (array([[0.5]]), array([[2.]]))
    """

    identified_by = ["compared_port", "size", "orders", "time_constant", "prediction", "noise", "modulation"]
    kind = "error"
    role = "factor"
    runs_in_populations = True
    derived = [*Unit.derived, "of_velocity", "own_arguments", "is_prior"]
    redefinable = [*Unit.redefinable, "predict"]
    predict: Callable[..., Array] | None = None  # a subclass's own prediction, in place of the constructor's

    def __init__(
        self,
        of: str,
        predict: ArrayLike | Callable[..., ArrayLike] = 0.0,
        *,
        motion: bool = False,
        inputs: Mapping[str, str] | None = None,
        params: Mapping[str, ArrayLike] | None = None,
        log_precision: ArrayLike | Callable[..., ArrayLike] | None = None,
        precision: ArrayLike | None = None,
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

    def bind(self, circuit: Builder) -> None:
        request, unit = self.request, circuit[self.request.of]
        compared = next(iter(unit.outputs.values()), None)
        if compared is None or compared.family != Port.family:
            raise WiringError(f"It cannot compare {request.of!r} ({unit.kind}), which is not continuous.")
        self.size, self.orders = compared.shape[-1], self.orders or circuit.orders
        self.prediction = self._bind_prediction(circuit)
        predicted = self.prediction.size if isinstance(self.prediction, Prediction) else self._traced().shapes.size
        if predicted != self.size:
            sources = ", ".join(map(repr, self.prediction.sources.values())) or "constants"
            raise WiringError(
                f"{request.of!r} has size {self.size}, but its prediction from {sources} has size "
                f"{predicted}. Predict exactly one value for each component; nothing is broadcast."
            )
        smoothness = circuit.smoothness if request.smoothness is None else request.smoothness
        self.noise = Noise(self.size, self.orders, smoothness)
        self.modulation = self._bind_modulation(circuit)
        for name in ("log_precision", "precision"):
            if getattr(request, name) is not None and self.modulation is None:
                self.set(name, getattr(request, name))
        arguments, modulators = self.prediction.sizes, self.modulation.sizes if self.modulation else {}
        used = {name for part in (self.prediction, self.modulation) if part for name in (*part.sources, *part.params)}
        if unused := [name for name in (*request.inputs, *request.params) if name not in used]:
            raise WiringError(f"None of its functions has an argument named {listing(unused)}.")
        # A unit of one order has no velocity, so there the error of its motion is only a prior on f.
        self.of_velocity = self.compared_port == "motion" and compared.shape[0] > 1
        own = (name for name, source in self.prediction.sources.items() if source == request.of)
        self.own_arguments = tuple(own) if self.of_velocity else ()
        shape = (self.orders, self.size)
        self.inputs = self.outputs = {
            self.compared_port: Port(shape, sign=+1, reply=-1),
            **{ARGUMENT + name: Port((self.orders, size), sign=-1, reply=+1) for name, size in arguments.items()},
            **{MODULATOR + name: Port((1, size), sign=+1, reply=-1) for name, size in modulators.items()},
            "self": Port(shape, sign=-1),
        }
        self.moving = () if self.time_constant is None else ("weighted_error",)
        self.linear = self.is_affine_in(self.prediction.sources) and self.modulation is None
        self.is_prior = unit.parameter_like

    def _bind_prediction(self, circuit: Builder) -> Arguments:
        request = self.request
        if hasattr(self, "learnable"):
            raise WiringError("To learn a value of a Gaussian factor, add an mp.Parameter and name it in predict.")
        if self.predict is not None:
            if not np.array_equal(request.predict, 0.0):
                raise WiringError("It has a predict method, and is given a prediction too. Keep one.")
            return Arguments(self.predict, request.inputs, circuit)
        if callable(request.predict) or isinstance(request.predict, str):
            return self._bind_function(request.predict, circuit)
        return Prediction(_identity, {}, {"mean": checks.vector(request.predict, "The prediction", self.size)}, circuit)

    def _bind_modulation(self, circuit: Builder) -> Prediction | None:
        given = self.request.log_precision
        if isinstance(given, Normal):
            raise WiringError("To learn its precision, add an mp.LogPrecision unit, and give that unit's name here.")
        if not (callable(given) or isinstance(given, str)):
            return None
        modulation = self._bind_function(given, circuit)
        if modulation.size not in (1, self.size):
            raise WiringError(f"Its log precision has size {modulation.size}, but needs size 1 or {self.size}.")
        return modulation

    def _bind_function(self, function: Callable[..., ArrayLike] | str, circuit: Builder) -> Prediction:
        if isinstance(function, str):
            circuit[function]  # refuses an unknown name
            return Prediction(_identity, {"mean": function}, {}, circuit)
        inputs, params = self.request.inputs, self.request.params
        if learned := [name for name, value in params.items() if isinstance(value, Normal)]:
            raise WiringError(f"To learn {listing(learned)}, add an mp.Parameter unit of that name in place of params.")
        arguments = arguments_of(function, [*inputs, *params])
        inputs, params = ({name: of[name] for name in arguments if name in of} for of in (inputs, params))
        return Prediction(function, inputs, params, circuit)

    def wire(self, name: str, circuit: Builder) -> None:
        source_port = "motion" if self.compared_port == "motion" else None
        circuit.link(self.request.of, name, self.compared_port, source_port=source_port)
        for argument, source in self.prediction.sources.items():
            circuit.link(source, name, ARGUMENT + argument)
        for argument, source in (self.modulation.sources if self.modulation else {}).items():
            circuit.link(source, name, MODULATOR + argument)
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

    def settings(self) -> dict[str, object]:
        if isinstance(self.prediction, Prediction):
            function: dict[str, object] = {"predict": self.prediction.function} if self.has_function else {}
        else:
            function = {"predict": f"predict({', '.join(self.prediction.sources)})", **self._own_values()}
        timing = {"orders": self.orders, "time_constant": self.time_constant}
        noise = self.noise.settings()
        if self.modulation:
            sources = listing(self.modulation.sources.values())
            noise["log_precision"] = f"{brief(self.noise.log_precision)} + from {sources}"
        return function | self.prediction.params | noise | timing

    def set(self, name: str, value: object) -> None:
        if name in self.prediction.params:
            self.prediction.params[name] = like(self.prediction.params[name], value, name)
        elif name in ("log_precision", "precision", "smoothness"):
            getattr(self.noise, f"set_{name}")(value)
        elif name == "time_constant":
            self.time_constant, self.moving = checks.number(value, name), ("weighted_error",)
        elif name in self._own_values():
            super().set(name, value)
        else:
            own = [*self.prediction.params, *self._own_values()]
            raise unknown_name("value", name, [*own, "log_precision", "precision", "smoothness", "time_constant"])

    def _own_values(self) -> dict[str, np.ndarray]:
        """The arrays that a subclass keeps on `self`."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in arrays.items() if name not in Error.identified_by}

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        if fault == _UNDEFINED:
            return DivergenceError(
                f"The run diverged at unit {name!r} at {where}: its prediction is not a finite number. Keep the "
                "beliefs inside the function's domain, for example by modelling the log of a positive quantity."
            )
        return DivergenceError(
            f"The run diverged at unit {name!r} at {where}: its error is no longer finite or is past 1e20 standard "
            "deviations. Look for an unstable f, an excitatory loop, or beliefs that left the domain of the prediction."
        )

    # Drawing

    @property
    def letter(self) -> str:
        return "f" if self.compared_port == "motion" else "g"

    @property
    def has_function(self) -> bool:
        """False where the prediction is simply another unit's mean, or a constant."""
        return not (isinstance(self.prediction, Prediction) and self.prediction.function.title.startswith("_identity"))

    def equation(self, write: Writer) -> str:
        rate = write.sum(self.compared_port) + self._less_prediction(write) + write.plus("self")
        at_rest = "= 0" if self.time_constant is None or write.moved_by == "filter" else ""
        modulated = rf",\;\ln Π \leftarrow ({read})" if (read := write.each(MODULATOR)) else ""
        return rf"τ\,d{write.symbol}/dt = {rate}{at_rest}{modulated}"

    def _less_prediction(self, write: Writer) -> str:
        arguments = [write.sum(port) for port in self.inputs if port.startswith(ARGUMENT)]
        if self.has_function:
            return rf"-\,{write.function}({','.join(arguments)})"
        return write.plus(ARGUMENT) if arguments else r"-\,η"

    def message_formula(self, edge: Edge, write: Writer) -> str:
        port, target = edge.source_port, write.of(edge.target).letter
        if port.startswith(MODULATOR):
            return f"½(ε{TRANSPOSED}ξ-n)"
        if edge.target_port.startswith(SENSE):
            return rf"(∂{write.letter}/∂{target}){TRANSPOSED}\,{write.symbol}"
        if port.startswith(ARGUMENT) and self.has_function:
            return rf"{write.function}_{{{target}}}{TRANSPOSED}\,{write.symbol}"
        operators = {"motion": rf"D{TRANSPOSED}\,", "self": rf"{write.generalized('Π')}^{{-1}}\,"}
        return operators.get(port, "") + write.symbol

    # The factor's arithmetic at order 0. The messages below and the solvers both use it.

    def predicted(self, arguments: Mapping[str, Array]) -> jax.Array:
        """g or f, from one flat vector for each argument."""
        if isinstance(self.prediction, Prediction):
            return self.prediction.value(arguments)
        assert self.predict is not None
        return jnp.ravel(self.predict(**self.prediction.shaped(arguments)))

    def precision_at(self, read: Callable[[str], Array], seen: Array | None = None) -> Precision:
        """Π~, given which channels are `seen`. Where units set it, `read` gives the value at each of their ports."""
        if self.modulation is None:
            return self.noise.whole if seen is None else Precision(self.noise, None, seen)
        shift = self.modulation.value({name: read(MODULATOR + name) for name in self.modulation.shapes})
        return Precision(self.noise, shift, seen)

    def is_affine_in(self, names: Collection[str]) -> bool:
        """Whether the prediction is affine in some of its arguments, taken together."""
        if isinstance(self.prediction, Prediction):
            return self.prediction.function.is_affine_in(names)
        return self._traced().is_affine_in(name in names for name in sorted(self.prediction.shapes))

    @own_settings()
    def _traced(self) -> Jaxpr:
        with written_in_jax("Its predict method"):
            return Jaxpr.of(self.predicted, {name: np.zeros(shape) for name, shape in self.prediction.shapes.items()})

    # Messages, over all orders

    def prepare(self, context: Context) -> None:
        if context.rule.values_only:
            self.noise.prepare_values_only(context.dt, of_velocity=self.of_velocity)
        else:
            self.noise.prepare(context.dt, context.rule.weighs_derivatives)

    def start(self, context: Context) -> Fields:
        zero = jnp.zeros((self.orders, self.size))
        return {"error": zero, "weighted_error": zero}

    def arguments(self, inbox: Inbox) -> dict[str, jax.Array]:
        return {name: inbox[ARGUMENT + name] for name in self.prediction.shapes}

    def seen(self, inbox: Inbox) -> jax.Array | None:
        """1 for each channel that has data, or None for an error that compares no observation."""
        notes = inbox.notes(self.compared_port, "seen")
        return jnp.asarray(channels_seen(notes), float) if notes else None

    def precision(self, inbox: Inbox, context: Context) -> Precision:
        return self.precision_at(lambda port: inbox[port][0], None if context.mode.steady else self.seen(inbox))

    def generalized(self, arguments: Mapping[str, Array], orders: int) -> jax.Array:
        """The prediction at all orders: f~ = (f(x, v), f_x x' + f_v v', f_x x'' + f_v v'', ...)."""
        value = self.predicted({name: argument[0] for name, argument in arguments.items()})[None]
        rates = {name: argument[1:] for name, argument in arguments.items() if name not in self.prediction.slow}
        if orders == 1 or not rates:
            return with_orders(value, orders)
        point = {name: argument[0] for name, argument in self._held(arguments).items()}

        def along(rate: Mapping[str, Array]) -> jax.Array:
            return jax.jvp(lambda at: self.predicted(point | at), ({name: point[name] for name in rate},), (rate,))[1]

        return jnp.concatenate([value, jax.vmap(along)(rates)])

    def _held(self, arguments: Mapping[str, Array]) -> dict[str, Array]:
        """Slopes are taken at states that are held fixed, which makes curvature Gauss-Newton.

        Parameters shape the slope itself, so they are never held.
        """
        slow = self.prediction.slow
        return {name: value if name in slow else jax.lax.stop_gradient(value) for name, value in arguments.items()}

    def modulators(self, inbox: Inbox) -> dict[str, jax.Array]:
        return {name: inbox[MODULATOR + name][0] for name in (self.modulation.shapes if self.modulation else ())}

    def precision_gradient(self, name: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """∂F/∂ζ = ½ (εᵀΠ~ε - count) for each channel, carried back to one argument of the log precision."""
        modulation, arguments = self.modulation, self.modulators(inbox)
        assert modulation is not None
        precision = self.precision(inbox, context)
        counts = precision.present * precision.counted.sum()
        by_channel = (precision.mask(state["error"] * state["weighted_error"]).sum(axis=0) - counts) / 2
        slopes = jax.jacfwd(lambda at: jnp.broadcast_to(modulation.value(arguments | {name: at}), self.size))(
            arguments[name]
        )
        return {"value": (by_channel @ slopes)[None], "information": counts / 2 @ slopes**2}

    def error(self, inbox: Inbox, context: Context) -> jax.Array:
        orders = 1 if context.mode.values_only else self.orders
        error = inbox[self.compared_port][:orders] - self.generalized(self.arguments(inbox), orders)
        seen = None if context.mode.steady else self.seen(inbox)
        return error if seen is None else jnp.where(seen > 0, error, 0.0)

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        error = self.error(inbox, context)
        if self.time_constant is not None and not context.mode.resting:
            return state | {"error": error}
        return {"error": error, "weighted_error": _at_rest(self.precision(inbox, context).weigh(error), inbox)}

    def holding(self, whitened: Array, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """The state in which it would rest if its whitened error were this one."""
        weighted = with_orders(self.precision(inbox, context).weigh_whitened(whitened), self.orders)
        return state | {"weighted_error": _at_rest(weighted, inbox)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        weighted = state["weighted_error"]
        if self.time_constant is not None:
            weighted = self.precision(inbox, context).mask(weighted)
        if port == "self":
            return self.precision(inbox, context).unweigh(weighted)
        if context.rule.values_only and not inbox.notes(port, "seen"):  # only action uses the higher orders
            weighted = weighted[:1]
        if port == "motion":
            return shift_up(with_orders(weighted, self.orders))
        if port == "value":  # learning needs the precision of a prior, and action that of its senses
            precision = self.precision(inbox, context)
            notes = {"temporal": precision.temporal_precision, "channels": precision.scale**2}
            if not inbox.notes(port, "seen"):
                notes = {"information": notes["temporal"][0, 0] * notes["channels"]}
            return {"value": weighted} | notes
        if port.startswith(MODULATOR):
            return self.precision_gradient(port.removeprefix(MODULATOR), state, inbox, context)
        name, held = port.removeprefix(ARGUMENT), self._held(self.arguments(inbox))  # g~ᵀξ, for one argument
        return jax.vjp(lambda at: self.generalized(held | {name: at}, len(weighted)), held[name])[1](weighted)[0]

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        assert self.time_constant is not None  # without one, nothing of it moves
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
            "prediction": self.generalized(self.arguments(inbox), self.orders),
            "energy": energy,
            "misfit": precision.misfit(state["error"][0]),
        }

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        misfit = jnp.sum(self.whitened_error(state, inbox, context) ** 2)
        # The code is the misfit's binary exponent, so that the unit that has run furthest is the one named.
        runaway = jnp.where(misfit < _DIVERGED_MISFIT, 0, exponent_bits(misfit))
        if not context.mode.explaining:  # nothing else may need the forward pass's error
            return runaway
        return jnp.where(jnp.isfinite(state["error"].sum()), runaway, _UNDEFINED)


def channels_seen(arrivals: Iterable[tuple[Edge, Array]]) -> Any:
    """True for each channel of an error to which no edge brings a missing value. Each edge comes with its `seen`."""
    return sum((edge.weight != 0) @ (1 - seen) if edge.weight.ndim else 1 - seen for edge, seen in arrivals) == 0


def _at_rest(weighted: jax.Array, inbox: Inbox) -> jax.Array:
    """τ dξ/dt = ε - wΠ⁻¹ξ rests at Πε / w, where w is the weight of the self-inhibition."""
    return weighted * (1 / sum(edge.weight for edge in inbox.edges("self")))


def _identity(mean: Array) -> Array:
    return mean
