"""A circuit: units and signed edges, checked as they are added. It holds no run state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

import networkx as nx
import numpy as np

from msgpass.circuit.pace import Pace
from msgpass.core import checks, schedule
from msgpass.core.context import RuleTraits
from msgpass.core.errors import InputError, WiringError, about, listing, unknown_name
from msgpass.core.generalized import MOST_ORDERS
from msgpass.core.ports import FEEDBACK_PORT, Edge, Port
from msgpass.core.text import brief, table
from msgpass.core.unit import Unit
from msgpass.units.continuous.signal import Input


class Circuit:
    """A factor graph of units joined by excitatory and inhibitory edges.

    `add`, `connect`, `link`, `include` and `pace` build the circuit in place. `lesion`, `scale`, `clamp`,
    `with_values` and `with_schedule` return a changed copy.

    `orders` (the value and `orders - 1` derivatives) and `smoothness` (in time units) apply to the units that do not
    state their own. Noise is white unless a smoothness is stated. A stated gain and `Euler` then weigh the
    derivatives of errors as for half a sample interval; with `smoothness=0` they count order 0 alone.
    """

    def __init__(self, orders: int = 3, smoothness: float | None = None, *, rule: RuleTraits | None = None) -> None:
        self._orders = checks.whole(orders, "orders", most=MOST_ORDERS)
        self._smoothness = None if smoothness is None else checks.number(smoothness, "smoothness", zero_allowed=True)
        self._rule = _checked_rule(rule)
        self._graph = nx.MultiDiGraph()
        self._lesions: tuple[Edge, ...] = ()
        self._schedule: list[schedule.Step] | None = None
        self._undo: list[Callable[[], None]] | None = None
        self.cache: dict[Any, Any] = {}  # for what is derived from the circuit; emptied by every change

    # Looking up

    @property
    def orders(self) -> int:
        return self._orders

    @property
    def smoothness(self) -> float | None:
        return None if self._smoothness is None else float(self._smoothness)

    @property
    def rule(self) -> RuleTraits | None:
        """The rule to use where a call names none."""
        return copy.copy(self._rule)

    @property
    def lesions(self) -> list[Edge]:
        """The edges that `lesion` has cut, in that order. `edges` and `to_networkx` leave them out."""
        return list(self._lesions)

    @property
    def units(self) -> dict[str, Unit]:
        return dict(self._graph.nodes(data="unit"))

    @property
    def paces(self) -> dict[str, Pace]:
        return {name: pace for name, pace in self._graph.nodes(data="pace") if pace is not None}

    @property
    def schedule(self) -> list[schedule.Step]:
        """What happens in one sample. Edit the list and hand it to `with_schedule`."""
        return schedule.derive(self._graph) if self._schedule is None else list(self._schedule)

    @property
    def has_own_schedule(self) -> bool:
        return self._schedule is not None

    def __getitem__(self, name: str) -> Unit:
        if name not in self:
            raise unknown_name("unit", name, self._graph)
        return self._graph.nodes[name]["unit"]

    def __contains__(self, name: object) -> bool:
        return name in self._graph

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)

    def edges(self, source: str | None = None, target: str | None = None) -> list[Edge]:
        """All edges, or those from `source`, to `target`, or both."""
        for name in (source, target):
            if name is not None:
                self[name]
        if source is None and target is not None:
            return [edge for _, _, edge in self._graph.in_edges([target], data="edge")]
        found = self._graph.out_edges(None if source is None else [source], data="edge")
        return [edge for _, _, edge in found if target in (None, edge.target)]

    def to_networkx(self) -> nx.MultiDiGraph:
        """A copy of the graph. Nodes have `kind` and `role`; edges have `sign`, `weight` and their two ports."""
        graph = nx.MultiDiGraph()
        for name, unit in self.units.items():
            graph.add_node(name, kind=unit.kind, role=unit.role)
        for edge in self.edges():
            weight = np.array(edge.weight) if edge.weight.ndim else float(edge.weight)
            ports = {"source_port": edge.source_port, "target_port": edge.target_port}
            graph.add_edge(edge.source, edge.target, sign=edge.sign, weight=weight, **ports)
        return graph

    def summary(self) -> str:
        """Every unit with the values in force, and every edge."""
        paces, units = self.paces, [["unit", "kind", "values"]]
        for name, unit in self.units.items():
            values = [f"{key}={brief(value)}" for key, value in unit.settings().items()]
            units.append([name, unit.kind, ", ".join(values + ([f"updates {paces[name]}"] if name in paces else []))])
        title = f"Circuit of {len(self)} units and {self._graph.number_of_edges()} edges"
        parts = [f"{title}, under {self._rule!r}" if self._rule else title, table(units), _edge_table(self.edges())]
        return "\n\n".join([*parts, f"Lesions\n{_edge_table(self._lesions)}"] if self._lesions else parts)

    __str__ = summary

    def __repr__(self) -> str:
        return f"<Circuit of {len(self)} units and {self._graph.number_of_edges()} edges: {listing(self, 12)}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}, "_graph": self._graph.copy()}

    def _repr_svg_(self) -> str | None:
        """For notebooks. `viz` supplies the picture through an entry point, since this package does not import it."""
        return next((entry.load()(self) for entry in entry_points(group="msgpass.display")), None)

    # Building

    def add(self, name: str, unit: Unit) -> str:
        """Add a copy of a unit, with the edges that its own equations call for. Returns the name."""
        if not isinstance(unit, Unit):
            raise WiringError(f"Unit {name!r} must be a unit, such as mp.Hidden([0.0]), not {unit!r}.")
        with self._all_or_nothing(), about(f"Unit {name!r}"):
            unit = unit.copy()
            unit.bind(self)
            self._insert(name, unit.seal())
            unit.wire(name, self)
        return name

    def connect(
        self,
        source: str,
        target: str,
        sign: int | None = None,
        weight: Any = 1.0,
        *,
        source_port: str | None = None,
        target_port: str | None = None,
    ) -> Edge:
        """Add one edge. Between two state units it is a raw connection, which only adds to the target's flow."""
        with self._all_or_nothing(), about(f"Cannot connect {source!r} to {target!r}"):
            source_port, sent = _port(self[source].outputs, source_port, f"output of {source!r}")
            target_port, taken = _port(self[target].inputs, target_port, f"input of {target!r}")
            weight = checks.finite(weight, "The weight")
            weight.flags.writeable = False
            if reason := taken.mismatch(sent, weight):
                raise WiringError(f"{reason}.")
            sign = (taken.sign or +1) if sign is None else sign
            if sign not in (+1, -1):
                raise WiringError(f"The sign is +1 (excitatory) or -1 (inhibitory), not {sign!r}.")
            if taken.sign not in (None, sign):
                raise WiringError(f"Edges into its port {target_port!r} have sign {taken.sign:+d}.")
            if weight.ndim == 0 and weight < 0:
                raise WiringError("A weight is 0 or more. For inhibition, give sign=-1.")
            edge = Edge(source, target, int(sign), weight, source_port, target_port)
            key = self._graph.add_edge(source, target, edge=edge)
            self._on_failure(lambda: self._graph.remove_edge(source, target, key))
        return edge

    def link(self, source: str, factor: str, port: str, weight: Any = 1.0, *, source_port: str | None = None) -> None:
        """Connect a unit to one input of a factor and, if the unit takes feedback, the factor's answer back to it."""
        with self._all_or_nothing():
            edge = self.connect(source, factor, None, weight, source_port=source_port, target_port=port)
            reply = self[factor].inputs[port].reply
            if reply and FEEDBACK_PORT in self[source].inputs:
                self.connect(factor, source, reply, edge.weight.T, source_port=port, target_port=FEEDBACK_PORT)

    def include(self, prefix: str, part: Circuit, ports: Mapping[str, str] | None = None) -> None:
        """Add a copy of another circuit, with its units named `prefix.unit`.

        `ports` maps units of the part onto units of this circuit, which take their place and their edges.
        """
        ports = dict(ports or {})
        with self._all_or_nothing(), about(f"Part {prefix!r}"):
            if part._schedule is not None:
                raise WiringError("It has a schedule of its own. Include the plain circuit, and schedule the whole.")
            for inner, outer in ports.items():
                part[inner], self[outer]
            names = {name: ports.get(name, f"{prefix}.{name}") for name in part}
            edges = part.edges()
            for name, unit in part.units.items():
                if name not in ports:
                    self._insert(names[name], unit)
            for name, pace in part.paces.items():
                if name not in ports:
                    pace = pace.copy()
                    pace.reads = {argument: names[unit] for argument, unit in pace.reads.items()}
                    self._graph.nodes[names[name]]["pace"] = pace
            for edge in edges:
                source, target = names[edge.source], names[edge.target]
                if edge.source not in ports and edge.target not in ports:  # checked when the part was built
                    self._graph.add_edge(source, target, edge=Edge(source, target, *edge[2:]))
                    continue
                if edge.target in ports and (edge.source == edge.target or edge.target_port not in self[target].inputs):
                    continue
                if edge.source in ports and FEEDBACK_PORT not in part[edge.source].inputs:
                    self.link(source, target, edge.target_port, edge.weight)
                else:
                    ends = {"source_port": edge.source_port, "target_port": edge.target_port}
                    self.connect(source, target, edge.sign, edge.weight, **ends)
            self._lesions += tuple(Edge(names[edge.source], names[edge.target], *edge[2:]) for edge in part.lesions)

    def pace(
        self,
        name: str,
        *,
        every: int = 1,
        when: Callable[..., Any] | None = None,
        inputs: Mapping[str, str] | None = None,
    ) -> None:
        """Update a unit only on every n-th sample, or when a condition holds. In between it keeps its value.

        The condition's arguments are `time`, `sample`, or units, by their own names or through `inputs`.
        """
        with about(f"Unit {name!r}"):
            if self[name].role == "source":
                raise InputError("It takes data and never updates. To sample it less often, mark samples as missing.")
            self._graph.nodes[name]["pace"] = Pace(self, every, when, inputs or {})
        self.cache = {}

    # Changed copies

    def copy(self) -> Circuit:
        return copy.copy(self)  # through __getstate__, so with a graph of its own

    def lesion(self, source: str, target: str, *, port: str | None = None) -> Circuit:
        """Without the edges from `source` to `target`, or only those that use a given port."""
        twin = self.copy()
        for key in self._keys(source, target, port):
            twin._lesions += (self._graph.edges[source, target, key]["edge"],)
            twin._graph.remove_edge(source, target, key)
        return twin

    def scale(self, source: str, target: str, factor: float, *, port: str | None = None) -> Circuit:
        """With the weights of the edges from `source` to `target` multiplied by `factor`."""
        amount = checks.number(factor, f"The factor for the edges from {source!r} to {target!r}", zero_allowed=True)
        twin = self.copy()
        for key in self._keys(source, target, port):
            attributes = twin._graph.edges[source, target, key]
            attributes["edge"] = attributes["edge"]._replace(weight=np.asarray(attributes["edge"].weight * amount))
        return twin

    def clamp(self, name: str, value: Any = None) -> Circuit:
        """With a state unit replaced by a known input: `value`, or else a record given in the data under its name."""
        unit = self[name]
        if unit.role != "belief" or getattr(unit.outputs.get("mean"), "family", None) != Port.family:
            raise WiringError(f"Unit {name!r} ({unit.kind}) cannot be clamped: it is not a continuous belief.")
        orders, size = unit.outputs["mean"].shape
        with about(f"Unit {name!r}"):
            known = Input(None if value is None else checks.vector(value, "The value", size), size=size, orders=orders)
            known.bind(self)
        twin = self.copy()
        twin._graph.remove_edges_from(list(self._graph.in_edges(name, keys=True)))
        twin._graph.nodes[name].update(unit=known.seal(), pace=None)
        if self._schedule is not None:
            rest = [step._replace(units=tuple(u for u in step.units if u != name)) for step in self._schedule]
            twin._schedule = [schedule.Step("forward", "send", (name,)), *rest]
        return twin

    def with_values(self, name: str, /, **values: Any) -> Circuit:
        """With some of one unit's values changed, under the names that the summary shows. Compiles nothing again."""
        unit = self[name].copy()
        with about(f"Unit {name!r}"):
            for key, value in values.items():
                unit.set(key, value)
        twin = self.copy()
        twin._graph.nodes[name]["unit"] = unit.seal()
        return twin

    def with_parts(self, units: Mapping[str, Unit], weights: Iterable[np.ndarray]) -> Circuit:
        """With other copies of its own units, and a weight for each of `edges()`. Loading a fit uses this."""
        twin = self.copy()
        for name, unit in units.items():
            twin._graph.nodes[name]["unit"] = unit.seal()
        for (*_, attributes), weight in zip(twin._graph.edges(data=True), weights, strict=True):
            attributes["edge"] = attributes["edge"]._replace(weight=weight)
        return twin

    def with_schedule(self, steps: Iterable[Any] | None) -> Circuit:
        """With its own list of (pass, verb, units). None restores the derived schedule."""
        twin = self.copy()
        twin._schedule = None if steps is None else schedule.checked(steps, self.units)
        return twin

    def with_rule(self, rule: RuleTraits | None) -> Circuit:
        """With another rule to use where a call names none."""
        twin = self.copy()
        twin._rule = _checked_rule(rule)
        return twin

    def _keys(self, source: str, target: str, port: str | None) -> list[int]:
        self[source], self[target]
        between = self._graph.get_edge_data(source, target, default={})
        keys = [key for key, at in between.items() if port in (None, at["edge"].source_port, at["edge"].target_port)]
        if not keys:
            through = f" through port {port!r}" if port else ""
            raise WiringError(
                f"There is no edge from {source!r} to {target!r}{through}. "
                f"{source!r} sends to: {listing(self._graph.successors(source))}."
            )
        return keys

    def _insert(self, name: str, unit: Unit) -> None:
        if not isinstance(name, str) or not name:
            raise WiringError(f"A unit's name is a string that is not empty, not {name!r}.")
        if name in self:
            raise WiringError(f"The circuit already has a unit named {name!r} ({self[name].kind}).")
        if self._schedule is not None:
            raise WiringError("The circuit's own schedule would leave it out. Add units before with_schedule().")
        self._graph.add_node(name, unit=unit)
        self._on_failure(lambda: self._graph.remove_node(name))

    def _on_failure(self, undo: Callable[[], None]) -> None:
        assert self._undo is not None
        self._undo.append(undo)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the circuit as it was if a change fails half way."""
        self.cache = {}
        if self._undo is not None:
            yield
            return
        self._undo = []
        try:
            yield
        except BaseException:
            for undo in reversed(self._undo):
                undo()
            raise
        finally:
            self._undo = None


def _checked_rule(rule: RuleTraits | None) -> RuleTraits | None:
    if rule is not None and (isinstance(rule, type) or not isinstance(rule, RuleTraits)):
        raise InputError(f"rule must be a rule, such as mp.Flow() or mp.Euler(), not {rule!r}.")
    return copy.copy(rule)


def _edge_table(edges: Iterable[Edge]) -> str:
    rows = [
        [e.source, "+" if e.sign > 0 else "-", e.target, brief(e.weight), f"{e.source_port} > {e.target_port}"]
        for e in edges
    ]
    return table([["from", "sign", "to", "weight", "ports"], *rows])


def _port(ports: Mapping[str, Port], name: str | None, what: str) -> tuple[str, Port]:
    if not ports:
        raise WiringError(f"There is no {what}.")
    name = next(iter(ports)) if name is None else name
    if name not in ports:
        raise unknown_name(f"{what} named", name, ports)
    return name, ports[name]
