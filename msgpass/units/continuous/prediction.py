"""Functions of units: which unit each argument reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import jax
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Structured, checks
from msgpass.core.errors import WiringError, listing
from msgpass.core.unit import Builder, Names
from msgpass.tracing.function import TracedFunction, arguments_of, title_of


class Arguments(Structured):
    """The units that a function's arguments read: by `inputs`, or else by their own names."""

    identified_by = ["sources", "shapes"]
    params: dict[str, np.ndarray] = {}

    def __init__(self, function: Callable[..., ArrayLike], inputs: Mapping[str, str], circuit: Builder) -> None:
        arguments = arguments_of(function, [*inputs, *self.params])
        self.sources = Names({name: inputs.get(name, name) for name in arguments if name not in self.params})
        for name, source in self.sources.items():
            if source not in circuit:
                raise WiringError(
                    f"Argument {name!r} of {title_of(function)} matches no parameter, and there is no unit {source!r}. "
                    f"Give it in params=, or name its unit in inputs=. The units so far are: {listing(circuit)}."
                )
            if not circuit[source].outputs:
                raise WiringError(f"Argument {name!r} reads unit {source!r}, which sends nothing.")
        self.shapes = {name: circuit[source].example().shape for name, source in self.sources.items()}
        self.slow = tuple(name for name, source in self.sources.items() if circuit[source].parameter_like)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(np.prod(shape)) for name, shape in self.shapes.items()}

    def shaped(self, arguments: Mapping[str, Array]) -> dict[str, Array]:
        """From one flat vector for each argument, as edges carry them."""
        return {name: value.reshape(self.shapes[name]) for name, value in arguments.items()}


class Prediction(Arguments):
    """A user's function, traced, with each argument either a fixed parameter or read from a unit."""

    identified_by = ["function", "params", "size"]

    def __init__(
        self,
        function: Callable[..., ArrayLike],
        inputs: Mapping[str, str],
        params: Mapping[str, ArrayLike],
        circuit: Builder,
    ) -> None:
        self.params = {name: checks.finite(value, f"Parameter {name!r}") for name, value in params.items()}
        super().__init__(function, inputs, circuit)
        examples = {name: circuit[source].example() for name, source in self.sources.items()} | self.params
        in_order = {name: examples[name] for name in arguments_of(function, [*inputs, *params])}
        self.function = TracedFunction(function, in_order)
        if len(self.function.shape) > 1:
            raise WiringError(f"{self.function.title} returns shape {self.function.shape}, but must return a vector.")
        self.size = int(np.prod(self.function.shape))

    def value(self, arguments: Mapping[str, Array]) -> jax.Array:
        return self.function(**self.shaped(arguments), **self.params).reshape(-1)


def output_size(
    circuit: Builder,
    function: Callable[..., ArrayLike],
    inputs: Mapping[str, str] | None = None,
    params: Mapping[str, ArrayLike] | None = None,
) -> int:
    """How many values a function predicts, with its arguments matched as an error unit would match them.

    Parameters
    ----------
    circuit : Circuit
        Holds the units that the function reads.
    function : callable
        In plain NumPy.
    inputs, params : mapping, optional
        As for `Error`.

    Returns
    -------
    int

    Raises
    ------
    WiringError
        If an argument matches nothing, or the function returns a matrix.
    FunctionError
        If the function fails, or cannot be traced.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("x", mp.Hidden([0.0, 0.0, 0.0]))
    >>> mp.output_size(circuit, lambda x: x[1:] - x[:-1])
    2
    """
    return Prediction(function, inputs or {}, params or {}, circuit).size
