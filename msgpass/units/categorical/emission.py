"""Factors between hidden categorical states and continuous observations or counts."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Builder, Context, Edge, Fields, Inbox, Port, Request, Writer, checks
from msgpass.core.errors import FunctionError, InputError, StoppedError, WiringError, listing
from msgpass.core.unit import written_in_jax
from msgpass.units.categorical.algebra import Table, scaled
from msgpass.units.categorical.factor import Case, Factor, ports_for

_UNDEFINED = 3


class UndefinedLikelihoodError(StoppedError, InputError):
    """A sample that a likelihood has no value for."""


class Emission(Factor):
    r"""The base of likelihoods between categorical states and continuous data. It sends ln p(y | s) up.

    A subclass defines `log_density(value)` in `jax.numpy`, with one result for each state. It keeps its parameters as
    NumPy arrays, with the axes of the states first, and names in `learnable` those that `fit` may learn. It then runs,
    and works in `smooth`, `decode` and `fit`. `sample` also needs `draw`. For pictures, `equation` may state its
    formula.

    Parameters
    ----------
    observation : str
        An `Observation`.
    state : str or sequence of str
        The categorical state, or several states and controls.

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> import numpy as np
    >>> import msgpass as mp
    >>> class Waiting(mp.Emission):
    ...     learnable = ("rates",)
    ...     def __init__(self, observation, state, rates):
    ...         super().__init__(observation, state)
    ...         self.rates = np.array(rates)
    ...     def log_density(self, value):
    ...         return jnp.log(self.rates) - self.rates * value
    ...     def equation(self, write):
    ...         return rf"\ln p = \ln λ - λ {write.sum('value')}"
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_y", Waiting("y", "s", [1.0, 3.0]))
    >>> mp.run(circuit, {"y": [0.0]}).mean("s").round(3)
    array([[0.25, 0.75]])
    """

    kind = "emission likelihood"
    letter = "p"
    data_port = "value"
    identified_by = ["channels"]
    redefinable = [*Factor.redefinable, "log_density", "masked_log_density", "moments", "data", "holding"]
    domain = "it is NaN or +inf. Check that sample and the parameters"  # ends the message for such a sample

    def __init__(self, observation: str, state: str | Sequence[str]) -> None:
        self.request = Request(observation=observation, units=ports_for(belief=state))

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        name = self.request.observation
        sent = next(iter(circuit[name].outputs.values()), None)
        if sent is None or sent.family != Port.family or not circuit[name].sensory:
            raise WiringError(f"It needs an observation, but {name!r} is of kind {circuit[name].kind}.")
        self.channels = sent.shape[-1]
        self.inputs = {**self.inputs, "value": Port((1, self.channels), sign=+1)}

    def wire(self, name: str, circuit: Builder) -> None:
        circuit.connect(self.request.observation, name, target_port="value")
        super().wire(name, circuit)

    def message_formula(self, edge: Edge, write: Writer) -> str:
        return rf"\ln\,p({write.child}|{write.of(edge.target).symbol})"

    def for_each_state(self, value: object, name: str) -> np.ndarray:
        """One row for each state. With one channel, a row may be a plain number."""
        array, full = checks.finite(value, name), (*self.sizes, self.channels)
        if array.shape not in ((full, self.sizes) if self.channels == 1 else (full,)):
            raise InputError(
                f"{name} has shape {array.shape}, but must have shape {full}: a row for each state of "
                f"{listing(self.request.units.values())}, and a column for each channel of the observation."
            )
        return array

    def rows(self, parameter: np.ndarray) -> np.ndarray:
        """As (joint states, channels)."""
        return parameter.reshape(-1, self.channels)

    def log_density(self, value: Array) -> jax.Array:
        """Of one sample, for each joint state, flat."""
        raise WiringError(f"{type(self).__name__} must define log_density().")

    def masked_log_density(self, value: Array, seen: Array, inbox: Inbox, context: Context) -> jax.Array:
        """With the channels that are not `seen` integrated out. By default, such a sample is skipped."""
        with written_in_jax(f"{type(self).__name__}.log_density"):
            logs = jnp.ravel(self.log_density(self.data(inbox, context)))
        if len(logs) != np.prod(self.sizes):
            raise WiringError(f"{type(self).__name__}.log_density returns {len(logs)} values, not one for each state.")
        return jnp.where(seen.all(), logs, 0.0)

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        """One sample for each of some joint states. `inputs` holds the records of its known inputs, by port."""
        raise FunctionError(f"A density does not say how to sample. Give {type(self).__name__} a method draw().")

    def expected_log(self, found: Fields) -> jax.Array:
        weights, logs = found["weights"], jax.vmap(lambda row: jnp.ravel(self.log_density(row)))(found["data"])
        return jnp.where(weights > 0, weights * logs, 0.0).sum() / max(len(weights), 1)

    def refit(self, names: Collection[str], found: Fields) -> Fields:
        whole = ~np.isnan(found["data"]).any(axis=1)
        return super().refit(names, {key: found[key][whole] for key in ("weights", "data")})

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> Fields:
        """Only the density knows its domain, so each state is fitted to a random share of the samples."""
        weights = random.dirichlet(np.full(found["weights"].shape[1], 0.2), len(found["weights"]))
        return self.refit(names, found | {"weights": weights})

    def moments(self) -> tuple[Array, Array] | None:
        """The mean and variance of each channel, in rows by state."""
        return None

    def observed(self, inbox: Inbox, context: Context) -> tuple[jax.Array, Array]:
        seen = np.full(self.channels, bool(inbox.edges("value")))
        for _, note in () if context.mode.steady else inbox.notes("value", "seen"):
            seen = seen & (note > 0)
        return inbox["value"][0], seen

    def logs(self, inbox: Inbox, context: Context) -> jax.Array:
        value, seen = self.observed(inbox, context)
        return jnp.where(seen.any(), self.masked_log_density(value, seen, inbox, context), 0.0).reshape(self.sizes)

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        return [Case([Table(self.scope(self.place.axes), scaled(self.logs(inbox, context), context)["value"])])]

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return scaled(self.logs(inbox, context), context) | super().send(port, state, inbox, context)

    def data(self, inbox: Inbox, context: Context) -> jax.Array:
        value, seen = self.observed(inbox, context)
        return jnp.where(seen, value, jnp.nan)

    def weights(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        """The belief in each joint state, flat."""
        belief = self.belief(self.scope(self.place.axes), state, inbox, context)
        return self.arithmetic(context).to_probability(belief).ravel()

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report, weights = super().report(state, inbox, context), self.weights(state, inbox, context)
        if moments := self.moments():
            means, variances = moments
            mean = report["prediction"] = weights @ means
            report["prediction_std"] = jnp.sqrt(weights @ (variances + (means - mean) ** 2))
        return report

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        if not context.mode.careful:
            return 0  # a NaN reaches the state, which then asks for logs
        return jnp.where((self.logs(inbox, context) < jnp.inf).all(), 0, _UNDEFINED)

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return UndefinedLikelihoodError(f"Unit {name!r} has no log density for {where}: {self.domain}.")
