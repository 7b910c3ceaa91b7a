"""A circuit as a plain tree, and the routes through it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from msgpass.circuit.pace import Pace
from msgpass.core import Array, Edge, Skeleton, Step, Unit

Packed = Sequence[Array]  # the numbers of a tree, as `Skeleton.pack` gives them


class Wiring(NamedTuple):
    """What the engine and the solvers read of a circuit. JAX would sort a dict of units, so they lie in a tuple."""

    names: tuple[str, ...]
    units: tuple[Unit, ...]
    edges: tuple[Edge, ...]
    paces: dict[str, Pace]
    schedule: tuple[Step, ...]
    is_rescheduled: bool = False  # the schedule is not the one that the graph gives

    @property
    def by_name(self) -> dict[str, Unit]:
        return dict(zip(self.names, self.units))

    @property
    def learned(self) -> list[str]:
        """The parameters and log precisions that are not frozen."""
        return [name for name, unit in self.by_name.items() if unit.parameter_like and not getattr(unit, "frozen", 0)]

    def packed(self) -> tuple[Skeleton, Packed]:
        """The structure, which is compiled, and the numbers, which are passed in."""
        skeleton = Skeleton(self)
        return skeleton, skeleton.pack(self, np)


class Routes:
    """The numbers of the edges into and out of each unit."""

    def __init__(self, edges: Sequence[Edge]) -> None:
        self._edges = edges
        self.incoming: dict[str, list[int]] = defaultdict(list)
        self.outgoing: dict[str, list[int]] = defaultdict(list)
        for index, edge in enumerate(edges):
            self.incoming[edge.target].append(index)
            self.outgoing[edge.source].append(index)

    def sent_by(
        self, names: Iterable[str], ports: Sequence[str] | None = None, to: Sequence[str] | None = None
    ) -> list[int]:
        indices = (i for name in names for i in self.outgoing[name] if to is None or self._edges[i].target in to)
        return [index for index in indices if ports is None or self._edges[index].source_port in ports]
