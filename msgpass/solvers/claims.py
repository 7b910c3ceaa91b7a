"""How a solver accounts for a circuit: it claims what it understands, and whatever is left over is refused.

Nothing is accepted by default, so a new kind of unit or of edit cannot be ignored by a solver that has not met it.
"""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable

import numpy as np

from msgpass.core import Unit
from msgpass.core.errors import InputError
from msgpass.core.ports import FEEDBACK_PORT, Edge
from msgpass.engine.wiring import Wiring


class Claims:
    """Begins with every unit, edge and pace unclaimed, and with the schedule too unless it is the derived one."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._units = wiring, wiring.by_name
        self._open_units, self._open_edges = dict(self._units), dict(enumerate(wiring.edges))
        self._open_paces, self._missing = dict(wiring.paces), list[str]()

    def units(self, *kinds: type) -> set[str]:
        """Claim the units of some classes, but not of a subclass that has changed their equations."""
        classes: set[type] = {type(unit) for unit in self._units.values()}
        claimed = {own for own in classes if any(_keeps_equations(own, kind) for kind in kinds)}
        names = {name for name, unit in self._units.items() if type(unit) in claimed}
        self._open_units = {name: unit for name, unit in self._open_units.items() if name not in names}
        return names

    def edges(self, is_understood: Callable[[Edge], object]) -> None:
        self._open_edges = {index: edge for index, edge in self._open_edges.items() if not is_understood(edge)}

    def links(self, variables: Collection[str], factors: Collection[str]) -> None:
        """Claim each edge from a variable to a factor together with its answer, which has the transposed weight."""
        answers: dict[Hashable, list[int]] = defaultdict(list)
        for index, edge in self._open_edges.items():
            if edge.source in factors and edge.target in variables and edge.target_port == FEEDBACK_PORT:
                answers[edge.target, edge.source, edge.source_port, edge.sign, _rounded(edge.weight.T)].append(index)
        for index, edge in list(self._open_edges.items()):
            if edge.source in variables and edge.target in factors:
                reply = self._units[edge.target].inputs[edge.target_port].reply
                found = answers[edge.source, edge.target, edge.target_port, reply, _rounded(edge.weight)]
                if found and (edge.source_port == "motion") == (edge.target_port == "motion"):
                    del self._open_edges[index], self._open_edges[found.pop()]

    def loops(self, names: Iterable[str], port: str) -> None:
        """Claim one edge of weight 1 from each unit to a port of its own, which it must have."""
        loops = {
            edge.target: index
            for index, edge in self._open_edges.items()
            if (edge.source, edge.target_port, edge.weight.shape) == (edge.target, port, ()) and edge.weight == 1
        }
        for name in sorted(names):
            if self._open_edges.pop(loops.get(name, -1), None) is None:
                self.lacks(f"the edge from {name!r} to itself is lesioned or scaled")

    def paces(self, names: Iterable[str]) -> None:
        for name in names:
            self._open_paces.pop(name, None)

    def lacks(self, reason: str) -> None:
        """Something that the solver needs is not in the circuit."""
        self._missing.append(reason)

    def leftover(self) -> str | None:
        """The first thing that stands in the solver's way, in words."""
        for name, unit in self._open_units.items():
            return f"unit {name!r} ({unit.kind}) has equations of its own, which are not part of the model"
        for name in self._open_paces:
            return f"unit {name!r} has a pace of its own, but all beliefs are found together at every sample"
        if self._wiring.is_rescheduled:
            return (
                "it has a schedule of its own, but a solver sends every message in its own order "
                "(circuit.with_schedule(None) restores the derived one)"
            )
        described = (self._describe(edge) for edge in self._open_edges.values() if edge.source != edge.target)
        loops = (f"the edge from {edge.source!r} to itself is a raw connection" for edge in self._open_edges.values())
        return next(described, None) or next(iter(self._missing), None) or next(loops, None)

    def require_all(self, who: str, advice: str) -> None:
        if reason := self.leftover():
            raise InputError(f"{who} cannot account for this circuit: {reason}. {advice}")

    def _describe(self, edge: Edge) -> str:
        source, target = edge.source, edge.target
        is_answer = edge.target_port == FEEDBACK_PORT
        port = self._units[source].inputs.get(edge.source_port) if is_answer else None
        port = port or self._units[target].inputs[edge.target_port]
        opposite = [other for other in self._open_edges.values() if other[:2] == (target, source)]
        if port.reply and opposite:
            return f"the edges between {source!r} and {target!r} are scaled, or do not match, so they are no gradient"
        if port.reply and not any(other[:2] == (target, source) for other in self._wiring.edges):
            return f"the edge from {target!r} to {source!r} is lesioned, while the one in the other direction remains"
        return f"the edge from {source!r} to {target!r} is scaled or is a raw connection, which is no term of a model"


@functools.cache
def _keeps_equations(actual: type, kind: type[Unit]) -> bool:
    """Whether a class derives from `kind`, and overrides only methods that `kind` lists as redefinable."""
    fixed = (name for name, _ in inspect.getmembers(kind, inspect.isfunction) if name not in kind.redefinable)
    return issubclass(actual, kind) and all(
        getattr(actual, name) is getattr(kind, name) for name in fixed if not name.startswith("__")
    )


def _rounded(weight: np.ndarray) -> Hashable:
    """Equal for weights that differ only by rounding, as after an edge is scaled and scaled back."""
    return weight.shape, weight.astype(np.float32).tobytes()
