"""Records drawn from a categorical circuit's own model."""

import bisect
import graphlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Seed, checks
from msgpass.core.errors import InputError, about
from msgpass.data import Times
from msgpass.data.clock import Clock
from msgpass.results.fit import Draw
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.forecasting import Inputs, unobserved
from msgpass.solvers.discrete.paths import draw_paths
from msgpass.solvers.discrete.sweeps import Samples
from msgpass.units.categorical.factor import Factor
from msgpass.units.categorical.outcome import Control, Discrete, SoftOutcome, labelled
from msgpass.units.categorical.potential import Potential
from msgpass.units.categorical.state import Categorical
from msgpass.units.categorical.transition import Transition
from msgpass.xla import own_settings

_Paths = dict[str, np.ndarray]  # by state or control, the index of its value at each sample


@own_settings()
def draw(circuit: Circuit, samples: int, dt: float | None, seed: Seed, times: Times, data: Inputs) -> Draw:
    """Ancestral sampling, or backward sampling where potentials leave no order."""
    takers = takers_of(circuit, "sample", whole=True)
    count, random = checks.whole(samples, "samples"), checks.generator(seed)
    streams = unobserved(takers, count, data, [name for name, unit in takers.items() if unit.required], "data")
    moments = Clock(dt, times).times_of(count)
    factors, reads = factors_of(circuit)
    values = {name: streams[name][:, 0].astype(int) for name, unit in takers.items() if isinstance(unit, Control)}
    if any(isinstance(unit, Potential) for unit in factors.values()):  # it ties states together in no order
        paths = draw_paths(circuit, Samples(streams, np.arange(0.0, count), moments, False), 1, random)
        values |= {name: path[0] for name, path in paths.items()}
    else:
        values = _in_order(circuit, values, count, random)
    drawn = {}
    for name, unit in factors.items():
        if not unit.data_port:
            continue
        if (target := reads[name][unit.data_port]) in drawn:
            raise InputError(
                f"Two likelihoods predict {target!r}, so it cannot be drawn. Give one an axis for each state."
            )
        inputs = {
            port: np.where(np.isnan(streams[source]), takers[source].example(), streams[source])
            for port, source in reads[name].items()
            if port not in (*unit.variables, unit.data_port)
        }
        with about(f"Unit {name!r}"):
            states = np.ravel_multi_index([values[reads[name][port]] for port in unit.variables], unit.sizes)
            rows, channels = np.asarray(unit.draw(states, random, inputs)), getattr(unit, "channels", 1)
            if rows.size != count * channels:
                raise InputError(f"draw returns shape {rows.shape}, but must return {(count, channels)}.")
        rows = rows.reshape(count, channels)
        if isinstance(sensor := takers[target], SoftOutcome):  # the log likelihoods of a certain outcome
            rows = np.where(rows == np.arange(sensor.size), 0.0, -np.inf)
        drawn[target] = sensor.decode(rows) if isinstance(sensor, Discrete) else rows
    truth = {name: labelled(values[name], u.labels) for name, u in circuit.units.items() if isinstance(u, Categorical)}
    return Draw(drawn | {name: np.array(record) for name, record in (data or {}).items()}, truth, moments)


def factors_of(circuit: Circuit) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
    """The factors, and for each of them the unit at each of its ports."""
    factors = {name: unit for name, unit in circuit.units.items() if isinstance(unit, Factor)}
    return factors, {name: {edge.target_port: edge.source for edge in circuit.edges(target=name)} for name in factors}


def _in_order(circuit: Circuit, known: _Paths, count: int, random: np.random.Generator) -> _Paths:
    """Sample by sample, each state after its parents. A state with no prior is flat."""
    factors, reads = factors_of(circuit)
    priors = {reads[name][unit.child]: name for name, unit in factors.items() if unit.child}
    values = {name: record.tolist() for name, record in known.items()}
    for name, unit in circuit.units.items():
        if isinstance(unit, Categorical):
            values[name] = random.integers(unit.size, size=count).tolist()
    parents = {state: [reads[name][port] for port in factors[name].present_parents] for state, name in priors.items()}
    draws = [
        _drawer(factors[priors[state]], reads[priors[state]], values, random.random(count).tolist())
        for state in graphlib.TopologicalSorter(parents).static_order()
        if state in priors
    ]
    for position in range(count):
        for draw in draws:
            draw(position)
    return {name: np.array(record) for name, record in values.items()}


def _drawer(unit: Any, reads: Mapping[str, str], values: Mapping[str, list[int]], uniform: list[float]) -> Callable:
    """A function that draws a factor's child at one sample, by inverting the cumulative sums of its table."""
    own = values[reads[unit.child]]
    past, present = ([values[reads[port]] for port in ports] for ports in (unit.past_ports, unit.present_parents))
    running = {name: np.moveaxis(np.asarray(getattr(unit, name)).cumsum(axis=0), 0, -1) for name in unit.table_names}

    def draw(t: int) -> None:
        column, name = [record[t] for record in present], "P"
        if isinstance(unit, Transition):
            starts, holds = unit.phases(np.int64(t))
            if holds:
                own[t] = own[t - 1]
                return
            name = "D" if starts else "B"
            column = column[: unit.D.ndim - 1] if starts else [record[t - 1] for record in past] + column
        sums = running[name][*column]
        own[t] = bisect.bisect_right(sums, uniform[t] * sums[-1])

    return draw
