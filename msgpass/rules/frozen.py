"""A gain is a rate with physical units, so the default of 1 can leave a belief frozen. This says so."""

from __future__ import annotations

import warnings

from msgpass.errors import InputError, SlowResponseWarning

_PATIENCE = 1000  # samples
_TRIAL_RUN = 10  # samples


def is_frozen(response: float, dt: float, samples: int | None) -> bool:
    return response * dt * max(samples or 0, _PATIENCE) < 1


def object_to(response: float, dt: float, samples: int | None, rule: object) -> None:
    """Refuse a record; only warn of a trial run, or of stepping, whose length is not known."""
    per_sample = response * dt
    message = (
        f"With the default gain of 1, the beliefs would take about {1 / per_sample:,.0f} samples to respond to the "
        f"data, so they would stay almost frozen. Give rule=mp.{type(rule).__name__}(gain={1 / per_sample:.2g}) to "
        "respond within a sample, or gain=1 if this slowness is meant."
    )
    if samples is not None and samples > _TRIAL_RUN:
        raise InputError(message)
    warnings.warn(message, SlowResponseWarning, stacklevel=4)
