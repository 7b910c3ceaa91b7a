"""The compiled forms of one circuit structure under one rule. Values and record lengths never reach the compiler."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Fields, Skeleton
from msgpass.core.context import Mode, Sample, Tick
from msgpass.data.records import CLOCK
from msgpass.engine.loop import Loop, LoopResult, Sequel
from msgpass.engine.network import Network, RunState
from msgpass.engine.recording import Selection, recorded
from msgpass.engine.rule import Rule
from msgpass.engine.step import SampleCall, compile_step
from msgpass.engine.wiring import Packed, Wiring
from msgpass.xla import compile_function

Result = TypeVar("Result")
RecordCall = Callable[[Packed, Packed, Mapping[str, np.ndarray], int], LoopResult]  # `Loop.run`
SegmentCall = Callable[[Packed, Packed, np.ndarray | None], tuple[Packed, Array]]
_Constants = tuple[Wiring, Rule, jax.Array]  # what a `Network` is made from


class Program:
    """Each form is compiled when it is first asked for. They take the packed constants and state that `start` gives."""

    constants: Skeleton
    state: Skeleton

    def __init__(self, wiring: Skeleton, setup: Skeleton, careful: bool) -> None:
        self._mode = Mode(careful=careful)
        self._compiled: dict[Hashable, Any] = {}

        def start(values: Packed, settings: Packed) -> tuple[Packed, Packed]:
            constants = wiring.unpack(values), *setup.unpack(settings)
            network: Network[Rule] = Network(constants, self._mode)
            state = network.start()  # adds what units and the rule prepare to `constants`
            self.constants, self.state = Skeleton(constants), Skeleton(state)
            self.widths = {name: unit.width for name, unit in network.units.items() if unit.width}
            self.order = tuple(network.units)  # in which the rule's memory holds them
            self.lookahead = network.rule.lookahead
            return self.constants.pack(constants), self.state.pack(state)

        self.start = compile_function(start, wiring.packed_slots, setup.packed_slots)

    def loop(self, selection: Selection, restarts: bool, **assumed: bool) -> RecordCall:
        """Whole samples, one after another. `assumed` are fields of `Mode`; `settled` waits until the rule has."""
        mode = self._mode._replace(**assumed)

        def body(mode: Mode, constants: _Constants, state: RunState, index: jax.Array, rows: Fields) -> tuple[Any, ...]:
            network = Network(constants, mode)
            state = network.perform(begin_sample(network, state, index, rows), network.schedule)
            return state, recorded(network, state, selection), network.faults(state)

        if (key := (selection, restarts, mode)) not in self._compiled:
            widths = self.widths | {CLOCK: 1 if mode.steady else 3}
            sequel = Sequel(_has_settled, functools.partial(body, mode)) if mode.settled else None
            step = functools.partial(body, mode._replace(settled=False))
            loop = Loop(step, self.constants, self.state, widths, self.lookahead, restarts=restarts, sequel=sequel)
            self._compiled[key] = loop.run
        return self._compiled[key]

    def segment(self, first: int, last: int, *, observing: bool = False, settling: bool = False) -> SegmentCall:
        """Steps `first` to `last` of the schedule: (constants, state, rows) -> (state, fault codes).

        `rows` holds each unit's data, then the clock and the sample's number.
        """

        def perform(network: Network, state: RunState, rows: jax.Array) -> tuple[Packed, jax.Array]:
            state = self._observe_rows(network, state, rows) if observing else state
            network = network.assuming(settling=settling)
            state = network.perform(state, network.schedule[first:last])
            faults = network.faults(state) if last == len(network.schedule) else [0]
            return self.state.pack(state), jnp.concatenate([jnp.ravel(jnp.asarray(codes)) for codes in faults])

        return self.function(("segment", first, last, observing, settling), perform, self._rows if observing else None)

    def whole_sample(self) -> tuple[SampleCall, Mapping[str, Fields]]:
        """(constants, state, flat rows) -> (state, outcome), and where in `outcome` each recorded field lies.

        Each array that a call returns costs more than a small circuit's arithmetic, so one vector holds the highest
        fault code, then the "beliefs" record, then every fault code.
        """

        def perform(network: Network, state: RunState, rows: jax.Array) -> tuple[Packed, jax.Array]:
            state = network.perform(self._observe_rows(network, state, rows), network.schedule)
            record = jax.tree.map(jnp.asarray, recorded(network, state, Selection("beliefs")))
            faults, layout = jnp.concatenate([codes.ravel() for codes in network.faults(state)]), Skeleton(record)
            ends = 1 + np.cumsum([slot.size for slot in layout.slots])
            self._places = layout.fill([np.arange(e - s.size, e).reshape(s.shape) for s, e in zip(layout.slots, ends)])
            parts = [faults.max(), *layout.arrays(record), faults]
            return self.state.pack(state), jnp.concatenate([part.ravel().astype(float) for part in parts])

        make_call: Callable = self.function("whole sample", perform, self._rows, compiler=compile_step)
        return make_call(), self._places

    @property
    def _rows(self) -> np.ndarray:
        return np.zeros((1 + self.lookahead, sum(self.widths.values()) + 4))

    def _observe_rows(self, network: Network, state: RunState, rows: jax.Array) -> RunState:
        streams = dict(zip([*self.widths, CLOCK], jnp.split(rows, np.cumsum(list(self.widths.values())), 1)))
        return begin_sample(network, state, streams[CLOCK][0, 3].astype(int), streams)

    def record(self, selection: Selection) -> Callable[[Packed, Packed], Mapping[str, Fields]]:
        return self.function(selection, lambda network, state: recorded(network, state, selection))

    def messages(self) -> Callable[[Packed, Packed], Sequence[Array]]:
        return self.function("messages", lambda net, state: [net.delivered(state, i) for i in range(len(net.edges))])

    def unpack(self, state: Packed) -> RunState:
        """In NumPy, by the circuit's own units and edges."""
        return self.state.unpack([np.array(part) for part in state])

    def pack(self, state: RunState) -> Packed:
        return self.state.pack(state, np)

    def function(
        self, key: Hashable, function: Callable[..., Result], *examples: object, compiler: Any = compile_function
    ) -> Callable[..., Result]:
        """Compile `function(network, state, ...)` into a function of the packed constants and state."""

        def packed(constants: Packed, state: Packed, *arguments: object) -> Result:
            return function(Network(self.constants.unpack(constants), self._mode), self.state.unpack(state), *arguments)

        if key not in self._compiled:
            self._compiled[key] = compiler(packed, self.constants.packed_slots, self.state.packed_slots, *examples)
        return self._compiled[key]


def _has_settled(constants: _Constants, state: RunState) -> jax.Array | bool:
    return constants[1].has_settled(state)


def begin_sample(network: Network, state: RunState, index: jax.Array, rows: Mapping[str, jax.Array]) -> RunState:
    """Hand each unit its data. The clock's row is the time, then the interval and whether it is regular."""
    clock = rows[CLOCK]
    if network.mode.steady:
        tick = Tick(index, clock[0, 0], network.dt, jnp.array(True))
    else:
        tick = Tick(index, clock[0, 0], clock[0, 1], clock[0, 2] > 0)
    later_times = network.dt * np.arange(1, len(clock)) if network.mode.steady else jnp.cumsum(clock[1:, 1])
    samples = {name: Sample(data[0], data[1:], later_times) for name, data in rows.items() if name != CLOCK}
    if network.rule.lookahead:
        intervals = jnp.append(tick.interval, jnp.diff(later_times, prepend=0.0))
        ticks = Tick(index + np.arange(len(clock)), clock[:, 0], intervals, jnp.zeros(len(clock), bool))
        state = network.rule.look_ahead(network, state, ticks, rows)
    return network.observe(state, tick, samples)
