"""A trace with every field computed, so that loading it needs no circuit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from msgpass.core.unit import Description
from msgpass.data.dates import Dates
from msgpass.results.trace import Trace
from msgpass.storage.identity import plain_labels


def describe(trace: Trace) -> dict[str, Any]:
    return {
        "units": {
            name: {"kind": unit.kind, "role": unit.role, "labels": plain_labels(unit.labels)}
            for name, unit in trace.units.items()
        },
        "fields": trace.all_fields(),
        "dates": trace.dates and _describe_dates(trace.dates),
        **{name: getattr(trace, name) for name in ("free_energy", "times", "intervals", "method", "notes")},
    }


def rebuild(saved: Mapping[str, Any]) -> Trace:
    units = {name: Description(**unit) for name, unit in saved["units"].items()}
    return Trace(**{**saved, "units": units, "dates": saved["dates"] and _rebuild_dates(saved["dates"])})


def _describe_dates(dates: Dates) -> dict[str, Any]:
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


def _rebuild_dates(saved: Mapping[str, Any]) -> Dates:
    import pandas as pd

    if saved["dtype"].startswith("period"):
        stamps = pd.PeriodIndex.from_ordinals(saved["ticks"], freq=pd.PeriodDtype(saved["dtype"]).freq)
    else:
        stamps = pd.Index(saved["ticks"].view(saved["dtype"]))
    return Dates(
        stamps if saved["zone"] is None else stamps.tz_localize("UTC").tz_convert(saved["zone"]), saved["unit"]
    )
