"""The evidence of a record as a function of the parameters, by the prediction-error decomposition.

-ln p(record) = ½ Σ (r² + s), with r the filter's innovations in standard deviations and s their ln 2πσ².
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Skeleton
from msgpass.core.threads import WORTH_THREADS
from msgpass.data.records import Records
from msgpass.engine.network import RunState
from msgpass.engine.wiring import Packed
from msgpass.numerics.arrays import joined
from msgpass.solvers.gaussian.filtering import Filter
from msgpass.solvers.gaussian.mixture import Mixture
from msgpass.solvers.gaussian.model import ByUnit
from msgpass.solvers.gaussian.offline import KEPT, Constants, Machine, Offline, Signals
from msgpass.solvers.gaussian.thinning import Thinning
from msgpass.xla import compile_function, own_settings

_LEAST_ROWS, _GROWTH = 2048, 16  # records are padded to a few lengths, so that few are compiled
_SAMPLE_SECONDS = 5e-7  # roughly, for the smallest model


def _reading(machine: Machine, constants: Constants, vague: ByUnit, streams: Mapping, steady: bool) -> tuple:
    """The observer, the first signals, and a function from signals and a sample's number to the run state there."""
    observer, state = machine.open(constants, steady)
    observer.usual = observer.usual_transition(vague)

    def state_at(signals: Signals, index: jax.Array) -> RunState:
        rows = {name: jax.lax.dynamic_slice_in_dim(stream, index, 1) for name, stream in streams.items()}
        return machine.observe(observer.model.network, state, signals, index, rows)

    return observer, machine.signals(state), state_at


def _with_slopes(machine: Machine, errors: Callable[..., object], *examples: object) -> Callable[..., Any]:
    """Compile `errors(constants, ...)` to take a direction in the parameters as its second argument.

    The rows r and s of each result are then followed by their changes along that direction.
    """

    def along(constants: Constants, direction: jax.Array, *rest: object) -> object:
        both = jax.jvp(lambda at: errors(constants._replace(vector=at), *rest), (constants.vector,), (direction,))
        return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-2), *both)

    return compile_function(along, machine.example, machine.example.vector, *examples)


class RecordErrors:
    """r and s of the first `count` samples of one record, for a filter that starts from `memory`."""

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
        found = np.asarray(self._compiled(self._offline.constants(vector), direction, *self._fixed))
        return found[: self._count].transpose(1, 0, 2).reshape(4, -1)


@functools.lru_cache(KEPT)
def _compile(machine: Machine, first: Skeleton, steady: bool, rows: int) -> Callable[..., jax.Array]:
    def errors(constants: Constants, packed: Packed, streams: ByUnit, count: jax.Array) -> jax.Array:
        memory = first.unpack(packed)
        observer, signals, state_at = _reading(machine, constants, memory.vague, streams, steady)

        def step(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            index, _, signals, (belief, thinning), found = loop
            state = state_at(signals, index)
            after, surprise = observer.advance(memory._replace(belief=belief, thinning=thinning), state)
            row = jnp.stack(surprise.whitened())
            found = jax.lax.dynamic_update_index_in_dim(found, row, index, 0)
            return index + 1, jnp.isfinite(row.sum()), machine.signals(state), (after.belief, after.thinning), found

        start = (0, True, signals, (memory.belief, memory.thinning), jnp.zeros((rows, 2, len(machine.model.is_data))))
        return jax.lax.while_loop(lambda loop: (loop[0] < count) & loop[1], step, start)[-1]

    streams = {name: np.zeros((rows, width)) for name, width in machine.widths(steady).items()}
    return _with_slopes(machine, errors, first.packed_slots, streams, np.array(0))


@functools.lru_cache(KEPT)
def prior_errors(machine: Machine) -> Callable[[Constants, np.ndarray], ByUnit]:
    """(constants, direction) -> for each prior's error unit, r, s, and their changes along the direction."""

    def errors(constants: Constants) -> ByUnit:
        observer, state = machine.open(constants)
        model, given = observer.model, observer.model.given(state, {})
        return {
            name: jnp.stack(model.precision(name, {}, given).standardised(model.error(name, {}, given)))
            for name in model.layout.priors
        }

    return _with_slopes(machine, errors)


@functools.lru_cache(KEPT)
def first_thinning(machine: Machine) -> Callable[[Constants], Thinning]:
    """The thinning that suits the motion about the starting guess."""

    def thinning(constants: Constants) -> Thinning:
        observer, state = machine.open(constants)
        model, none = observer.model, Thinning.none(observer.model)
        assert none is not None
        vague = model.by_state(jnp.zeros(model.state_size))
        return none.suited_to(model, model.guess(), model.given(state, vague))

    return compile_function(thinning, machine.example)


def pure_log_evidence(offline: Offline, records: Records, first: Mixture) -> Callable[..., jax.Array]:
    """A function of the parameters by name that `jit`, `grad` and `vmap` can pass through."""
    machine, streams = offline.machine, {name: np.array(part) for name, part in records.for_loop().items()}

    @own_settings()
    def forward(vector: jax.Array) -> jax.Array:
        mixture = jax.tree.map(jnp.asarray, first)
        vague = mixture.member(0).vague
        observer, signals, state_at = _reading(machine, offline.constants(vector), vague, streams, records.steady)

        def step(index: jax.Array, loop: tuple[Signals, Mixture, jax.Array]) -> tuple[Signals, Mixture, jax.Array]:
            state = state_at(loop[0], index)
            # The covariance may settle before its derivative does, so no step is skipped.
            mixture = loop[1].advance_all(observer, state)
            return machine.signals(state), mixture, loop[2] - mixture.summary.free_energy

        total = jax.lax.fori_loop(0, records.count, step, (signals, mixture, 0.0))[-1] if records.count else 0.0
        return jnp.where(jnp.isnan(total), -jnp.inf, total)

    # Reverse mode cannot pass through loops under error control, so the gradient is found forwards.
    evidence = jax.custom_jvp(forward)

    @evidence.defjvp
    @own_settings()
    def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        values, gradient = jax.lax.map(lambda along: jax.jvp(forward, primals, (along,)), jnp.eye(len(primals[0])))
        return values[0], gradient @ tangents[0]

    compiled, parameters = jax.jit(evidence), offline.model.layout.parameters
    return lambda values: compiled(joined(values.get(name, unit.initial) for name, unit in parameters.items()))
