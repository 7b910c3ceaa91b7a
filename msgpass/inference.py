"""The calls that serve both families of circuit. Each hands over to the family that the circuit belongs to."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from msgpass.batch import Batch, each_record
from msgpass.circuit import Circuit
from msgpass.errors import InputError


def _family(circuit: Circuit) -> ModuleType:
    if not isinstance(circuit, Circuit):
        raise InputError(f"Expected a Circuit, not {type(circuit).__name__}.")
    families = {port.family for unit in circuit.units.values() for port in unit.outputs.values()}
    return importlib.import_module(
        "msgpass.categorical.calls" if "categorical" in families else "msgpass.observer.calls"
    )


def smooth(circuit: Circuit, data: Any, dt: float | None = None, *, times: Any = None, **options: Any) -> Any:
    """Postdiction: a `Trace` in which the belief at each sample uses the whole record."""
    return _family(circuit).smooth(circuit, data, dt, times=times, **options)


def forecast(
    circuit: Circuit, data: Any, horizon: int, dt: float | None = None, *, times: Any = None, **options: Any
) -> Any:
    """Prediction: a `Trace` of the `horizon` samples after the record, for hidden and for observed units."""
    if isinstance(data, Batch):
        return each_record(data, times, lambda record, at: forecast(circuit, record, horizon, dt, times=at, **options))
    return _family(circuit).forecast(circuit, data, horizon, dt, times=times, **options)


def fit(circuit: Circuit, data: Any, dt: float | None = None, *, times: Any = None, **options: Any) -> Any:
    """Learn from one whole record, or from a `Batch` of them."""
    return _family(circuit).fit(circuit, data, dt, times=times, **options)


def sample(circuit: Circuit, samples: int, dt: float | None = None, *, seed: Any = None, **options: Any) -> Any:
    """Draw a record from the circuit's own model, with the hidden values that made it."""
    return _family(circuit).sample(circuit, samples, dt, seed=seed, **options)
