"""The circuit as a state-space model: its beliefs, errors and messages as vectors, and their Jacobians."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.ports import FEEDBACK_PORT
from msgpass.core.structure import end_to_end
from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import joined
from msgpass.rules.gain.joint.topology import Topology
from msgpass.rules.vector_field import VectorField
from msgpass.units.continuous.error import Error

Tree = TypeVar("Tree")
Key = TypeVar("Key")


class Affine(NamedTuple):
    """A vector function, to first order."""

    value: jax.Array
    slopes: jax.Array  # by each belief
    change: jax.Array  # by time, as known inputs move

    def after(self, step: jax.Array) -> jax.Array:
        return self.value + self.slopes @ step


class Linearised(NamedTuple):
    """The summed messages at the beliefs are raw + gradients - replies · errors."""

    errors: Affine  # whitened, so that ½ |errors|² is the free energy
    replies: jax.Array  # (beliefs, errors). In an unedited circuit, it is the transpose of the errors' slopes
    raw: Affine  # from units that are no factors
    gradients: Affine  # from factors, where they are not linear in the errors
    drift: Affine  # Dμ of each carried value
    present: jax.Array  # False for each error that has no data


class StateSpace:
    """Lays out the beliefs and the errors as vectors, and replays the circuit's own messages at trial beliefs.

    The beliefs are first the carried values. Then comes one free belief for each state value: a dynamic unit's
    velocity, or a cause. `places` gives their indices by (unit, order), and `rows` those of the errors by unit.
    """

    def __init__(self, network: Network, state: RunState, topology: Topology) -> None:
        self.network, self.state, self.topology = network.assuming(values_only=True), state, topology
        sizes = {name: state.units[name]["mean"].shape[1] for name in topology.states}
        dynamic = [(name, order) for order in (0, 1) for name in topology.dynamic]
        causes = [(name, 0) for name in topology.states if name not in topology.dynamic]
        self.places = _indices({(name, order): sizes[name] for name, order in dynamic + causes})
        self.carried, self.free = sum(sizes[name] for name in topology.dynamic), sum(sizes.values())
        self.size = self.carried + self.free
        self.generators = {error: state for state, error in topology.generators}
        measured = {name: jax.eval_shape(lambda n=name: self._whitened(state, n)).size for name in topology.measured}
        self.rows = _indices({error: sizes[state] for error, state in self.generators.items()} | measured)
        self.generating = sum(sizes[state] for state in self.generators.values())  # these rows come first
        self.count = sum(len(rows) for rows in self.rows.values())

        self.feedback = np.zeros((self.size, self.count), bool)  # whether an edge leads from each error to each belief
        for edge in (network.edges[index] for index in (*topology.replies, *topology.gradients)):
            self.feedback[np.ix_(self.of_unit(edge.target), self.rows[edge.source])] = True
        self.reaches = np.zeros((self.carried, self.count - self.generating), bool)  # or any path, to a carried value
        for name, factors in zip(topology.dynamic, topology.reaching):
            for factor in factors:
                self.reaches[np.ix_(self.places[name, 0], self.rows[factor] - self.generating)] = True
        self.generated = np.zeros((self.free, self.count))  # each free belief's generating error, channel by channel
        self.is_generated = np.zeros((self.free, self.count), bool)  # the same, with every channel of that error
        for error, name in self.generators.items():
            free = self.places[name, int(name in topology.dynamic)] - self.carried
            self.generated[free, self.rows[error]] = 1
            self.is_generated[np.ix_(free, self.rows[error])] = True
        self.latents = Latents(self)

    def of_unit(self, name: str) -> np.ndarray:
        return np.concatenate([place for (unit, _), place in self.places.items() if unit == name])

    def beliefs(self) -> jax.Array:
        return joined(self.state.units[name]["mean"][order] for name, order in self.places)

    def by_unit(self, vector: jax.Array, name: str) -> jax.Array:
        """One unit's part of a vector of beliefs, as (orders, size)."""
        return jnp.stack([part(vector, place) for (unit, _), place in self.places.items() if unit == name])

    def write(self, beliefs: jax.Array) -> RunState:
        """The state with these beliefs. Higher orders stay as they are."""
        means = {}
        for name in self.topology.states:
            low = self.by_unit(beliefs, name)
            means[name] = {"mean": jnp.concatenate([low, self.state.units[name]["mean"][len(low) :]])}
        return self.state.with_fields(means)

    def errors(self, state: RunState, factors: Iterable[str]) -> jax.Array:
        """The whitened errors of some factors, at the beliefs and data in `state`."""
        state = self._resent(state)
        return joined(self._whitened(state, name) for name in factors)

    def linearise(self, beliefs: jax.Array, time: jax.Array | None = None) -> Linearised:
        """At the sample or, if a `time` from it is given, before it: then only the generating errors count."""
        network, topology = self.network, self.topology
        factors = list(self.rows if time is None else self.generators)
        field = VectorField(network, self.state, ())
        is_value = np.concatenate([np.full(len(place), order == 0) for (_, order), place in self.places.items()])

        def messages(point: jax.Array) -> tuple[object, object]:
            data = field.path(field.data.read(self.state.units), point[-1])[0]
            state = field.data.write(self.write(point[:-1]), data)
            replays = topology.gradients and time is None
            state = network.assuming(values_only=False).replay(state) if replays else self._resent(state)
            values = (
                joined(self._whitened(state, name) for name in factors),
                self._summed(state, topology.raw) * is_value,
                self._summed(state, topology.gradients if time is None else ()),
                joined(network.view(state, name)[1]["drift"][0] for name in topology.dynamic),
            )
            return values, (values, state.units, state.messages)

        point = jnp.append(beliefs, 0.0 if time is None else time)
        slopes, (values, units, sent) = jax.jacfwd(messages, has_aux=True)(point)
        errors, raw, gradients, drift = (Affine(v, s[:, :-1], s[:, -1]) for v, s in zip(values, slopes))
        state = self.state._replace(units=units, messages=sent)
        present = joined(self._present(state, name) for name in factors) > 0
        return Linearised(errors, self._replies(state, factors, len(errors.value)), raw, gradients, drift, present)

    def _resent(self, state: RunState) -> RunState:
        """With what the beliefs and the data would now send, as far as the schedule lets them."""
        units, sends = self.network.units, (step for step in self.network.schedule if step.verb == "send")
        for _, _, names, ports, to in sends:
            senders = [name for name in names if name in self.topology.states or units[name].role == "source"]
            state = self.network.send(state, senders, ports, to)
        return state

    def _replies(self, state: RunState, factors: list[str], count: int) -> jax.Array:
        """What each error unit sends along its edges for each unit of whitened error."""
        network = self.network
        edges = [index for index in self.topology.replies if network.edges[index].source in factors]
        senders: dict[str, Any] = {name: network.units[name] for name in (network.edges[i].source for i in edges)}

        def summed(errors: jax.Array) -> jax.Array:
            held = {
                name: unit.holding(part(errors, self.rows[name])[None], *network.view(state, name))
                for name, unit in senders.items()
            }
            sent = network.send(state._replace(units=state.units | held), senders, to=self.topology.states)
            return -self._summed(sent, edges)

        return jax.jacfwd(summed)(jnp.zeros(count)) if edges else jnp.zeros((self.size, count))

    def _summed(self, state: RunState, edges: Sequence[int]) -> jax.Array:
        """What some edges bring to each belief."""
        state = state._replace(messages=[sent if i in edges else None for i, sent in enumerate(state.messages)])
        inputs = {name: self.network.view(state, name)[1][FEEDBACK_PORT] for name in self.topology.states}
        return joined(inputs[name][order] for name, order in self.places)

    def _whitened(self, state: RunState, name: str) -> jax.Array:
        whitened = self.network.units[name].whitened_error(*self.network.view(state, name))
        return jnp.zeros(0) if whitened is None else whitened.ravel()

    def _present(self, state: RunState, name: str) -> jax.Array:
        unit = self.network.units[name]
        if isinstance(unit, Error):
            return unit.precision(*self.network.view(state, name)[1:]).present
        return jnp.ones(len(self.rows[name]))


