"""Categorical data: outcomes, soft evidence about outcomes, and known controls."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Context, Fields, Inbox, Sample, Unit, checks
from msgpass.core.errors import InputError, listing
from msgpass.core.text import brief
from msgpass.units.categorical.algebra import Axis, CategoricalPort, arithmetic_of, scaled
from msgpass.units.categorical.node import LARGEST_TABLE


def size_and_labels(values: int | Sequence[Hashable], what: str) -> tuple[int, tuple[Hashable, ...] | None]:
    if not isinstance(values, Collection):
        return checks.whole(values, f"The number of {what}", most=LARGEST_TABLE), None
    size = checks.whole(len(values), f"The number of {what}")
    return size, checks.labels(values, size, what)


def labelled(indices: np.ndarray, labels: Sequence[Hashable] | None) -> np.ndarray:
    """The labels of some values, or their numbers where there are none."""
    if labels is None:
        return indices.astype(int)
    alike = len({type(label) for label in labels}) == 1 and isinstance(labels[0], str | int | float)
    return (np.array(labels) if alike else np.fromiter(labels, object))[indices.astype(int)]


def _are_indices(samples: np.ndarray, size: int) -> bool:
    """Whole numbers from 0 and below `size`, or NaN."""
    if samples.dtype.kind == "f":
        return not ((samples < 0) | (samples >= size) | (np.floor(samples) < samples)).any()
    return samples.min(initial=0) >= 0 and samples.max(initial=0) < size


def _is_missing(label: object) -> bool:
    """NaN differs from itself, and pandas' NA answers any comparison with NA."""
    differs: object = label != label
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is label


class _Codes(dict[Hashable, float]):
    def __missing__(self, label: object) -> float:
        if not _is_missing(label):
            raise KeyError(label)
        return np.nan


