"""A circuit's own predictions and precisions, as a state-space model.

Smooth noise, of autocorrelation exp(-h² / 4s²), is the first link of an endless chain of Markov states,
dn_k/dt = (b_k n_k+1 - b_k-1 n_k-1) / s with b_k = sqrt(k / 2). The model keeps a few links, and damps the last and
drives it with white noise. The links are independent with variance 1 at any moment, whatever the rates.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array
from msgpass.core.structure import end_to_end
from msgpass.engine.network import Network, RunState
from msgpass.numerics.arrays import block_diagonal, joined
from msgpass.solvers.gaussian.layout import Layout
from msgpass.units.continuous.error import ARGUMENT, channels_seen
from msgpass.units.continuous.noise import Precision

ByUnit = dict[str, jax.Array]  # by unit

# By a chain's length: its couplings, then its damping. They minimise the divergence from the true spectrum, sampled at
# 1 to 10 smoothnesses. The autocorrelation is then right to 0.04 with three links, and to 0.016 with four.
_CHAIN_RATES = {3: (0.7210, 1.3050, 1.7309), 4: (0.7090, 1.0372, 1.7591, 2.4878)}
_LEAST_WHITE, _MOST_WHITE = 1e-6, 0.02  # shares of a smooth sensor's variance


class Given(NamedTuple):
    """All that the model reads and does not infer."""

    known: jax.Array  # (known_size,): the values of the known units, end to end
    slope: jax.Array  # their rates of change over the interval that ends now
    seen: jax.Array  # 1 where they have data
    slow: dict[int, jax.Array]  # the message on each edge from a parameter, by the edge's number
    vague: ByUnit  # for each state unit, a standard deviation that stands for no knowledge
    wanted: jax.Array | bool = True  # False for each residual that thinning passes over

    def earlier(self, time: jax.Array) -> Given:
        return self._replace(known=self.known - time * self.slope)


class Model:
    """dz/dt = rates(z) + diffusion · white noise, and residuals(z) = white noise at each sample.

    z holds the carried states, then the standardised noise of each error: a chain of links if it is smooth, and for
    a cause's white noise one value that is fresh at each sample. Causes are functions of z.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.dt = network, network.dt
        self.layout = layout = Layout(network.units, network.edges)
        self.errors = {name: layout.errors[name] for name in layout.drivers + layout.measured}
        self.links = {name: self._chain_length(name) for name in self.errors}
        self.has_smooth_noise = max(self.links.values(), default=0) > 1

        # Where each unit lies in z, among all state units, among the known values, and among the residuals.
        state_sizes = {name: unit.initial.size for name, unit in layout.states.items()}
        known_sizes = {name: network.units[name].outputs["mean"].shape[-1] for name in layout.known}
        row_sizes = {name: self.errors[name].size for name in layout.measured}
        sizes = {name: state_sizes[name] for name in layout.carried}
        self.carried = sum(sizes.values())
        sizes |= {name: count * self.errors[name].size for name, count in self.links.items() if count}
        self.places, self.size = end_to_end(sizes), sum(sizes.values())
        self.state_places, self.state_size = end_to_end(state_sizes), sum(state_sizes.values())
        self.known_places, self.known_size = end_to_end(known_sizes), sum(known_sizes.values())
        self.rows, self.is_data = end_to_end(row_sizes), _mask(row_sizes, layout.senses)
        self.fresh = _mask(sizes, [name for name, count in self.links.items() if count == 1])
        self.is_sensed = _mask(known_sizes, [name for name in layout.known if network.units[name].sensory])

        states, varying = set(layout.states), {*layout.states, *layout.known}
        self.senses_are_affine = self._is_affine([*layout.measured, *layout.causes.values()], states)
        self.motion_is_affine = self._is_affine(layout.drivers, states)
        self.motion_reads_known = any(layout.sources(name) & set(layout.known) for name in layout.drivers)
        self.is_linear = self._is_linear(self.errors, states)
        # Time-invariant: the same matrices serve for every interval of one length.
        self.motion_is_invariant = self._is_linear(layout.drivers, varying)
        self.is_invariant = self._is_linear(self.errors, varying)
        # The relative change of a covariance that counts as none. Chains for smooth noise add rounding errors.
        self.tolerance = 1e-9 if self.has_smooth_noise else 1e-12
        compared = {name: layout.sources(name, "value") for name in layout.senses}
        self.sensors = {  # each error that predicts one observation, channel by channel: that observation
            name: min(units)
            for name, units in compared.items()
            if len(units) == 1 and network.units[min(units)].sensory and layout.compared(name)[0].weight.ndim == 0
        }

    def given(self, state: RunState, vague: ByUnit) -> Given:
        """The sample in the observation and input units, and the parameters on their edges."""
        fields = [state.units[name] for name in self.layout.known]
        means = [unit["mean"] for unit in fields]
        known = joined(mean[0] for mean in means)
        slope = joined(mean[1] if len(mean) > 1 else jnp.zeros_like(mean[0]) for mean in means)
        seen = joined(unit.get("seen", jnp.ones_like(unit["mean"][0])) for unit in fields)
        slow = {
            index: state.messages[index]["value"].ravel()
            for index, edge in enumerate(self.layout.edges)
            if edge.source in self.layout.parameters and edge.target in self.layout.errors
        }
        return Given(known, slope, seen, slow, vague)

    def by_state(self, vector: jax.Array) -> ByUnit:
        """Split the last axis, which has every state unit end to end."""
        return {name: vector[..., place] for name, place in self.state_places.items()}

    def guess(self) -> jax.Array:
        """z at the units' starting values, with no noise."""
        starts = joined(self.layout.states[name].initial for name in self.layout.carried)
        return jnp.concatenate([starts, jnp.zeros(self.size - self.carried)])

    def split(self, z: jax.Array) -> tuple[ByUnit, ByUnit]:
        """The carried states, and the standardised noise of each error that has a place in z."""
        parts = {name: z[place] for name, place in self.places.items()}
        noises = {name: parts[name][: self.errors[name].size] for name, count in self.links.items() if count}
        return {name: parts[name] for name in self.layout.carried}, noises

    # The circuit's equations, for any standardised `noises`. Its matrix in `spreads` scales each to the error's own.

    def spreads(self, carried: ByUnit, noises: ByUnit, given: Given) -> ByUnit:
        """For each error, a matrix S with SSᵀ as its covariance. It is taken as known, even where states set it."""
        values, spreads = dict(carried), {}
        for state, name in self.layout.causes.items():
            spreads[name] = self._spread(name, values, given, given.vague[state])
            values[state] = self._generate(name, values, noises, spreads, given)
        for state, name in self.layout.motions.items():
            per_sample = jnp.sqrt(self.dt) if self.errors[name].noise.white else self.dt
            spreads[name] = self._spread(name, values, given, given.vague[state] / per_sample)
        return spreads | {name: self._spread(name, values, given, 0.0) for name in self.rows}

    def values(self, carried: ByUnit, noises: ByUnit, spreads: ByUnit, given: Given) -> ByUnit:
        """Every state unit's value."""
        values = dict(carried)
        for state, name in self.layout.causes.items():
            values[state] = self._generate(name, values, noises, spreads, given)
        return values

    def motion(self, values: ByUnit, noises: ByUnit, spreads: ByUnit, given: Given) -> jax.Array:
        """The rates of the carried states, end to end."""
        motions = self.layout.motions
        return joined(
            self._generate(motions[state], values, noises, spreads, given)
            if state in motions
            else jnp.zeros_like(values[state])
            for state in self.layout.carried
        )

    def prediction(self, name: str, values: ByUnit, given: Given) -> jax.Array:
        unit = self.layout.errors[name]
        return unit.predicted({key: self.read(name, ARGUMENT + key, values, given) for key in unit.prediction.shapes})

    def error(self, name: str, values: ByUnit, given: Given) -> jax.Array:
        compared = self.read(name, self.layout.errors[name].compared_port, values, given)
        return compared - self.prediction(name, values, given)

    def precision(self, name: str, values: ByUnit, given: Given, seen: jax.Array | None = None) -> Precision:
        return self.layout.errors[name].precision_at(lambda port: self.read(name, port, values, given), seen)

    def read(self, name: str, port: str, values: ByUnit, given: Given) -> jax.Array:
        """The sum of what the edges bring to one port of an error unit."""
        total = jnp.zeros(self.layout.errors[name].inputs[port].shape[-1])
        for index, edge in self.layout.into(name, port).items():
            if edge.source in self.known_places:
                value = (given.slope if edge.source_port == "motion" else given.known)[self.known_places[edge.source]]
            else:
                value = given.slow[index] if index in given.slow else values[edge.source]
            total += edge.weight @ value if edge.weight.ndim else edge.weight * value
        return total

    def sensations(self, values: ByUnit, noises: ByUnit, spreads: ByUnit, given: Given) -> ByUnit:
        """What each observation would be."""
        return {sensor: self._generate(name, values, noises, spreads, given) for name, sensor in self.sensors.items()}

    def reports(self, values: ByUnit, given: Given) -> dict[str, ByUnit]:
        """Each error unit's prediction, and for one that compares a value, its error: 0 where data are missing."""
        reports = {name: {"prediction": self.prediction(name, values, given)} for name in self.errors}
        counted = self.counted(given)
        for name in (*self.layout.causes.values(), *self.rows):
            present = counted[self.rows[name]] if name in self.rows else jnp.ones(self.errors[name].size, bool)
            error = jnp.where(present, self.error(name, values, given), 0.0)
            reports[name] |= {"error": error, "misfit": self.precision(name, values, given, present).misfit(error)}
        return reports

    # The same, as functions of z

    def spreads_at(self, z: jax.Array, given: Given) -> ByUnit:
        return self.spreads(*self.split(z), given)

    def values_at(self, z: jax.Array, spreads: ByUnit, given: Given) -> ByUnit:
        return self.values(*self.split(z), spreads, given)

    def states_at(self, z: jax.Array, spreads: ByUnit, given: Given) -> jax.Array:
        """Every state unit's value, end to end."""
        values = self.values_at(z, spreads, given)
        return joined(values[name] for name in self.layout.states)

    def rates(self, z: jax.Array, spreads: ByUnit, given: Given) -> jax.Array:
        carried, noises = self.split(z)
        rates = [self.motion(self.values(carried, noises, spreads, given), noises, spreads, given)]
        for name, count in self.links.items():
            if count > 1:
                rates.append(_chain(count)[0] @ z[self.places[name]].reshape(count, -1) / self.errors[name].noise.width)
            elif count:
                rates.append(jnp.zeros(self.errors[name].size))
        return joined(rates)

    def carried_over(self, z: jax.Array, fresh: Array | float = 0.0) -> jax.Array:
        """z as an interval begins, with new values for the noise that is fresh at each sample."""
        return jnp.where(self.fresh, fresh, z) if self.fresh.any() else z

    def diffusion(self, spreads: ByUnit, given: Given) -> jax.Array:
        """One column for each source of white noise."""
        blocks = []
        for state in self.layout.carried:
            name = self.layout.motions.get(state)
            if name is None:  # nothing predicts it, so each sample forgets it
                blocks.append(jnp.diag(given.vague[state]) / jnp.sqrt(self.dt))
            else:
                white = spreads[name][:, : 0 if self.links[name] else None]  # smooth noise enters through its chain
                blocks.append(white / self.layout.compared(name)[0].weight)
        for name, count in self.links.items():
            unit = self.errors[name]
            if count > 1:
                driven = np.kron(_chain(count)[1][:, None], np.eye(unit.size))
                blocks.append(jnp.divide(driven, jnp.sqrt(unit.noise.width)))
            elif count:
                blocks.append(jnp.zeros((unit.size, 0)))
        return block_diagonal(blocks)

    def residuals(self, z: jax.Array, spreads: ByUnit, given: Given) -> jax.Array:
        """What is left of each measured error once its smooth noise is taken out, end to end."""
        carried, noises = self.split(z)
        values = self.values(carried, noises, spreads, given)
        return joined(self.error(name, values, given) - _noise(name, noises, spreads) for name in self.rows)

    def residual_spread(self, spreads: ByUnit) -> jax.Array:
        """A square root of the residuals' covariance."""
        blocks = []
        for name in self.rows:
            if self.links[name]:
                blocks.append(spreads[name] * jnp.sqrt(_white_share(self.errors[name].noise.width, self.dt)))
            else:  # white noise on a motion is stated per unit time
                blocks.append(spreads[name] / (jnp.sqrt(self.dt) if self.errors[name].compared_port == "motion" else 1))
        return block_diagonal(blocks)

    def residual_variances(self, spreads: ByUnit) -> jax.Array:
        """Of each residual's whole noise, smooth or white."""
        return joined((spreads[name] ** 2).sum(axis=1) for name in self.rows)

    def counted(self, given: Given) -> jax.Array:
        """True for each residual that has data and a precision."""
        flags, places = [], self.known_places
        for name in self.rows:
            seen = ((e, given.seen[places[e.source]]) for e in self.layout.compared(name) if e.source in places)
            flags.append(self.errors[name].noise.whole.present & channels_seen(seen))
        return (joined(flags) > 0) & given.wanted

    def _generate(self, name: str, values: ByUnit, noises: ByUnit, spreads: ByUnit, given: Given) -> jax.Array:
        """The value of the compared unit at which an error equals its noise."""
        noise = _noise(name, noises, spreads)
        return (self.prediction(name, values, given) + noise) / self.layout.compared(name)[0].weight

    def _spread(self, name: str, values: ByUnit, given: Given, vague: jax.Array | float) -> jax.Array:
        """A channel of no precision has the standard deviation `vague`."""
        precision = self.precision(name, values, given)
        std = jnp.where(precision.present, 1 / jnp.where(precision.present, precision.scale, 1.0), vague)
        if precision.factor is None:
            return jnp.diag(std)
        return std[:, None] * (precision.correlation @ precision.factor.T)

    def _chain_length(self, name: str) -> int:
        """The entries of z for each channel of an error's noise. Three will do at a smoothness of half a sample."""
        noise = self.errors[name].noise
        if noise.white:
            return int(name in self.layout.causes.values())
        return 3 if noise.smoothness is None else 4

    def _is_affine(self, errors: Collection[str], units: set[str]) -> bool:
        """Whether some errors' predictions are affine in some units."""

        def reading_them(name: str) -> list[str]:
            edges = {key: self.layout.into(name, ARGUMENT + key) for key in self.errors[name].prediction.shapes}
            return [key for key in edges if any(edge.source in units for edge in edges[key].values())]

        return all(self.errors[name].is_affine_in(reading_them(name)) for name in errors)

    def _is_linear(self, errors: Collection[str], units: set[str]) -> bool:
        """Affine, and with precisions that none of the units sets."""
        return self._is_affine(errors, units) and not self.layout.modulators(errors) & units


