"""Factors between hidden categorical states and continuous observations or counts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.categorical.algebra import SMALLEST_SAFE, Table, scaled
from msgpass.categorical.factor import Case, Factor, ports_for
from msgpass.errors import FunctionError, InputError, StoppedError, WiringError, listing, unknown_name
from msgpass.ports import Inbox, Port
from msgpass.unit import Context, Fields, Request, like
from msgpass.units.prediction import Prediction
from msgpass.units.signal import Observation, Signal

if TYPE_CHECKING:
    from msgpass.circuit import Circuit

_UNDEFINED = 3


class UndefinedLikelihoodError(StoppedError, InputError):
    """A sample that a likelihood has no value for."""


class Emission(Factor):
    """Sends each state's log density of an observation up. Parameters have the axes of the states first."""

    data_port = "value"
    stored = ("weights", "data")

    def bind(self, circuit: Circuit) -> None:
        self.attach(circuit)
        observation = circuit[self.request.observation]
        if not isinstance(observation, Observation):
            raise WiringError(
                f"It needs an observation, but {self.request.observation!r} is of kind {observation.kind}."
            )
        self.channels = observation.width
        self.inputs = {**self.inputs, "value": Port((1, self.channels), sign=+1)}

    def wire(self, name: str, circuit: Circuit) -> None:
        circuit.connect(self.request.observation, name, target_port="value")
        super().wire(name, circuit)

    def for_each_state(self, value: Any, name: str) -> np.ndarray:
        """One row for each state. With one channel, a row may be a plain number."""
        array, full = checks.finite(value, name), (*self.sizes, self.channels)
        if array.shape not in ((full, self.sizes) if self.channels == 1 else (full,)):
            raise InputError(
                f"{name} has shape {array.shape}, but must have shape {full}: a row for each state of "
                f"{listing(self.request.units.values())}, and a column for each channel of the observation."
            )
        return array

    def rows(self, parameter: Any) -> Any:
        return parameter.reshape(-1, self.channels)

    def log_density(self, value: Any, seen: Any, inbox: Inbox, context: Context) -> Any:
        """For each joint state, flat. Channels that are not `seen` are integrated out."""
        raise NotImplementedError

    def moments(self) -> tuple[Any, Any] | None:
        """The mean and variance of each channel, in rows by state."""
        return None

    def observed(self, inbox: Inbox, context: Context) -> tuple[Any, Any]:
        seen = np.full(self.channels, bool(inbox.edges("value")))
        for _, note in () if context.mode.steady else inbox.notes("value", "seen"):
            seen = seen & (note > 0)
        return inbox["value"][0], seen

    def logs(self, inbox: Inbox, context: Context) -> Any:
        value, seen = self.observed(inbox, context)
        return jnp.where(seen.any(), self.log_density(value, seen, inbox, context), 0.0).reshape(self.sizes)

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        return [Case([Table(self.scope(self.place.axes), scaled(self.logs(inbox, context), context)["value"])])]

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return scaled(self.logs(inbox, context), context) | super().send(port, state, inbox, context)

    def data(self, inbox: Inbox, context: Context) -> Any:
        value, seen = self.observed(inbox, context)
        return jnp.where(seen, value, jnp.nan)

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        if self.place.task.choosing:
            return {}
        report = super().report(state, inbox, context)
        weights = self.arithmetic(context).to_probability(
            self.belief(self.scope(self.place.axes), state, inbox, context)
        )
        weights = weights.ravel()
        if self.place.task.counting:
            report |= {"weights": weights, "data": self.data(inbox, context)}
        if moments := self.moments():
            mean = weights @ moments[0]
            report |= {
                "prediction": mean,
                "prediction_std": jnp.sqrt(weights @ (moments[1] + (moments[0] - mean) ** 2)),
            }
        return report

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        if not context.mode.careful or self.place.task.sweep == "backward":
            return 0  # a NaN reaches the state, which then asks for logs
        return jnp.where((self.logs(inbox, context) < jnp.inf).all(), 0, _UNDEFINED)

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return UndefinedLikelihoodError(f"Unit {name!r} has no log density for {where}: {self.domain}.")

    domain = "it is NaN or +inf. Check that sample and the parameters"


def spread_over(data: np.ndarray, states: int, random: np.random.Generator) -> np.ndarray:
    """A row for each state, drawn from the data. A missing value is its channel's mean."""
    rows = data[random.choice(len(data), states, replace=len(data) < states)]
    return np.where(np.isnan(rows), channel_moments(data)[0], rows)


