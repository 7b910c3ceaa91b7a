"""The part that each unit and edge plays under the joint gain, read off the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx

from msgpass.core import Unit
from msgpass.core.ports import FEEDBACK_PORT, Edge
from msgpass.engine.wiring import Routes, Wiring
from msgpass.solvers.gaussian.layout import Layout
from msgpass.units.continuous.error import ARGUMENT, MODULATOR, Error
from msgpass.units.continuous.signal import Input
from msgpass.units.continuous.state import State

# A sample costs the cube of the values and channels, and compiling grows with the units.
MOST_UNITS, MOST_VALUES, MOST_CHANNELS = 64, 48, 400


@dataclass(frozen=True)
class Topology:
    """Holds no numbers, so circuits that differ only in their values share compiled code."""

    states: tuple[str, ...]  # in the order in which the data reach them
    dynamic: tuple[str, ...]  # those whose velocity is read, so that they carry their value through time
    generators: tuple[tuple[str, str], ...]  # a state, and the error that gives its velocity or, for a cause, its value
    measured: tuple[str, ...]  # the other factors: the senses, and further predictions such as lateral ones
    reaching: tuple[tuple[str, ...], ...]  # for each dynamic unit, the measured factors from which edges lead to it
    # The edges into the state units, by number. One that has no weight or is never sent is in none of these.
    replies: tuple[int, ...]  # linear in the ξ of an error unit
    gradients: tuple[int, ...]  # from factors, in any other way
    raw: tuple[int, ...]
    driven: bool  # a source feeds the generating errors, or a state unit
    smooth_inputs: tuple[str, ...]  # the known inputs that feed generating errors of a stated smoothness
    linear: bool  # the whole circuit
    linear_between: bool  # the generating errors, in all that they read
    linear_motion: bool  # the generating errors, in the states
    linear_at_samples: bool  # all but the motions, so that one step finds the mode


def moving_states(wiring: Wiring) -> set[str]:
    moved = {name for step in wiring.schedule if step.verb == "move" for name in step.units}
    return {name for name, unit in wiring.by_name.items() if name in moved and isinstance(unit, State)}


def why_not_joint(wiring: Wiring) -> str | None:
    """Why a circuit cannot have the joint gain, or None if it can."""
    units = wiring.by_name
    sizes = {
        "units": (sum(isinstance(unit, State | Error) for unit in wiring.units), MOST_UNITS),
        "state values": (sum(unit.initial.size for unit in wiring.units if isinstance(unit, State)), MOST_VALUES),
    }
    if all(size <= most for size, most in sizes.values()):
        near = _factors(wiring, {name for name, unit in units.items() if isinstance(unit, State)})
        sizes["error channels"] = sum(getattr(units[name], "size", 1) for name in near), MOST_CHANNELS
    for what, (size, most) in sizes.items():
        if size > most:
            return f"its {size:,} {what} are past the {most} of a joint covariance"
    senders = {edge.source for edge in wiring.edges if units[edge.target].role != "source"}
    for name, unit in units.items():
        if isinstance(unit, State):
            is_plain = all(getattr(type(unit), method) is getattr(State, method) for method in ("send", "rates"))
        else:
            is_plain = not unit.moving or unit.role == "source" or unit.parameter_like or name not in senders
        if not is_plain:
            return f"unit {name!r} has dynamics of its own"
        if name in wiring.paces and isinstance(unit, State | Error):
            return f"unit {name!r} has a pace of its own"
    return None


def topology_of(wiring: Wiring) -> Topology:
    units, edges = wiring.by_name, wiring.edges
    states = moving_states(wiring)
    live = _live_edges(wiring)
    inputs = [i for i in live if edges[i].target in states and edges[i].target_port == FEEDBACK_PORT]
    replies = [i for i in inputs if _is_reply(edges[i], units[edges[i].source])]
    raw = [i for i in inputs if units[edges[i].source].role != "factor"]

    read = {edge.source for edge in edges if edge.source_port == "motion" and edge.target != edge.source}
    dynamic = {name for name in states & read if units[name].outputs["mean"].shape[0] > 1}
    # An error generates a state only if it answers that state: without that edge, nothing holds the state to it.
    answering = {edges[i].source for i in replies if edges[i].source_port in ("value", "motion")}
    known = {name: unit for name, unit in units.items() if name in answering or not isinstance(unit, Error)}
    layout = Layout(known, [edge for edge in edges if edge.source in known and edge.target in known])
    generators = {state: error for state, error in layout.motions.items() if state in dynamic}
    generators |= {state: error for state, error in layout.causes.items() if state in states - dynamic}

    factors = _factors(wiring, states)
    motions = {generators.get(state) for state in dynamic}
    drivers = [e for e in edges if units[e.source].role == "source" and e.target in (*generators.values(), *states)]
    smooth = [
        edge.source
        for edge in drivers
        if isinstance(source := units[edge.source], Input) and isinstance(error := units[edge.target], Error)
        if source.orders > 1 and source.window != 1 and not error.noise.white
    ]
    graph = nx.DiGraph(edges[index][:2] for index in live)
    graph.add_nodes_from(wiring.names)
    order = _order_from_data(wiring, graph)
    measured = tuple(name for name in factors if name not in generators.values())
    ancestors = [nx.ancestors(graph, name) for name in order if name in dynamic]
    return Topology(
        states=tuple(name for name in order if name in states),
        dynamic=tuple(name for name in order if name in dynamic),
        generators=tuple(generators.items()),
        measured=measured,
        reaching=tuple(tuple(name for name in measured if name in found) for found in ancestors),
        replies=tuple(replies),
        gradients=tuple(i for i in inputs if i not in replies and i not in raw),
        raw=tuple(raw),
        driven=bool(drivers),
        smooth_inputs=tuple(dict.fromkeys(smooth) if dynamic else ()),
        linear_between=all(units[name].linear for name in (*generators.values(), *(edges[i].source for i in raw))),
        linear=all(unit.linear for unit in wiring.units) and not wiring.paces,
        linear_motion=all(_is_affine(units[name], name, states, edges) for name in generators.values()),
        linear_at_samples=all(_is_affine(units[name], name, states, edges) for name in factors if name not in motions)
        and not any(edge.source in states and edge.target_port.startswith(MODULATOR) for edge in edges),
    )


def _factors(wiring: Wiring, states: set[str]) -> list[str]:
    """Those that read a state or send to one."""
    ends = {end for edge in wiring.edges if {edge.source, edge.target} & states for end in (edge.source, edge.target)}
    return [name for name, unit in wiring.by_name.items() if unit.role == "factor" and name in ends]


def _is_affine(unit: Unit, name: str, states: set[str], edges: Sequence[Edge]) -> bool:
    """In the states, whatever else its prediction reads."""
    if not isinstance(unit, Error) or type(unit).update is not Error.update:
        return unit.linear
    ports = {edge.target_port for edge in edges if edge.target == name and edge.source in states}
    return unit.is_affine_in([key for key in unit.prediction.shapes if ARGUMENT + key in ports])


def _is_reply(edge: Edge, source: Unit) -> bool:
    """Whether its message is linear in the weighted error of its source."""
    is_plain = isinstance(source, Error) and type(source).update is Error.update
    return is_plain and not edge.source_port.startswith(MODULATOR)


def _live_edges(wiring: Wiring) -> list[int]:
    """Those that have a weight, and that the schedule sends."""
    routes = Routes(wiring.edges)
    sent = {index for step in wiring.schedule if step.verb == "send" for index in routes.sent_by(*step[2:])}
    updated = {name for step in wiring.schedule if step.verb != "send" for name in step.units}
    stale = {name for name, unit in wiring.by_name.items() if unit.role == "factor" and name not in updated}
    return [i for i, edge in enumerate(wiring.edges) if i in sent and edge.weight.any() and edge.source not in stale]


def _order_from_data(wiring: Wiring, graph: nx.DiGraph) -> list[str]:
    """Every unit, by how many edges lead to it from the data. Those that no data reach come last."""
    senses = [name for name, unit in wiring.by_name.items() if unit.sensory]
    depth = {name: depth for depth, layer in enumerate(nx.bfs_layers(graph, senses)) for name in layer}
    return sorted(wiring.names, key=lambda name: depth.get(name, len(graph)))
