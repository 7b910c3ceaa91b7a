"""One pass forward and one back, for a model that is linearised about a given path, or about the filter's own."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.structure import Skeleton
from msgpass.data.records import Records
from msgpass.engine.loop import Loop
from msgpass.numerics.arrays import joined
from msgpass.numerics.gaussians import Gaussian, unless
from msgpass.solvers.gaussian.filtering import Filter
from msgpass.solvers.gaussian.model import Model
from msgpass.solvers.gaussian.offline import KEPT, Machine, Prepared, diverged, on_host
from msgpass.solvers.gaussian.steady import Steady, can_settle, is_regular, tolerance
from msgpass.solvers.gaussian.update import update

_BLOCK_NUMBERS = 2**24  # a longer record is filtered twice, a block at a time, so that its matrices need not be kept
_EXTRA = "/path"  # the stream of the sample's number, whether a path is given, and the path before and at the sample


class Filtered(NamedTuple):
    """What the way back needs of one sample. The filter's belief there is mean + loadings · e.

    The sources of the sample before are offset + gain · e, plus noise of covariance `rest`.
    """

    mean: Any
    loadings: Any
    offset: Any
    gain: Any
    rest: Any
    repeats: Any  # 1 if its matrices are those of the sample before
    known: Any
    slope: Any
    seen: Any


class _Onward(NamedTuple):
    signals: Any
    memory: Filter
    steady: Steady
    back: tuple[Any, Any, Any]  # the link's offset, gain and rest


class _Returning(NamedTuple):
    sources: Any  # their mean, given the whole record
    spread: tuple[Any, Any, Any]  # their covariance, the variances of the state units, and whether both have settled
    vague: Any


class Smoothed(NamedTuple):
    path: np.ndarray  # z at each sample, if the model is not linear
    means: np.ndarray  # of all state units, end to end
    variances: np.ndarray
    errors: dict[str, dict[str, np.ndarray]]
    free_energy: np.ndarray
    misfit: float  # the mean squared error of the predictions of the data, in their standard deviations


def sweep(machine: Machine, prepared: Any, first: tuple[Any, Filter], records: Records, path: Any = None) -> Smoothed:
    size, count = machine.model.size, records.count
    onward = _Onward(first[0], first[1], Steady.blank(machine.model, 2 * size), _blank_link(machine.model)[2:5])
    skeleton = Skeleton(onward)
    forward = _forward(machine, skeleton, records.steady)
    extra = np.zeros((count, 2 + (0 if machine.model.is_linear else 2 * size)))
    extra[:, 0] = np.arange(count)
    if path is not None:
        extra[:, 1], extra[:, 2:] = 1, np.hstack([np.concatenate([path[:1], path[:-1]]), path])
    streams = records.for_loop() | {_EXTRA: extra}
    length = max(1, _BLOCK_NUMBERS // (3 * size**2 + 1))
    begins = range(0, max(count, 1), length)

    def filter_block(begin: int, carry: Any) -> Any:
        rows = {name: stream[begin : begin + length] for name, stream in streams.items()}
        outcome = forward.run(prepared, carry, rows, len(rows[_EXTRA])).finished()
        if outcome.faults is not None:
            raise diverged(begin + outcome.done, records)
        return outcome

    carries, scores = [skeleton.pack(onward, np)], []
    for begin in begins:
        outcome = filter_block(begin, carries[-1])
        carries.append(outcome.carry)
        scores.append(np.array(outcome.record[1]))
    last = on_host(skeleton, carries.pop()).memory
    spread = (np.diag(last.belief.variances), np.zeros(machine.model.state_size), np.array(False))
    returning = _Returning(np.zeros(size), spread, last.vague)
    backward, carry, blocks = _backward(machine, Skeleton(returning)), Skeleton(returning).pack(returning, np), []
    for begin, begun in zip(reversed(begins), reversed(carries)):
        links = (outcome if begin == begins[-1] else filter_block(begin, begun)).record[0][::-1]
        returned = backward.run(prepared, carry, {"link": links}, len(links)).finished()
        carry = returned.carry
        blocks.append(returned.record)
    path, means, variances, errors = jax.tree.map(lambda *parts: np.concatenate(parts)[::-1], *blocks)
    energy, squares, counted = np.concatenate(scores).T
    return Smoothed(path, means, variances, errors, energy, squares.sum() / max(counted.sum(), 1))


def _blank_link(model: Model) -> Filtered:
    vector, matrix, signal = np.zeros(model.size), np.zeros((model.size, model.size)), np.zeros(model.known_size)
    return Filtered(vector, matrix, vector, matrix, matrix, np.zeros(()), signal, signal, signal)


@functools.lru_cache(KEPT)
def _forward(machine: Machine, carried: Skeleton, steady: bool) -> Loop:
    size, linear = machine.model.size, machine.model.is_linear

    def body(prepared: Prepared, carry: _Onward, _: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        extra = rows.pop(_EXTRA)[0]
        observer, state = machine.open(*prepared, steady)
        model, state = observer.model, machine.observe(observer, state, carry.signals, extra[0].astype(int), rows)
        given, own = model.given(state, carry.memory.vague), linear or extra[1] == 0

        def full_step(carry: _Onward) -> _Onward:
            memory, (before, now) = carry.memory, jnp.split(extra[2:], 2)
            point = model.carried_over(memory.belief.mean)
            point = point if linear else jnp.where(own, point, model.carried_over(before, now))
            prior = observer.predict(memory, point, given, state, curved=own)
            point = prior.mean if linear else jnp.where(own, prior.mean, now)
            # The last sample's sources ride along as further rows, and so are regressed on the data and then on z.
            loadings = jnp.concatenate([prior.loadings, jnp.eye(size, len(prior.variances))])
            prior = Gaussian(jnp.pad(prior.mean, (0, size)), loadings, prior.variances)
            belief, back, surprise = update(model, prior, given, point, own)
            return carry._replace(
                memory=memory._replace(belief=belief),
                steady=Steady.after(model, state, memory.belief, belief, surprise),
                back=back,
            )

        skip = carry.steady.settled & is_regular(state) if can_settle(observer) else jnp.array(False)
        if can_settle(observer):
            means, surprise = carry.steady.step(observer, carry.memory.belief.mean, given)
            belief = carry.memory.belief._replace(mean=jnp.where(skip, means[:size], carry.memory.belief.mean))
            carry = carry._replace(memory=carry.memory._replace(belief=belief), back=(means[size:], *carry.back[1:]))
            carry = unless(skip, full_step, carry._replace(steady=carry.steady._replace(surprise=surprise)))
        else:
            carry = full_step(carry)
        belief, surprise = carry.memory.belief, carry.steady.surprise
        link = joined([belief.mean, belief.loadings, *carry.back, skip, given.known, given.slope, given.seen])
        score = jnp.stack([surprise.free_energy(), (surprise.whitened()[0] ** 2).sum(), surprise.counted.sum()])
        sound = jnp.isfinite(score[0] + belief.mean.sum() + belief.variances.sum())
        return carry._replace(signals=machine.signals(state)), (link, score), [jnp.where(sound, 0, 1)]

    return Loop(body, machine.prepared, carried, machine.widths(steady) | {_EXTRA: 2 + (0 if linear else 2 * size)})


@functools.lru_cache(KEPT)
def _backward(machine: Machine, carried: Skeleton) -> Loop:
    links = Skeleton(_blank_link(machine.model))
    ends = np.cumsum([slot.size for slot in links.slots])

    def body(prepared: Prepared, carry: _Returning, _: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        parts = jnp.split(rows["link"][0], ends[:-1])
        link = links.fill([part.reshape(slot.shape) for part, slot in zip(parts, links.slots)])
        observer, state = machine.open(*prepared)
        model, z = observer.model, link.mean + link.loadings @ carry.sources
        given = model.given(state, carry.vague)._replace(known=link.known, slope=link.slope, seen=link.seen)
        spreads = model.spreads_at(z, given)

        def spread_back(kept: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            slopes, covariance = jax.jacfwd(model.states_at)(z, spreads, given) @ link.loadings, kept[0]
            before = link.gain @ covariance @ link.gain.T + link.rest
            limit = tolerance(model) ** 2 * jnp.outer(jnp.diag(before), jnp.diag(before))
            settled = (link.repeats > 0) & ((before - covariance) ** 2 <= limit).all()
            return before, jnp.maximum((slopes @ covariance * slopes).sum(axis=1), 0.0), settled

        if can_settle(observer):
            spread = unless(carry.spread[2] & (link.repeats > 0), spread_back, carry.spread)
        else:
            spread = spread_back(carry.spread)
        means = model.states_at(z, spreads, given)
        record = (z[: 0 if model.is_linear else None], means, spread[1], model.reports(model.by_state(means), given))
        return _Returning(link.offset + link.gain @ carry.sources, spread, carry.vague), record, []

    return Loop(body, machine.prepared, carried, {"link": int(ends[-1])})
