"""The schedule: a flat list of what happens in one sample, derived from the graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import networkx as nx

from msgpass.core.errors import InputError, about, require_known
from msgpass.core.ports import Edge
from msgpass.core.unit import Fields, Unit

PASSES = ("forward", "backward")
VERBS = ("send", "update", "move", "repeat")


class Step(NamedTuple):
    """One entry of a schedule. `Circuit.schedule` lists them, and `Circuit.with_schedule` takes an edited list.

    Attributes
    ----------
    pass_name : {"forward", "backward"}
        The pass that it belongs to.
    verb : {"send", "update", "move", "repeat"}
        The units send their messages; compute a new value from their inboxes; move together under the rule, over the
        sample's interval; or repeat updating and sending until they converge.
    units : tuple of str
        The units that do so.
    ports, to : tuple of str, optional
        Send only from these outputs, or only to these units. By default every outgoing edge is used.

    Examples
    --------
    >>> import graphs
    >>> [step.units for step in graphs.figure("8.7").schedule if step.verb == "move"]
    [('x0', 'v0')]
    """

    pass_name: str
    verb: str
    units: tuple[str, ...]
    ports: tuple[str, ...] | None = None
    to: tuple[str, ...] | None = None

    def __str__(self) -> str:
        ports = f" ({', '.join(self.ports)})" if self.ports else ""
        targets = f" to {', '.join(self.to)}" if self.to else ""
        return f"{self.pass_name:8} {self.verb:6} {', '.join(self.units)}{ports}{targets}"


class Arrangement(NamedTuple):
    """The order of messages among some units, such as the sum-product order of the categorical ones."""

    units: Mapping[str, Unit] = {}  # copies to run in their place, each set up for its position in the graph
    steps: Sequence[Step] = ()  # in each pass, these follow the steps of all other units
    notes: Callable[[Mapping[str, Fields]], dict[str, object]] = lambda record: {}  # for the trace that holds `record`


class Arranger(Unit):
    """A unit whose messages depend on the shape of the whole graph, so that its class lays out their order."""

    @staticmethod
    def arrange(units: Mapping[str, Unit], edges: Sequence[Edge]) -> Arrangement:
        raise NotImplementedError


def arrangement_of(units: Mapping[str, Unit], edges: Sequence[Edge]) -> Arrangement:
    arrangers = dict.fromkeys(unit.arrange for unit in units.values() if isinstance(unit, Arranger))
    parts = [arrange(units, edges) for arrange in arrangers]
    return Arrangement(
        {name: unit for part in parts for name, unit in part.units.items()},
        [step for part in parts for step in part.steps],
        lambda record: {key: note for part in parts for key, note in part.notes(record).items()},
    )


def depths(graph: nx.MultiDiGraph) -> dict[str, int]:
    """How many edges lie between each unit and the data. Units cut off from the data come last."""
    senses = [name for name, unit in graph.nodes(data="unit") if unit.sensory]
    layers = list(nx.bfs_layers(graph.to_undirected(as_view=True), senses))
    reached = {name: depth for depth, layer in enumerate(layers) for name in layer}
    return {name: reached.get(name, len(layers)) for name in graph}


def derive(graph: nx.MultiDiGraph) -> list[Step]:
    """Errors rise from the data; then beliefs update, move together, and send predictions down."""
    units: dict[str, Unit] = dict(graph.nodes(data="unit"))
    depth = depths(graph)
    arranged = arrangement_of(units, [edge for _, _, edge in graph.edges(data="edge")])

    def layers(role: str) -> list[tuple[str, ...]]:
        found = defaultdict(list)
        for name, unit in units.items():
            if unit.role == role and name not in arranged.units:
                found[depth[name]].append(name)
        return [tuple(found[key]) for key in sorted(found)]

    def sends(pass_name: str, layer: tuple[str, ...]) -> list[Step]:
        senders: dict[tuple[str, ...] | None, list[str]] = defaultdict(list)
        for name in layer:
            outputs = units[name].outputs
            ports = tuple(port for port in outputs if outputs[port].descends == (pass_name == "backward"))
            if ports:
                senders[ports if len(ports) < len(outputs) else None].append(name)
        return [Step(pass_name, "send", tuple(names), ports) for ports, names in senders.items()]

    steps = [Step("forward", "send", layer) for layer in layers("source")]
    for layer in layers("factor"):
        steps += [Step("forward", "update", layer), *sends("forward", layer)]
    steps += [Step("backward", "update", layer) for layer in reversed(layers("belief"))]
    if moving := tuple(name for name, unit in units.items() if unit.moving and unit.role != "source"):
        steps.append(Step("backward", "move", moving))
    steps += [Step("backward", "send", layer) for layer in reversed(layers("belief"))]
    steps += [step for layer in reversed(layers("factor")) for step in sends("backward", layer)]
    return sorted([*steps, *arranged.steps], key=lambda step: PASSES.index(step.pass_name))


def checked(steps: Iterable[object], units: Mapping[str, Unit]) -> list[Step]:
    """A user's schedule as steps, or the reason why it cannot run."""
    result = []
    for index, entry in enumerate(steps):
        with about(f"Step {index} of the schedule"):
            result.append(_checked_step(entry, units))
    passes = [PASSES.index(step.pass_name) for step in result]
    if passes != sorted(passes):
        raise InputError("A schedule lists all its forward steps before its backward ones.")
    if sum(step.verb == "move" for step in result) > 1:
        raise InputError("A schedule has one move, which covers the whole interval. For more, use Flow(substeps=n).")
    return result


def _checked_step(entry: object, units: Mapping[str, Unit]) -> Step:
    if not isinstance(entry, tuple | list) or len(entry) not in (3, 4, 5):
        raise InputError(f"Expected (pass, verb, units), not {entry!r}.")
    pass_name, verb, names, ports, to = Step(*entry)
    names = (names,) if isinstance(names, str) else tuple(names)
    require_known("pass", pass_name, PASSES)
    require_known("verb", verb, VERBS)
    to = (to,) if isinstance(to, str) else to
    for name in (*names, *(to or ())):
        require_known("unit", name, units)
    for name in names:
        if verb == "move" and (not units[name].moving or units[name].role == "source"):
            raise InputError(f"Unit {name!r} has no continuous belief to move.")
        for port in ports or ():
            require_known(f"output of {name!r} named", port, units[name].outputs)
    return Step(pass_name, verb, names, None if ports is None else tuple(ports), None if to is None else tuple(to))
