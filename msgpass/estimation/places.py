"""Where fitted values go in a circuit. A place is a plain dict, so that a `Fit` can keep it among its details."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, about

# {"parameter": name}, {"unit": name, "value": name, "log": bool}, or {"source": name, "target": name, "port": name}
Places = Mapping[str, Mapping[str, Any]]
_SEVERED = 1e-100  # as good as 0, but it keeps the edges' pattern, so that they can be set again


def placed(circuit: Circuit, places: Places, values: Mapping[str, Any]) -> Circuit:
    for name, place in places.items():
        value = np.asarray(values[name])
        with about(f"Unknown {name!r}"):
            if "parameter" in place:
                circuit = circuit.with_values(name, start=value, frozen=True)
            elif "unit" in place:
                circuit = circuit.with_values(
                    place["unit"], **{place["value"]: np.exp(value) if place["log"] else value}
                )
            else:
                present = edge_weight(circuit, place)
                factor = max(value.item(), _SEVERED) / present
                circuit = circuit.scale(place["source"], place["target"], factor, port=place["port"])
    return circuit


def edge_weight(circuit: Circuit, place: Mapping[str, Any]) -> float:
    """The size of the strongest of a place's edges. Setting the place scales them all together."""
    circuit.scale(place["source"], place["target"], 1.0, port=place["port"])  # refuses edges that are not there
    edges = circuit.edges(place["source"], place["target"])
    sizes = [np.abs(edge.weight).max() for edge in edges if place["port"] in (None, edge.source_port, edge.target_port)]
    if not max(sizes):
        raise InputError("Its edges have weight 0, so there is nothing to scale. Start from the intact circuit.")
    return float(max(sizes))
