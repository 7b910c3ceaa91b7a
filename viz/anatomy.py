"""What a circuit's graph says about its model: which unit predicts which, and the level of each."""

import contextlib
import functools
from collections import defaultdict
from typing import NamedTuple

import networkx as nx

import msgpass as mp
from msgpass.core.writer import Mover
from msgpass.engine.blueprint import Blueprint
from msgpass.rules.gain.joint import JointGain
from msgpass.rules.gain.local import LocalGain
from msgpass.rules.learners.ideal import IdealLearner
from msgpass.rules.learners.local import DampedFlow, LocalLearner
from msgpass.units.continuous.error import MODULATOR

WORLD, SENSES = -2, -1  # the levels below level 0
_LEARNERS: dict[type, Mover] = {DampedFlow: "flow", LocalLearner: "newton", IdealLearner: "model"}


class Dependence(NamedTuple):
    """P(child | parents). A `temporal` factor predicts the child's motion or its next value."""

    child: str
    parents: tuple[str, ...]
    temporal: bool
    earlier: tuple[str, ...]  # the parents that a temporal factor reads before the child's new value
    directed: bool  # False for a plain weight on several variables, whose child is only the one nearest the data


class Anatomy:
    """Reads roles, ports and edges alone, so it takes any kind of unit."""

    def __init__(self, circuit: mp.Circuit) -> None:
        if not isinstance(circuit, mp.Circuit):
            raise mp.InputError(f"Expected a Circuit, not {type(circuit).__name__}.")
        if not len(circuit):
            raise mp.InputError("The circuit has no units.")
        self.circuit, self.units, self.edges = circuit, circuit.units, circuit.edges()
        self.into: dict[str, list[int]] = {name: [] for name in self.units}
        self.graph = nx.Graph()
        self.graph.add_nodes_from(self.units)
        # For each unit and neighbour, the unit's own ports that their edges use.
        self._ports: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in self.units}
        for index, edge in enumerate(self.edges):
            self.into[edge.target].append(index)
            if edge.source != edge.target:
                self.graph.add_edge(edge.source, edge.target)
                self._ports[edge.target][edge.source].add(edge.target_port)
                self._ports[edge.source][edge.target].add(edge.source_port)
        self.senses = [name for name, unit in self.units.items() if unit.sensory]
        self.worlds = [name for name, unit in self.units.items() if unit.kind == "world"]
        self.actions = [name for name, unit in self.units.items() if unit.kind == "action"]
        self._outside = {*self.worlds, *self.actions}
        inside = self.graph.subgraph(name for name in self.units if name not in self._outside)
        self._distance = {name: i for i, layer in enumerate(nx.bfs_layers(inside, self.senses)) for name in layer}
        found = {name: self._factor(name) for name, unit in self.units.items() if unit.role == "factor"}
        self.factors = {name: factor for name, factor in found.items() if factor}
        # The units of the generative model that are not factors.
        self.variables = {n: unit for n, unit in self.units.items() if n not in self.factors and n not in self._outside}
        self.columns = self._columns()
        self.levels = self._levels()

    @functools.cached_property
    def rule(self) -> mp.Rule | None:
        """The circuit's own rule, with its gain and its learner chosen as they are for a run."""
        if not isinstance(rule := self.circuit.rule, mp.Rule):
            return None
        with contextlib.suppress(mp.InputError):  # a circuit that its rule refuses can still be drawn
            return rule.suited_to(Blueprint.of(self.circuit).wiring)
        return rule

    def moved_by(self, name: str) -> Mover:
        """Where the circuit names no rule, states are shown with the flow that its edges define."""
        unit, rule = self.units[name], self.rule
        if unit.parameter_like:
            return _LEARNERS.get(type(rule.learner)) if rule else None
        if isinstance(rule, mp.Kalman) and (unit.inferred or unit.role == "factor"):
            return "filter"
        if isinstance(rule, JointGain) and unit.inferred:
            has_motion = any(factor.temporal and factor.child == name for factor in self.factors.values())
            return "step" if has_motion and unit.outputs["mean"].shape[0] > 1 else "rest"
        return "flow" if not unit.inferred or isinstance(rule, mp.Flow | mp.Euler | LocalGain | None) else None

    def _factor(self, name: str) -> Dependence | None:
        unit, ports = self.units[name], self._ports[name]
        around = [other for other in ports if other not in self._outside and self.units[other].role != "factor"]
        if not around:
            return None

        def signs(other: str) -> set[int | None]:
            return {unit.inputs[p].sign for p in ports[other] if p in unit.inputs and not p.startswith(MODULATOR)}

        # What a factor compares excites it, and what predicts inhibits it. Failing that, the child is nearer the data.
        compared = [other for other in around if +1 in signs(other)]
        child = min(compared or around, key=lambda other: self._distance.get(other, len(self.units)))
        past = set(getattr(unit, "past_ports", ()))
        temporal = "motion" in ports[child] or bool(past)
        if past:
            child = next((other for other in around if getattr(unit, "child", None) in ports[other]), child)
        parents = tuple(other for other in around if other != child or (temporal and -1 in signs(other)))
        earlier = tuple(other for other in parents if temporal and (not past or past & ports[other]))
        return Dependence(child, parents, temporal, earlier, bool(compared) or temporal)

    def _columns(self) -> dict[str, int]:
        """Places along the hierarchy: senses at 0, and then factors and variables in turn."""
        upward = nx.DiGraph()
        upward.add_nodes_from(self.units)
        for name, (child, parents, temporal, *_) in self.factors.items():
            upward.add_edge(child, name, weight=0 if temporal or self.units[child].parameter_like else 1)
            for parent in parents:
                # A parameter stands beside a static factor. The states of a temporal one leave it no room.
                upward.add_edge(name, parent, weight=int(self.units[parent].parameter_like == temporal))
        # Units that no chain of predictions reaches follow their neighbours, by a detour dearer than any chain.
        detour = 4 * len(self.units)
        for one, other in self.graph.edges:
            for start, end in ((one, other), (other, one)):
                if not upward.has_edge(start, end) and not {start, end} & self._outside:
                    both_variables = start not in self.factors and end not in self.factors
                    raised = both_variables and self.units[start].sensory
                    upward.add_edge(start, end, weight=detour + (2 if raised else 0 if both_variables else 1))
        columns = dict.fromkeys(self.actions, 0) | dict.fromkeys(self.worlds, -1)
        lengths = nx.multi_source_dijkstra_path_length(upward, self.senses) if self.senses else {}
        columns |= {name: length % detour for name, length in lengths.items()}
        for name in [*self.variables, *self.units]:  # the pieces that are cut off from the data
            if name not in columns:
                lengths = nx.single_source_dijkstra_path_length(upward, name)
                columns = {other: 2 + length % detour for other, length in lengths.items()} | columns
        return {name: columns[name] for name in self.units}

    def _levels(self) -> dict[str, int]:
        """An error unit shares the level of what it compares; a prior or a parameter, that of the units it serves."""
        levels = {name: column // 2 - 1 for name, column in self.columns.items()}
        states = [name for name in self.variables if self.units[name].role == "belief"]
        top = max([0, *(levels[name] for name in states if not self.units[name].parameter_like)])
        return {name: min(level, top) for name, level in levels.items()}


def level_title(level: int) -> str:
    return {WORLD: "world", SENSES: "senses"}.get(level, f"level {level}")


def part_of(name: str) -> str:
    """The prefix that `Circuit.include` gave a unit, or ""."""
    return name.rpartition(".")[0]
