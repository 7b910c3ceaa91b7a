"""Prediction: the filter, carried on past the last sample with nothing observed."""

from collections.abc import Container, Mapping

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Unit, checks
from msgpass.core.errors import InputError, listing
from msgpass.data.dates import later_dates
from msgpass.data.records import Records, encode
from msgpass.results.trace import Recorded, Trace
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.sweeps import Samples, Sweep
from msgpass.units.categorical.factor import Factor
from msgpass.units.categorical.node import Variant, refuse_large

Inputs = Mapping[str, object] | None  # the records of controls and known inputs
_PREDICTED = {"mean": "prediction", "std": "prediction_std"}  # a sensor's field, and its likelihood's that gives it


class Predicting(Variant, Factor):
    """Stores what the likelihoods predict."""

    stored = ("converged", "prediction", "prediction_std")


def unobserved(
    takers: Mapping[str, Unit], count: int, inputs: Inputs, needed: Container[str], argument: str
) -> dict[str, np.ndarray]:
    """Encoded streams in which every sensor is missing. `inputs` must hold the `needed` records."""
    refuse_large(count, "The record", "Ask for fewer samples.")
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"{argument} must be a dict from the names of controls and known inputs to their records.")
    known = {name: unit for name, unit in takers.items() if not unit.sensory}
    given = encode(known, inputs or {})
    if absent := [name for name in known if name in needed and name not in given]:
        raise InputError(
            f"The values of {listing(absent)} are needed at all {count} samples. Give them in {argument}=."
        )
    if wrong := {name: len(stream) for name, stream in given.items() if len(stream) != count}:
        raise InputError(f"Each record in {argument} must have {count} samples, but they have {wrong}.")
    return {name: np.full((count, unit.width), np.nan) for name, unit in takers.items()} | given


def forecast_of(circuit: Circuit, given: Records, horizon: int, inputs: Inputs) -> Trace:
    """`inputs` holds the controls and known inputs over the horizon. A sensor's mean is what is predicted of it."""
    takers, horizon = takers_of(circuit, "forecast"), checks.whole(horizon, "horizon")
    sweep = Sweep(circuit, (Predicting,))
    future = unobserved(takers, horizon, inputs, given.given, "inputs")
    ahead = (given.times[-1] if given.count else -given.clock.dt) + given.clock.dt * np.arange(1, horizon + 1)
    streams = {name: np.concatenate([stream, future[name]]) for name, stream in given.streams.items()}
    samples = Samples(streams, np.arange(given.count + horizon), np.concatenate([given.times, ahead]), False)

    def last(record: Recorded) -> Recorded:
        return jax.tree.map(lambda values: np.array(values[-horizon:]), record)

    swept = sweep.run(samples, {}, None, "beliefs", careful=False)
    fields = last(swept.record)
    for edge in circuit.edges():
        factor = circuit[edge.target]
        if isinstance(factor, Factor) and edge.target_port == factor.data_port:
            own = fields[edge.target]
            fields[edge.source] = {new: own[old] for new, old in _PREDICTED.items() if old in own}
    silent = [name for name, unit in takers.items() if unit.sensory and not fields[name]]
    return Trace(
        {name: unit.describe() for name, unit in circuit.units.items() if name not in silent},
        fields,
        free_energy=np.zeros(horizon),
        times=ahead,
        intervals=np.full(horizon, given.clock.dt),
        method="forecast",
        dates=later_dates(given.dates, horizon),
        notes=sweep.blueprint.notes(swept.record),
        later={"details": lambda: last(sweep.run(samples, {}, None, "details", careful=True).record)},
    )
