"""What stepping shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from msgpass.core.text import brief, table


class Message(NamedTuple):
    """What crossed one edge. `value` includes the weight and not the sign; a continuous one is (orders, size)."""

    source: str
    target: str
    sign: int
    value: np.ndarray
    pass_name: str
    sample: int
    edge: int  # its place in `circuit.edges()`

    def __str__(self) -> str:
        return f"{self.source} -({'+' if self.sign > 0 else '-'})-> {self.target}: {brief(self.value)}"


class Messages(list[Message]):
    """A list of messages that prints as a table."""

    def __add__(self, other: Any) -> Messages:  # type: ignore[override]
        return Messages([*self, *other])

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Messages(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        rows = [
            [str(m.sample), m.pass_name, m.source, "+" if m.sign > 0 else "-", m.target, brief(m.value)] for m in self
        ]
        return table([["sample", "pass", "from", "sign", "to", "value"], *rows])


class Belief:
    """One unit's belief at one moment. `mean` and `std` are of order 0; `generalized` holds every order."""

    __slots__ = ("_read", "mean", "name")

    def __init__(self, name: str, read: Callable[[str, str, int | None], np.ndarray]) -> None:
        self.name, self._read = name, read
        self.mean = read(name, "mean", 0)

    @property
    def std(self) -> np.ndarray:
        return self._read(self.name, "std", 0)

    @property
    def generalized(self) -> np.ndarray:
        return self._read(self.name, "mean", None)

    def __repr__(self) -> str:
        return f"Belief({self.name!r}, mean={brief(self.mean)})"
