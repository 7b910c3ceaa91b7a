"""A circuit: units and signed edges, checked as they are added. It holds no run state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from msgpass.circuit.pace import Pace
from msgpass.core import Unit, checks, schedule
from msgpass.core.context import RuleTraits
from msgpass.core.errors import InputError, WiringError, about, listing, require_known
from msgpass.core.generalized import MOST_ORDERS
from msgpass.core.ports import FEEDBACK_PORT, Edge, Port
from msgpass.core.text import brief, table
from msgpass.units.continuous.signal import Input


class Circuit:
    """A factor graph of units joined by excitatory and inhibitory edges. It holds no run state.

    `add`, `connect`, `link`, `include` and `pace` build the circuit in place, and leave it as it was if they fail.
    `lesion`, `scale`, `clamp`, `with_values`, `with_schedule` and `with_rule` return a changed copy. `circuit[name]` is
    a unit, iterating gives the names, and `print(circuit)` shows every value and edge. The package `graphs` builds the
    common circuits.

    Parameters
    ----------
    orders : int, default 3
        The orders of generalized coordinates (the value and `orders - 1` derivatives), for units that state none.
    smoothness : float, optional
        The width of the noise's autocorrelation in time units, for units that state none. By default noise is white;
        a stated gain and `Euler` then weigh the derivatives of errors as for half a sample interval. With 0 they count
        order 0 alone.
    rule : Rule, optional
        The rule for `run`, `Scheduler` and `simulate` where the call names none. By default `Flow()`.

    Raises
    ------
    InputError
        If `orders` is not 1 to 16, `smoothness` is negative, or `rule` is not a rule.

    Examples
    --------
    A cause `v` that predicts an observation `y`, and then the same with the ascending error cut:

    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> y = circuit.add("y", mp.Observation())
    >>> v = circuit.add("v", mp.Cause([0.0]))
    >>> e_y = circuit.add("e_y", mp.Error(y, lambda v: 2 * v))
    >>> sorted((edge.source, edge.sign) for edge in circuit.edges(target="e_y"))
    [('e_y', -1), ('v', -1), ('y', 1)]
    >>> [(edge.source, edge.target) for edge in circuit.lesion("e_y", "v").lesions]
    [('e_y', 'v')]
    """

    def __init__(self, orders: int = 3, smoothness: float | None = None, *, rule: RuleTraits | None = None) -> None:
        self._orders = checks.whole(orders, "orders", most=MOST_ORDERS)
        self._smoothness = None if smoothness is None else checks.number(smoothness, "smoothness", zero_allowed=True)
        self._rule = _checked_rule(rule)
        self._graph = nx.MultiDiGraph()
        self._lesions: list[Edge] = []
        self._schedule: list[schedule.Step] | None = None
        self._undo: list[Callable[[], None]] | None = None
        self.cache: dict[object, Any] = {}  # for what is derived from the circuit; emptied by every change

    # Looking up

    @property
    def orders(self) -> int:
        """The orders of generalized coordinates, for units that state none."""
        return self._orders

    @property
    def smoothness(self) -> float | None:
        """The smoothness of the noise, for units that state none. None is white noise."""
        return None if self._smoothness is None else float(self._smoothness)

    @property
    def rule(self) -> RuleTraits | None:
        """The rule to use where a call names none, or None."""
        return copy.copy(self._rule)

    @property
    def lesions(self) -> list[Edge]:
        """The edges that `lesion` has cut and nothing has restored. `edges` and `to_networkx` leave them out."""
        return [cut for cut in self._lesions if all(cut.ends != edge.ends for edge in self.edges(*cut[:2]))]

    @property
    def units(self) -> dict[str, Unit]:
        """The units by name, in the order of adding. They are read-only: see `with_values`."""
        return dict(self._graph.nodes(data="unit"))

    @property
    def paces(self) -> dict[str, Pace]:
        """When they update, for the units given a `pace`."""
        return {name: pace for name, pace in self._graph.nodes(data="pace") if pace is not None}

    @property
    def schedule(self) -> list[schedule.Step]:
        """What happens in one sample. Edit the list and hand it to `with_schedule`."""
        return schedule.derive(self._graph) if self._schedule is None else list(self._schedule)

    @property
    def has_own_schedule(self) -> bool:
        """Whether the schedule came from `with_schedule`, and is not derived from the graph."""
        return self._schedule is not None

    def __getitem__(self, name: str) -> Unit:
        require_known("unit", name, self._graph)
        return self._graph.nodes[name]["unit"]

    def __contains__(self, name: object) -> bool:
        return name in self._graph

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)

    def edges(self, source: str | None = None, target: str | None = None) -> list[Edge]:
        """List the edges.

        Parameters
        ----------
        source, target : str, optional
            Only those from this unit, or to this unit.

        Returns
        -------
        list of Edge
        """
        for name in (source, target):
            if name is not None:
                self[name]
        if source is None and target is not None:
            return [edge for _, _, edge in self._graph.in_edges([target], data="edge")]
        found = self._graph.out_edges(None if source is None else [source], data="edge")
        return [edge for _, _, edge in found if target in (None, edge.target)]

    def to_networkx(self) -> nx.MultiDiGraph:
        """Copy the graph, for the algorithms of networkx.

        Returns
        -------
        networkx.MultiDiGraph
            Nodes have `kind` and `role`. Edges have `sign`, `weight`, `source_port` and `target_port`.
        """
        graph = nx.MultiDiGraph()
        for name, unit in self.units.items():
            graph.add_node(name, kind=unit.kind, role=unit.role)
        for edge in self.edges():
            weight = np.array(edge.weight) if edge.weight.ndim else float(edge.weight)
            ports = {"source_port": edge.source_port, "target_port": edge.target_port}
            graph.add_edge(edge.source, edge.target, sign=edge.sign, weight=weight, **ports)
        return graph

    def summary(self) -> str:
        """Describe the circuit, as `print` does.

        Returns
        -------
        str
            Its rule, and tables of the units with their values, the edges, and any lesions.
        """
        paces, units = self.paces, [["unit", "kind", "values"]]
        for name, unit in self.units.items():
            values = [f"{key}={brief(value)}" for key, value in unit.settings().items()]
            units.append([name, unit.kind, ", ".join(values + ([f"updates {paces[name]}"] if name in paces else []))])
        title = f"Circuit of {len(self)} units and {self._graph.number_of_edges()} edges"
        parts = [f"{title}, under {self._rule!r}" if self._rule else title, table(units), _edge_table(self.edges())]
        return "\n\n".join([*parts, f"Lesions\n{_edge_table(self.lesions)}"] if self.lesions else parts)

    __str__ = summary

    def __repr__(self) -> str:
        return f"<Circuit of {len(self)} units and {self._graph.number_of_edges()} edges: {listing(self, 12)}>"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"cache": {}, "_graph": self._graph.copy(), "_lesions": self.lesions}

    def _repr_svg_(self) -> str | None:
        """For notebooks. `viz` supplies the picture through an entry point, since this package does not import it."""
        return next((entry.load()(self) for entry in entry_points(group="msgpass.display")), None)

    # Building

    def add(self, name: str, unit: Unit) -> str:
        """Add a copy of a unit, with the edges that its own equations call for.

        Parameters
        ----------
        name : str
            A name that no unit has yet.
        unit : Unit
            The units that it reads must be in the circuit already.

        Returns
        -------
        str
            `name`.

        Raises
        ------
        InputError
            If the name is taken, or the unit does not fit those that it reads.
        """
        if not isinstance(unit, Unit):
            raise WiringError(f"Unit {name!r} must be a unit, such as mp.Hidden([0.0]), not {unit!r}.")
        with self._all_or_nothing(), about(f"Unit {name!r}"):
            unit = unit.copy()
            unit.bind(self)
            if absent := [key for key in vars(type(unit)).get("identified_by", ()) if not hasattr(unit, key)]:
                raise WiringError(f"It is identified_by {listing(absent)}, but has no such attribute.")
            self._insert(name, unit.seal())
            unit.wire(name, self)
        return name

    def connect(
        self,
        source: str,
        target: str,
        sign: int | None = None,
        weight: ArrayLike = 1.0,
        *,
        source_port: str | None = None,
        target_port: str | None = None,
    ) -> Edge:
        """Add one edge. Between two state units it is a raw connection, which only adds to the target's flow.

        Parameters
        ----------
        source, target : str
            The units that send and receive.
        sign : {+1, -1}, optional
            Excitatory or inhibitory. By default the sign that the input requires, or else +1.
        weight : array_like, default 1.0
            A number, 0 or more, or a matrix of shape (target size, source size).
        source_port, target_port : str, optional
            By default the first output of `source` and the first input of `target`.

        Returns
        -------
        Edge

        Raises
        ------
        WiringError
            If the ports, the sign or the weight do not fit.
        """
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

    def link(
        self, source: str, factor: str, port: str, weight: ArrayLike = 1.0, *, source_port: str | None = None
    ) -> None:
        """Connect a unit to one input of a factor and, if the unit takes feedback, the factor's reply back to it.

        Parameters
        ----------
        source, factor : str
            The two units.
        port : str
            The input of `factor`.
        weight : array_like, default 1.0
            As for `connect`. The reply has its transpose.
        source_port : str, optional
            By default the first output of `source`.

        Raises
        ------
        WiringError
            If the ports or the weight do not fit.
        """
        with self._all_or_nothing():
            edge = self.connect(source, factor, None, weight, source_port=source_port, target_port=port)
            reply = self[factor].inputs[port].reply
            if reply and FEEDBACK_PORT in self[source].inputs:
                self.connect(factor, source, reply, edge.weight.T, source_port=port, target_port=FEEDBACK_PORT)

    def include(self, prefix: str, part: Circuit, ports: Mapping[str, str] | None = None) -> None:
        """Add a copy of another circuit, with its paces and lesions. This circuit keeps its own rule.

        Parameters
        ----------
        prefix : str
            The new units are named `prefix.unit`.
        part : Circuit
            The circuit to copy.
        ports : mapping of str to str, optional
            Maps units of the part onto units of this circuit, which take their place and their edges.

        Raises
        ------
        WiringError
            If a name is taken, a port does not fit, or either circuit has a schedule of its own.
        """
        ports = dict(ports or {})
        with self._all_or_nothing(), about(f"Part {prefix!r}"):
            if part._schedule is not None:
                raise WiringError("It has a schedule of its own. Include the plain circuit, and schedule the whole.")
            for inner, outer in ports.items():
                part[inner], self[outer]
            names = {name: ports.get(name, f"{prefix}.{name}") for name in part}
            for name, node in part._graph.nodes(data=True):
                if name not in ports:
                    self._insert(names[name], node["unit"], node["pace"] and node["pace"].renamed(names))
            for edge in part.edges():
                source, target = names[edge.source], names[edge.target]
                if edge.source not in ports and edge.target not in ports:  # checked when the part was built
                    self._graph.add_edge(source, target, edge=Edge(source, target, *edge[2:]))
                    continue
                # A unit that takes a port's place keeps its own dynamics, and may take no feedback.
                if edge.target in ports and (edge.source == edge.target or edge.target_port not in self[target].inputs):
                    continue
                if edge.source in ports and FEEDBACK_PORT not in part[edge.source].inputs:
                    self.link(source, target, edge.target_port, edge.weight)
                else:
                    ends = {"source_port": edge.source_port, "target_port": edge.target_port}
                    self.connect(source, target, edge.sign, edge.weight, **ends)
            self._lesions += [Edge(names[edge.source], names[edge.target], *edge[2:]) for edge in part.lesions]

    def pace(
        self,
        name: str,
        *,
        every: int = 1,
        when: Callable[..., object] | None = None,
        inputs: Mapping[str, str] | None = None,
    ) -> None:
        """Update a unit only on every n-th sample, or when a condition holds. In between it keeps its value.

        Parameters
        ----------
        name : str
            The unit.
        every : int, default 1
            It updates at samples 0, `every`, 2 `every`, ...
        when : callable, optional
            The condition, in NumPy. Its arguments are named `time`, `sample`, or after units, which give their mean or
            their error.
        inputs : mapping of str to str, optional
            The unit for each argument of `when` that is not named after it.

        Raises
        ------
        InputError
            If the unit takes data, or the condition does not return one value.
        """
        with about(f"Unit {name!r}"):
            if self[name].role == "source":
                raise InputError("It takes data and never updates. To sample it less often, mark samples as missing.")
            self._graph.nodes[name]["pace"] = Pace(self, every, when, inputs or {})
        self.cache = {}

    # Changed copies

    def copy(self) -> Circuit:
        """Copy the circuit, so as to build on one and leave the other as it is.

        Returns
        -------
        Circuit
        """
        return copy.copy(self)  # `__getstate__` gives it a graph of its own

    def lesion(self, source: str, target: str, *, port: str | None = None) -> Circuit:
        """Cut the edges from one unit to another. `lesions` remembers them.

        Parameters
        ----------
        source, target : str
            The units that send and receive.
        port : str, optional
            Only the edges that leave or enter by this port.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        WiringError
            If there is no such edge.
        """
        twin = self.copy()
        for key in self._keys(source, target, port):
            twin._lesions.append(self._graph.edges[source, target, key]["edge"])
            twin._graph.remove_edge(source, target, key)
        return twin

    def scale(self, source: str, target: str, factor: float, *, port: str | None = None) -> Circuit:
        """Multiply the weights of the edges from one unit to another.

        Parameters
        ----------
        source, target : str
            The units that send and receive.
        factor : float
            0 or more.
        port : str, optional
            Only the edges that leave or enter by this port.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        WiringError
            If there is no such edge.
        """
        amount = checks.number(factor, f"The factor for the edges from {source!r} to {target!r}", zero_allowed=True)
        twin = self.copy()
        for key in self._keys(source, target, port):
            attributes = twin._graph.edges[source, target, key]
            attributes["edge"] = attributes["edge"]._replace(weight=np.asarray(attributes["edge"].weight * amount))
        return twin

    def clamp(self, name: str, value: ArrayLike | None = None) -> Circuit:
        """Replace a continuous state unit by a known input.

        Parameters
        ----------
        name : str
            The unit.
        value : array_like, optional
            Its constant value. Without one, the data must hold a record under its name.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        WiringError
            If the unit is not a continuous belief.
        """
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

    def with_values(self, name: str, /, **values: object) -> Circuit:
        """Change some of one unit's values. New numbers of the same shape compile nothing again.

        Parameters
        ----------
        name : str
            The unit.
        **values
            The new values, under the names that `summary` shows, such as `log_precision=2.0`.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        InputError
            If the unit has no such value, or the new one does not fit.
        """
        unit = self[name].copy()
        with about(f"Unit {name!r}"):
            for key, value in values.items():
                unit.set(key, value)
        twin = self.copy()
        twin._graph.nodes[name]["unit"] = unit.seal()
        return twin

    def with_parts(self, units: Mapping[str, Unit], weights: Iterable[np.ndarray]) -> Circuit:
        """Replace units and weights without checking them. Loading a fit uses this; prefer `with_values` and `scale`.

        Parameters
        ----------
        units : mapping of str to Unit
            Changed copies of this circuit's own units.
        weights : iterable of ndarray
            A weight for each of `edges()`.

        Returns
        -------
        Circuit
            A changed copy.
        """
        twin = self.copy()
        for name, unit in units.items():
            twin._graph.nodes[name]["unit"] = unit.seal()
        for (*_, attributes), weight in zip(twin._graph.edges(data=True), weights, strict=True):
            attributes["edge"] = attributes["edge"]._replace(weight=weight)
        return twin

    def with_schedule(self, steps: Iterable[Sequence[object]] | None) -> Circuit:
        """Replace the order of work within a sample.

        Parameters
        ----------
        steps : iterable of Step, or None
            Each may also be a tuple (pass, verb, units). None restores the schedule that is derived from the graph.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        InputError
            If a step is invalid, a forward step follows a backward one, or there is more than one move.
        """
        twin = self.copy()
        twin._schedule = None if steps is None else schedule.checked(steps, self.units)
        return twin

    def with_rule(self, rule: RuleTraits | None) -> Circuit:
        """Name the rule to use where a call names none.

        Parameters
        ----------
        rule : Rule or None
            None restores the default, `Flow()`.

        Returns
        -------
        Circuit
            A changed copy.

        Raises
        ------
        InputError
            If it is not a rule.
        """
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

    def _insert(self, name: str, unit: Unit, pace: Pace | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise WiringError(f"A unit's name is a string that is not empty, not {name!r}.")
        if name in self:
            raise WiringError(f"The circuit already has a unit named {name!r} ({self[name].kind}).")
        if self._schedule is not None:
            raise WiringError("The circuit's own schedule would leave it out. Add units before with_schedule().")
        self._graph.add_node(name, unit=unit, pace=pace)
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
    require_known(f"{what} named", name, ports)
    return name, ports[name]
