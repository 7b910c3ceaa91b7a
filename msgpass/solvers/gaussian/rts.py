"""The Rauch-Tung-Striebel smoother, for a model that is linearised about a given path, or about the filter's own.

The backward pass works on each belief's independent sources, not on z, so it inverts no predicted covariance.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Skeleton
from msgpass.data.records import Records
from msgpass.engine.loop import Loop, LoopResult
from msgpass.engine.wiring import Packed
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import Gaussian, unless
from msgpass.results.trace import Recorded
from msgpass.solvers.gaussian.filtering import Filter, Steady
from msgpass.solvers.gaussian.model import ByUnit, Model
from msgpass.solvers.gaussian.offline import KEPT, Constants, Filtering, Machine, Signals, diverged, on_host
from msgpass.solvers.gaussian.update import update

_BLOCK_NUMBERS = 2**24  # a longer record is filtered twice, a block at a time, so that its matrices need not be kept
_EXTRA = "/path"  # the stream of the sample's number, whether a path is given, and the path before and at the sample


class Filtered(NamedTuple):
    """What the backward pass needs of one sample. The filter's belief there is mean + loadings · e.

    The sources of the sample before are offset + gain · e, plus noise of covariance `rest`.
    """

    mean: Array  # (size,)
    loadings: Array  # (size, size)
    offset: Array  # (size,)
    gain: Array  # (size, size)
    rest: Array  # (size, size)
    repeats: Array  # 1 if its matrices are those of the sample before
    known: Array  # (known_size,), and with the next two as in `Given`
    slope: Array
    seen: Array


class _Forward(NamedTuple):
    signals: Signals
    memory: Filter
    steady: Steady
    back: tuple[Array, ...]  # the offset, gain and rest of `Filtered`


class _Covariance(NamedTuple):
    of_sources: Array  # (size, size)
    variances: Array  # (state_size,): of all state units
    settled: Array  # whether both have stopped changing


class _Backward(NamedTuple):
    sources: Array  # (size,): their mean, given the whole record
    covariance: _Covariance
    vague: ByUnit


class Smoothed(NamedTuple):
    path: np.ndarray  # z at each sample, if the model is not linear
    means: np.ndarray  # of all state units, end to end
    variances: np.ndarray
    errors: Recorded  # the error units' reports
    free_energy: np.ndarray
    misfit: float  # the mean squared error of the predictions of the data, in their standard deviations


def sweep(machine: Machine, start: Filtering, memory: Filter, records: Records, path: np.ndarray | None) -> Smoothed:
    """One pass forward from `memory`, and one back."""
    size, count, example = machine.model.size, records.count, _blank_sample(machine.model)
    first = _Forward(start.signals, memory, Steady.blank(machine.model, 2 * size), example[2:5])
    skeleton = Skeleton(first)
    forward = _forward(machine, skeleton, records.steady)
    extra = np.zeros((count, 2 + (0 if machine.model.is_linear else 2 * size)))
    extra[:, 0] = np.arange(count)
    if path is not None:
        extra[:, 1], extra[:, 2:] = 1, np.hstack([np.concatenate([path[:1], path[:-1]]), path])
    streams = records.for_loop() | {_EXTRA: extra}
    length = max(1, _BLOCK_NUMBERS // (3 * size**2 + 1))
    begins = range(0, max(count, 1), length)

    def filter_block(begin: int, carry: Packed) -> LoopResult:
        rows = {name: stream[begin : begin + length] for name, stream in streams.items()}
        outcome = forward.run(start.constants, carry, rows, len(rows[_EXTRA])).finished()
        if outcome.faults is not None:
            raise diverged(begin + outcome.done, records)
        return outcome

    carries, scores = list[Packed]([skeleton.pack(first, np)]), []
    for begin in begins:
        outcome = filter_block(begin, carries[-1])
        carries.append(outcome.carry)
        scores.append(np.array(outcome.record[1]))
    memory = on_host(skeleton, carries.pop()).memory
    covariance = _Covariance(np.diag(memory.belief.variances), np.zeros(machine.model.state_size), np.array(False))
    last = _Backward(np.zeros(size), covariance, memory.vague)
    backward, carry, blocks = _backward(machine, Skeleton(last)), Skeleton(last).pack(last, np), []
    for begin, begun in zip(reversed(begins), reversed(carries)):
        filtered = (outcome if begin == begins[-1] else filter_block(begin, begun)).record[0][::-1]
        returned = backward.run(start.constants, carry, {"filtered": filtered}, len(filtered)).finished()
        carry = list(returned.carry)
        blocks.append(returned.record)
    path, means, variances, errors = jax.tree.map(lambda *parts: np.concatenate(parts)[::-1], *blocks)
    energy, squares, counted = np.concatenate(scores).T
    return Smoothed(path, means, variances, errors, energy, squares.sum() / max(counted.sum(), 1))


def _blank_sample(model: Model) -> Filtered:
    vector, matrix, signal = np.zeros(model.size), np.zeros((model.size, model.size)), np.zeros(model.known_size)
    return Filtered(vector, matrix, vector, matrix, matrix, np.zeros(()), signal, signal, signal)


@functools.lru_cache(KEPT)
def _forward(machine: Machine, carried: Skeleton, steady: bool) -> Loop:
    size, linear = machine.model.size, machine.model.is_linear

    def body(constants: Constants, carry: _Forward, _: jax.Array, rows: ByUnit) -> tuple:
        extra = rows.pop(_EXTRA)[0]
        observer, state = machine.open(constants, steady)
        model = observer.model
        state = machine.observe(model.network, state, carry.signals, extra[0].astype(int), rows)
        given, own = model.given(state, carry.memory.vague), linear or extra[1] == 0  # on the filter's own path

        def full_step(carry: _Forward) -> _Forward:
            memory, (before, now) = carry.memory, jnp.split(extra[2:], 2)
            point = model.carried_over(memory.belief.mean)
            point = point if linear else jnp.where(own, point, model.carried_over(before, now))
            prior = observer.predict(memory, point, given, state.tick, curved=own)
            point = prior.mean if linear else jnp.where(own, prior.mean, now)
            # The last sample's sources augment the prior, and so are regressed on the data and then on z.
            loadings = jnp.concatenate([prior.loadings, jnp.eye(size, len(prior.variances))])
            prior = Gaussian(jnp.pad(prior.mean, (0, size)), loadings, prior.variances)
            belief, back, surprise = update(model, prior, given, point, own)
            settling = Steady.after(model, state.tick, memory.belief, belief, surprise)
            return _Forward(carry.signals, memory._replace(belief=belief), settling, back)

        if observer.can_settle:
            skip, mean = carry.steady.holds_at(state.tick), carry.memory.belief.mean
            means, stepped = carry.steady.step(observer, mean, given)
            memory = carry.memory.with_mean(jnp.where(skip, means[:size], mean))
            carry = unless(skip, full_step, _Forward(carry.signals, memory, stepped, (means[size:], *carry.back[1:])))
        else:
            skip, carry = jnp.array(False), full_step(carry)
        belief, surprise = carry.memory.belief, carry.steady.surprise
        filtered = joined([belief.mean, belief.loadings, *carry.back, skip, given.known, given.slope, given.seen])
        score = jnp.stack([surprise.free_energy(), (surprise.whitened()[0] ** 2).sum(), surprise.counted.sum()])
        sound = jnp.isfinite(score[0] + belief.mean.sum() + belief.variances.sum())
        return carry._replace(signals=machine.signals(state)), (filtered, score), [jnp.where(sound, 0, 1)]

    return Loop(body, machine.prepared, carried, machine.widths(steady) | {_EXTRA: 2 + (0 if linear else 2 * size)})


@functools.lru_cache(KEPT)
def _backward(machine: Machine, carried: Skeleton) -> Loop:
    layout = Skeleton(_blank_sample(machine.model))
    ends = np.cumsum([slot.size for slot in layout.slots])

    def body(constants: Constants, carry: _Backward, _: jax.Array, rows: ByUnit) -> tuple:
        parts = jnp.split(rows["filtered"][0], ends[:-1])
        here = layout.fill([part.reshape(slot.shape) for part, slot in zip(parts, layout.slots)])
        observer, state = machine.open(constants)
        model, z = observer.model, here.mean + here.loadings @ carry.sources
        given = model.given(state, carry.vague)._replace(known=here.known, slope=here.slope, seen=here.seen)
        spreads = model.spreads_at(z, given)

        def step_back(kept: _Covariance) -> _Covariance:
            slopes = jax.jacfwd(model.states_at)(z, spreads, given) @ here.loadings
            before = here.gain @ kept.of_sources @ here.gain.T + here.rest
            limit = model.tolerance**2 * jnp.outer(jnp.diag(before), jnp.diag(before))
            settled = (here.repeats > 0) & ((before - kept.of_sources) ** 2 <= limit).all()
            return _Covariance(before, jnp.maximum((slopes @ kept.of_sources * slopes).sum(axis=1), 0.0), settled)

        kept, means = carry.covariance, model.states_at(z, spreads, given)
        kept = unless(kept.settled & (here.repeats > 0), step_back, kept) if observer.can_settle else step_back(kept)
        path, reports = z[: 0 if model.is_linear else None], model.reports(model.by_state(means), given)
        before = _Backward(here.offset + here.gain @ carry.sources, kept, carry.vague)
        return before, (path, means, kept.variances, reports), []

    return Loop(body, machine.prepared, carried, {"filtered": int(ends[-1])})
