"""Smoothing and forecasts of continuous circuits, averaged over what is uncertain about their learned values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.data.records import Records
from msgpass.estimation.fitting import fit_records, learned_in
from msgpass.estimation.unknowns import Unknowns
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.solvers.gaussian.forecasting import Moments, future_records, predict
from msgpass.solvers.gaussian.offline import Offline
from msgpass.solvers.gaussian.smoothing import solve
from msgpass.xla import own_settings


@own_settings()
def smoothed(circuit: Circuit, records: Records, kept: Collection[str] | None) -> Trace:
    """Learned values that are not frozen are fitted first, and their uncertainty widens the intervals."""
    offline = Offline(circuit, records.clock.dt, "smooth")
    model, fitted = offline.model, _fit_if_needed(circuit, offline, records)
    best = solve(offline, fitted.means if fitted else {}, records)

    def moments(values: Mapping[str, Any] | None) -> Moments:
        found = (best if values is None else solve(offline, values, records)).smoothed
        return dict(zip(model.layout.states, zip(*(model.by_state(part).values() for part in found[1:3]))))

    notes = {} if model.is_linear else {"converged": f"after {best.sweeps} sweeps"}
    if np.any(best.slack):
        notes["slack"] = "the data follow the motion less closely than stated, so noise was added to it"
    fields = {name: {"mean": part} for name, part in records.given.items()} | best.smoothed.errors
    widened, energy = _widened(moments, fitted), best.smoothed.free_energy
    return _trace(offline, records, "smooth", widened, fitted, fields, energy, notes, kept)


@own_settings()
def forecast_of(circuit: Circuit, past: Records, horizon: int, inputs: Mapping[str, Any], draws: int) -> Trace:
    """`inputs` holds the future of each input that has a record. A nonlinear circuit is followed on `draws` paths."""
    offline = Offline(circuit, past.clock.dt, "forecast")
    future = future_records(offline, past, checks.whole(horizon, "horizon"), inputs)
    draws, fitted = checks.whole(draws, "draws", most=1_000_000), _fit_if_needed(circuit, offline, past)

    def moments(values: Mapping[str, Any] | None) -> Moments:
        return predict(offline, values or (fitted.means if fitted else {}), past, future, draws)

    return _trace(offline, future, "forecast", _widened(moments, fitted), fitted, {}, np.zeros(future.count), {})


def _fit_if_needed(circuit: Circuit, offline: Offline, records: Records) -> Fit | None:
    return fit_records(circuit, [records]) if learned_in(offline.model.layout) else None


def _widened(moments: Callable[[Mapping[str, Any] | None], Moments], fitted: Fit | None) -> Moments:
    """Add the variance that comes from the parameters, found one standard deviation either way along each axis."""
    found = moments(None)
    if fitted is None:
        return found
    unknowns = Unknowns(fitted.means, (), 1)
    centre = unknowns.spread_out(fitted.means)
    for axis in np.linalg.cholesky(fitted.details["covariance"]).T:
        ahead, behind = (moments(unknowns.values(centre + sign * axis, 0)) for sign in (1, -1))
        found = {
            name: (mean, variance + ((ahead[name][0] - behind[name][0]) / 2) ** 2)
            for name, (mean, variance) in found.items()
        }
    return found


def _trace(
    offline: Offline,
    records: Records,
    method: str,
    moments: Moments,
    fitted: Fit | None,
    fields: dict[str, Any],
    free_energy: np.ndarray,
    notes: dict[str, Any],
    kept: Collection[str] | None = None,
) -> Trace:
    fields = fields | {name: {"mean": mean, "std": np.sqrt(variance)} for name, (mean, variance) in moments.items()}
    for name, unit in offline.model.layout.parameters.items():
        parts = (
            (fitted.mean(name), fitted.std(name))
            if fitted and name in fitted.means
            else (unit.initial, 0 * unit.initial)
        )
        shape = (records.count, 1, *(unit.initial.shape or (1,)))
        fields[name] = {field: np.broadcast_to(part, shape) for field, part in zip(("mean", "std"), parts)}
    return Trace(
        {
            name: unit.describe()
            for name, unit in offline.blueprint.units.items()
            if name in fields and (kept is None or name in kept)
        },
        fields,
        free_energy=free_energy,
        times=records.times,
        intervals=records.intervals,
        method=method,
        notes=notes,
        dates=records.dates,
    )
