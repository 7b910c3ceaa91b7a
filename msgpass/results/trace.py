"""Results, as NumPy arrays by unit name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from msgpass.core.errors import InputError, unknown_name
from msgpass.core.text import brief, table
from msgpass.core.unit import Description
from msgpass.data.dates import Dates
from msgpass.data.rows import copied

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Recorded = dict[str, dict[str, np.ndarray]]  # unit: field: array with samples first

_FAR_BEYOND = 10.0  # standard deviations
_OPENING = 0.1  # the share of a record in which a poor first guess still shows


def of_order(values: np.ndarray, order: int | None, name: str) -> np.ndarray:
    """One order from an array with axes (sample, order, ...), or all of them for None."""
    orders = values.shape[1] if values.ndim > 2 else 1
    if order is not None and not (isinstance(order, int | np.integer) and 0 <= order < orders):
        raise InputError(f"Unit {name!r} has orders 0 to {orders - 1}, not {order!r}.")
    return copied(values if order is None or values.ndim <= 2 else values[:, order])


def as_matrices(gain: np.ndarray, axes: int) -> np.ndarray:
    """A gain that mixes no components is recorded as its diagonal."""
    return gain if gain.ndim == axes else gain[..., None] * np.eye(gain.shape[-1])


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
        dates: Dates | None = None,
    ) -> None:
        """`later` holds the functions that compute more fields: "std", and "details" for all the others."""
        self.units = dict(units)
        self.free_energy = free_energy
        self.times, self.intervals = times, intervals
        self.dates = dates and dates._replace(stamps=dates.stamps[: len(times)])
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

    def gain(self, name: str) -> np.ndarray:
        """The gain in force at a state unit: (samples, size, size), from its messages to its value at order 0."""
        return as_matrices(self.get(name, "gain"), axes=3)

    def free_energy_of(self, name: str) -> np.ndarray:
        """One factor's term of the free energy: its complexity, or minus its accuracy."""
        if name not in self.units:
            raise unknown_name("recorded unit", name, self.units)
        if not self._having("complexity", self.units) and not self._having("accuracy", [name]):
            raise InputError(
                f"Under {self.method} the states are integrated out together, so {name!r} has no term of its own. "
                "Read trace.complexity for them all."
            )
        return self._total("complexity", [name]) - self._total("accuracy", [name])

    @property
    def accuracy(self) -> np.ndarray:
        """The log likelihood of each sample under the beliefs. F is complexity minus accuracy."""
        if not self._having("accuracy", self.units) and not self._having("complexity", self.units):
            raise InputError(f"No unit recorded under {self.method} reports an accuracy. Filter with mp.run for one.")
        return self._total("accuracy", self.units)

    @property
    def complexity(self) -> np.ndarray:
        """How far each sample moved the beliefs from their prior: the free energy plus the accuracy."""
        if self._having("complexity", self.units):
            return self._total("complexity", self.units)
        return self.free_energy + self.accuracy

    @property
    def free_action(self) -> float:
        """∫ F dt over the record."""
        return float(self.free_energy @ self.intervals)

    @property
    def log_evidence(self) -> float:
        """-Σ F. It is the log probability of the data where inference is exact, and otherwise only a score."""
        return -float(self.free_energy.sum())

    @property
    def index(self) -> pd.Index:
        """The dates that came with the data, or else `times`."""
        import pandas as pd

        return pd.Index(self.dates.stamps if self.dates else self.times, name="time")

    def to_pandas(self, units: Iterable[str] | None = None, fields: Iterable[str] | None = None) -> pd.DataFrame:
        """A table by time, with columns such as `x0[1]`, `x0[1]_std` and `s[rainy]`, and the free energy.

        It holds each belief's mean and standard deviation, or else the given fields of the given units, at order 0.
        """
        import pandas as pd

        titles, blocks = [], []
        for name, field in self._chosen(units, fields):
            values = self.get(name, field)
            titles += [title + ("" if field == "mean" else f"_{field}") for title in self.titles(name, field)]
            blocks.append(values.reshape(len(self), math.prod(values.shape[1:])))
        return pd.DataFrame(np.column_stack([*blocks, self.free_energy]), self.index, [*titles, "free_energy"])

    def to_xarray(self, units: Iterable[str] | None = None, fields: Iterable[str] | None = None) -> xr.Dataset:
        """The same fields as `to_pandas` with every order: `x0` has the axes `time`, `x0_order` and `x0_component`."""
        try:
            import xarray as xr
        except ModuleNotFoundError as error:
            error.add_note("to_xarray() needs xarray: pip install xarray")
            raise

        variables: dict[str, Any] = {"free_energy": ("time", self.free_energy)}
        axes: dict[str, Any] = {"time": self.index}
        for name, field in self._chosen(units, fields):
            values = self.get(name, field, None)
            title = name if field == "mean" and name not in variables.keys() | axes.keys() else f"{name}_{field}"
            kinds = ["order", "component", *(f"component{axis}" for axis in range(2, values.ndim - 1))]
            dimensions = ["time"]
            for kind, size in zip(kinds if values.ndim > 2 else kinds[1:], values.shape[1:]):
                ticks = list((kind == "component" and self._labels(name, (size,))) or range(size))
                # A unit's fields share an axis, unless their sizes differ.
                owner = name if axes.get(f"{name}_{kind}", ticks) == ticks else title
                axes[f"{owner}_{kind}"] = ticks
                dimensions.append(f"{owner}_{kind}")
            variables[title] = (dimensions, values, {"unit": name, "kind": self.units[name].kind, "field": field})
        return xr.Dataset(variables, axes, {"method": self.method})

    def titles(self, name: str, field: str = "mean") -> list[str]:
        """A name for each component of a unit's field: `x0`, `x0[1]` or `s[rainy]`."""
        shape = self.get(name, field).shape[1:]
        if labels := self._labels(name, shape):
            return [f"{name}[{label}]" for label in labels]
        if np.prod(shape) == 1:
            return [name]
        return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]

    def summary(self) -> str:
        """The last beliefs, and whether the errors are of the size that the precisions state."""
        lines = [f"{len(self)} samples under {self.method}; free action {self.free_action:.6g}"]
        lines += [f"one unit of time: {self.dates.unit}"] if self.dates else []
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

    def all_fields(self) -> Recorded:
        """Every field of every unit, with all orders, computing those that have not been read."""
        for group in list(self._later):
            self._compute(group)
        return {name: dict(fields) for name, fields in self._fields.items()}

    def __getstate__(self) -> dict[str, Any]:
        self.all_fields()
        return vars(self)

    def _compute(self, group: str) -> None:
        if group in self._later:
            for name, fields in self._later[group]().items():
                self._fields[name] = fields | self._fields[name]
            del self._later[group]

    def _labels(self, name: str, shape: tuple[int, ...]) -> tuple[Any, ...] | None:
        labels = self.units[name].labels
        return labels if labels and shape == (len(labels),) else None

    def _chosen(self, units: Iterable[str] | None, fields: Iterable[str] | None) -> list[tuple[str, str]]:
        """Pairs of unit and field. Each that is asked for by name must be in some pair."""
        asked_units, asked_fields = ([part] if isinstance(part, str) else list(part or ()) for part in (units, fields))
        if strays := [name for name in asked_units if name not in self.units]:
            raise unknown_name("recorded unit", strays[0], self.units)
        names = asked_units or [name for name, unit in self.units.items() if asked_fields or unit.role == "belief"]
        names = names or list(self.units)
        wanted = asked_fields or ["mean", "std"]
        for field in wanted:
            if any(field not in self._fields[name] for name in names):
                self._compute("std" if field == "std" else "details")
        pairs = [(name, field) for name in names for field in wanted if field in self._fields[name]]
        for name in set(asked_units) - {name for name, _ in pairs}:
            self.get(name, wanted[0])
        for field in set(asked_fields) - {field for _, field in pairs}:
            raise unknown_name("field", field, dict.fromkeys(known for name in names for known in self.fields(name)))
        return pairs

    def _having(self, field: str, names: Iterable[str]) -> list[str]:
        return [name for name in names if field in self.fields(name)]

    def _total(self, field: str, names: Iterable[str]) -> np.ndarray:
        return sum((self.get(name, field) for name in self._having(field, names)), np.zeros(len(self)))
