"""A prediction function, carried to all orders: f~ = (f(x, v), f_x x' + f_v v', f_x x'' + f_v v'', ...)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.errors import WiringError, listing
from msgpass.generalized import with_orders
from msgpass.structure import Structured
from msgpass.tracing.function import TracedFunction, arguments_of, title_of
from msgpass.unit import Names

if TYPE_CHECKING:
    from msgpass.circuit import Circuit


class Prediction(Structured):
    """A function with its arguments resolved: each is a fixed parameter, or is read from a unit."""

    def __init__(
        self, function: Callable[..., Any], inputs: Mapping[str, str], params: Mapping[str, Any], circuit: Circuit
    ) -> None:
        arguments = arguments_of(function, [*inputs, *params])
        self.params = {name: checks.finite(value, f"Parameter {name!r}") for name, value in params.items()}
        self.sources = Names({name: inputs.get(name, name) for name in arguments if name not in params})
        for name, source in self.sources.items():
            if source not in circuit:
                raise WiringError(
                    f"Argument {name!r} of {title_of(function)} matches no parameter, and there is no unit {source!r}. "
                    f"Give it in params=, or name its unit in inputs=. The units so far are: {listing(circuit)}."
                )
            if not circuit[source].outputs:
                raise WiringError(f"Argument {name!r} reads unit {source!r}, which sends nothing.")
        examples = {name: circuit[source].example() for name, source in self.sources.items()}
        self.shapes = {name: example.shape for name, example in examples.items()}
        self.slow = tuple(name for name, source in self.sources.items() if circuit[source].parameter_like)
        self.function = TracedFunction(function, {name: (examples | self.params)[name] for name in arguments})
        self.affine = self.function.is_affine_in(self.sources)
        if len(self.function.shape) > 1:
            raise WiringError(f"{self.function.title} returns shape {self.function.shape}, but must return a vector.")
        self.size = int(np.prod(self.function.shape))

    def value(self, arguments: Mapping[str, Any]) -> jax.Array:
        """The plain function, of one flat vector for each argument that is read from a unit."""
        shaped = {name: value.reshape(self.shapes[name]) for name, value in arguments.items()}
        return self.function(**shaped, **self.params).reshape(-1)

    def generalized(self, arguments: Mapping[str, Any], orders: int) -> jax.Array:
        value = self.value({name: argument[0] for name, argument in arguments.items()})[None]
        rates = {name: argument[1:] for name, argument in arguments.items() if name not in self.slow}
        if orders == 1 or not rates:
            return with_orders(value, orders)
        point = {name: argument[0] for name, argument in self._held(arguments).items()}

        def along(rate: Mapping[str, Any]) -> jax.Array:
            return jax.jvp(lambda at: self.value(point | at), ({name: point[name] for name in rate},), (rate,))[1]

        return jnp.concatenate([value, jax.vmap(along)(rates)])

    def feedback(self, name: str, arguments: Mapping[str, Any], weighted: Any) -> jax.Array:
        """g~ᵀξ, for one argument."""
        held = self._held(arguments)
        return jax.vjp(lambda at: self.generalized(held | {name: at}, len(weighted)), held[name])[1](weighted)[0]

    def _held(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Slopes are taken at states that are held fixed, which makes curvature Gauss-Newton.

        Parameters shape the slope itself, so they are never held.
        """
        return {name: value if name in self.slow else jax.lax.stop_gradient(value) for name, value in arguments.items()}


def output_size(
    circuit: Circuit,
    function: Callable[..., Any],
    inputs: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
) -> int:
    """How many values a function predicts, with its arguments matched as an error unit would match them."""
    return Prediction(function, inputs or {}, params or {}, circuit).size
