"""Traces and fits as plain values.

A trace is saved with every field computed, so loading it needs no circuit. A fit is saved with the numbers of its
circuit, and takes the functions from the circuit that is given on loading.
"""

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.unit import Description
from msgpass.data.dates import Dates
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.storage import identity
from msgpass.storage.archive import Saved, StorageError


def describe_trace(trace: Trace) -> dict[str, object]:
    return {
        "units": {
            name: {"kind": unit.kind, "role": unit.role, "labels": identity.plain_labels(unit.labels)}
            for name, unit in trace.units.items()
        },
        "fields": trace.all_fields(),
        "dates": trace.dates and _describe_dates(trace.dates),
        **{name: getattr(trace, name) for name in ("free_energy", "times", "intervals", "method", "notes")},
    }


def rebuild_trace(saved: Saved) -> Trace:
    units = {name: Description(**unit) for name, unit in saved["units"].items()}
    return Trace(**{**saved, "units": units, "dates": saved["dates"] and _rebuild_dates(saved["dates"])})


def _describe_dates(dates: Dates) -> dict[str, object]:
    stamps, zone = dates.stamps, getattr(dates.stamps, "tz", None)
    dtype = stamps.dtype if zone is None else stamps.tz_convert(None).dtype
    name = zone and getattr(zone, "key", getattr(zone, "zone", None))
    offset = zone.utcoffset(None) if zone and not name else None  # a zone without a name may still be a fixed offset
    return {
        "ticks": np.array(stamps.asi8),
        "dtype": str(dtype),
        "zone": name or (zone and int(offset.total_seconds() if offset else 0)),
        "unit": dates.unit,
    }


def _rebuild_dates(saved: Saved) -> Dates:
    import pandas as pd

    if saved["dtype"].startswith("period"):
        stamps = pd.PeriodIndex.from_ordinals(saved["ticks"], freq=pd.PeriodDtype(saved["dtype"]).freq)
    else:
        stamps = pd.Index(saved["ticks"].view(saved["dtype"]))
    if saved["zone"] is not None:
        stamps = stamps.tz_localize("UTC").tz_convert(saved["zone"])
    return Dates(stamps, saved["unit"])


_FOUND = ("log_evidence", "means", "stds", "details")


class _FitWithoutCircuit(Fit):
    @property
    def circuit(self) -> Circuit:
        raise StorageError("This fit was loaded without its circuit. Load it with mp.load(path, circuit).")

    @circuit.setter
    def circuit(self, absent: Circuit) -> None:
        pass


def describe_fit(fit: Fit) -> dict[str, object]:
    return {"circuit": identity.describe(fit.circuit)} | {name: getattr(fit, name) for name in _FOUND}


def rebuild_fit(saved: Saved, circuit: Circuit | None) -> Fit:
    found = [saved[name] for name in _FOUND]
    if circuit is None:
        return _FitWithoutCircuit(None, *found)  # type: ignore[arg-type]
    return Fit(identity.with_saved_numbers(saved["circuit"], circuit), *found)
