"""The circuit's errors and messages at trial beliefs, with their slopes, as vectors and matrices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.ports import FEEDBACK_PORT
from msgpass.core.structure import end_to_end
from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import joined
from msgpass.rules.field import Field
from msgpass.rules.gain.roles import Roles
from msgpass.units.continuous.error import Error


class Affine(NamedTuple):
    value: Any
    slopes: Any  # by each belief
    change: Any  # by time, as known inputs move

    def after(self, step: Any) -> Any:
        return self.value + self.slopes @ step


class Reading(NamedTuple):
    """The summed messages at the beliefs are raw + gradients - replies · errors."""

    errors: Affine  # whitened, so that ½ |errors|² is the free energy
    replies: Any  # (beliefs, errors). In a whole circuit, it is the transpose of the errors' slopes
    raw: Affine
    gradients: Affine
    drift: Affine  # Dμ of each carried value
    present: Any  # False for each error that has no data


class Reader:
    """Lays out the beliefs and the errors, and replays the circuit's own messages.

    The beliefs are first the carried values, order 0 of each dynamic unit. Then comes one *free* belief for each state
    value: a dynamic unit's velocity, or a cause. Free beliefs keep nothing from one sample to the next.
    """

    def __init__(self, network: Network, state: RunState, roles: Roles) -> None:
        self.network, self.state, self.roles = network.assuming(values_only=True), state, roles
        sizes = {name: state.units[name]["mean"].shape[1] for name in roles.states}
        free = [*roles.dynamic, *(name for name in roles.states if name not in roles.dynamic)]
        self.places = _indices(
            {(name, 0): sizes[name] for name in roles.dynamic}
            | {(name, int(name in roles.dynamic)): sizes[name] for name in free}
        )
        self.carried, self.free = sum(sizes[name] for name in roles.dynamic), sum(sizes.values())
        self.size = self.carried + self.free
        self.generators = {error: state for state, error in roles.generators}
        shapes = {name: jax.eval_shape(lambda n=name: self._whitened(state, n)) for name in roles.measured}
        self.rows = _indices(
            {error: sizes[state] for error, state in self.generators.items()}
            | {name: shape.size for name, shape in shapes.items()}
        )
        self.generating = sum(sizes[state] for state in self.generators.values())  # these rows come first
        self.count = sum(len(rows) for rows in self.rows.values())

        self.hears = np.zeros((self.size, self.count), bool)  # whether an edge leads from each error to each belief
        for edge in (network.edges[index] for index in (*roles.replies, *roles.gradients)):
            self.hears[np.ix_(self.of_unit(edge.target), self.rows[edge.source])] = True
        self.reaches = np.zeros((self.carried, self.count - self.generating), bool)  # or any path, to a carried value
        for name, factors in zip(roles.dynamic, roles.reaching):
            for factor in factors:
                self.reaches[np.ix_(self.places[name, 0], self.rows[factor] - self.generating)] = True
        self.own = np.zeros((self.free, self.count))  # each free belief's generating error, channel by channel
        self.is_own = np.zeros((self.free, self.count), bool)  # the same, with every channel of that error
        for error, name in self.generators.items():
            self.own[self.free_of(name), self.rows[error]] = 1
            self.is_own[np.ix_(self.free_of(name), self.rows[error])] = True

    def of_unit(self, name: str) -> np.ndarray:
        return np.concatenate([place for (unit, _), place in self.places.items() if unit == name])

    def free_of(self, name: str) -> np.ndarray:
        return self.places[name, int(name in self.roles.dynamic)] - self.carried

    def beliefs(self) -> Any:
        return joined(self.state.units[name]["mean"][order] for name, order in self.places)

    def by_unit(self, vector: Any, name: str) -> Any:
        """One unit's part of a vector of beliefs, as (orders, size)."""
        return jnp.stack([part(vector, place) for (unit, _), place in self.places.items() if unit == name])

    def write(self, beliefs: Any) -> RunState:
        units = dict(self.state.units)
        for name in self.roles.states:
            low = self.by_unit(beliefs, name)
            units[name] = units[name] | {"mean": jnp.concatenate([low, units[name]["mean"][len(low) :]])}
        return self.state._replace(units=units)

    def errors(self, beliefs: Any, factors: Iterable[str]) -> Any:
        return self.errors_in(self.write(beliefs), factors)

    def errors_in(self, state: RunState, factors: Iterable[str]) -> Any:
        state = self._resent(state)
        return joined(self._whitened(state, name) for name in factors)

    def read(self, beliefs: Any, time: Any = None) -> Reading:
        """At the sample or, if a `time` from it is given, before it: then only the generating errors speak."""
        network, roles = self.network, self.roles
        factors = list(self.rows if time is None else self.generators)
        field = Field(network, self.state, ())
        is_value = np.concatenate([np.full(len(place), order == 0) for (_, order), place in self.places.items()])

        def messages(point: Any) -> tuple[Any, Any]:
            state = self.write(point[:-1])
            data = field.path(field.data.read(state.units), point[-1])[0]
            state = field.data.write(state, data)
            state = (
                network.assuming(values_only=False).replay(state)
                if roles.gradients and time is None
                else self._resent(state)
            )
            values = (
                joined(self._whitened(state, name) for name in factors),
                self._summed(state, roles.raw) * is_value,
                self._summed(state, roles.gradients if time is None else ()),
                joined(network.view(state, name)[1]["drift"][0] for name in roles.dynamic),
            )
            return values, (values, state.units, state.messages)

        point = jnp.append(beliefs, 0.0 if time is None else time)
        slopes, (values, units, sent) = jax.jacfwd(messages, has_aux=True)(point)
        errors, raw, gradients, drift = (Affine(v, s[:, :-1], s[:, -1]) for v, s in zip(values, slopes))
        state = self.state._replace(units=units, messages=sent)
        present = joined(self._present(state, name) for name in factors) > 0
        return Reading(errors, self._replies(state, factors, len(errors.value)), raw, gradients, drift, present)

    def _resent(self, state: RunState) -> RunState:
        """With what the beliefs and the data would now send, as far as the schedule lets them."""
        units, sends = self.network.units, (step for step in self.network.schedule if step.verb == "send")
        for _, _, names, ports, to in sends:
            senders = [name for name in names if name in self.roles.states or units[name].role == "source"]
            state = self.network.send(state, senders, ports, to)
        return state

    def _replies(self, state: RunState, factors: list[str], count: int) -> Any:
        """What each error unit sends along its edges for each unit of whitened error."""
        network = self.network
        edges = [index for index in self.roles.replies if network.edges[index].source in factors]
        senders: dict[str, Any] = {name: network.units[name] for name in (network.edges[i].source for i in edges)}

        def summed(errors: Any) -> Any:
            held = {
                name: unit.holding(part(errors, self.rows[name])[None], *network.view(state, name))
                for name, unit in senders.items()
            }
            sent = network.send(state._replace(units=state.units | held), senders, to=self.roles.states)
            return -self._summed(sent, edges)

        return jax.jacfwd(summed)(jnp.zeros(count)) if edges else jnp.zeros((self.size, count))

    def _summed(self, state: RunState, edges: Sequence[int]) -> Any:
        """What some edges bring to each belief."""
        state = state._replace(messages=[sent if i in edges else None for i, sent in enumerate(state.messages)])
        inputs = {name: self.network.view(state, name)[1][FEEDBACK_PORT] for name in self.roles.states}
        return joined(inputs[name][order] for name, order in self.places)

    def _whitened(self, state: RunState, name: str) -> Any:
        whitened = self.network.units[name].whitened_error(*self.network.view(state, name))
        return jnp.zeros(0) if whitened is None else whitened.ravel()

    def _present(self, state: RunState, name: str) -> Any:
        unit = self.network.units[name]
        if isinstance(unit, Error):
            return unit.precision(*self.network.view(state, name)[1:]).present
        return jnp.ones(len(self.rows[name]))


def part(array: Any, place: np.ndarray) -> Any:
    """Neighbouring rows, as a slice."""
    return array[place[0] : place[-1] + 1] if len(place) else array[:0]


def _indices(sizes: dict[Any, int]) -> dict[Any, np.ndarray]:
    return {key: np.arange(place.start, place.stop) for key, place in end_to_end(sizes).items()}
