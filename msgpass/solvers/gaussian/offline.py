"""A circuit made ready for calls on whole records. Compiled code is shared by all circuits of one structure."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Array, Fields
from msgpass.core.context import Mode
from msgpass.core.errors import DivergenceError, InputError
from msgpass.core.structure import Skeleton, end_to_end
from msgpass.data.records import CLOCK, Records
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import Loop
from msgpass.engine.network import Network, RunState
from msgpass.engine.program import Program, begin_sample
from msgpass.engine.rule import Idle
from msgpass.engine.runner import launch
from msgpass.engine.wiring import Packed
from msgpass.solvers.gaussian.claims import advice, gaussian_claims
from msgpass.solvers.gaussian.filtering import Observer, Usual
from msgpass.solvers.gaussian.mixture import Mixture
from msgpass.solvers.gaussian.model import ByUnit, Model
from msgpass.units.continuous.world import World
from msgpass.xla import compile_function

Signals = dict[str, Fields]  # the run state of the units that take data: all of it that changes along a record
Parameters = Mapping[str, Array]  # by name. Those that are left out keep their starts

KEPT = 32  # compiled structures of each kind
_DIVERGED, _DECIDED = 1, 2  # codes that stop the filter's loop
_STOP = "/stop"  # the stream that says whether to stop once one hypothesis is left


class Constants(NamedTuple):
    """All that stays the same along a record."""

    network: Packed
    state: Packed  # the first run state
    vector: Array  # every parameter, end to end
    usual: Usual | None = None  # filled in by `Machine.prepare`


class Filtering(NamedTuple):
    """The filter before a record, or part of the way through."""

    constants: Packed  # as `Machine.prepared` packs them
    signals: Signals
    mixture: Mixture


class Machine:
    """What all calls on circuits of one structure share: the layout of their numbers, and compiled code."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.model = Model(Network(program.constants.fill(blank(program.constants.slots)), Mode()))  # for its structure
        sizes = {name: unit.initial.size for name, unit in self.model.layout.parameters.items()}
        self.places, vector = end_to_end(sizes), np.zeros(sum(sizes.values()))
        self.example = Constants(blank(program.constants.packed_slots), blank(program.state.packed_slots), vector)
        self.constants = Skeleton(self.example)

    def open(self, constants: Constants, steady: bool = False) -> tuple[Observer, RunState]:
        """The observer, and the first run state with the parameters on their edges."""
        network = Network(self.program.constants.unpack(constants.network), Mode(steady=steady))
        state = self.program.state.unpack(constants.state)
        for name, place in self.places.items():
            state.units[name]["mean"] = constants.vector[None, place]
        state = network.send(state, self.places)
        return Observer(network, state, constants.usual), state

    def signals(self, state: RunState) -> Signals:
        return {name: state.units[name] for name in self.program.widths}

    def observe(self, network: Network, state: RunState, signals: Signals, index: jax.Array, rows: ByUnit) -> RunState:
        """The run state at the sample of this number, whose data are `rows`."""
        return begin_sample(network, state._replace(units=state.units | signals), index, rows)

    def widths(self, steady: bool) -> dict[str, int]:
        return self.program.widths | {CLOCK: 1 if steady else 3}

    @functools.cached_property
    def prepare(self) -> Callable[[Packed], tuple[Packed, Packed]]:
        """From `Constants` to the same with the usual transition, and to the first signals and mixture.

        Compiling it finds their skeletons, `prepared` and `carry`.
        """

        def prepare(packed: Packed) -> tuple[Packed, Packed]:
            constants = self.constants.unpack(packed)
            observer, state = self.open(constants)
            mixture = Mixture.first(observer, state)
            prepared = constants._replace(usual=observer.usual_transition(mixture.member(0).vague))
            first = (self.signals(state), mixture)
            self.prepared, self.carry = Skeleton(prepared), Skeleton(first)
            return self.prepared.pack(prepared), self.carry.pack(first)

        return compile_function(prepare, self.constants.packed_slots)


