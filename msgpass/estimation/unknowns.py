"""Named values as one vector, each shared by all records or separate for each, and the `Fit` that reports them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, unknown_name
from msgpass.estimation.laplace import Peak, Term, inverse, score
from msgpass.estimation.places import Places, placed
from msgpass.results.fit import Fit

_MOST_VALUES = 5000  # their covariance is one dense matrix


class Unknowns:
    def __init__(self, starts: Mapping[str, np.ndarray], per_record: Iterable[str] | str, records: int) -> None:
        self.starts, self.records = dict(starts), records
        self.per_record = [per_record] if isinstance(per_record, str) else list(per_record)
        for name in self.per_record:
            if name not in starts:
                raise unknown_name("learned value", name, starts)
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

    def spread_out(self, values: Mapping[str, Any]) -> np.ndarray:
        """The vector in which every record has these values."""
        point = np.zeros(self.size)
        for name, columns in self.columns.items():
            point[columns] = values[name]
        return point

    def report(
        self,
        circuit: Circuit,
        places: Places,
        mode: Peak,
        priors: Sequence[Term],
        data: Iterable[np.ndarray],
        removable: list[str],
    ) -> Fit:
        """The Gaussian about a mode. The circuit takes the shared values."""
        covariance, (pull, precision) = inverse(mode.precision), score(priors, mode.point)
        stds = np.sqrt(np.diag(covariance))
        places = {name: place for name, place in places.items() if name not in self.per_record}
        details = {
            "places": places,
            "removable": removable,
            "covariance": covariance,
            "columns": dict(self.columns),
            "prior_mean": mode.point - inverse(precision) @ pull,
            "prior_precision": precision,
            "per_record": self.per_record,
            "iterations": mode.iterations,
            "data": fingerprint(data),
        }
        means, stds = (
            {name: np.asarray(of[columns]) for name, columns in self.columns.items()} for of in (mode.point, stds)
        )
        return Fit(placed(circuit, places, means), mode.log_evidence, means, stds, details)

    def _columns(self, name: str, record: int) -> np.ndarray:
        return np.asarray(self.columns[name][record] if name in self.per_record else self.columns[name])


def fingerprint(data: Iterable[np.ndarray]) -> str:
    """Equal for the same numbers, however they are shared out among sensors."""
    numbers = np.concatenate([np.zeros(0), *(np.ravel(part) for part in data)])
    return hashlib.sha256(np.sort(numbers[~np.isnan(numbers)] + 0.0).tobytes()).hexdigest()[:16]
