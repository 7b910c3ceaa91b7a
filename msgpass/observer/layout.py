"""Reading a circuit as a generative model: which error unit does what, or why there is no such model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

from msgpass.engine.network import Routes, Wiring
from msgpass.errors import InputError
from msgpass.ports import FEEDBACK_PORT, Edge
from msgpass.unit import Unit
from msgpass.units.action import Action
from msgpass.units.error import ARGUMENT, MODULATOR, Error
from msgpass.units.parameter import Parameter
from msgpass.units.signal import Signal
from msgpass.units.state import State
from msgpass.units.world import World

# A subclass that replaces one of these has equations that the model does not know.
_EQUATIONS = {State: ("send", "rates", "limit"), Error: ("send", "update", "error", "precision")}


class Layout:
    """The part that each unit plays. It depends on the circuit's structure alone, and never on its values."""

    def __init__(self, units: dict[str, Unit], edges: Iterable[Edge]) -> None:
        self.edges = tuple(edges)
        self._routes = Routes(self.edges)
        self.states = {name: unit for name, unit in units.items() if isinstance(unit, State)}
        self.errors = {name: unit for name, unit in units.items() if isinstance(unit, Error)}
        self.parameters = {name: unit for name, unit in units.items() if isinstance(unit, Parameter)}
        self.motions: dict[str, str] = {}  # state: the error that gives its motion
        self.causes: dict[str, str] = {}  # state: the error that gives its value; parents come first
        self.priors: list[str] = []  # errors that read no state and no data
        self.senses: list[str] = []  # errors that compare data
        self.constraints: list[str] = []  # further predictions of a state, such as lateral ones
        for name, error in self.errors.items():
            compared = self.sources(name, error.compared_port)
            read = self.sources(name)
            if any(units[source].sensory for source in compared):
                self.senses.append(name)
            elif not read & self.states.keys() and compared & self.parameters.keys():
                self.priors.append(name)
            elif error.compared_port == "motion" and (state := self.sole_state(name)):
                self.motions.setdefault(state, name)
            elif compared & (self.states.keys() | self.parameters.keys()):
                self.constraints.append(name)
            elif read & (self.states.keys() | self.parameters.keys()):  # it compares a clamped unit
                self.senses.append(name)
        self._choose_causes()
        self.carried = [name for name in self.states if name not in self.causes]  # from one sample to the next
        self.noises = [*self.motions.values(), *self.causes.values(), *self.constraints, *self.senses]
        read = {source for name in self.noises for source in self.sources(name)}
        self.known = [name for name in units if name in read - self.states.keys() - self.parameters.keys()]

    def into(self, name: str, port: str) -> list[int]:
        return [index for index in self._routes.incoming[name] if self.edges[index].target_port == port]

    def sources(self, name: str, begins: str | tuple[str, ...] = "") -> set[str]:
        """The units that an error reads, through the ports whose names begin so."""
        edges = (self.edges[index] for index in self._routes.incoming[name])
        return {edge.source for edge in edges if edge.target_port.startswith(begins) and edge.source != name}

    def modulators(self, errors: Iterable[str]) -> set[str]:
        """The units that set the precisions of some errors."""
        return {unit for name in errors for unit in self.sources(name, MODULATOR)}

    def sole_state(self, name: str) -> str | None:
        """The state unit that an error compares, if it compares just one, component by component."""
        edges = [self.edges[index] for index in self.into(name, self.errors[name].compared_port)]
        alone = len(edges) == 1 and edges[0].source in self.states and edges[0].weight.ndim == 0
        return edges[0].source if alone else None

    def _choose_causes(self) -> None:
        """A state's first prediction generates it, unless that would close a loop."""
        ancestry, chosen = nx.DiGraph(), {}
        ancestry.add_nodes_from(self.states)
        for name in self.constraints:
            state = self.sole_state(name)
            if state is None or state in self.motions or state in chosen:
                continue
            parents = sorted(self.sources(name, (ARGUMENT, MODULATOR)) & self.states.keys())
            if not any(nx.has_path(ancestry, state, parent) for parent in parents):
                ancestry.add_edges_from((parent, state) for parent in parents)
                chosen[state] = name
        self.causes = {state: chosen[state] for state in nx.topological_sort(ancestry) if state in chosen}
        self.constraints = [name for name in self.constraints if name not in chosen.values()]


