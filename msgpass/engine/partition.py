"""Partition the units of a large circuit into populations, so that each kind is compiled once, not each unit."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from msgpass.core import Skeleton, Step
from msgpass.core.ports import FEEDBACK_PORT, Edge
from msgpass.engine.population import SHARED_SIZE, SUMMED, Bundle, Population
from msgpass.engine.wiring import Routes, Wiring

_FEWEST_UNITS = 40  # below this, compiling each unit apart is quick and gives faster code
_BundleKey = tuple[str, int, str, int, str, str, tuple[int, ...]]  # target, slot, source, sign, ports, weight's shape

# In a derived schedule, units of one role do not read each other within a pass, so each phase can be one step.
PHASES = (
    ("forward", "send", "source"),
    ("forward", "update", "factor"),
    ("forward", "send", "factor"),
    ("backward", "update", "belief"),
    ("backward", "move", None),
    ("backward", "send", "belief"),
)


def runs_as_populations(wiring: Wiring) -> bool:
    roles = {name: unit.role for name, unit in wiring.by_name.items()}
    return (
        len(roles) >= _FEWEST_UNITS
        and all(unit.runs_in_populations for unit in wiring.units)
        and not any(pace.when for pace in wiring.paces.values())
        and not any(roles[e.source] == roles[e.target] == "factor" and e.source != e.target for e in wiring.edges)
    )


class Partition:
    """`wiring` is the circuit as populations, each named after its first member. `place` says where each unit is."""

    def __init__(self, original: Wiring, routes: Routes) -> None:
        self._original = original
        self._units = original.by_name
        self._slots: dict[int, int] = {}  # edge: its place among its target's incoming edges
        self.members = self._sort(routes)
        self.place = {name: (first, i) for first, names in self.members.items() for i, name in enumerate(names)}
        populations = {first: Population([self._units[n] for n in names]) for first, names in self.members.items()}
        self.bundled: list[list[int]] = []  # for each edge of `wiring`, the original edges in it
        steps = []
        for pass_name, verb, role in PHASES:
            names = [n for n, u in populations.items() if (u.role == role if role else u.moving and u.role != "source")]
            steps.append(Step(pass_name, verb, tuple(names)))
        paces = {name: pace for name, pace in original.paces.items() if name in populations}
        self.wiring = Wiring(tuple(populations), tuple(populations.values()), self._bundle(), paces, tuple(steps))
        self.packed = self.wiring.packed()

    def _sort(self, routes: Routes) -> dict[str, list[str]]:
        """Units are alike if they have one structure and one pattern of incoming edges."""
        numbers: dict[Skeleton, int] = {}
        distinct = {id(unit): unit for unit in self._units.values()}
        structure = {key: numbers.setdefault(Skeleton(unit), len(numbers)) for key, unit in distinct.items()}
        edges, paces, alike = self._original.edges, self._original.paces, defaultdict(list)

        def kind_of(edge: Edge) -> tuple[str, str, int, tuple[int, ...], int]:
            source = structure[id(self._units[edge.source])]
            return edge.target_port, edge.source_port, edge.sign, edge.weight.shape, source

        for name, unit in self._units.items():
            inputs = (i for i in routes.incoming[name] if edges[i].target_port != FEEDBACK_PORT)
            pattern = sorted((kind_of(edges[i]), i) for i in inputs)
            self._slots.update((i, slot) for slot, (_, i) in enumerate(pattern))
            every = int(paces[name].every) if name in paces else None
            alike[structure[id(unit)], every, *(kind for kind, _ in pattern)].append(name)
        return {names[0]: names for names in alike.values()}

    def _bundle(self) -> tuple[Edge, ...]:
        """One edge for each set of parallel edges between two populations."""
        parallel: dict[_BundleKey, list[tuple[int, int, int]]] = defaultdict(list)
        for index, edge in enumerate(self._original.edges):
            (source, row), (target, column) = self.place[edge.source], self.place[edge.target]
            slot = self._slots.get(index, SUMMED)
            key = (target, slot, source, edge.sign, edge.source_port, edge.target_port, edge.weight.shape)
            parallel[key].append((column, row, index))
        tables = {key: np.array(sorted(rows)).T for key, rows in parallel.items()}
        sharing: dict[Hashable, list[_BundleKey]] = defaultdict(list)
        for key in tables:
            sharing[key if key[1] == SUMMED else key[:2]].append(key)
        edges = []
        for keys in sharing.values():
            # Where several bundles fill one slot, their `targets` together say in which row each member is.
            order = np.argsort(np.concatenate([tables[key][0] for key in keys]))
            orders = np.split(order, np.cumsum([tables[key].shape[1] for key in keys])[:-1])
            for key, piece in zip(keys, orders):
                target, slot, source, sign, source_port, target_port, _ = key
                targets, sources, indices = tables[key]
                weights = np.array([self._original.edges[index].weight for index in indices])
                large = np.prod(self._units[source].outputs[source_port].shape) >= SHARED_SIZE
                same = len(keys) == len(self.members[source]) == 1 and (weights == weights[0]).all()
                if slot != SUMMED and large and same:
                    bundle = Bundle(slot, None, None, np.array(weights[0]), broadcast=True)
                else:
                    targets = piece if len(keys) > 1 else self._unless_all(targets, target)
                    bundle = Bundle(slot, self._unless_all(sources, source), targets, weights)
                edges.append(Edge(source, target, sign, bundle, source_port, target_port))
                self.bundled.append(indices.tolist())
        return tuple(edges)

    def _unless_all(self, numbers: np.ndarray, population: str) -> np.ndarray | None:
        return None if np.array_equal(numbers, np.arange(len(self.members[population]))) else np.array(numbers)
