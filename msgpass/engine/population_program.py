"""A program compiled for populations, presented by the names of the circuit's own units and edges."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from msgpass.core import Fields
from msgpass.core.structure import end_to_end
from msgpass.data.records import CLOCK, POSITION
from msgpass.data.rows import side_by_side
from msgpass.engine.loop import LoopResult
from msgpass.engine.network import Network, RunState
from msgpass.engine.partition import PHASES, Partition
from msgpass.engine.population import deliver
from msgpass.engine.program import Program, RecordCall, SegmentCall
from msgpass.engine.recording import Selection
from msgpass.engine.step import SampleCall
from msgpass.engine.wiring import Packed, Wiring


class PopulationProgram:
    """An adapter with the methods of `Program`, so that its callers need not know of populations."""

    def __init__(self, program: Program, partition: Partition, original: Wiring) -> None:
        self._program, self._partition = program, partition
        self.lookahead, self.constants, self.state = program.lookahead, program.constants, program.state
        self.widths = {name: unit.width for name, unit in original.by_name.items() if unit.width}
        self.order, self._edges = tuple(partition.place), original.edges
        position = {name: index for index, name in enumerate(self.order)}
        self._fault_order = np.array([position[name] for name in original.names])
        # A row of data, reordered population by population. The clock's columns come last.
        places, columns = end_to_end(self.widths), np.arange(sum(self.widths.values()) + 4)
        takers = [name for first in program.widths for name in partition.members[first]]
        self._columns = np.concatenate([*(columns[places[name]] for name in takers), columns[-4:]])
        # A whole phase is performed at the first of its steps in the circuit's own schedule.
        roles = {name: unit.role for name, unit in original.by_name.items()}
        phases = [(s.pass_name, s.verb, None if s.verb == "move" else roles[s.units[0]]) for s in original.schedule]
        self._phase_after = [0, *np.maximum.accumulate([PHASES.index(phase) + 1 for phase in phases]).tolist()]
        self._phase_after[-1] = len(PHASES)

    def loop(self, selection: Selection, restarts: bool, **assumed: bool) -> RecordCall:
        selection, places = self._select(selection)
        loop = self._program.loop(selection, restarts, **assumed)

        def run(constants: Packed, carry: Packed, streams: Mapping[str, np.ndarray], count: int) -> LoopResult:
            joined = {name: streams[name] for name in (CLOCK, POSITION) if name in streams}
            for first in self._program.widths:
                blocks = [streams[name] for name in self._partition.members[first]]
                joined[first] = side_by_side(blocks, max(map(len, blocks)))
            outcome = loop(constants, carry, joined, count)
            faults = None if outcome.faults is None else self._by_unit(outcome.faults)
            return outcome._replace(record=_ByMember(outcome.record, places, axis=1), faults=faults)

        return run

    def segment(self, first: int, last: int, **options: bool) -> SegmentCall:
        segment = self._program.segment(self._phase_after[first], self._phase_after[last], **options)

        def perform(constants: Packed, state: Packed, rows: np.ndarray | None) -> tuple[Packed, np.ndarray]:
            state, faults = segment(constants, state, None if rows is None else rows[:, self._columns])
            return state, self._by_unit(np.asarray(faults))

        return perform

    def whole_sample(self) -> tuple[SampleCall, Mapping[str, Fields]]:
        whole, places = self._program.whole_sample()

        def perform(constants: Packed, state: Packed, rows: list[float]) -> tuple[Packed, np.ndarray]:
            reordered = np.reshape(rows, (1 + self.lookahead, -1))[:, self._columns]
            state, outcome = whole(constants, state, reordered.ravel().tolist())
            record, faults = np.split(outcome, [-len(self._fault_order)])
            return state, np.concatenate([record, self._by_unit(faults)])

        return perform, _ByMember(places, self._partition.place, axis=0)

    def record(self, selection: Selection) -> Callable[[Packed, Packed], Mapping[str, Fields]]:
        selection, names = self._select(selection)
        record = self._program.record(selection)
        return lambda constants, state: _ByMember(record(constants, state), names, axis=0)

    def messages(self) -> Callable[[Packed, Packed], dict[int, np.ndarray]]:
        def delivered(network: Network, state: RunState) -> list[jax.Array]:
            context = network.context(state)
            pairs = zip(network.edges, state.messages)
            return [deliver(network.units[edge.target], edge, message["value"], context) for edge, message in pairs]

        bundles = self._program.function("bundles", delivered)

        def by_edge(constants: Packed, state: Packed) -> dict[int, np.ndarray]:
            pairs = zip(self._partition.bundled, map(np.asarray, bundles(constants, state)))
            return {i: rows[min(row, len(rows) - 1)] for indices, rows in pairs for row, i in enumerate(indices)}

        return by_edge

    def unpack(self, state: Packed) -> RunState:
        whole, place = self._program.unpack(state), self._partition.place

        def of_member(fields: Fields, name: str) -> Fields:
            return {field: values[place[name][1], ...] for field, values in fields.items()}

        sent = {i: message for indices, message in zip(self._partition.bundled, whole.messages) for i in indices}
        return whole._replace(
            units={name: of_member(whole.units[first], name) for name, (first, _) in place.items()},
            messages=[of_member(sent[i], edge.source) for i, edge in enumerate(self._edges)],
            due={name: whole.due[first] for name, (first, _) in place.items() if first in whole.due},
        )

    def pack(self, state: RunState) -> Packed:
        members = self._partition.members

        def stacked(parts: list[Fields]) -> Fields:
            return {field: np.stack([part[field] for part in parts]) for field in parts[0]}

        def bundle(source: str, indices: list[int]) -> Fields:
            sent = {self._edges[i].source: state.messages[i] for i in indices}
            unread = state.messages[indices[0]]  # stands for the members that have no edge in this bundle
            return stacked([sent.get(name, unread) for name in members[source]])

        edges = zip(self._partition.wiring.edges, self._partition.bundled)
        whole = state._replace(
            units={first: stacked([state.units[name] for name in names]) for first, names in members.items()},
            messages=[bundle(edge.source, indices) for edge, indices in edges],
            due={first: due for first, due in state.due.items() if first in members},
        )
        return self._program.pack(whole)

    def _by_unit(self, faults: np.ndarray) -> np.ndarray:
        return faults[self._fault_order] if faults.any() else faults

    def _select(self, selection: Selection) -> tuple[Selection, Mapping[str, tuple[str, int]]]:
        """The selection in terms of populations, and where each selected unit then lies."""
        if selection.units is None:
            return selection, self._partition.place
        rows: dict[str, list[int]] = defaultdict(list)
        places = {}
        for name in selection.units:
            population, row = self._partition.place[name]
            places[name] = population, len(rows[population])
            rows[population].append(row)
        return Selection(selection.group, tuple(rows), tuple(map(tuple, rows.values()))), places


class _ByMember(Mapping[str, Fields]):
    """Each unit's fields, as views of its population's."""

    def __init__(self, record: Mapping[str, Fields], places: Mapping[str, tuple[str, int]], axis: int) -> None:
        self._record, self._places, self._before = jax.tree.map(np.asarray, record), places, (slice(None),) * axis

    def __getitem__(self, name: str) -> Fields:
        if name == CLOCK:
            return self._record[CLOCK]
        population, row = self._places[name]
        return {field: values[*self._before, row] for field, values in self._record[population].items()}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._places, *self._record.keys() & {CLOCK}])

    def __len__(self) -> int:
        return len(self._places) + (CLOCK in self._record)
