"""Smoothing and forecasts of continuous circuits, averaged over what is uncertain about their learned values."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.data.records import Records
from msgpass.estimation.fitting import fit_records, learned_in
from msgpass.results.fit import Fit
from msgpass.results.trace import Recorded, Trace
from msgpass.solvers.gaussian.forecasting import Moments, future_records, predict
from msgpass.solvers.gaussian.offline import Offline, Parameters
from msgpass.solvers.gaussian.smoothing import solve
from msgpass.xla import own_settings


@own_settings()
def smoothed(circuit: Circuit, records: Records, kept: Collection[str] | None) -> Trace:
    """Learned values that are not frozen are fitted first, and their uncertainty widens the intervals."""
    offline = Offline(circuit, records.clock.dt, "smooth")
    model, fitted = offline.model, _posterior(circuit, offline, records)
    best = solve(offline, fitted.means, records)

    def moments(values: Parameters) -> Moments:
        found = (best if values is fitted.means else solve(offline, values, records)).smoothed
        return {name: (found.means[:, at], found.variances[:, at]) for name, at in model.state_places.items()}

    fields = {name: {"mean": part} for name, part in records.given.items()} | best.smoothed.errors
    fields |= _beliefs(offline, fitted, moments, records.count)
    trace = _trace(offline, records, "smooth", fields, best.smoothed.free_energy, kept)
    if not model.is_linear:
        trace.notes["converged"] = f"after {best.sweeps} sweeps"
    if best.slack:
        trace.notes["slack"] = "the data follow the motion less closely than stated, so noise was added to it"
    return trace


@own_settings()
def forecast_of(circuit: Circuit, past: Records, horizon: int, inputs: Mapping[str, object], draws: int) -> Trace:
    """`inputs` holds the future of each input that has a record. A nonlinear circuit is followed on `draws` paths."""
    offline = Offline(circuit, past.clock.dt, "forecast")
    future = future_records(offline, past, checks.whole(horizon, "horizon"), inputs)
    draws, fitted = checks.whole(draws, "draws", most=1_000_000), _posterior(circuit, offline, past)
    fields = _beliefs(offline, fitted, lambda values: predict(offline, values, past, future, draws), future.count)
    return _trace(offline, future, "forecast", fields, np.zeros(future.count), None)


def _posterior(circuit: Circuit, offline: Offline, records: Records) -> Fit:
    """Of the learned values. It is empty if there are none, and nothing is then compiled for it."""
    if learned_in(offline.model.layout):
        return fit_records(circuit, [records])
    return Fit(circuit, np.nan, {}, {}, {"covariance": np.zeros((0, 0))})


def _beliefs(offline: Offline, fitted: Fit, moments: Callable[[Parameters], Moments], count: int) -> Recorded:
    """The "mean" and "std" of each parameter, and of each unit in `moments` with the parameters integrated out.

    The variance that they add is found by central differences, one standard deviation along each of their axes.
    """
    found = moments(fitted.means)
    variances = {name: variance for name, (_, variance) in found.items()}
    for axis in np.linalg.cholesky(fitted.details["covariance"]).T:
        steps = {name: axis[columns] for name, columns in fitted.details["columns"].items()}
        ahead, behind = (moments({name: fitted.means[name] + way * steps[name] for name in steps}) for way in (1, -1))
        variances = {name: variances[name] + ((ahead[name][0] - behind[name][0]) / 2) ** 2 for name in found}
    fields = {name: {"mean": mean, "std": np.sqrt(variances[name])} for name, (mean, _) in found.items()}
    for name, unit in offline.model.layout.parameters.items():
        mean, std = fitted.means.get(name, unit.initial), fitted.stds.get(name, 0.0)
        shape = (count, 1, *(unit.initial.shape or (1,)))
        fields[name] = {"mean": np.broadcast_to(mean, shape), "std": np.broadcast_to(std, shape)}
    return fields


def _trace(
    offline: Offline, records: Records, method: str, fields: Recorded, energy: np.ndarray, kept: Collection[str] | None
) -> Trace:
    described = offline.blueprint.descriptions
    units = {name: described[name] for name in described if name in fields and (kept is None or name in kept)}
    times, intervals, dates = records.times, records.intervals, records.dates
    return Trace(units, fields, free_energy=energy, times=times, intervals=intervals, method=method, dates=dates)
