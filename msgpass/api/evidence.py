"""The evidence as a JAX function, for other libraries' samplers and optimisers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, listing, unknown_name
from msgpass.data.joined import records_in
from msgpass.engine.blueprint import Blueprint
from msgpass.solvers.gaussian.evidence import pure_log_evidence
from msgpass.solvers.gaussian.offline import Offline
from msgpass.xla import is_traced, own_settings


def log_evidence_function(
    circuit: Circuit, data: Any, dt: float | None = None, *, times: Any = None
) -> Callable[..., Any]:
    """ln p(data | parameters), with the states integrated out, as a pure JAX function of the parameters by name.

    It leaves out their priors, and is -inf where the filter diverges. Parameters that are not given keep their starts.
    """
    with own_settings():
        parts = []
        for records in records_in(Blueprint.of(circuit).takers, data, dt, times):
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
        traced = [name for name, value in values.items() if is_traced(value)]
        if traced and jax.dtypes.canonicalize_dtype(float) != np.float64:
            raise InputError(
                f"JAX is tracing {listing(traced)} in 32 bits, which are too few for the evidence. Work inside "
                "`with jax.enable_x64(True):`, or call numpyro.enable_x64()."
            )
        with own_settings():
            return sum((part(values) for part in parts[1:]), parts[0](values))

    return log_evidence
