"""A circuit made ready for calls on whole records. Compiled code is shared by all circuits of one structure."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.context import Mode
from msgpass.core.errors import DivergenceError, InputError
from msgpass.core.structure import Skeleton
from msgpass.data.records import CLOCK, Records
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import Loop
from msgpass.engine.network import Network, RunState
from msgpass.engine.program import Program, begin_sample
from msgpass.engine.rule import Idle
from msgpass.engine.runner import launch
from msgpass.solvers.gaussian.claims import advice, gaussian_claims
from msgpass.solvers.gaussian.filtering import Observer, Usual
from msgpass.solvers.gaussian.mixture import Mixture
from msgpass.solvers.gaussian.model import Model
from msgpass.units.continuous.world import World
from msgpass.xla import compile_function

KEPT = 32  # compiled structures of each kind
_DIVERGED, _DECIDED = 1, 2


class Constants(NamedTuple):
    """The packed numbers of a program, and the parameters end to end."""

    network: list[Any]
    state: list[Any]
    vector: Any


class Prepared(NamedTuple):
    """What is computed once for each value of the parameters."""

    constants: Constants
    usual: Usual | None


class Machine:
    """The compiled parts that all calls share."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.model = Model(Network(program.constants.fill(blank(program.constants.slots)), Mode()))  # for its structure
        size = sum(unit.initial.size for unit in self.model.layout.parameters.values())
        self.example = Constants(
            blank(program.constants.packed_slots), blank(program.state.packed_slots), np.zeros(size)
        )
        self.constants = Skeleton(self.example)

    def open(self, constants: Constants, usual: Usual | None = None, steady: bool = False) -> tuple[Observer, RunState]:
        """The observer, and the first run state with the parameters on their edges."""
        network = Network(self.program.constants.unpack(constants.network), Mode(steady=steady))
        state, offset = self.program.state.unpack(constants.state), 0
        for name, unit in self.model.layout.parameters.items():
            state.units[name]["mean"] = constants.vector[None, offset : offset + unit.initial.size]
            offset += unit.initial.size
        state = network.send(state, self.model.layout.parameters)
        return Observer(network, state, usual), state

    def signals(self, state: RunState) -> dict[str, Any]:
        """The part of the run state that changes while a record is read."""
        return {name: state.units[name] for name in self.program.widths}

    def observe(self, observer: Observer, state: RunState, signals: Any, index: Any, rows: Any) -> RunState:
        return begin_sample(observer.model.network, state._replace(units=state.units | signals), index, rows)

    def widths(self, steady: bool) -> dict[str, int]:
        return self.program.widths | {CLOCK: 1 if steady else 3}

    @functools.cached_property
    def prepare(self) -> Callable[..., tuple[list[Any], list[Any]]]:
        """From packed `Constants` to packed `Prepared`, and the packed first signals and mixture."""

        def prepare(packed: list[Any]) -> tuple[list[Any], list[Any]]:
            constants = self.constants.unpack(packed)
            observer, state = self.open(constants)
            mixture = Mixture.first(observer, state)
            prepared = Prepared(constants, observer.usual_transition(mixture.member(0).vague))
            first = (self.signals(state), mixture)
            self.prepared, self.mixed = Skeleton(prepared), Skeleton(first)
            return self.prepared.pack(prepared), self.mixed.pack(first)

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

    def vector(self, values: Mapping[str, Any]) -> np.ndarray:
        """Every parameter end to end: those given, and the others at their starts."""
        parts = (np.ravel(values.get(name, unit.initial)) for name, unit in self.model.layout.parameters.items())
        return np.concatenate([np.zeros(0), *parts])

    def unpacked(self, vector: Any) -> Constants:
        return Constants(self._started.constants, self._started.state, vector)

    def constants(self, values: Mapping[str, Any]) -> list[Any]:
        return self.machine.constants.pack(jax.tree.map(np.asarray, self.unpacked(self.vector(values))), np)

    def prepare(self, values: Mapping[str, Any]) -> tuple[list[Any], Any, Mixture]:
        """Packed `Prepared`, the first signals and the first mixture."""
        prepared, first = self.machine.prepare(self.constants(values))
        signals, mixture = on_host(self.machine.mixed, first)
        return prepared, signals, mixture

    def filter(
        self, prepared: Any, signals: Any, mixture: Mixture, records: Records, until_decided: int | None = None
    ) -> tuple[Any, Mixture, float]:
        """The signals, the mixture and the free energy after a record, or as soon as one member is left.

        It stops early only if `until_decided` is given, which is then the most samples to read.
        """
        streams = records.for_loop() | {"/stop": np.full((1, 1), float(until_decided is not None))}
        carry = self.machine.mixed.pack((signals, mixture), np)
        loop = _filter(self.machine, records.steady)
        outcome = loop.run(prepared, carry, streams, until_decided or records.count).finished()
        if outcome.faults is not None and _DIVERGED in outcome.faults:
            raise diverged(outcome.done, records)
        signals, mixture = on_host(self.machine.mixed, outcome.carry)
        return signals, mixture, float(outcome.record.sum())

    def leader(self, prepared: Any, signals: Any, mixture: Mixture, records: Records, count: int) -> int:
        """The hypothesis about the starting guess that the first `count` samples favour."""
        if len(mixture.weights) == 1:
            return 0
        return int(self.filter(prepared, signals, mixture, records, count)[1].weights.argmax())


_machine = functools.lru_cache(KEPT)(Machine)


@functools.lru_cache(KEPT)
def _filter(machine: Machine, steady: bool) -> Loop:
    def body(prepared: Prepared, carry: tuple[Any, Mixture], index: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        stop = rows.pop("/stop")[0, 0] > 0
        observer, state = machine.open(*prepared, steady)
        state = machine.observe(observer, state, carry[0], index, rows)
        mixture = carry[1].advance(observer, state)
        summary = mixture.summary
        sound = jnp.isfinite(summary.free_energy + sum(leaf.sum() for leaf in summary[:2]))
        code = jnp.where(sound, jnp.where(stop & ((mixture.weights > 0).sum() == 1), _DECIDED, 0), _DIVERGED)
        return (machine.signals(state), mixture), summary.free_energy, [code]

    return Loop(body, machine.prepared, machine.mixed, machine.widths(steady) | {"/stop": 1})


def blank(slots: Any) -> Any:
    return jax.tree.map(lambda slot: np.zeros(slot.shape, slot.dtype), slots)


def on_host(skeleton: Skeleton, packed: list[Any]) -> Any:
    return skeleton.unpack([np.asarray(part) for part in packed])


def diverged(sample: int, records: Records) -> DivergenceError:
    error = DivergenceError(
        f"The ideal observer diverged at sample {sample} (time {records.times[sample]:g}): its beliefs are no longer "
        "finite. Look for an unstable f, or for beliefs that left the domain of a prediction. A start given as a "
        "Normal, or more noise on the motion, may keep it on the track."
    )
    error.sample = sample
    return error