class Latents:
    """The variables over which the covariance is kept. At equilibrium, all beliefs are a function of them.

    They are the carried values, the noise of each free belief, and the noise of each smooth measured error. Smooth
    noise is modelled as an Ornstein-Uhlenbeck process.
    """

    def __init__(self, space: StateSpace) -> None:
        units, carried = space.network.units, space.carried
        smooth = {name: unit for name in space.rows if isinstance(unit := units[name], Error) and not unit.noise.white}
        sensed = [row for name in smooth if name not in space.generators for row in space.rows[name]]
        self.size = space.size + len(sensed)
        # The noise of each error, from the latents.
        of_senses = np.eye(space.count)[:, sensed]
        self.to_errors = np.hstack([np.zeros((space.count, carried)), space.generated.T, of_senses])
        is_smooth = np.isin(np.arange(space.count), [row for name in smooth for row in space.rows[name]])
        self.is_carried, self.is_smooth = np.arange(self.size) < carried, is_smooth @ self.to_errors > 0
        self.is_motion = (np.arange(self.size) >= carried) & (np.arange(self.size) < 2 * carried)
        self.remembered = np.eye(self.size)[self.is_carried | self.is_smooth]  # from one sample to the next
        # Smooth noise fades exponentially, at the rate that gives it the power of exp(-h² / 4s²) at low frequencies.
        self.fading = self.to_errors.T @ joined(
            jnp.full(len(rows), 1 / (np.sqrt(np.pi) * smooth[name].noise.width) if name in smooth else 0.0)
            for name, rows in space.rows.items()
        )


def select(condition: jax.Array, chosen: Tree, otherwise: Tree) -> Tree:
    """`jnp.where` over whole trees."""
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), chosen, otherwise)


def part(array: jax.Array, place: np.ndarray) -> jax.Array:
    """`array[place]` for consecutive rows, as a slice, which compiles better than a gather."""
    return array[place[0] : place[-1] + 1] if len(place) else array[:0]


def _indices(sizes: dict[Key, int]) -> dict[Key, np.ndarray]:
    return {key: np.arange(place.start, place.stop) for key, place in end_to_end(sizes).items()}
