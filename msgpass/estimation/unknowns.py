"""Named values as one vector, each shared by all records or separate for each, and the `Fit` that reports them."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, about, require_known
from msgpass.estimation.laplace import Peak, Term, inverse, score
from msgpass.results.fit import Fit

# Where each fitted value goes in the circuit. They are plain dicts, so that a `Fit` can be saved with them:
# {"parameter": name}, {"unit": name, "value": name, "log": bool}, or {"source": name, "target": name, "port": name}.
Places = Mapping[str, Mapping[str, Any]]

_MOST_VALUES = 5000  # their covariance is one dense matrix
_SEVERED = 1e-100  # a weight that is as good as 0, but keeps the edges' pattern, so that they can be set again


class Unknowns:
    """Which columns of the vector each named value takes. Those in `per_record` have a copy for each record."""

    def __init__(self, starts: Mapping[str, np.ndarray], per_record: Iterable[str] | str, records: int) -> None:
        self.starts, self.records = dict(starts), records
        self.per_record = [per_record] if isinstance(per_record, str) else list(per_record)
        for name in self.per_record:
            require_known("learned value", name, starts)
        self.columns: dict[str, np.ndarray] = {}  # shaped like the fitted value, with records first if it has them
        self.size = 0
        for name, start in starts.items():
            shape = (records, *start.shape) if name in self.per_record else start.shape
            self.columns[name] = self.size + np.arange(np.prod(shape, dtype=int)).reshape(shape)
            self.size += self.columns[name].size
        if self.size > _MOST_VALUES:
            raise InputError(
                f"There are {self.size} values to fit, past the limit of {_MOST_VALUES}. Fit fewer at once."
            )

    def of_record(self, record: int, names: Iterable[str] | None = None) -> np.ndarray:
        """The columns that one record reads."""
        parts = (self._columns(name, record).ravel() for name in (self.starts if names is None else names))
        return np.concatenate([np.zeros(0, int), *parts])

    def values(self, point: np.ndarray, record: int) -> dict[str, np.ndarray]:
        return {name: point[self._columns(name, record)] for name in self.starts}

    def spread_out(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        """The vector in which every record has these values."""
        point = np.zeros(self.size)
        for name, columns in self.columns.items():
            point[columns] = values[name]
        return point

    def mask(self, names: Collection[str]) -> np.ndarray:
        """True at the columns of some values."""
        return self.spread_out({name: name in names for name in self.columns}) > 0

    def report(self, circuit: Circuit, places: Places, mode: Peak, priors: Sequence[Term], **details: object) -> Fit:
        """The Gaussian about a mode, with further `details`. The circuit takes the shared values."""
        covariance, (pull, precision) = inverse(mode.precision), score(priors, mode.point)
        places = {name: place for name, place in places.items() if name not in self.per_record}
        details |= {
            "places": places,
            "covariance": covariance,
            "columns": dict(self.columns),
            "prior_mean": mode.point - inverse(precision) @ pull,
            "prior_precision": precision,
            "per_record": self.per_record,
        }
        means, stds = marginals(self.columns, mode.point, covariance)
        return Fit(placed(circuit, places, means), mode.log_evidence, means, stds, details)

    def _columns(self, name: str, record: int) -> np.ndarray:
        return np.asarray(self.columns[name][record] if name in self.per_record else self.columns[name])


def marginals(columns: dict[str, np.ndarray], mean: np.ndarray, covariance: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The means by name, and the standard deviations."""
    return [{name: np.asarray(of[at]) for name, at in columns.items()} for of in (mean, np.sqrt(np.diag(covariance)))]


def placed(circuit: Circuit, places: Places, values: Mapping[str, np.ndarray]) -> Circuit:
    """The circuit with each value in its place."""
    for name, place in places.items():
        value = np.asarray(values[name])
        with about(f"Unknown {name!r}"):
            if "parameter" in place:
                circuit = circuit.with_values(name, start=value, frozen=True)
            elif "unit" in place:
                setting = {place["value"]: np.exp(value) if place["log"] else value}
                circuit = circuit.with_values(place["unit"], **setting)
            else:
                circuit = _with_weight(circuit, max(value.item(), _SEVERED), **place)
    return circuit


def _with_weight(circuit: Circuit, weight: float, source: str, target: str, port: str | None) -> Circuit:
    """Scale the edges between two units together, so that their largest entry has this size."""
    circuit.scale(source, target, 1.0, port=port)  # refuses edges that are not there
    edges = [edge for edge in circuit.edges(source, target) if port in (None, edge.source_port, edge.target_port)]
    if not (present := max(float(np.abs(edge.weight).max()) for edge in edges)):
        raise InputError("Its edges have weight 0, so there is nothing to scale. Start from the intact circuit.")
    return circuit.scale(source, target, weight / present, port=port)


def fingerprint(data: Iterable[np.ndarray]) -> str:
    """Equal for the same numbers, however they are shared out among sensors."""
    numbers = np.concatenate([np.zeros(0), *(np.ravel(part) for part in data)])
    return hashlib.sha256(np.sort(numbers[~np.isnan(numbers)] + 0.0).tobytes()).hexdigest()[:16]
