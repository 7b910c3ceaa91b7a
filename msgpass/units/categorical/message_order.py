"""Gives each categorical unit its place, and orders their messages: a junction tree, or loopy belief propagation.

Exact messages follow a spanning tree of the graph's own links, in to a root and out again. Where the tree leaves a link
out, the messages on the rest of that loop carry the link's variable as one more axis, which makes it a junction tree.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from msgpass.core import Edge, Fields, Unit
from msgpass.core.errors import WiringError
from msgpass.core.schedule import Arrangement, Step
from msgpass.units.categorical.algebra import Axis, CategoricalPort, Scope, size_of, union
from msgpass.units.categorical.factor import Factor
from msgpass.units.categorical.node import CategoricalUnit, Place, Propagation, Variable, refuse_large

_SMALL_JOINT = 2**20  # entries in the largest table of exact inference; about 10 ms for each sample


@dataclass
class _Link:
    """The edges between a state and one port of a factor."""

    state: str
    down: list[Edge] = field(default_factory=list)
    up: list[Edge] = field(default_factory=list)

    @property
    def is_plain(self) -> bool:
        return len(self.down) == len(self.up) == 1 and self.down[0].weight == self.up[0].weight == 1


def arrange(units: Mapping[str, Unit], edges: Sequence[Edge]) -> Arrangement:
    graph = _FactorGraph(units, edges)
    watched = [name for name in graph.factors if graph.loopy and len(graph.factors[name].linked) > 1]
    approximate = bool(graph.loopy or graph.late)

    def notes(record: Mapping[str, Fields]) -> dict[str, object]:
        if not graph.loopy:
            return {"approximate": approximate}
        if not all(name in record for name in watched):
            return {"approximate": True, "converged": None}
        return {"approximate": True, "converged": all(record[name]["converged"].all() for name in watched)}

    return Arrangement({**graph.states, **graph.factors}, graph.steps(), notes)


class _FactorGraph:
    def __init__(self, units: Mapping[str, Unit], edges: Sequence[Edge]) -> None:
        states = {name: unit for name, unit in units.items() if isinstance(unit, Variable)}
        variants = next((unit.variants for unit in states.values() if unit.variants), ())
        self.states = {name: unit.varied(variants) for name, unit in states.items()}
        self.factors = {name: unit.varied(variants) for name, unit in units.items() if isinstance(unit, Factor)}
        asked = (unit.propagation for unit in self.states.values())
        self.settings = next((settings for settings in asked if settings != Propagation()), Propagation())
        self._read(units, edges)
        self.axes = {name: self._axes_of(name) for name in self.factors}
        self.loopy = None if self._try_exact() else self.settings
        if self.loopy:
            self._go_loopy()
        # Underflow can be ruled out only for one state with its own factors, so only that runs in probabilities.
        nodes: dict[str, CategoricalUnit] = {**self.states, **self.factors}
        heard = (units[e.source].outputs[e.source_port] for e in edges if e.target in self.factors)
        simple = all(port.follows_arithmetic for port in heard if isinstance(port, CategoricalPort))
        simple &= not (self.loopy or self.outside or self.weighted) and all(unit.is_simple() for unit in nodes.values())
        simple &= all(len(links) <= 1 for links in self.links.values())
        for name, place in (self._state_places() | {name: self._factor_place(name) for name in self.factors}).items():
            nodes[name].take_place(place)
            nodes[name].has_shortcut = simple

    # Reading the graph

    def _read(self, units: Mapping[str, Unit], edges: Sequence[Edge]) -> None:
        self.links: dict[str, dict[str, _Link]] = {name: {} for name in self.factors}
        self.heard = {(edge.target, edge.target_port) for edge in edges}
        self.targets: dict[str, list[Edge]] = defaultdict(list)
        self.outside: list[Edge] = []  # between a state and anything but its own factors
        for edge in edges:
            self.targets[edge.source].append(edge)
            if edge.source in self.states and edge.target in self.factors:
                link = self.links[edge.target].setdefault(edge.target_port, _Link(edge.source))
                if link.state != edge.source or edge.target_port not in self.factors[edge.target].variables:
                    raise WiringError(
                        f"Unit {edge.target!r} cannot also read {edge.source!r} at its port {edge.target_port!r}. "
                        "To make it depend on another state, give its table an axis for that state."
                    )
                link.down.append(edge)
            elif edge.source in self.states:
                self.outside.append(edge)
        for edge in (edge for edge in edges if edge.target in self.states):
            own = edge.source in self.factors and edge.source_port in self.factors[edge.source].variables
            back = self.links[edge.source].setdefault(edge.source_port, _Link(edge.target)) if own else None
            if back and back.state == edge.target:
                back.up.append(edge)
            else:
                self.outside.append(edge)
        self.weighted = {e.target for e in edges if units[e.target].role != "source" and (e.weight != 1).any()}
        self.weighted &= {*self.states, *self.factors}
        # Evidence that comes only once continuous beliefs have moved.
        self.late = any(units[edge.source].outputs[edge.source_port].descends for edge in self.outside)
        self.graph = nx.MultiGraph()
        self.graph.add_nodes_from([*self.states, *self.factors])
        for name, links in self.links.items():
            self.graph.add_edges_from((name, links[port].state, port) for port in self._ports(name))

    def _ports(self, name: str) -> list[str]:
        return [port for port in self.factors[name].variables if port in self.links[name]]

    def _axis(self, state: str) -> Axis:
        return Axis(state, self.states[state].size)

    def _axes_of(self, name: str) -> dict[str, Axis]:
        """A port that no state is linked to has an axis of its own."""
        links, unit = self.links[name], self.factors[name]
        return {
            port: self._axis(links[port].state) if port in links else Axis((name, port), unit.inputs[port].shape[0])
            for port in unit.variables
        }

    def _remembered(self, name: str) -> dict[str, Axis]:
        """By port, the states that a factor reads at the sample before."""
        return {port: self.axes[name][port] for port in self.factors[name].past_ports if (name, port) in self.heard}

    # Choosing the method

    def _try_exact(self) -> bool:
        """Build the junction tree, and say whether to use it.

        One transition in each connected part keeps the joint belief that the next sample needs.
        """
        self.memories: dict[str, dict[str, Scope]] = defaultdict(dict)
        holds: dict[str, Scope] = {name: (self._axis(name),) for name in self.states}
        holds |= {name: unit.scope(self.axes[name]) for name, unit in self.factors.items()}
        self.roots = []
        for part in nx.connected_components(self.graph):
            members = [name for name in holds if name in part]
            temporal = [name for name in members if name in self.factors and self._remembered(name)]
            self.roots.append(members[0])
            if temporal:
                keeper, kept = temporal[0], union(self._remembered(name).values() for name in temporal)
                port = self._ports(keeper)[0]
                self.memories[keeper][port] = kept
                holds[keeper] = union([kept, [axis.before for axis in kept], holds[keeper]])
                state = self.links[keeper][port].state
                holds[state] = union([holds[state], kept])  # it sends the keeper their joint belief
                self.roots[-1] = keeper if self.factors[keeper].leads else state
        self.branches = _spanning_forest(self.graph, self.roots)
        self.scopes: dict[tuple[str, str], Scope] = {}  # by (factor, port)
        for name, scope in _separators(self.branches, holds).items():
            above, port, _ = self.branches[name]
            self.scopes[name if name in self.factors else above, port] = scope
            holds[name], holds[above] = union([holds[name], scope]), union([holds[above], scope])
        for name, links in self.links.items():
            if (len(links) > 1 or self.factors[name].past_ports) and not all(k.is_plain for k in links.values()):
                if self.settings.exact:
                    raise WiringError(f"Inference cannot be exact while an edge of {name!r} is scaled or cut one way.")
                return False
        if self.settings.exact is not False and all(len(scope) <= 1 for scope in self.scopes.values()):
            return True
        largest = max(holds, key=lambda name: size_of(holds[name]))
        if self.settings.exact:
            refuse_large(size_of(holds[largest]), f"The joint table at {largest!r}", "Leave exact unset.")
        return size_of(holds[largest]) <= _SMALL_JOINT if self.settings.exact is None else self.settings.exact

    def _go_loopy(self) -> None:
        """Every message is about one state, and only marginals pass to the next sample (the factored frontier)."""
        self.branches = {}
        self.scopes = {(name, port): (self.axes[name][port],) for name in self.factors for port in self.links[name]}
        self.memories = {n: {port: (axis,) for port, axis in self._remembered(n).items()} for n in self.factors}

    def _factor_place(self, name: str) -> Place:
        return Place(
            self.loopy,
            self.axes[name],
            {port: self.scopes.get((name, port), ()) for port in self._ports(name)},
            parent=self.branches[name].port if name in self.branches else None,
            cut=tuple(port for port in self.factors[name].variables if (name, port) not in self.heard),
            weighted=name in self.weighted,
            memories=self.memories[name],
        )

    def _state_places(self) -> dict[str, Place]:
        links: dict[str, dict[Hashable, Scope]] = {name: {} for name in self.states}
        generated = set()
        for name, unit in self.factors.items():
            for port, link in self.links[name].items():
                links[link.state][name, port] = self.scopes.get((name, port), ())
                if port == unit.child and link.up:
                    generated.add(link.state)
        return {
            name: Place(
                self.loopy,
                {"input": self._axis(name)},
                links[name],
                parent=self.branches[name][:2] if name in self.branches else None,
                weighted=name in self.weighted,
                has_prior=name in generated,
            )
            for name in self.states
        }

    # Ordering the messages

    def steps(self) -> list[Step]:
        inner = [n for n, unit in self.factors.items() if len(unit.linked if self.loopy else self.links[n]) > 1]
        leaders = (name for name in self.roots if name in self.factors and self.factors[name].leads)
        inner += [name for name in leaders if name not in inner]
        leaves = [name for name in self.factors if name not in inner]
        steps = [Step("forward", "update", tuple(leaves)), *self._sends("forward", self._all_ports(leaves))]
        steps += self._loopy_rounds(inner) if self.loopy else self._collect_and_distribute(set(leaves))
        closing = [name for name, unit in self.factors.items() if unit.closes_sample]
        descending = {
            name: tuple(port for port, output in unit.outputs.items() if output.descends)
            for name, unit in self.factors.items()
        }
        steps += [Step("backward", "update", tuple(closing)), *self._sends("backward", descending)]
        return [step for step in steps if step.units]

    def _all_ports(self, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
        return {name: self.factors[name].variables for name in names}

    def _sends(self, pass_name: str, ports: Mapping[str, tuple[str, ...]]) -> list[Step]:
        alike: dict[tuple[str, ...] | None, list[str]] = defaultdict(list)
        for name, own in ports.items():
            outputs = self.factors[name].outputs
            if own := tuple(port for port in own if port in outputs):
                alike[own if len(own) < len(outputs) else None].append(name)
        return [Step(pass_name, "send", tuple(names), own) for own, names in alike.items()]

    def _collect_and_distribute(self, leaves: set[str]) -> list[Step]:
        layers = defaultdict(list)
        for name in (*self.states, *self.factors):
            if name not in leaves:
                layers[self.branches[name].depth if name in self.branches else 0].append(name)
        inward = "backward" if self.late else "forward"
        steps_in: list[Step] = []
        steps_out: list[Step] = []
        for depth in sorted(layers):
            factors = tuple(name for name in layers[depth] if name in self.factors)
            states = tuple(name for name in layers[depth] if name in self.states)
            port = {name: self.branches[name].port if depth else None for name in factors}
            rest = {name: tuple(p for p in self.factors[name].variables if p != port[name]) for name in factors}
            steps_out += [Step("backward", "update", factors + states), *self._sends("backward", rest)]
            if not depth:
                steps_out.append(Step("backward", "send", states))
                continue
            steps_in[:0] = [
                Step(inward, "update", factors),
                *self._sends(inward, {name: (self.branches[name].port,) for name in factors}),
                Step(inward, "send", states, to=tuple(dict.fromkeys(self.branches[name].above for name in states))),
            ]
            away = [e for n in states for e in self.targets[n] if (e.target, e.target_port) != self.branches[n][:2]]
            senders, receivers = dict.fromkeys(e.source for e in away), dict.fromkeys(e.target for e in away)
            steps_out.append(Step("backward", "send", tuple(senders), to=tuple(receivers)))
        return steps_in + steps_out

    def _loopy_rounds(self, inner: list[str]) -> list[Step]:
        states, ports = tuple(self.states), self._all_ports(inner)
        steps = [*self._sends("forward", ports), Step("backward", "update", states), Step("backward", "send", states)]
        if inner:
            steps += [Step("backward", "repeat", (*inner, *states)), *self._sends("backward", ports), steps[-1]]
        return steps


class Branch(NamedTuple):
    """A unit's link to the one above it in the tree."""

    above: str
    port: str  # of whichever of the two is the factor
    depth: int


def _spanning_forest(graph: nx.MultiGraph, roots: Iterable[str]) -> dict[str, Branch]:
    """For every unit but the roots, nearest first. The graph's edge keys are ports."""
    branches: dict[str, Branch] = {}
    for root in roots:
        for above, name in nx.bfs_edges(graph, root):
            depth = branches[above].depth if above in branches else 0
            branches[name] = Branch(above, next(iter(graph[above][name])), depth + 1)
    return branches


def _separators(branches: Mapping[str, Branch], holds: Mapping[str, Scope]) -> dict[str, Scope]:
    """The axes on each branch: those that units on both sides of it hold."""
    everywhere = Counter(axis for scope in holds.values() for axis in scope)
    order = {axis: place for place, axis in enumerate(everywhere)}
    below: dict[str, Counter[Axis]] = {name: Counter(scope) for name, scope in holds.items()}
    found = {}
    for name in reversed(list(branches)):
        shared = Counter({axis: count for axis, count in below[name].items() if count < everywhere[axis]})
        found[name] = tuple(sorted(shared, key=order.__getitem__))
        below[branches[name].above] += shared
    return found
