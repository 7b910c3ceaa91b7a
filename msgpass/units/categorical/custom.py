"""A likelihood given as a plain function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Context, Inbox, Port, checks
from msgpass.core.errors import FunctionError, WiringError, listing, unknown_name
from msgpass.core.structure import end_to_end
from msgpass.core.unit import Builder, Fields, Request, like
from msgpass.tracing.function import arguments_of
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.factor import ports_for, sent_by
from msgpass.units.continuous.prediction import Prediction


class CustomLikelihood(Emission):
    """Sends up ln p(y | s) as a plain NumPy function gives it. A sample with a missing channel is skipped.

    Parameters
    ----------
    observation : str
        An `Observation`.
    state : str or sequence of str
        The categorical state, or several states and controls.
    log_density : callable
        Returns one log density for each state. Its arguments are matched by name: to `params`, to `inputs`, or else to
        the observation or known input of that name.
    params : mapping of str to array_like, optional
        Values of arguments, which `fit` learns if they are named to it.
    inputs : mapping of str to str, optional
        The unit that each argument reads.
    draw : callable, optional
        For `sample`: `draw(random, state, ...)` returns one sample, and may take the same parameters and known inputs.

    Raises
    ------
    WiringError
        When it is added to a circuit, if an argument matches nothing, or it does not return a value for each state.

    Examples
    --------
    >>> import msgpass as mp
    >>> import numpy as np
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> def waiting(y, rates):
    ...     return np.log(rates) - rates * y
    >>> _ = circuit.add("e_y", mp.CustomLikelihood("y", "s", waiting, params={"rates": [1.0, 3.0]}))
    >>> mp.run(circuit, {"y": [0.0]}).mean("s").round(3)
    array([[0.25, 0.75]])
    """

    kind = "custom likelihood"
    identified_by = ["density", "ports"]
    learns_by_default = False

    def __init__(
        self,
        observation: str,
        state: str | Sequence[str],
        log_density: Callable[..., ArrayLike],
        *,
        params: Mapping[str, ArrayLike] | None = None,
        inputs: Mapping[str, str] | None = None,
        draw: Callable[..., ArrayLike] | None = None,
    ) -> None:
        self.request = Request(
            observation=observation,
            units=ports_for(belief=state),
            function=log_density,
            params=dict(params or {}),
            inputs=dict(inputs or {}),
            draw=draw,
        )

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        request = self.request
        self.density = Prediction(request.function, request.inputs, request.params, circuit)
        title, sources, states = self.density.function.title, self.density.sources, np.prod(self.sizes)
        used = self.density.function.arguments
        if unused := [name for name in (*request.params, *request.inputs) if name not in used]:
            raise WiringError(f"{title} has no argument named {listing(unused)}.")
        if request.observation not in sources.values():
            raise WiringError(f"{title} must have an argument named {request.observation!r}, for the observation.")
        if self.density.size != states:
            raise WiringError(f"{title} returns {self.density.size} values, but there are {states} states.")
        self.ports = {a: "value" if source == request.observation else f"argument:{a}" for a, source in sources.items()}
        for argument, source in sources.items():
            if source != request.observation:
                if circuit[source].role != "source" or circuit[source].sensory or sent_by(circuit[source]):
                    raise WiringError(f"Argument {argument!r} reads {source!r}, which is not a known input.")
                self.inputs = {**self.inputs, self.ports[argument]: Port((1, circuit[source].width), sign=-1)}
        self.learnable = tuple(self.density.params)

    def wire(self, name: str, circuit: Builder) -> None:
        super().wire(name, circuit)
        for argument, port in self.ports.items():
            if port != "value":
                circuit.connect(self.density.sources[argument], name, target_port=port)

    def settings(self) -> dict[str, object]:
        return {"log_density": self.density.function, **self.density.params}

    def set(self, name: str, value: object) -> None:
        if name not in self.density.params:
            raise unknown_name("value", name, self.density.params)
        self.density.params[name] = like(self.density.params[name], value, name)

    def holding(self, values: Fields) -> Self:
        unit = self.twin()
        unit.density.params |= values
        return unit

    def log_density(self, value: Array) -> jax.Array:
        """`value` holds all its arguments end to end, as `data` gives them."""
        places = end_to_end(dict(sorted(self.density.sizes.items())))
        return self.density.value({name: value[place] for name, place in places.items()})

    def data(self, inbox: Inbox, context: Context) -> jax.Array:
        observed = super().data(inbox, context)
        parts = [observed if port == "value" else inbox[port][0] for _, port in sorted(self.ports.items())]
        return jnp.concatenate(parts)

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        if (draw := self.request.draw) is None:
            raise FunctionError("A density does not say how to sample. Give CustomLikelihood a function draw=.")
        known = {argument: inputs[port] for argument, port in self.ports.items() if port in inputs}
        wanted = arguments_of(draw, [*known, *self.density.params])[2:]
        params = {name: value for name, value in self.density.params.items() if name in wanted}
        samples = [
            draw(random, state, **params, **{name: known[name][t] for name in known if name in wanted})
            for t, state in enumerate(states)
        ]
        return checks.finite(samples, "What draw returns").reshape(-1, self.channels)
