"""Fitting a circuit's own activity to recordings of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgpass.api.running import run
from msgpass.circuit import Circuit
from msgpass.core.normal import Normal
from msgpass.engine.rule import Rule
from msgpass.estimation.activity import EdgeWeight, UnitValue, fit_recordings
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace


def fit_activity(
    circuit: Circuit,
    data: Any,
    recordings: Any,
    dt: float | None = None,
    *,
    readout: Callable[..., Any],
    unknowns: Mapping[str, EdgeWeight | UnitValue | Normal],
    per_record: Iterable[str] = (),
    log_precision: Any = None,
    times: Any = None,
    rule: Rule | None = None,
    iterations: int = 200,
) -> Fit:
    """Estimate a circuit's values from recordings of its activity while it ran on `data`.

    `readout(trace, ...)` gives the signal that was measured, in plain NumPy. Its further arguments are those unknowns
    that are plain `Normal`s. With a `Batch`, `recordings` is a list with one for each record. Their white noise has
    the `log_precision`: a number, a `Normal` to learn it under, or by default one that is learned under a broad prior.
    """

    def run_one(trial: Circuit, record: Any, at: Any) -> Trace:
        return run(trial, record, dt, times=at, rule=rule)

    return fit_recordings(
        run_one, circuit, data, times, recordings, readout, unknowns, per_record, log_precision, iterations
    )
