"""An observed categorical variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.categorical.algebra import CategoricalPort, algebra_of
from msgpass.errors import InputError, listing
from msgpass.ports import Inbox
from msgpass.unit import Context, Fields, Sample, Unit


def size_and_labels(values: int | Sequence[Any], what: str) -> tuple[int, tuple[Any, ...] | None]:
    if not hasattr(values, "__len__"):
        return checks.whole(values, f"The number of {what}"), None
    size = checks.whole(len(values), f"The number of {what}")  # type: ignore[arg-type]
    return size, checks.labels(values, size, what)


class Outcome(Unit):
    """Takes one of `outcomes`: a list of labels, or a count n for the numbers 0 to n - 1. None or NaN is missing."""

    kind = "outcome"
    role = "source"
    sensory = required = True
    width = 1

    def __init__(self, outcomes: int | Sequence[Any]) -> None:
        self.size, self.labels = size_and_labels(outcomes, "outcomes")
        self.outputs = {"outcome": CategoricalPort((self.size,))}
        self.inputs = {"prediction": CategoricalPort((self.size,), sign=-1)}

    def settings(self) -> dict[str, Any]:
        return {"outcomes": list(self.labels) if self.labels else self.size}

    def encode(self, record: Any, first: int) -> np.ndarray:
        if np.ma.isMaskedArray(record):
            record = record.tolist()
        elif hasattr(record, "isna"):
            record = record.to_numpy(object, na_value=None) if record.isna().to_numpy().any() else record.to_numpy()
        # A list stays a list of objects: NumPy would turn a NaN beside strings into "nan".
        samples = np.array(record, dtype=object) if isinstance(record, list | tuple) else np.asarray(record)
        if samples.ndim not in (1, 2) or samples.shape[1:] not in ((), (1,)):
            raise InputError(f"The data have shape {samples.shape}, but must hold one outcome for each sample.")
        samples = samples.ravel()
        plain = self.labels is None and samples.dtype.kind in "iu" and samples.size
        if plain and samples.min() >= 0 and samples.max() < self.size:
            return samples.astype(float)[:, None]
        valid = self.labels or range(self.size)
        codes: dict[Any, float] = {label: code for code, label in enumerate(valid)} | {None: np.nan}
        listed = samples.tolist()
        try:
            return np.fromiter((np.nan if sample != sample else codes[sample] for sample in listed), float)[:, None]
        except (KeyError, TypeError):
            index = next(i for i, sample in enumerate(listed) if sample == sample and sample not in list(codes))
            raise InputError(
                f"Sample {first + index} is {listed[index]!r}, which is not an outcome. The valid outcomes are "
                f"{listing(valid)}; None or NaN marks a missing sample."
            ) from None

    def start(self, context: Context) -> Fields:
        return {"index": jnp.array(self.size)}  # one past the last outcome means missing

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        return {"index": jnp.where(jnp.isnan(sample.now[0]), self.size, sample.now[0]).astype(int)}

    def possible(self, state: Fields) -> Any:
        return (state["index"] == np.arange(self.size)) | (state["index"] == self.size)

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        algebra = algebra_of(context)
        return {"value": jnp.where(self.possible(state), algebra.one, algebra.zero), "index": state["index"]}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": jnp.where(state["index"] == self.size, jnp.nan, self.possible(state))}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        return 0
