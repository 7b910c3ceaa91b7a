"""The protocol between a unit and the scheduler. A new kind of unit is one subclass of `Unit`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.context import Context, Sample
from msgpass.core.errors import DivergenceError, FunctionError, InputError, StoppedError, unknown_name
from msgpass.core.ports import Edge, Inbox, Port
from msgpass.core.structure import Structured
from msgpass.core.types import Array
from msgpass.core.writer import Writer

Fields = dict[str, Any]  # a unit's run state, or its report: arrays by name
Sent = Array | Fields  # a message: an array, or a dict with the array under "value" and notes beside it
Result = TypeVar("Result")
NOT_FINITE = 4096  # the fault code of a value that is no longer a number; codes for its causes lie above
Role = Literal["source", "factor", "belief"]


class Description(NamedTuple):
    """What a trace keeps of a unit."""

    kind: str
    role: str
    labels: tuple[Hashable, ...] | None = None


class Builder(Protocol):
    """What a unit may use of the `Circuit` that it is being added to."""

    @property
    def orders(self) -> int: ...
    @property
    def smoothness(self) -> float | None: ...
    def __getitem__(self, name: str) -> Unit: ...
    def __iter__(self) -> Iterator[str]: ...
    def __contains__(self, name: object) -> bool: ...
    def edges(self, source: str | None = None, target: str | None = None) -> list[Edge]: ...
    def add(self, name: str, unit: Unit) -> str: ...
    def link(self, source: str, factor: str, port: str, *, source_port: str | None = None) -> None: ...
    def pace(self, name: str, *, every: int) -> None: ...
    @property
    def connect(self) -> Callable[..., Edge]: ...


class Unit(Structured):
    """A node of a circuit: ports, and pure functions of the messages that arrive at them.

    Subclass it for a new kind of unit; every method is optional. Keep numbers in NumPy arrays on `self`: they can
    change without compiling again. The run methods are traced by JAX, so they use `jax.numpy` and return new states
    with the same fields and shapes. For a new likelihood that the solvers accept too, subclass `Error` or `Emission`.

    Attributes
    ----------
    kind : str
        Its name in summaries.
    role : {"belief", "factor", "source"}
        Its place in the schedule. Sources send first, factors update and send in the forward pass, and beliefs update,
        move and send in the backward pass.
    inputs, outputs : mapping of str to Port
        The first of each is the default for `Circuit.connect`.
    moving : tuple of str
        The fields of its state that `rates` moves.
    letter : str
        Its symbol in pictures. `equation` and `message_formula` give the rest of what is drawn.

    Examples
    --------
    A slow, leaky copy of its input, which states its equation for `viz`:

    >>> import jax.numpy as jnp
    >>> import msgpass as mp
    >>> class Leaky(mp.Unit):
    ...     moving = ("mean",)
    ...     inputs, outputs = {"activity": mp.Port((1, 1))}, {"mean": mp.Port((1, 1))}
    ...     def start(self, context):
    ...         return {"mean": jnp.zeros((1, 1))}
    ...     def send(self, port, state, inbox, context):
    ...         return state["mean"]
    ...     def rates(self, state, inbox, context):
    ...         return {"mean": inbox["activity"] - state["mean"]}
    ...     def equation(self, write):
    ...         return f"d{write.symbol}/dt = {write.sum('activity')} - {write.symbol}"
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation()), circuit.add("r", Leaky()), circuit.connect("y", "r")
    >>> mp.run(circuit, {"y": [1.0, 1.0]}, dt=0.5, rule=mp.Euler()).mean("r")[:, 0]
    array([0.5 , 0.75])
    """

    kind: ClassVar[str] = "unit"
    role: ClassVar[Role] = "belief"
    # Unless `mode.careful`, it works in probabilities and not logs. Any fault then repeats the run in logs.
    has_shortcut: bool = False
    addresses_edges: ClassVar[bool] = False  # `send_along` gives each edge of a port its own message

    # Large circuits run alike units of this class as one array operation. Edges into its port "input" are then
    # summed before it sees them, and it may keep no unit names outside a `Request` or `Names`.
    runs_in_populations: ClassVar[bool] = False
    stored: tuple[str, ...] = ()  # more fields of its report that every run stores

    inputs: Mapping[str, Port] = {}
    outputs: Mapping[str, Port] = {}
    moving: tuple[str, ...] = ()
    linear: bool = False  # messages and rates are affine in the inbox and the moving fields, and read nothing else
    width: int = 0  # numbers in one encoded sample; 0 for a unit that takes no data
    sensory: bool = False  # its data are evidence: the bottom of the circuit
    required: bool = False  # a run is refused without a record for it
    inferred: bool = False  # its "mean" is a variable of F, and moves at the rule's gain
    parameter_like: bool = False  # constant on the time scale of states, so it has no derivatives
    is_precision: bool = False
    answers_surprise: bool = False  # under the default gain it is driven by the errors from before the update
    labels: tuple[Hashable, ...] | None = None  # of its components
    derived = ["inputs", "outputs", "linear", "moving", "labels"]
    # The methods that a subclass may redefine and still be solved. Any other holds equations that solvers assume.
    redefinable: ClassVar[list[str]] = [
        *("bind", "wire", "check", "example", "describe", "settings", "set", "identity"),
        *("equation", "message_formula", "encode", "explain", "prepare", "report", "fault"),
    ]

    def _flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        values, names = super()._flatten()
        # JAX sorts the keys of a dict, and the order of ports matters.
        for index in (names.index(name) for name in ("inputs", "outputs") if name in names):
            values[index] = values[index] if type(values[index]) is Ports else Ports(values[index])
        return values, names

    # Building

    def bind(self, circuit: Builder) -> None:
        """Take sizes and settings from the circuit, and declare ports. Called on the circuit's private copy."""

    def wire(self, name: str, circuit: Builder) -> None:
        """Add the edges, and any other units, that come with this one."""

    def check(self, edges: Sequence[Edge]) -> None:
        """Refuse to run with these incoming edges, after any lesions."""

    def example(self) -> np.ndarray:
        """A typical value, as a function that reads this unit is given it."""
        return np.zeros(next(iter(self.outputs.values())).shape[-1])

    def describe(self) -> Description:
        """What a trace keeps of it."""
        return Description(self.kind, self.role, self.labels)

    def settings(self) -> dict[str, Any]:
        """The values in force, for the circuit's summary."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray | int | float)}

    def set(self, name: str, value: object) -> None:
        """Change one value, for `Circuit.with_values`."""
        arrays = {key: old for key, old in vars(self).items() if isinstance(old, np.ndarray)}
        if name not in arrays:
            raise unknown_name("value", name, arrays)
        setattr(self, name, like(arrays[name], value, name))

    # Drawing

    @property
    def letter(self) -> str:
        """Its letter in pictures, unless its name is one. A subclass may set this as a plain class attribute."""
        return "φ" if self.role == "factor" else "u"

    def equation(self, write: Writer) -> str:
        """Its update, in TeX. Edges that it leaves out are listed after it. By default it only names its inputs."""
        if self.role == "factor":
            return rf"m \leftarrow {write.symbol}({write.each()})"
        if self.role == "source" and not write.each():
            return rf"{write.symbol} \leftarrow \mathrm{{{'data' if self.sensory or self.required else 'given'}}}"
        data = r"\mathrm{data}," if self.sensory and self.required else ""
        return rf"{write.symbol} \leftarrow ({data}{write.each()})"

    def message_formula(self, edge: Edge, write: Writer) -> str:
        """What it sends along an edge, in TeX."""
        if self.role == "factor":
            return f"m_{{{write.symbol}}}"
        return rf"D\,{write.symbol}" if edge.source_port == "motion" else write.symbol

    # Data, in NumPy

    def encode(self, record: Any, first: int) -> np.ndarray:
        """Check a record whose first sample is numbered `first`, and return it as (samples, width); NaN is missing."""
        raise NotImplementedError(f"{type(self).__name__} has a width, so it must define encode().")

    def gaps(self, encoded: np.ndarray) -> np.ndarray | None:
        """The samples at which missing data change a linear unit's equations."""
        return None

    def draws(self, samples: int, dt: float, random: np.random.Generator) -> Iterator[np.ndarray] | None:
        """For a unit that makes its own random data: endless blocks of `samples` encoded rows."""
        return None

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        """The error to raise for a code from `fault`."""
        return DivergenceError(
            f"The run diverged at unit {name!r} at {where}: its value is no longer finite. Look for an unstable f, "
            "an excitatory loop, or a function that has no value or no derivative there."
        )

    # Running, in JAX

    def prepare(self, context: Context) -> None:
        """Store on `self` whatever can be computed once, before the first sample."""

    def start(self, context: Context) -> Fields:
        """The state before the first sample."""
        return {}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        """Begin a new sample. This is the only call that is made exactly once for each."""
        return state

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """Jump to a new value."""
        return state

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        """The message that leaves a port."""
        raise NotImplementedError(f"{type(self).__name__} has outputs, so it must define send().")

    def send_along(self, edge: Edge, state: Fields, inbox: Inbox, context: Context) -> Sent:
        """The message on one edge, where `addresses_edges` is set."""
        return self.send(edge.source_port, state, inbox, context)

    def is_restless(self, state: Fields) -> Array | bool:
        """Whether a `repeat` step goes round again. It must become false in the end."""
        return False

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """The rate of change of each moving field. A source's must be linear in its own fields alone."""
        return {}

    def limit(self, state: Fields, context: Context) -> Fields:
        """Bring the state back within its bounds after a move."""
        return state

    def whitened_error(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array | None:
        """A vector r with ½ rᵀr as this unit's term of F. Standard deviations come from its Jacobian."""
        return None

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """What traces record. Arrays with two or more axes have orders first; "energy" adds to the free energy."""
        return dict(state)

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        """0, or a code for `explain`. The highest code in the circuit is the one reported."""
        total = sum(jnp.sum(value) for value in jax.tree.leaves(state))
        return jnp.where(jnp.isfinite(total), 0, NOT_FINITE)

    # A rule calls its own functions on a unit through these, so that a population can map them over its members.

    def each(self, function: Callable[..., Result], arguments: object = ()) -> Result:
        return function(self, arguments)

    def apply(self, function: Callable[..., Result], state: object, inbox: Inbox, context: Context) -> Result:
        return function(self, state, inbox, context)

    def arriving(self, function: Callable[..., Result], weight: Any, sent: object) -> Result:
        """`function(weight, sent)` for an edge into this unit."""
        return function(weight, sent)


def keeps_numbers(encode: Result) -> Result:
    """Marks an `encode` that returns `width` finite numbers as they are, with no gaps. A step then skips the call."""
    vars(encode)["keeps_numbers"] = True
    return encode


class _Uncompiled:
    """Equal to any other of its class, so that what it holds never makes a circuit compile again."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return 0


class Request(_Uncompiled, SimpleNamespace):  # type: ignore[misc]
    """A constructor's arguments, kept for `bind` and `wire` to read."""

    def __init__(self, /, **arguments: object) -> None:
        copied = jax.tree.map(lambda leaf: np.array(leaf) if isinstance(leaf, np.ndarray) else leaf, arguments)
        super().__init__(**copied)


class Names(_Uncompiled, dict[str, str]):  # type: ignore[misc]
    """The units that a unit was wired to, by argument. Compiled code learns the same from the edges."""


class Ports(dict[str, Port]):
    """Ports by name. JAX takes a subclass of dict as one leaf, and so leaves its order alone."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


@contextmanager
def written_in_jax(method: str) -> Iterator[None]:
    """Explains the failure of a user's method that treats a traced value as a NumPy one."""
    try:
        yield
    except jax.errors.JAXTypeError as error:
        raise FunctionError(f"{method} must use jax.numpy, and jnp.where in place of if.") from error


def like(old: np.ndarray, value: object, what: str) -> np.ndarray:
    """A finite replacement for an array: the same shape, or one number for every entry."""
    new = checks.finite(value, what)
    if new.size != 1 and new.shape != old.shape:
        raise InputError(f"{what} has shape {old.shape}, but the new value has shape {new.shape}.")
    return np.full(old.shape, new.item()) if new.size == 1 else new