class Offline:
    """One circuit's numbers, for samples that are usually `dt` apart. `who` names the call in errors."""

    def __init__(self, circuit: Circuit, dt: float, who: str) -> None:
        self.blueprint = Blueprint.of(circuit)
        wiring = self.blueprint.wiring
        if "observer" not in circuit.cache:
            gaussian_claims(wiring, "exact").require_all(who, advice(wiring))
            circuit.cache["observer"] = Model(Network((wiring, Idle(), None), Mode()))
        self.model: Model = circuit.cache["observer"]  # with the circuit's values, but not ready to run
        if any(isinstance(unit, World) for unit in self.blueprint.units.values()):
            raise InputError(f"{who} takes the agent's circuit alone, without a world. Give the sensations as data.")
        if acting := [name for name in self.model.layout.known if not circuit[name].width]:
            raise InputError(f"{who} needs the record of {acting[0]!r}, which the model reads. Clamp it, and give one.")
        self._started = launch(self.blueprint, Idle(), dt, careful=True)
        self.machine = _machine(self._started.program)

    def vector(self, values: Parameters) -> np.ndarray:
        parts = (np.ravel(values.get(name, unit.initial)) for name, unit in self.model.layout.parameters.items())
        return np.concatenate([np.zeros(0), *parts])

    def constants(self, vector: Array) -> Constants:
        return Constants(self._started.constants, self._started.state, vector)

    def packed(self, values: Parameters) -> Packed:
        return self.machine.constants.pack(jax.tree.map(np.asarray, self.constants(self.vector(values))), np)

    def prepare(self, values: Parameters) -> Filtering:
        prepared, first = self.machine.prepare(self.packed(values))
        return Filtering(prepared, *on_host(self.machine.carry, first))

    def filter(self, start: Filtering, records: Records, until_decided: int | None = None) -> tuple[Filtering, float]:
        """The filter after a record, and its free energy.

        With `until_decided`, it reads at most that many samples, and stops as soon as one hypothesis is left.
        """
        streams = records.for_loop() | {_STOP: np.full((1, 1), float(until_decided is not None))}
        loop, carry = _filter(self.machine, records.steady), self.machine.carry.pack((start.signals, start.mixture), np)
        outcome = loop.run(start.constants, carry, streams, until_decided or records.count).finished()
        if outcome.faults is not None and _DIVERGED in outcome.faults:
            raise diverged(outcome.done, records)
        return Filtering(start.constants, *on_host(self.machine.carry, outcome.carry)), float(outcome.record.sum())

    def leader(self, start: Filtering, records: Records, count: int) -> int:
        """The hypothesis about the starting guess that the first `count` samples favour."""
        is_alone = len(start.mixture.weights) == 1
        return 0 if is_alone else int(self.filter(start, records, count)[0].mixture.weights.argmax())


_machine = functools.lru_cache(KEPT)(Machine)


@functools.lru_cache(KEPT)
def _filter(machine: Machine, steady: bool) -> Loop:
    def body(constants: Constants, carry: tuple[Signals, Mixture], index: jax.Array, rows: ByUnit) -> tuple:
        stop = rows.pop(_STOP)[0, 0] > 0
        observer, state = machine.open(constants, steady)
        state = machine.observe(observer.model.network, state, carry[0], index, rows)
        mixture = carry[1].advance(observer, state)
        summary = mixture.summary
        sound = jnp.isfinite(summary.free_energy + summary.means.sum() + summary.variances.sum())
        code = jnp.where(sound, jnp.where(stop & ((mixture.weights > 0).sum() == 1), _DECIDED, 0), _DIVERGED)
        return (machine.signals(state), mixture), summary.free_energy, [code]

    return Loop(body, machine.prepared, machine.carry, machine.widths(steady) | {_STOP: 1})


def blank(slots: Sequence[jax.ShapeDtypeStruct]) -> Packed:
    return [np.zeros(slot.shape, slot.dtype) for slot in slots]


def on_host(skeleton: Skeleton, packed: Packed) -> Any:
    """The tree that a compiled call has packed, in NumPy arrays."""
    return skeleton.unpack([np.asarray(part) for part in packed])


def diverged(sample: int, records: Records) -> DivergenceError:
    error = DivergenceError(
        f"The ideal observer diverged at sample {sample} (time {records.times[sample]:g}): its beliefs are no longer "
        "finite. Look for an unstable f, or for beliefs that left the domain of a prediction. A start given as a "
        "Normal, or more noise on the motion, may keep it on the track."
    )
    error.sample = sample
    return error