def obstacle(wiring: Wiring) -> str | None:
    """Why the ideal observer cannot represent a circuit, or None if it can."""
    units = dict(zip(wiring.names, wiring.units))
    for name, unit in units.items():
        if not _is_known(unit):
            return f"unit {name!r} ({unit.kind}) is of a kind whose equations are not part of a Gaussian model"
    layout = Layout(units, wiring.edges)
    moved = {name for step in wiring.schedule if step.verb == "move" for name in step.units}
    for name in layout.states:
        if name in wiring.paces or name not in moved:
            return f"unit {name!r} does not move at every sample, but all beliefs share one covariance"
    return _edge_obstacle(layout) or _error_obstacle(layout)


def require_representable(wiring: Wiring, who: str) -> None:
    if reason := obstacle(wiring):
        raise InputError(f"{who} cannot represent this circuit: {reason}. Run it under mp.Flow(), which can.")


def _is_known(unit: Unit) -> bool:
    for base, methods in _EQUATIONS.items():
        if isinstance(unit, base):
            return all(getattr(type(unit), method) is getattr(base, method) for method in methods)
    return isinstance(unit, Signal | Parameter | Action | World)


def _edge_obstacle(layout: Layout) -> str | None:
    """Each edge from a state to an error needs its answer, with the transposed weight, and a state takes no others."""

    def term(state: str, port: str, error: str, sign: int | None, weight: np.ndarray) -> tuple[Any, ...]:
        return state, error, port, sign, weight.shape, np.float32(weight).tobytes()

    asked: Counter[tuple[Any, ...]] = Counter()
    answered: Counter[tuple[Any, ...]] = Counter()
    for edge in layout.edges:
        source, target = edge.source, edge.target
        if target in layout.errors and (source in layout.errors) != (edge.target_port == "self"):
            return f"the edge from {source!r} to {target!r} is a raw connection, which is no term of a model"
        if target in layout.errors and source in layout.states:
            if (edge.source_port == "motion") != (edge.target_port == "motion"):
                return f"{target!r} reads the {edge.source_port} of {source!r} at its port {edge.target_port!r}"
            reply = layout.errors[target].inputs[edge.target_port].reply
            asked[term(source, edge.target_port, target, reply, edge.weight.T)] += 1
        elif target in layout.states and source in layout.errors and edge.target_port == FEEDBACK_PORT:
            answered[term(target, edge.source_port, source, edge.sign, edge.weight)] += 1
        elif target in layout.states and (source, edge.source_port, edge.target_port) != (target, "motion", "drift"):
            return f"the edge from {source!r} to {target!r} is a raw connection, which is no term of a model"
    unanswered, unasked = asked - answered, answered - asked
    for state, error, port, *_ in [*unanswered, *unasked]:
        there, back = ((state, error, port) in [key[:3] for key in terms] for terms in (asked, answered))
        if there and back:
            return f"the edges between {state!r} and {error!r} are scaled unequally, so they are no gradient of F"
        source, target = (error, state) if there else (state, error)
        return f"the edge from {source!r} to {target!r} is lesioned, while the one in the other direction remains"
    for name in (*layout.states, *layout.errors):
        loops = [layout.edges[index] for index in layout.into(name, "drift" if name in layout.states else "self")]
        if len(loops) != 1 or loops[0].source != name or loops[0].weight.ndim or loops[0].weight != 1:
            return f"the edge from {name!r} to itself is lesioned or scaled"
    return None


def _error_obstacle(layout: Layout) -> str | None:
    for name, error in layout.errors.items():
        compared = [layout.edges[index] for index in layout.into(name, error.compared_port)]
        if not compared or not all(edge.weight.any() for edge in compared):
            return f"the edge that brings {name!r} the value that it compares is lesioned"
        moving = sorted({edge.source for edge in compared} & layout.states.keys())
        if error.compared_port == "motion" and moving and name not in layout.motions.values():
            return f"the motion of {moving[0]!r} must have one prediction of its own, and {name!r} is not that"
    return None
