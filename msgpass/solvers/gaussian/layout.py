"""Reading a circuit as a generative model: which error unit does what."""

from collections.abc import Iterable

import networkx as nx

from msgpass.core import Edge, Unit
from msgpass.engine.wiring import Routes
from msgpass.units.continuous.error import ARGUMENT, MODULATOR, Error
from msgpass.units.continuous.parameter import Parameter
from msgpass.units.continuous.state import State


class Layout:
    """The part that each unit plays. It depends on the circuit's structure alone, and never on its values."""

    def __init__(self, units: dict[str, Unit], edges: Iterable[Edge]) -> None:
        self.edges = tuple(edges)
        self._incoming = Routes(self.edges).incoming
        self.states = {name: unit for name, unit in units.items() if isinstance(unit, State)}
        self.errors = {name: unit for name, unit in units.items() if isinstance(unit, Error)}
        self.parameters = {name: unit for name, unit in units.items() if isinstance(unit, Parameter)}
        self.motions: dict[str, str] = {}  # state: the error that gives its motion
        self.causes: dict[str, str] = {}  # state: the error that gives its value; parents come first
        self.priors: list[str] = []  # errors that read no state and no data
        self.senses: list[str] = []  # errors that compare data
        self.constraints: list[str] = []  # further predictions of a state, such as lateral ones
        for name, error in self.errors.items():
            compared, read = self.sources(name, error.compared_port), self.sources(name)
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
        self.drivers = [*self.motions.values(), *self.causes.values()]  # errors whose noise generates the states
        self.measured = self.constraints + self.senses  # errors on which each sample conditions the states
        read = {source for name in self.drivers + self.measured for source in self.sources(name)}
        # Observations, inputs and clamped units: all that the model reads and does not infer.
        self.known = [name for name in units if name in read - self.states.keys() - self.parameters.keys()]

    def into(self, name: str, port: str) -> dict[int, Edge]:
        """The edges into one port, by their numbers."""
        return {index: self.edges[index] for index in self._incoming[name] if self.edges[index].target_port == port}

    def compared(self, name: str) -> list[Edge]:
        """The edges that bring an error the value or motion that it compares with its prediction."""
        return list(self.into(name, self.errors[name].compared_port).values())

    def sources(self, name: str, begins: str | tuple[str, ...] = "") -> set[str]:
        """The units that an error reads, through the ports whose names begin so."""
        edges = (self.edges[index] for index in self._incoming[name])
        return {edge.source for edge in edges if edge.target_port.startswith(begins) and edge.source != name}

    def modulators(self, errors: Iterable[str]) -> set[str]:
        """The units that set the precisions of some errors."""
        return {unit for name in errors for unit in self.sources(name, MODULATOR)}

    def sole_state(self, name: str) -> str | None:
        """The state unit that an error compares, if it compares just one, component by component."""
        edges = self.compared(name)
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