def channel_moments(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and variance over the samples that hold it; 0 and 0 where none does."""
    averages, zero = Averages(np.ones((len(data), 1)), data), np.zeros((1, data.shape[1]))
    mean = averages.means(zero)
    return mean[0], averages.variances(mean, zero)[0]


class Averages:
    """By state and channel, leaving out NaN. A state that is never seen keeps the value that it had."""

    def __init__(self, weights: np.ndarray, data: np.ndarray) -> None:
        self._weights, self._data = np.ascontiguousarray(weights.T), np.array(data.T, order="C")  # long rows
        self._missing = np.nonzero(np.isnan(self._data))
        self._totals = self._weights @ self._without_missing(np.ones_like(self._data)).T
        self._without_missing(self._data)

    def means(self, old: np.ndarray) -> np.ndarray:
        return self._divided(self._weights @ self._data.T, old)

    def variances(self, means: np.ndarray, old: np.ndarray) -> np.ndarray:
        sums, squares = np.empty(means.shape), np.empty_like(self._data)
        for state, mean in enumerate(means):
            np.square(np.subtract(self._data, mean[:, None], out=squares), out=squares)
            sums[state] = self._without_missing(squares) @ self._weights[state]
        return self._divided(sums, old)

    def _without_missing(self, values: np.ndarray) -> np.ndarray:
        values[self._missing] = 0
        return values

    def _divided(self, sums: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.divide(sums, self._totals, out=np.array(old), where=self._totals > SMALLEST_SAFE)


class PoissonLikelihood(Emission):
    """Counts, with `rates[s]` as their mean in state s. Channels are independent."""

    kind = "poisson likelihood"
    learnable = ("rates",)
    domain = "a count is a whole number, 0 or more. Check that sample, or mark it as missing with NaN"

    def __init__(self, observation: str, state: str | Sequence[str], rates: Any) -> None:
        self.request = Request(observation=observation, units=ports_for(belief=state), rates=rates)

    def bind(self, circuit: Circuit) -> None:
        super().bind(circuit)
        self.set("rates", self.request.rates)

    def settings(self) -> dict[str, Any]:
        return {"rates": self.means}

    def set(self, name: str, value: Any) -> None:
        if name != "rates":
            raise unknown_name("value", name, self.learnable)
        self.means = self.for_each_state(value, name)
        if (self.means < 0).any():
            raise InputError(f"A rate is 0 or more, not {self.means.min():g}.")

    def prepare(self, context: Context) -> None:
        self.log_rates = jnp.log(self.rows(self.means))

    def log_density(self, value: Any, seen: Any, inbox: Inbox, context: Context) -> Any:
        scale = jnp.where((value >= 0) & (value == jnp.floor(value)), jax.lax.lgamma(value + 1), jnp.nan)
        logs = jnp.where(value == 0, 0.0, value * self.log_rates) - self.rows(self.means) - scale
        return jnp.where(seen, logs, 0.0).sum(axis=1)

    def moments(self) -> tuple[Any, Any]:
        return self.rows(self.means), self.rows(self.means)

    def refit(self, names: Collection[str], found: Fields) -> dict[str, Any]:
        rates = Averages(found["weights"], found["data"]).means(self.rows(self.means))
        return {"rates": rates.reshape(self.means.shape)}

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, Any]:
        old = self.rows(self.means)
        rates = (spread_over(found["data"], len(old), random) + random.uniform(0.1, 1, old.shape)) * (old > 0)
        return {"rates": rates.reshape(self.means.shape)}

    def draw(self, indices: tuple[np.ndarray, ...], inputs: Fields, random: np.random.Generator) -> np.ndarray:
        return random.poisson(self.rows(self.means)[np.ravel_multi_index(indices, self.sizes)])


class CustomLikelihood(Emission):
    """`log_density` returns one log density for each state, in plain NumPy. It is skipped if a channel is missing.

    Its arguments are matched by name: to `params`, to `inputs` (argument: unit), or else to the observation or known
    input of that name. For `mp.sample`, `draw(random, state, ...)` returns one sample, and may take the same
    parameters and known inputs.
    """

    kind = "custom likelihood"

    def __init__(
        self,
        observation: str,
        state: str | Sequence[str],
        log_density: Callable[..., Any],
        *,
        params: Mapping[str, Any] | None = None,
        inputs: Mapping[str, str] | None = None,
        draw: Callable[..., Any] | None = None,
    ) -> None:
        self.request = Request(
            observation=observation,
            units=ports_for(belief=state),
            function=log_density,
            params=dict(params or {}),
            inputs=dict(inputs or {}),
            draw=draw,
        )

    def bind(self, circuit: Circuit) -> None:
        super().bind(circuit)
        request = self.request
        self.density = Prediction(request.function, request.inputs, request.params, circuit)
        title, sources = self.density.function.title, self.density.sources
        if unused := [
            name for name in (*request.params, *request.inputs) if name not in self.density.function.arguments
        ]:
            raise WiringError(f"{title} has no argument named {listing(unused)}.")
        if request.observation not in sources.values():
            raise WiringError(f"{title} must have an argument named {request.observation!r}, for the observation.")
        if self.density.size != np.prod(self.sizes):
            raise WiringError(
                f"{title} returns {self.density.size} values, but there are {np.prod(self.sizes)} states."
            )
        self.ports = {a: "value" if source == request.observation else f"argument:{a}" for a, source in sources.items()}
        for argument, source in sources.items():
            if source != request.observation:
                if not isinstance(circuit[source], Signal) or circuit[source].sensory:
                    raise WiringError(f"Argument {argument!r} reads {source!r}, which is not a known input.")
                self.inputs = {**self.inputs, self.ports[argument]: Port((1, circuit[source].width), sign=-1)}
        self.learnable = tuple(self.density.params)

    def wire(self, name: str, circuit: Circuit) -> None:
        super().wire(name, circuit)
        for argument, port in self.ports.items():
            if port != "value":
                circuit.connect(self.density.sources[argument], name, target_port=port)

    def settings(self) -> dict[str, Any]:
        return {"log_density": self.density.function} | self.density.params

    def set(self, name: str, value: Any) -> None:
        if name not in self.density.params:
            raise unknown_name("value", name, self.density.params)
        self.density.params[name] = like(self.density.params[name], value, name)

    def log_density(self, value: Any, seen: Any, inbox: Inbox, context: Context) -> Any:
        logs = self.density.value({argument: inbox[port][0] for argument, port in self.ports.items()})
        return jnp.where(seen.all(), logs, 0.0)

    def data(self, inbox: Inbox, context: Context) -> Any:
        observed = super().data(inbox, context)
        return jnp.concatenate(
            [observed if port == "value" else inbox[port][0] for _, port in sorted(self.ports.items())]
        )

    def refit(self, names: Collection[str], found: Fields) -> dict[str, Any]:
        """Climbs the weighted log density, and never ends lower than it began."""
        from jax.flatten_util import ravel_pytree
        from scipy.optimize import minimize

        whole = ~np.isnan(found["data"]).any(axis=1)
        rows, weights = found["data"][whole], found["weights"][whole]
        start, unravel = ravel_pytree({name: self.density.params[name] for name in names})

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            shapes = tuple(sorted(self.density.shapes.items()))
            value, slope = _weighted_loss(
                self.density.function, shapes, unravel(jnp.asarray(point)), self.density.params, rows, weights
            )
            slope = np.asarray(ravel_pytree(slope)[0])
            # Outside the function's domain, the search is sent back.
            return (float(value), slope) if np.isfinite([value, *slope]).all() else (np.inf, np.zeros_like(point))

        best = minimize(loss, np.asarray(start), jac=True, method="BFGS", options={"gtol": 1e-7}).x
        return jax.tree.map(
            np.asarray, unravel(jnp.asarray(best) if loss(best)[0] <= loss(np.asarray(start))[0] else start)
        )

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, Any]:
        """Only the function knows its domain, so each state is fitted to a random share of the samples."""
        weights = random.dirichlet(np.full(found["weights"].shape[1], 0.2), len(found["weights"]))
        return self.refit(names, found | {"weights": weights})

    def draw(self, indices: tuple[np.ndarray, ...], inputs: Fields, random: np.random.Generator) -> np.ndarray:
        from msgpass.tracing.function import arguments_of

        if (draw := self.request.draw) is None:
            raise FunctionError("A density does not say how to sample. Give CustomLikelihood a function draw=.")
        known = {argument: inputs[port] for argument, port in self.ports.items() if port in inputs}
        wanted = arguments_of(draw, [*known, *self.density.params])[2:]
        params = {name: value for name, value in self.density.params.items() if name in wanted}
        samples = [
            draw(random, state, **params, **{name: known[name][t] for name in known if name in wanted})
            for t, state in enumerate(np.ravel_multi_index(indices, self.sizes))
        ]
        return checks.finite(samples, "What draw returns").reshape(-1, self.channels)


@jax.jit(static_argnums=(0, 1))
def _weighted_loss(function: Any, shapes: Any, learned: Fields, params: Fields, rows: Any, weights: Any) -> Any:
    """Minus the mean weighted log density, and its gradient in the learned parameters."""
    ends = np.cumsum([np.prod(shape, dtype=int) for _, shape in shapes])

    def loss(learned: Fields) -> Any:
        def density(row: Any) -> Any:
            parts = {name: part.reshape(shape) for (name, shape), part in zip(shapes, jnp.split(row, ends[:-1]))}
            return function(**parts, **params | learned).reshape(-1)

        return -jnp.where(weights > 0, weights * jax.vmap(density)(rows), 0.0).sum() / max(len(rows), 1)

    return jax.value_and_grad(loss)(learned)
