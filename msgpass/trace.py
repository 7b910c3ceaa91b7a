"""Results, as NumPy arrays by unit name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from msgpass.checks import brief
from msgpass.errors import InputError, unknown_name
from msgpass.summary import table
from msgpass.unit import Description

if TYPE_CHECKING:
    import pandas as pd

Recorded = dict[str, dict[str, np.ndarray]]  # unit: field: array with samples first

_FAR_BEYOND = 10.0  # standard deviations
_OPENING = 0.1  # the share of a record in which a poor first guess still shows


def of_order(values: np.ndarray, order: int | None, name: str) -> np.ndarray:
    """One order from an array with axes (sample, order, ...), or all of them for None."""
    orders = values.shape[1] if values.ndim > 2 else 1
    if order is not None and not (isinstance(order, int | np.integer) and 0 <= order < orders):
        raise InputError(f"Unit {name!r} has orders 0 to {orders - 1}, not {order!r}.")
    return np.array(values if order is None or values.ndim <= 2 else values[:, order])


class Trace:
    """What a circuit did at each sample. Arrays have shape (samples, size), at order 0 unless another is asked for.

    `order=None` gives (samples, orders, size). Means and the free energy are stored by the run; other fields are
    computed when first read.
    """

    def __init__(
        self,
        units: Mapping[str, Description],
        fields: Recorded,
        *,
        free_energy: np.ndarray,
        times: np.ndarray,
        intervals: np.ndarray,
        method: str,
        later: Mapping[str, Callable[[], Recorded]] | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        """`later` holds the functions that compute more fields: "std", and "details" for all the others."""
        self.units = dict(units)
        self.free_energy = free_energy
        self.times, self.intervals = times, intervals
        self.method = method
        self.notes = dict(notes or {})  # facts about the whole result, such as whether it converged
        self._fields = {name: dict(fields.get(name, {})) for name in self.units}
        self._later = dict(later or {})

    def __len__(self) -> int:
        return len(self.times)

    def get(self, name: str, field: str, order: int | None = 0) -> np.ndarray:
        """Any field that a unit reports."""
        if name not in self.units:
            raise unknown_name("recorded unit", name, self.units)
        if field not in self._fields[name]:
            self._compute("std" if field == "std" else "details")
        if field not in self._fields[name]:
            raise unknown_name(f"field of {name!r} ({self.units[name].kind}) named", field, self.fields(name))
        return of_order(self._fields[name][field], order, name)

    def fields(self, name: str) -> list[str]:
        """The names of a unit's fields, apart from a "std" that has not been read."""
        self._compute("details")
        return list(self._fields[name])

    def mean(self, name: str, order: int | None = 0) -> np.ndarray:
        """The belief after each sample; for a categorical unit, the probabilities."""
        return self.get(name, "mean", order)

    def std(self, name: str, order: int | None = 0) -> np.ndarray:
        return self.get(name, "std", order)

    def error(self, name: str, order: int | None = 0) -> np.ndarray:
        """ε in the forward pass: each sample against the prediction that stood before it. 0 where data are missing."""
        return self.get(name, "error", order)

    def weighted_error(self, name: str, order: int | None = 0) -> np.ndarray:
        """ξ in the forward pass."""
        return self.get(name, "weighted_error", order)

    def prediction(self, name: str, order: int | None = 0) -> np.ndarray:
        """What an error unit predicts from the beliefs after each sample."""
        return self.get(name, "prediction", order)

    def input(self, name: str, order: int | None = 0) -> np.ndarray:
        """The signed sum of the messages that a state unit received."""
        return self.get(name, "input", order)

    def step(self, name: str, order: int | None = 0) -> np.ndarray:
        """How far a state unit moved in each sample."""
        return self.get(name, "step", order)

    def free_energy_of(self, name: str) -> np.ndarray:
        """One factor's term of the free energy: its complexity, or minus its accuracy."""
        if name not in self.units:
            raise unknown_name("recorded unit", name, self.units)
        return self._total("complexity", [name]) - self._total("accuracy", [name])

    @property
    def accuracy(self) -> np.ndarray:
        """The log likelihood of each sample under the beliefs. F is complexity minus accuracy."""
        return self._total("accuracy", list(self.units))

    @property
    def complexity(self) -> np.ndarray:
        return self._total("complexity", list(self.units))

    @property
    def free_action(self) -> float:
        """∫ F dt over the record."""
        return float(self.free_energy @ self.intervals)

    @property
    def log_evidence(self) -> float:
        """-Σ F. It is the log probability of the data where inference is exact, and otherwise only a score."""
        return -float(self.free_energy.sum())

    def to_pandas(self) -> pd.DataFrame:
        """Each belief's mean and standard deviation, and the free energy, indexed by time."""
        import pandas as pd

        self._compute("std")
        columns: dict[str, np.ndarray] = {}
        for name, unit in self.units.items():
            for field, suffix in (("mean", ""), ("std", "_std")):
                if unit.role == "belief" and field in self._fields[name]:
                    values = self.get(name, field)
                    values = values.reshape(len(self), np.prod(values.shape[1:], dtype=int))
                    columns |= {title + suffix: column for title, column in zip(self.titles(name), values.T)}
        return pd.DataFrame(columns | {"free_energy": self.free_energy}, pd.Index(self.times, name="time"))

    def titles(self, name: str) -> list[str]:
        """A name for each component of a unit's mean: `x0`, `x0[1]` or `s[rainy]`."""
        shape = self.mean(name).shape[1:]
        if labels := self.units[name].labels:
            return [f"{name}[{label}]" for label in labels]
        if np.prod(shape) == 1:
            return [name]
        return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]

    def summary(self) -> str:
        """The last beliefs, and whether the errors are of the size that the precisions state."""
        lines = [f"{len(self)} samples under {self.method}; free action {self.free_action:.6g}"]
        lines += [f"{key}: {value}" for key, value in self.notes.items()]
        if not len(self):
            return lines[0]
        rows, complaints = [["unit", "kind", "last belief", "errors, in stated standard deviations"]], []
        for name, unit in self.units.items():
            fields = self.fields(name)
            if "misfit" in fields:
                misfit = float(np.sqrt(np.mean(self.get(name, "misfit")[int(_OPENING * len(self)) :] ** 2)))
                rows.append([name, unit.kind, "", f"{misfit:.3g}"])
                if misfit > _FAR_BEYOND:
                    complaints.append(
                        f"Errors in {name!r} are far beyond the stated noise: {misfit:.3g} standard deviations. "
                        "Check its precision, its prediction and the scale of the data."
                    )
            elif unit.role == "belief" and "mean" in fields:
                rows.append([name, unit.kind, brief(self.mean(name)[-1]), ""])
        return "\n".join([*lines, table(rows), *complaints])

    __str__ = summary

    def __repr__(self) -> str:
        return f"<Trace of {len(self)} samples under {self.method}: {', '.join(list(self.units)[:12])}>"

    def __getstate__(self) -> dict[str, Any]:
        for group in list(self._later):
            self._compute(group)
        return vars(self)

    def _compute(self, group: str) -> None:
        if group in self._later:
            for name, fields in self._later[group]().items():
                self._fields[name] = fields | self._fields[name]
            del self._later[group]

    def _total(self, field: str, names: list[str]) -> np.ndarray:
        return sum((self.get(name, field) for name in names if field in self.fields(name)), np.zeros(len(self)))
