"""A user's function, traced once into a program that JAX can differentiate and compile."""

import inspect
import os
import traceback
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.errors import FunctionError
from msgpass.tracing.namespace import stand_in
from msgpass.tracing.proxy import Proxy, UntraceableError, unwrap
from msgpass.tracing.watch import Surroundings
from msgpass.xla import Jaxpr, own_settings

_LIBRARY_FOLDERS = tuple(
    os.path.dirname(path) + os.sep for path in (str(np.__file__), str(jax.__file__), os.path.dirname(__file__))
)


def title_of(function: object) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    return f"{name} ({os.path.basename(code.co_filename)}, line {code.co_firstlineno})" if code else name


def arguments_of(function: Any, available: Collection[str] = ()) -> list[str]:
    """The names that the function must be given, and those of its optional ones that are available."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise FunctionError(
            f"{function!r} is not a function with named arguments. Write one, such as lambda x: np.tanh(x)."
        ) from None
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named if p.default is p.empty or p.name in available]


class TracedFunction:
    """Calls as the function did when it was traced. Equal programs compare equal, and so share compiled code."""

    def __init__(self, function: Callable[..., object], examples: Mapping[str, np.ndarray]) -> None:
        self.title = title_of(function)
        self.arguments = tuple(examples)
        self._function, self._examples = function, {name: np.array(value) for name, value in examples.items()}
        parameters = inspect.signature(function).parameters.values()
        self._positional = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_ONLY]
        self._watch = Surroundings(function)
        self.reads_outside = self._watch.may_change
        self._probes = [_nearby(examples, spread) for spread in (0.01, 1.0, -1.0)]
        self._convert: Callable[[np.ndarray], object] = np.array
        with own_settings(), np.errstate(all="ignore"):
            self._first_call()
            self._answers = [self._answer(probe) for probe in self._probes]
            if [self._answer(probe) for probe in self._probes] != self._answers:
                raise FunctionError(
                    f"{self.title} gives different answers to the same arguments: it draws random numbers or keeps "
                    "state. Leave noise out of the function, and describe it with a precision."
                )
            self._trace()
        self._fingerprint = self.arguments, self._program.fingerprint()

    def __call__(self, **arguments: object) -> jax.Array:
        return self._program(*(arguments[name] for name in self.arguments))[0]

    def __reduce__(self) -> tuple[object, ...]:
        """Another process traces the function afresh."""
        self.check_unchanged()
        return TracedFunction, (self._function, self._examples)

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedFunction) and self._fingerprint == other._fingerprint

    def __repr__(self) -> str:
        return f"{self.title.partition(' ')[0]}({', '.join(self.arguments)})"

    def is_affine_in(self, names: Collection[str]) -> bool:
        return self._program.is_affine_in(name in names for name in self.arguments)

    def probes(self) -> list[dict[str, np.ndarray]]:
        """Arguments, near its examples and far from them, at which other functions would give other answers."""
        scaled = ({name: scale * value for name, value in self._probes[1].items()} for scale in (0.01, 30, -30, 1000))
        return [*self._probes, *scaled]

    def answer(self, probe: Mapping[str, np.ndarray]) -> np.ndarray:
        """What the user's own function returns, flat; empty outside its domain."""
        with own_settings(), np.errstate(all="ignore"):
            return np.frombuffer(self._answer(probe))

    def check_unchanged(self) -> None:
        """Refuse if a variable that the function reads has changed its answers since it was traced."""
        if self._watch.is_unchanged():
            return
        with own_settings(), np.errstate(all="ignore"):
            if any(self._answer(probe) != answer for probe, answer in zip(self._probes, self._answers)):
                raise FunctionError(
                    f"{self.title} no longer gives the answers that it gave when the circuit was built: a variable "
                    "that it reads has changed. Build the circuit again, or pass that value in params."
                )

    def _call(self, function: Callable[..., object], values: Mapping[str, object]) -> object:
        named = {name: value for name, value in values.items() if name not in self._positional}
        return function(*(values[name] for name in self._positional if name in values), **named)

    def _evaluate(self, probe: Mapping[str, np.ndarray]) -> np.ndarray:
        result = self._call(self._function, {name: self._convert(value) for name, value in probe.items()})
        if result is None:
            raise TypeError("it returns nothing")
        return np.asarray(result, dtype=float)

    def _answer(self, probe: Mapping[str, np.ndarray]) -> bytes:
        try:
            return self._evaluate(probe).tobytes()
        except (ValueError, ArithmeticError):  # outside the function's domain, which is an answer too
            return b""

    def _first_call(self) -> None:
        """Fail as NumPy would: JAX lets an index run past the end of an array."""
        try:
            try:
                self._evaluate(self._probes[0])
            except AttributeError:  # x.at[...] exists only on JAX arrays
                self._convert = jnp.array
                self._evaluate(self._probes[0])
        except Exception as error:
            shapes = ", ".join(f"{name} of shape {value.shape}" for name, value in self._probes[0].items())
            raise FunctionError(
                f"{self.title} fails{_place(error)} with {type(error).__name__}: {error}. It was given {shapes}."
            ) from error

    def _trace(self) -> None:
        def trace(function: Callable[..., object], convert: Callable[[jax.Array], object]) -> Jaxpr:
            def traced(*values: jax.Array) -> jax.Array:
                result = self._call(function, dict(zip(self.arguments, map(convert, values))))
                return jnp.asarray(unwrap(result), dtype=float)

            return Jaxpr.of(traced, *self._examples.values())

        try:
            closed = trace(stand_in(self._function), Proxy)
        except Exception as error:
            try:  # written for JAX in a way that the stand-ins do not reach
                closed = trace(self._function, lambda value: value)
            except Exception:
                raise FunctionError(f"{self.title} cannot be traced{_place(error)}: {_advice(error)}.") from error
        self._program = closed._replace(constants=[np.array(constant) for constant in closed.constants])
        self.shape: tuple[int, ...] = closed.shapes.shape
        if closed.has_choices():
            self._check_assignments()

    def _check_assignments(self) -> None:
        """NumPy shares memory between an array and its reshaped views; traced values do not."""
        probe = self._probes[0]
        if not np.allclose(jax.jit(self.__call__)(**probe), self._evaluate(probe), rtol=1e-5, equal_nan=True):
            raise FunctionError(
                f"{self.title} cannot be traced: it writes to an array through a reshaped or transposed view. "
                "Assign to the array itself, or build the result with np.array([...])."
            )


def _nearby(examples: Mapping[str, np.ndarray], spread: float) -> dict[str, np.ndarray]:
    """A point off the examples, where no term vanishes by accident."""
    random = np.random.default_rng(0)
    return {
        name: np.asarray(value + spread * (1 + np.abs(value)) * random.uniform(0.5, 1.5, np.shape(value)))
        for name, value in examples.items()
    }


def _place(error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARY_FOLDERS)]
    if not frames:
        return ""
    source = f" (`{frames[-1].line}`)" if frames[-1].line else ""
    return f" at line {frames[-1].lineno} of {os.path.basename(frames[-1].filename)}{source}"


def _advice(error: BaseException) -> str:
    for cause in (error, error.__cause__):
        if isinstance(cause, UntraceableError):
            return str(cause)
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{reason}. Use NumPy or jax.numpy operations on whole arrays, and np.where(condition, a, b) to choose"