class Discrete(Unit):
    """A source that takes one of a few values at each sample."""

    identified_by = ["size"]
    role = "source"
    required = True
    width = 1
    missing_hint = ""

    def __init__(self, values: int | Sequence[Hashable]) -> None:
        self.size, self.labels = size_and_labels(values, f"{self.kind}s")
        self.outputs = {self.kind: CategoricalPort((self.size,), carries="index", follows_arithmetic=True)}

    def settings(self) -> dict[str, object]:
        return {f"{self.kind}s": list(self.labels) if self.labels else self.size}

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """A record that `encode` would turn into these rows."""
        missing = np.isnan(encoded[:, 0])
        values = labelled(np.where(missing, 0, encoded[:, 0]), self.labels)
        return np.where(missing, np.array(None), values) if missing.any() else values

    def encode(self, record: Any, first: int) -> np.ndarray:
        if np.ma.isMaskedArray(record):
            record = record.tolist()
        elif hasattr(record, "isna"):
            record = record.to_numpy(object, na_value=None) if record.isna().to_numpy().any() else record.to_numpy()
        # A list stays a list of objects: NumPy would turn a NaN beside strings into "nan".
        samples = np.array(record, dtype=object) if isinstance(record, list | tuple) else np.asarray(record)
        if samples.ndim not in (1, 2) or samples.shape[1:] not in ((), (1,)):
            raise InputError(f"The data have shape {samples.shape}, but must hold one {self.kind} for each sample.")
        samples = samples.ravel()
        if self.labels is None and samples.dtype.kind in "iuf" and _are_indices(samples, self.size):
            return samples.astype(float)[:, None]
        valid = self.labels or range(self.size)
        codes = _Codes({label: float(code) for code, label in enumerate(valid)} | {None: np.nan})
        listed = samples.tolist()
        try:
            return np.fromiter(map(codes.__getitem__, listed), float, len(listed))[:, None]
        except (KeyError, TypeError):
            index = next(i for i, sample in enumerate(listed) if not _is_missing(sample) and sample not in list(codes))
            raise InputError(
                f"Sample {first + index} is {listed[index]!r}, which is not valid. The valid {self.kind}s are "
                f"{listing(valid)}{self.missing_hint}."
            ) from None

    def start(self, context: Context) -> Fields:
        return {"index": jnp.array(self.size if self.sensory else 0)}  # one past the last value means missing

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        absent = self.size if self.sensory else state["index"]  # a control keeps its last value
        return {"index": jnp.where(jnp.isnan(sample.now[0]), absent, sample.now[0]).astype(int)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        arithmetic, seen = arithmetic_of(context), state["index"] < self.size
        certain = arithmetic.certain(Axis(port, self.size), state["index"]).values
        return {"value": jnp.where(seen, certain, arithmetic.one), "index": state["index"], "seen": seen}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": jnp.where(state["index"] == self.size, jnp.nan, state["index"] == np.arange(self.size))}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        return 0


class Outcome(Discrete):
    """A categorical observation, which it sends as a one-hot vector o. None or NaN is missing, and is sent as ones.

    Parameters
    ----------
    outcomes : int or sequence
        The labels, or a count n for the numbers 0 to n - 1.

    Raises
    ------
    InputError
        If the labels repeat, or one is None or NaN.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", mp.Outcome(["wet", "dry"]))
    >>> mp.run(circuit, {"o": ["dry", None]}).mean("o")
    array([[ 0.,  1.],
           [nan, nan]])
    """

    kind = "outcome"
    letter = "o"
    sensory = True
    missing_hint = "; None or NaN marks a missing sample"

    def __init__(self, outcomes: int | Sequence[Hashable]) -> None:
        super().__init__(outcomes)
        self.inputs = {"prediction": CategoricalPort((self.size,), sign=-1)}


class SoftOutcome(Outcome):
    """Uncertain (virtual) evidence: for each sample, a row o of the likelihoods P(what was sensed | outcome).

    A `Likelihood` then sends ln Aᵀo, as it does for a one-hot row. A row need not sum to 1. None, or a row of NaN, is
    missing.

    Parameters
    ----------
    outcomes : int or sequence
        The labels, or a count n for the numbers 0 to n - 1.
    log : bool, default False
        The rows are log likelihoods.

    Raises
    ------
    InputError
        If the labels repeat, or one is None or NaN.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", mp.SoftOutcome(2))
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_o", mp.Likelihood("o", "s", [[1, 0], [0, 1]]))
    >>> mp.run(circuit, {"o": [[0.6, 0.2]]}).mean("s").round(3)
    array([[0.75, 0.25]])
    """

    identified_by = ["width", "log"]

    def __init__(self, outcomes: int | Sequence[Hashable], *, log: bool = False) -> None:
        super().__init__(outcomes)
        self.width, self.log = self.size, bool(log)
        self.outputs = {self.kind: CategoricalPort((self.size,), follows_arithmetic=True)}

    def settings(self) -> dict[str, object]:
        return super().settings() | {"takes": "log likelihoods" if self.log else "likelihoods"}

    def encode(self, record: object, first: int) -> np.ndarray:
        if isinstance(record, list | tuple):
            record = [np.full(self.size, np.nan) if row is None else row for row in record] or np.zeros((0, self.size))
        rows = checks.floats(record, "Soft evidence")
        if rows.shape[1:] != (self.size,):
            raise InputError(f"Soft evidence has shape {rows.shape}, but needs shape (samples, {self.size}).")
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = rows if self.log else np.log(rows)
        if (wrong := ~np.isfinite(logs.max(axis=1)) & ~np.isnan(rows).all(axis=1)).any():
            index = wrong.argmax()
            plain = "finite, 0 or more, and not all 0. For logs, give log=True"
            rule = "below +inf, and not all -inf" if self.log else plain
            raise InputError(f"Sample {first + index} is {brief(rows[index])}, but its entries must be {rule}.")
        return logs

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        return encoded if self.log else np.exp(encoded)

    def start(self, context: Context) -> Fields:
        return {"logs": jnp.zeros(self.size), "seen": jnp.array(False)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        seen = ~jnp.isnan(sample.now[0])
        return {"logs": jnp.where(seen, sample.now, 0.0), "seen": seen}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return scaled(state["logs"], context) | {"seen": state["seen"]}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": jnp.where(state["seen"], jax.nn.softmax(state["logs"]), jnp.nan)}


class Control(Discrete):
    """A known categorical input u, which picks the slice B[:, :, u] of a table that is `given` it.

    The data must hold a value for every sample. Left out of a step, it keeps its last value.

    Parameters
    ----------
    values : int or sequence
        The labels, or their number.

    Raises
    ------
    InputError
        If the labels repeat, or one is None or NaN.

    Examples
    --------
    >>> import msgpass as mp
    >>> import numpy as np
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("u", mp.Control(["stay", "swap"]))
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> B = np.stack([np.eye(2), 1 - np.eye(2)], axis=-1)
    >>> _ = circuit.add("e_s", mp.Transition("s", B, [1, 0], given="u"))
    >>> mp.run(circuit, {"u": ["stay", "swap", "stay"]}).mean("s").argmax(axis=1)
    array([0, 1, 1])
    """

    kind = "control"

    def encode(self, record: object, first: int) -> np.ndarray:
        encoded = super().encode(record, first)
        if (missing := np.isnan(encoded[:, 0])).any():
            raise InputError(
                f"Sample {first + missing.argmax()} is missing, but a known control needs a value at every sample. "
                "Fill it in, or make the unit a hidden state with an outcome."
            )
        return encoded
