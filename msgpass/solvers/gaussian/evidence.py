"""The evidence of a record as a function of the parameters, with the states integrated out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.structure import Skeleton
from msgpass.core.threads import WORTH_THREADS
from msgpass.data.records import Records
from msgpass.numerics.arrays import joined
from msgpass.solvers.gaussian.filtering import Filter, Observer
from msgpass.solvers.gaussian.mixture import Mixture
from msgpass.solvers.gaussian.offline import KEPT, Constants, Machine, Offline, blank
from msgpass.solvers.gaussian.thinning import Thinning
from msgpass.xla import compile_function, own_settings

_LEAST_ROWS, _GROWTH = 2048, 16  # records are padded to a few lengths, so that few are compiled
_SAMPLE_SECONDS = 5e-7  # roughly, for the smallest model


def through_record(
    machine: Machine, constants: Constants, vague: Any, streams: Any, steady: bool
) -> tuple[Any, Callable[..., tuple[Observer, Any]]]:
    """The first signals, and a function from signals and a sample's number to the observer and the run state there."""
    observer, state = machine.open(constants, steady=steady)
    observer.usual = observer.usual_transition(vague)

    def at(signals: Any, index: Any) -> tuple[Observer, Any]:
        rows = {name: jax.lax.dynamic_slice_in_dim(stream, index, 1) for name, stream in streams.items()}
        return observer, machine.observe(observer, state, signals, index, rows)

    return machine.signals(state), at


class RecordErrors:
    """One record's independent prediction errors and their spreads, under one hypothesis about the start."""

    def __init__(self, offline: Offline, records: Records, memory: Filter, count: int) -> None:
        rows = _LEAST_ROWS
        while rows < records.count:
            rows *= _GROWTH if rows < 30_000 else 2
        self._offline, self._count, skeleton = offline, count, Skeleton(memory)
        self._compiled = _compile(offline.machine, skeleton, records.steady, rows)
        streams = {name: np.pad(part, ((0, rows - len(part)), (0, 0))) for name, part in records.for_loop().items()}
        self._fixed = jax.device_put((skeleton.pack(memory, np), streams, np.array(count)))
        self.is_slow = count * _SAMPLE_SECONDS * (1 + offline.model.size**2 / 4) > WORTH_THREADS

    def __call__(self, vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """r, s, and their changes along `direction`."""
        found = np.asarray(self._compiled(self._offline.unpacked(vector), direction, *self._fixed))
        return found[: self._count].transpose(1, 0, 2).reshape(4, -1)


@functools.lru_cache(KEPT)
def _compile(machine: Machine, first: Skeleton, steady: bool, rows: int) -> Callable[..., Any]:
    def errors(vector: Any, constants: Constants, packed: Any, streams: Any, count: Any) -> Any:
        memory = first.unpack(packed)
        signals, at = through_record(machine, constants._replace(vector=vector), memory.vague, streams, steady)

        def step(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            index, _, signals, (belief, thinning), found = loop
            observer, state = at(signals, index)
            after, surprise = observer.advance(memory._replace(belief=belief, thinning=thinning), state)
            row = jnp.stack(surprise.whitened())
            found = jax.lax.dynamic_update_index_in_dim(found, row, index, 0)
            return index + 1, jnp.isfinite(row.sum()), machine.signals(state), (after.belief, after.thinning), found

        start = (0, True, signals, (memory.belief, memory.thinning), jnp.zeros((rows, 2, len(machine.model.is_data))))
        return jax.lax.while_loop(lambda loop: (loop[0] < count) & loop[1], step, start)[-1]

    def along(constants: Constants, direction: Any, *fixed: Any) -> Any:
        both = jax.jvp(lambda vector: errors(vector, constants, *fixed), (constants.vector,), (direction,))
        return jnp.concatenate(both, axis=1)

    streams = {name: np.zeros((rows, width)) for name, width in machine.widths(steady).items()}
    return compile_function(
        along, machine.example, machine.example.vector, blank(first.packed_slots), streams, np.array(0)
    )


@functools.lru_cache(KEPT)
def prior_errors(machine: Machine) -> Callable[..., Any]:
    """(constants, direction) -> for each prior's error unit, r, s, and their changes along the direction."""

    def errors(constants: Constants) -> dict[str, Any]:
        observer, state = machine.open(constants)
        model, given = observer.model, observer.model.given(state, {})
        return {
            name: jnp.stack(model.precision(name, {}, given).standardised(model.error(name, {}, given)))
            for name in model.layout.priors
        }

    def along(constants: Constants, direction: Any) -> dict[str, Any]:
        both = jax.jvp(lambda vector: errors(constants._replace(vector=vector)), (constants.vector,), (direction,))
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *both)

    return compile_function(along, machine.example, machine.example.vector)


@functools.lru_cache(KEPT)
def first_thinning(machine: Machine) -> Callable[..., Thinning]:
    """constants -> the thinning that suits the motion about the starting guess."""

    def thinning(constants: Constants) -> Thinning:
        observer, state = machine.open(constants)
        model, none = observer.model, Thinning.none(observer.model)
        assert none is not None
        vague = model.by_state(jnp.zeros(model.state_size))
        return none.suited_to(model, model.guess(), model.given(state, vague))

    return compile_function(thinning, machine.example)


def pure_log_evidence(offline: Offline, records: Records, first: Mixture) -> Callable[[Mapping[str, Any]], Any]:
    """A function of the parameters by name that `jit`, `grad` and `vmap` can pass through."""
    machine, streams = offline.machine, {name: np.array(part) for name, part in records.for_loop().items()}

    @own_settings()
    def forward(vector: Any) -> Any:
        mixture = jax.tree.map(jnp.asarray, first)
        vague = mixture.member(0).vague
        signals, at = through_record(machine, offline.unpacked(vector), vague, streams, records.steady)

        def step(index: Any, loop: tuple[Any, Mixture, Any]) -> tuple[Any, Mixture, Any]:
            observer, state = at(loop[0], index)
            # The covariance may settle before its derivative does, so no step is skipped.
            mixture = loop[1].advance_all(observer, state)
            return machine.signals(state), mixture, loop[2] - mixture.summary.free_energy

        total = jax.lax.fori_loop(0, records.count, step, (signals, mixture, 0.0))[-1] if records.count else 0.0
        return jnp.where(jnp.isnan(total), -jnp.inf, total)

    # Reverse mode cannot pass through loops under error control, so the gradient is found forwards.
    evidence = jax.custom_jvp(forward)

    @evidence.defjvp
    @own_settings()
    def _(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        values, gradient = jax.lax.map(lambda along: jax.jvp(forward, primals, (along,)), jnp.eye(len(primals[0])))
        return values[0], gradient @ tangents[0]

    compiled, parameters = jax.jit(evidence), offline.model.layout.parameters
    return lambda values: compiled(joined(values.get(name, unit.initial) for name, unit in parameters.items()))
