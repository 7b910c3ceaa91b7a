"""A circuit's own predictions and precisions, as a state-space model."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.core.structure import end_to_end
from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import block_diagonal, joined
from msgpass.solvers.gaussian import colour
from msgpass.solvers.gaussian.layout import Layout
from msgpass.units.continuous.error import ARGUMENT, MODULATOR, channels_seen
from msgpass.units.continuous.noise import Precision

Values = dict[str, Any]


class Given(NamedTuple):
    """All that the model reads and does not infer."""

    known: Any  # the values of the known units, end to end
    slope: Any  # their rates of change over the interval that ends now
    seen: Any  # 1 where they have data
    slow: dict[int, Any]  # the message on each edge from a parameter
    vague: Values  # for each state unit, a standard deviation that stands for no knowledge
    wanted: Any = True  # False for each residual that is passed over although it has data

    def earlier(self, time: Any) -> Given:
        return self._replace(known=self.known - time * self.slope)


class Model:
    """dz/dt = rates(z) + diffusion · white noise, and residuals(z) = white noise at each sample.

    z holds the carried states, then the standardised noise of each error: a chain of links if it is smooth, and for
    a cause's white noise one value that is fresh at each sample. Causes are functions of z.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.dt = network, network.dt
        self.layout = layout = Layout(network.units, network.edges)
        self.errors = {name: layout.errors[name] for name in layout.noises}
        self.measured = layout.constraints + layout.senses
        self.links = {
            name: int(name in layout.causes.values())
            if unit.noise.white
            else colour.links(unit.noise.smoothness is None)
            for name, unit in self.errors.items()
        }
        self.has_smooth_noise = max(self.links.values(), default=0) > 1
        sizes = {name: layout.states[name].initial.size for name in layout.carried}
        self.carried = sum(sizes.values())
        sizes |= {name: count * self.errors[name].size for name, count in self.links.items() if count}
        self.places, self.size = end_to_end(sizes), sum(sizes.values())
        self.known_places = end_to_end({name: _size(network, name) for name in layout.known})
        self.known_size = sum(_size(network, name) for name in layout.known)
        self.state_size = sum(unit.initial.size for unit in layout.states.values())
        self.rows = end_to_end({name: self.errors[name].size for name in self.measured})
        self.fresh = np.zeros(self.size, bool)
        for name, count in self.links.items():
            if count == 1:
                self.fresh[self.places[name]] = True
        self.is_data = np.array(
            [name in layout.senses for name in self.measured for _ in range(self.errors[name].size)], bool
        )
        drivers = [*layout.motions.values(), *layout.causes.values()]
        varying = layout.states.keys() | set(layout.known)
        self.modulated = any(layout.sources(name, MODULATOR) & layout.states.keys() for name in self.errors)
        self.senses_are_affine = self._affine([*self.measured, *layout.causes.values()], layout.states.keys())
        self.motion_is_affine = self._affine(drivers, layout.states.keys())
        self.motion_reads_known = any(layout.sources(name) & set(layout.known) for name in drivers)
        self.is_linear = self.senses_are_affine and self.motion_is_affine and not self.modulated
        # The same matrices then serve for every interval of one length.
        self.motion_is_invariant = self._affine(drivers, varying) and not any(
            layout.sources(name, MODULATOR) & varying for name in drivers
        )
        self.is_invariant = (
            self.motion_is_invariant
            and self._affine(self.measured, varying)
            and not any(layout.sources(name, MODULATOR) & varying for name in self.measured)
        )
        compared = {name: layout.sources(name, "value") for name in layout.senses}
        self.sensors = {  # each error that predicts one observation, channel by channel: that observation
            name: min(units)
            for name, units in compared.items()
            if len(units) == 1 and network.units[min(units)].sensory and self.compared_weight(name).ndim == 0
        }

    def given(self, state: RunState, vague: Values) -> Given:
        """The sample in the observation and input units, and the parameters on their edges."""
        fields = [state.units[name] for name in self.layout.known]
        means = [unit["mean"] for unit in fields]
        slow = {
            index: state.messages[index]["value"].ravel()
            for index, edge in enumerate(self.layout.edges)
            if edge.source in self.layout.parameters and edge.target in self.layout.errors
        }
        return Given(
            joined(mean[0] for mean in means),
            joined(mean[1] if len(mean) > 1 else jnp.zeros_like(mean[0]) for mean in means),
            joined(unit.get("seen", jnp.ones_like(unit["mean"][0])) for unit in fields),
            slow,
            vague,
        )

    def by_state(self, vector: Any) -> Values:
        """Split the last axis, which has every state unit end to end."""
        sizes = {name: unit.initial.size for name, unit in self.layout.states.items()}
        return {name: vector[..., place] for name, place in end_to_end(sizes).items()}

    def guess(self) -> Any:
        starts = joined(self.layout.states[name].initial for name in self.layout.carried)
        return jnp.concatenate([starts, jnp.zeros(self.size - self.carried)])

    def split(self, z: Any) -> tuple[Values, Values]:
        """The carried states, and the standardised noise of each error that has a place in z."""
        parts = {name: z[place] for name, place in self.places.items()}
        noises = {name: parts[name][: self.errors[name].size] for name, count in self.links.items() if count}
        return {name: parts[name] for name in self.layout.carried}, noises

    # The circuit's equations, for any noise. `spreads` turn standardised noise into each error's own.

    def spreads(self, carried: Values, noises: Values, given: Given) -> Values:
        """For each error, a matrix S with SSᵀ as its covariance. It is taken as known, even where states set it."""
        values, spreads = dict(carried), {}
        for state, name in self.layout.causes.items():
            spreads[name] = self._spread(name, values, given, given.vague[state])
            values[state] = self._generate(name, values, noises, spreads, given)
        for state, name in self.layout.motions.items():
            per_sample = jnp.sqrt(self.dt) if self.errors[name].noise.white else self.dt
            spreads[name] = self._spread(name, values, given, given.vague[state] / per_sample)
        return spreads | {name: self._spread(name, values, given, 0.0) for name in self.measured}

    def values(self, carried: Values, noises: Values, spreads: Values, given: Given) -> Values:
        """Every state unit's value."""
        values = dict(carried)
        for state, name in self.layout.causes.items():
            values[state] = self._generate(name, values, noises, spreads, given)
        return values

    def motion(self, values: Values, noises: Values, spreads: Values, given: Given) -> Any:
        """The rates of the carried states, end to end."""
        motions = self.layout.motions
        return joined(
            self._generate(motions[state], values, noises, spreads, given)
            if state in motions
            else jnp.zeros_like(values[state])
            for state in self.layout.carried
        )

    def prediction(self, name: str, values: Values, given: Given) -> Any:
        unit = self.layout.errors[name]
        return unit.predicted({key: self.read(name, ARGUMENT + key, values, given) for key in unit.prediction.shapes})

    def error(self, name: str, values: Values, given: Given) -> Any:
        compared = self.read(name, self.layout.errors[name].compared_port, values, given)
        return compared - self.prediction(name, values, given)

    def precision(self, name: str, values: Values, given: Given, seen: Any = None) -> Precision:
        return self.layout.errors[name].precision_at(lambda port: self.read(name, port, values, given), seen)

    def read(self, name: str, port: str, values: Values, given: Given) -> Any:
        """The sum of what the edges bring to one port of an error unit."""
        total = jnp.zeros(self.layout.errors[name].inputs[port].shape[-1])
        for index in self.layout.into(name, port):
            edge = self.layout.edges[index]
            if edge.source in self.known_places:
                value = (given.slope if edge.source_port == "motion" else given.known)[self.known_places[edge.source]]
            else:
                value = given.slow[index] if index in given.slow else values[edge.source]
            total += edge.weight @ value if edge.weight.ndim else edge.weight * value
        return total

    def compared_weight(self, name: str) -> Any:
        return self.layout.edges[self.layout.into(name, self.errors[name].compared_port)[0]].weight

    def sensations(self, values: Values, noises: Values, spreads: Values, given: Given) -> Values:
        """What each observation would be."""
        return {sensor: self._generate(name, values, noises, spreads, given) for name, sensor in self.sensors.items()}

    def reports(self, values: Values, given: Given) -> dict[str, Values]:
        """Each error unit's prediction, and for one that compares a value, its error: 0 where data are missing."""
        reports = {name: {"prediction": self.prediction(name, values, given)} for name in self.errors}
        counted = self.counted(given)
        for name in (*self.layout.causes.values(), *self.measured):
            present = counted[self.rows[name]] if name in self.rows else jnp.ones(self.errors[name].size, bool)
            error = jnp.where(present, self.error(name, values, given), 0.0)
            reports[name] |= {"error": error, "misfit": self.precision(name, values, given, present).misfit(error)}
        return reports

    # The same, as functions of z

    def spreads_at(self, z: Any, given: Given) -> Values:
        return self.spreads(*self.split(z), given)

    def values_at(self, z: Any, spreads: Values, given: Given) -> Values:
        return self.values(*self.split(z), spreads, given)

    def states_at(self, z: Any, spreads: Values, given: Given) -> Any:
        """Every state unit's value, end to end."""
        values = self.values_at(z, spreads, given)
        return joined(values[name] for name in self.layout.states)

    def rates(self, z: Any, spreads: Values, given: Given) -> Any:
        carried, noises = self.split(z)
        rates = [self.motion(self.values(carried, noises, spreads, given), noises, spreads, given)]
        for name, count in self.links.items():
            if count > 1:
                links = z[self.places[name]].reshape(count, -1)
                rates.append(colour.chain(count)[0] @ links / self.errors[name].noise.width)
            elif count:
                rates.append(jnp.zeros(self.errors[name].size))
        return joined(rates)

    def carried_over(self, z: Any, fresh: Any = 0.0) -> Any:
        """z as an interval begins, with new values for the noise that is fresh at each sample."""
        return jnp.where(self.fresh, fresh, z) if self.fresh.any() else z

    def diffusion(self, spreads: Values, given: Given) -> Any:
        """One column for each source of white noise."""
        blocks: list[Any] = []
        for state in self.layout.carried:
            name = self.layout.motions.get(state)
            if name is None:  # nothing predicts it, so each sample forgets it
                blocks.append(jnp.diag(given.vague[state]) / jnp.sqrt(self.dt))
            else:
                blocks.append(spreads[name][:, : 0 if self.links[name] else None] / self.compared_weight(name))
        for name, count in self.links.items():
            unit = self.errors[name]
            if count > 1:
                blocks.append(np.kron(colour.chain(count)[1][:, None], np.eye(unit.size)) / jnp.sqrt(unit.noise.width))
            elif count:
                blocks.append(jnp.zeros((unit.size, 0)))
        return block_diagonal(blocks)

    def residuals(self, z: Any, spreads: Values, given: Given) -> Any:
        carried, noises = self.split(z)
        values = self.values(carried, noises, spreads, given)
        return joined(
            self.error(name, values, given) - (spreads[name] @ noises[name] if name in noises else 0.0)
            for name in self.measured
        )

    def residual_spread(self, spreads: Values) -> Any:
        blocks = []
        for name in self.measured:
            if self.links[name]:
                blocks.append(spreads[name] * jnp.sqrt(colour.white_share(self.errors[name].noise.width, self.dt)))
            else:  # white noise on a motion is stated per unit time
                blocks.append(spreads[name] / (jnp.sqrt(self.dt) if self.errors[name].compared_port == "motion" else 1))
        return block_diagonal(blocks)

    def residual_variances(self, spreads: Values) -> Any:
        """Of each residual's whole noise, smooth or white."""
        return joined((spreads[name] ** 2).sum(axis=1) for name in self.measured)

    def counted(self, given: Given) -> Any:
        """True for each residual that has data and a precision."""
        flags = []
        for name in self.measured:
            unit = self.errors[name]
            edges = [self.layout.edges[index] for index in self.layout.into(name, unit.compared_port)]
            seen = ((e, given.seen[self.known_places[e.source]]) for e in edges if e.source in self.known_places)
            flags.append(unit.noise.whole.present & channels_seen(seen))
        return (joined(flags) > 0) & given.wanted

    def _generate(self, name: str, values: Values, noises: Values, spreads: Values, given: Given) -> Any:
        noise = spreads[name] @ noises[name] if name in noises else 0.0
        return (self.prediction(name, values, given) + noise) / self.compared_weight(name)

    def _spread(self, name: str, values: Values, given: Given, vague: Any) -> Any:
        precision = self.precision(name, values, given)
        std = jnp.where(precision.present, 1 / jnp.where(precision.present, precision.scale, 1.0), vague)
        if precision.factor is None:
            return jnp.diag(std)
        return std[:, None] * (precision.correlation @ precision.factor.T)

    def _affine(self, names: list[str], units: Any) -> bool:
        def reads(name: str, argument: str) -> bool:
            return bool({self.layout.edges[i].source for i in self.layout.into(name, ARGUMENT + argument)} & set(units))

        errors = {name: self.errors[name] for name in names}
        return all(
            u.is_affine_in([key for key in u.prediction.shapes if reads(name, key)]) for name, u in errors.items()
        )


def _size(network: Network, name: str) -> int:
    return network.units[name].outputs["mean"].shape[-1]