def _mask(sizes: Mapping[str, int], chosen: Collection[str]) -> np.ndarray:
    """True at the entries of the chosen parts, in a vector of all parts end to end."""
    return np.array([name in chosen for name, size in sizes.items() for _ in range(size)], bool)


def _noise(name: str, noises: ByUnit, spreads: ByUnit) -> jax.Array | float:
    return spreads[name] @ noises[name] if name in noises else 0.0


def _chain(length: int) -> tuple[np.ndarray, np.ndarray]:
    """A and b of dn/dt = A n + b · white noise, for a smoothness of 1."""
    *couplings, damping = _CHAIN_RATES[length]
    last = np.eye(length)[-1]
    return np.diag(couplings, 1) - np.diag(couplings, -1) - damping * np.diag(last), np.sqrt(2 * damping) * last


def _white_share(smoothness: Array, dt: Array) -> jax.Array:
    """The share of a smooth sensor's variance that is white, so that no sample is ever taken as exact.

    Noise that is smooth over several samples could be extrapolated almost perfectly, and a filter that relied on
    this would be thrown off by the rounding and jitter of any real sensor. So the share rises from 1.5 intervals to 3.
    """
    return _LEAST_WHITE + _MOST_WHITE * jnp.clip(smoothness / (1.5 * dt) - 1, 0, 1) ** 2
