"""What stepping shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from msgpass.core.text import brief, table


class Message(NamedTuple):
    """What crossed one edge, as `Scheduler` shows it.

    Attributes
    ----------
    source, target : str
        The units that sent and received it.
    sign : int
        +1 or -1.
    value : ndarray
        With the edge's weight applied, but not its sign. A continuous one has shape (orders, size).
    pass_name : {"forward", "backward"}
        The pass in which it was sent.
    sample : int
        Counted from 0.
    edge : int
        The index of its edge in `circuit.edges()`.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> scheduler = mp.Scheduler(weather)
    >>> scheduler.observe(o=0)
    >>> print(scheduler.advance())
    o -(+)-> e_o: [1, 0]
    """

    source: str
    target: str
    sign: int
    value: np.ndarray
    pass_name: str
    sample: int
    edge: int

    def __str__(self) -> str:
        return f"{self.source} -({'+' if self.sign > 0 else '-'})-> {self.target}: {brief(self.value)}"


class Messages(list[Message]):
    """A list of messages that prints as a table. Slices and sums are `Messages` too.

    Parameters
    ----------
    iterable : iterable of Message
        As for `list`.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> scheduler = mp.Scheduler(weather)
    >>> scheduler.observe(o=0)
    >>> scheduler.forward()[:1]
    sample  pass     from  sign  to   value
    0       forward  o     +     e_o  [1, 0]
    """

    def __add__(self, other: Iterable[Message]) -> Messages:  # type: ignore[override]
        return Messages([*self, *other])

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found = super().__getitem__(index)
        return Messages(found) if isinstance(found, list) else found

    def __repr__(self) -> str:
        rows = [
            [str(m.sample), m.pass_name, m.source, "+" if m.sign > 0 else "-", m.target, brief(m.value)] for m in self
        ]
        return table([["sample", "pass", "from", "sign", "to", "value"], *rows])


class Belief:
    """One unit's belief at one moment, from `Scheduler.belief`. Later steps do not change it.

    Parameters
    ----------
    name : str
        The unit.
    read : callable
        `read(name, field, order)` gives a field at that moment.

    Attributes
    ----------
    mean, std : ndarray
        At order 0, of shape (size,). The mean of a categorical unit holds its probabilities.
    generalized : ndarray
        The mean and its time derivatives, of shape (orders, size).

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> scheduler = mp.Scheduler(weather)
    >>> scheduler.step(o=0)
    >>> scheduler.belief("s").mean.round(3)
    array([0.818, 0.182])
    """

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
