"""What `mp.smooth`, `mp.forecast`, `mp.fit` and `mp.sample` do for continuous circuits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from msgpass import checks
from msgpass.batch import Batch, each_record
from msgpass.circuit import Circuit
from msgpass.errors import InputError, listing, unknown_name
from msgpass.observer import sampling
from msgpass.observer.fitting import fit_records, learned_in
from msgpass.observer.forecasting import Moments, future_records, predict
from msgpass.observer.likelihood import pure_log_evidence
from msgpass.observer.offline import Offline, records_of
from msgpass.observer.smoothing import solve
from msgpass.observer.unknowns import Unknowns
from msgpass.records import Records
from msgpass.results import Fit
from msgpass.trace import Trace

ITERATIONS = 200

sample = jax.enable_x64(True)(sampling.sample)


@jax.enable_x64(True)
def fit(
    circuit: Circuit,
    data: Any,
    dt: float | None = None,
    *,
    times: Any = None,
    per_record: Iterable[str] = (),
    iterations: int = ITERATIONS,
) -> Fit:
    """The posterior of every learned value that is not frozen. Those in `per_record` differ between records."""
    return fit_records(circuit, records_of(circuit, data, dt, times), per_record, iterations)


@jax.enable_x64(True)
def smooth(circuit: Circuit, data: Any, dt: float | None = None, *, times: Any = None) -> Any:
    """Learned values that are not frozen are fitted first, and their uncertainty widens the intervals."""
    if isinstance(data, Batch):
        return each_record(data, times, lambda record, at: smooth(circuit, record, dt, times=at))
    (records,) = records_of(circuit, data, dt, times)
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
    return _trace(
        offline, records, "smooth", _widened(moments, fitted), fitted, fields, best.smoothed.free_energy, notes
    )


@jax.enable_x64(True)
def forecast(
    circuit: Circuit,
    data: Any,
    horizon: int,
    dt: float | None = None,
    *,
    times: Any = None,
    inputs: Mapping[str, Any] | None = None,
    draws: int = 1000,
) -> Trace:
    """`inputs` holds the future of each input that has a record. A nonlinear circuit is followed on `draws` paths."""
    (past,) = records_of(circuit, data, dt, times)
    offline = Offline(circuit, past.clock.dt, "forecast")
    future = future_records(offline, past, checks.whole(horizon, "horizon"), inputs or {})
    draws, fitted = checks.whole(draws, "draws", most=1_000_000), _fit_if_needed(circuit, offline, past)

    def moments(values: Mapping[str, Any] | None) -> Moments:
        return predict(offline, values or (fitted.means if fitted else {}), past, future, draws)

    return _trace(offline, future, "forecast", _widened(moments, fitted), fitted, {}, np.zeros(future.count), {})


def log_evidence_function(
    circuit: Circuit, data: Any, dt: float | None = None, *, times: Any = None
) -> Callable[..., Any]:
    """ln p(data | parameters), with the states integrated out, as a pure JAX function of the parameters by name.

    It leaves out their priors, and is -inf where the filter diverges. Parameters that are not given keep their starts.
    """
    with jax.enable_x64(True):
        parts = []
        for records in records_of(circuit, data, dt, times):
            offline = Offline(circuit, records.clock.dt, "log_evidence_function")
            parts.append(pure_log_evidence(offline, records, offline.prepare({})[2]))
    shapes = {name: unit.initial for name, unit in offline.model.layout.parameters.items()}

    def log_evidence(values: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        values = {**(values or {}), **named}
        for name, value in values.items():
            if name not in shapes:
                raise unknown_name("parameter", name, shapes)
            if np.size(value) != shapes[name].size:
                raise InputError(f"{name!r} has shape {shapes[name].shape}, but the value has shape {np.shape(value)}.")
        traced = [name for name, value in values.items() if isinstance(value, jax.core.Tracer)]
        if traced and not jax.config.read("jax_enable_x64"):
            raise InputError(
                f"JAX is tracing {listing(traced)} in 32 bits, which are too few for the evidence. Work inside "
                "`with jax.enable_x64(True):`, or call numpyro.enable_x64()."
            )
        with jax.enable_x64(True):
            return sum((part(values) for part in parts[1:]), parts[0](values))

    return log_evidence


def _fit_if_needed(circuit: Circuit, offline: Offline, records: Records) -> Fit | None:
    return fit_records(circuit, [records], (), ITERATIONS) if learned_in(offline.model.layout) else None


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
        {name: unit.describe() for name, unit in offline.blueprint.units.items() if name in fields},
        fields,
        free_energy=free_energy,
        times=records.times,
        intervals=records.intervals,
        method=method,
        notes=notes,
        dates=records.clock.dates,
    )
