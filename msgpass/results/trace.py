"""Results, as NumPy arrays by unit name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from msgpass.core.errors import InputError, require_known, unknown_name
from msgpass.core.text import brief, table
from msgpass.core.unit import Description
from msgpass.data.dates import Dates
from msgpass.data.rows import copied

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Recorded = dict[str, dict[str, np.ndarray]]  # unit: field: array with samples first

_FAR_BEYOND = 10.0  # standard deviations
_BURN_IN = 0.1  # the share of a record in which a poor first guess still shows


def of_order(values: np.ndarray, order: int | None, name: str) -> np.ndarray:
    """One order from an array with axes (sample, order, ...), or all of them for None."""
    orders = values.shape[1] if values.ndim > 2 else 1
    if order is not None and not (isinstance(order, int | np.integer) and 0 <= order < orders):
        raise InputError(f"Unit {name!r} has orders 0 to {orders - 1}, not {order!r}.")
    return copied(values if order is None or values.ndim <= 2 else values[:, order])


def as_matrices(gain: np.ndarray, axes: int) -> np.ndarray:
    """Expand a gain that was recorded as a diagonal. `axes` is the number of axes that the matrices have in all."""
    return gain if gain.ndim == axes else gain[..., None] * np.eye(gain.shape[-1])


class Trace:
    """What a circuit did at each sample, from `run`, `smooth`, `forecast` or `simulate`.

    Read a unit by name with `mean`, `std`, `error`, `prediction` or `get`. Arrays have shape (samples, size) and hold
    order 0, the value itself; `order=1` gives the first derivative, and `order=None` all as (samples, orders, size).
    `to_pandas` and `to_xarray` convert it, and `print(trace)` gives a summary. A run stores the means and the free
    energy, and computes other fields when they are first read.

    Parameters
    ----------
    units : mapping of str to Description
        The kind, role and labels of each recorded unit.
    fields : dict
        By unit and then by field, arrays with samples first.
    free_energy, times, intervals : ndarray
        For each sample: F, its time, and the time since the sample before.
    method : str
        The rule and the learner, or the solver, that made it.
    later : mapping of str to callable, optional
        Functions that compute more fields: "std", and "details" for all the others.
    notes : mapping, optional
        Facts about the whole result, such as whether it is "approximate" and has "converged".
    dates : Dates, optional
        The dates that came with the data.

    Attributes
    ----------
    units, free_energy, times, intervals, method, notes, dates
        As above.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> trace = mp.run(weather, {"o": [0, 0, 1]})
    >>> trace.mean("s").round(2).tolist()
    [[0.82, 0.18], [0.88, 0.12], [0.19, 0.81]]
    >>> round(trace.log_evidence, 2)
    -2.12
    >>> list(trace.to_pandas())
    ['s[wet]', 's[dry]', 'free_energy']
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
        self.units = dict(units)
        self.free_energy = free_energy
        self.times, self.intervals = times, intervals
        self.dates = dates and dates._replace(stamps=dates.stamps[: len(times)])
        self.method = method
        self.notes = dict(notes or {})
        self._fields = {name: dict(fields.get(name, {})) for name in self.units}
        self._later = dict(later or {})

    def __len__(self) -> int:
        return len(self.times)

    def get(self, name: str, field: str, order: int | None = 0) -> np.ndarray:
        """Read any field that a unit reports.

        Parameters
        ----------
        name : str
            The unit.
        field : str
            "std", or one of `fields(name)`.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            A copy, with samples first.

        Raises
        ------
        InputError
            If there is no such unit, field or order.
        """
        require_known("recorded unit", name, self.units)
        if not self._has(name, field):
            raise unknown_name(f"field of {name!r} ({self.units[name].kind}) named", field, self.fields(name))
        return of_order(self._fields[name][field], order, name)

    def fields(self, name: str) -> list[str]:
        """List a unit's fields, for `get`.

        Parameters
        ----------
        name : str
            The unit.

        Returns
        -------
        list of str
            "std" is among them only once it has been computed.
        """
        self._compute("details")
        return list(self._fields[name])

    def mean(self, name: str, order: int | None = 0) -> np.ndarray:
        """The belief after each sample; for a categorical unit, the probabilities.

        Parameters
        ----------
        name : str
            The unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "mean", order)

    def std(self, name: str, order: int | None = 0) -> np.ndarray:
        """The standard deviation of the belief after each sample.

        Parameters
        ----------
        name : str
            A continuous unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "std", order)

    def error(self, name: str, order: int | None = 0) -> np.ndarray:
        """The error ε: in a run, each sample against the prediction that stood before it. 0 where data are missing.

        Parameters
        ----------
        name : str
            An error unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "error", order)

    def weighted_error(self, name: str, order: int | None = 0) -> np.ndarray:
        """The precision-weighted error ξ = Πε, in the forward pass.

        Parameters
        ----------
        name : str
            An error unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "weighted_error", order)

    def prediction(self, name: str, order: int | None = 0) -> np.ndarray:
        """What an error unit predicts from the beliefs after each sample.

        Parameters
        ----------
        name : str
            An error unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "prediction", order)

    def input(self, name: str, order: int | None = 0) -> np.ndarray:
        """The signed sum of the messages that a state unit received.

        Parameters
        ----------
        name : str
            A state unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "input", order)

    def step(self, name: str, order: int | None = 0) -> np.ndarray:
        """How far a state unit moved in each sample.

        Parameters
        ----------
        name : str
            A state unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (samples, size), or (samples, orders, size) for all orders.
        """
        return self.get(name, "step", order)

    def gain(self, name: str) -> np.ndarray:
        """The gain in force at a state unit, from its messages to its value at order 0.

        Parameters
        ----------
        name : str
            A state unit.

        Returns
        -------
        ndarray
            Of shape (samples, size, size).
        """
        return as_matrices(self.get(name, "gain"), axes=3)

    def free_energy_of(self, name: str) -> np.ndarray:
        """One factor's term of the free energy: its complexity, or minus its accuracy.

        Parameters
        ----------
        name : str
            The factor.

        Returns
        -------
        ndarray
            Of shape (samples,).

        Raises
        ------
        InputError
            If the method integrates the states out together, so that the factor has no term of its own.
        """
        require_known("recorded unit", name, self.units)
        if not self._having("complexity", self.units) and not self._has(name, "accuracy"):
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
        """Convert to a table, at order 0.

        Parameters
        ----------
        units : iterable of str, optional
            By default every belief, or every unit that has the `fields`.
        fields : iterable of str, optional
            By default "mean" and "std".

        Returns
        -------
        pandas.DataFrame
            By time, with columns such as `x0[1]`, `x0[1]_std` and `s[rainy]`, and `free_energy`.
        """
        import pandas as pd

        titles, blocks = [], []
        for name, field in self._chosen(units, fields):
            values = self.get(name, field)
            titles += [title + ("" if field == "mean" else f"_{field}") for title in self.titles(name, field)]
            blocks.append(values.reshape(len(self), math.prod(values.shape[1:])))
        return pd.DataFrame(np.column_stack([*blocks, self.free_energy]), self.index, [*titles, "free_energy"])

    def to_xarray(self, units: Iterable[str] | None = None, fields: Iterable[str] | None = None) -> xr.Dataset:
        """Convert to labelled arrays, with every order. This needs xarray.

        Parameters
        ----------
        units : iterable of str, optional
            By default every belief, or every unit that has the `fields`.
        fields : iterable of str, optional
            By default "mean" and "std".

        Returns
        -------
        xarray.Dataset
            A unit `x0` has the axes `time`, `x0_order` and `x0_component`.
        """
        try:
            import xarray as xr
        except ModuleNotFoundError as error:
            error.add_note("to_xarray() needs xarray: pip install xarray")
            raise

        variables: dict[str, object] = {"free_energy": ("time", self.free_energy)}
        axes: dict[str, object] = {"time": self.index}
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
        """Name each component of a unit's field, as `to_pandas` does.

        Parameters
        ----------
        name : str
            The unit.
        field : str, default "mean"
            The field.

        Returns
        -------
        list of str
            Such as `x0`, `x0[1]` or `s[rainy]`.
        """
        shape = self.get(name, field).shape[1:]
        if labels := self._labels(name, shape):
            return [f"{name}[{label}]" for label in labels]
        if np.prod(shape) == 1:
            return [name]
        return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]

    def summary(self) -> str:
        """Describe the result, as `print` does.

        Returns
        -------
        str
            The last beliefs, and whether the errors are of the size that the precisions state.
        """
        lines = [f"{len(self)} samples under {self.method}; free action {self.free_action:.6g}"]
        lines += [f"one unit of time: {self.dates.unit}"] if self.dates else []
        lines += [f"{key}: {value}" for key, value in self.notes.items()]
        if not len(self):
            return lines[0]
        rows, complaints = [["unit", "kind", "last belief", "errors, in stated standard deviations"]], []
        for name, unit in self.units.items():
            fields = self.fields(name)
            if "misfit" in fields:
                misfit = float(np.sqrt(np.mean(self.get(name, "misfit")[int(_BURN_IN * len(self)) :] ** 2)))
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
        """Compute every field that has not been read yet.

        Returns
        -------
        dict
            By unit and then by field, arrays with all orders.
        """
        for group in list(self._later):
            self._compute(group)
        return {name: dict(fields) for name, fields in self._fields.items()}

    def __getstate__(self) -> dict[str, object]:
        self.all_fields()
        return vars(self)

    def _compute(self, group: str) -> None:
        if group in self._later:
            later = self._later[group]()
            self._fields = {name: later.get(name, {}) | fields for name, fields in self._fields.items()}
            del self._later[group]

    def _has(self, name: str, field: str) -> bool:
        if field not in self._fields[name]:
            self._compute("std" if field == "std" else "details")
        return field in self._fields[name]

    def _labels(self, name: str, shape: tuple[int, ...]) -> tuple[object, ...] | None:
        labels = self.units[name].labels
        return labels if labels and shape == (len(labels),) else None

    def _chosen(self, units: Iterable[str] | None, fields: Iterable[str] | None) -> list[tuple[str, str]]:
        """The (unit, field) pairs to export. A unit or field that is asked for, and is in no pair, is refused."""
        asked_units, asked_fields = ([part] if isinstance(part, str) else list(part or ()) for part in (units, fields))
        for name in asked_units:
            require_known("recorded unit", name, self.units)
        names = asked_units or [name for name, unit in self.units.items() if asked_fields or unit.role == "belief"]
        names = names or list(self.units)
        wanted = asked_fields or ["mean", "std"]
        pairs = [(name, field) for name in names for field in wanted if self._has(name, field)]
        for name in set(asked_units) - {name for name, _ in pairs}:
            self.get(name, wanted[0])
        for field in set(asked_fields) - {field for _, field in pairs}:
            raise unknown_name("field", field, dict.fromkeys(known for name in names for known in self.fields(name)))
        return pairs

    def _having(self, field: str, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._has(name, field)]

    def _total(self, field: str, names: Iterable[str]) -> np.ndarray:
        return sum((self.get(name, field) for name in self._having(field, names)), np.zeros(len(self)))
