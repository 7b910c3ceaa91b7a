"""One pass forward and one back, for a model that is linearised about a given path, or about the filter's own."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.loop import Loop
from msgpass.observer.factors import Gaussian, orthogonalise
from msgpass.observer.filtering import Memory
from msgpass.observer.model import joined, value_and_slopes
from msgpass.observer.offline import KEPT, Machine, Prepared, diverged, finished, on_host
from msgpass.observer.update import update
from msgpass.records import Records
from msgpass.structure import Skeleton

_BLOCK_NUMBERS = 2**24  # a longer record is filtered twice, a block at a time, so that its matrices need not be kept
_EXTRA = "/path"  # the stream of the sample's number, whether a path is given, and the path before and at the sample


class Link(NamedTuple):
    """What the way back needs of one sample. The filter's belief there is mean + loadings · e.

    The sources of the sample before are offset + gain · e, plus noise of covariance `rest`.
    """

    mean: Any
    loadings: Any
    offset: Any
    gain: Any
    rest: Any
    known: Any
    slope: Any
    seen: Any


class Smoothed(NamedTuple):
    path: np.ndarray  # z at each sample
    means: np.ndarray  # of all state units, end to end
    variances: np.ndarray
    errors: dict[str, dict[str, np.ndarray]]
    free_energy: np.ndarray
    misfit: float  # the mean squared error of the predictions of the data, in their standard deviations


def sweep(machine: Machine, prepared: Any, first: tuple[Any, Memory], records: Records, path: Any = None) -> Smoothed:
    size, count = machine.model.size, records.count
    skeleton = Skeleton(first)
    forward, (backward, sources) = _forward(machine, skeleton, records.steady), _backward(machine)
    extra = np.zeros((count, 2 + (0 if machine.model.is_linear else 2 * size)))
    extra[:, 0] = np.arange(count)
    if path is not None:
        extra[:, 1], extra[:, 2:] = 1, np.hstack([np.concatenate([path[:1], path[:-1]]), path])
    streams = records.for_loop(0) | {_EXTRA: extra}
    length = max(1, _BLOCK_NUMBERS // (3 * size**2 + 1))
    begins = range(0, max(count, 1), length)

    def filter_block(begin: int, carry: Any) -> Any:
        rows = {name: stream[begin : begin + length] for name, stream in streams.items()}
        outcome = finished(forward.run(prepared, carry, rows, len(rows[_EXTRA])))
        if outcome.faults.any():
            raise diverged(begin + outcome.done, records)
        return outcome

    carries, scores = [skeleton.pack(first, np)], []
    for begin in begins:
        outcome = filter_block(begin, carries[-1])
        carries.append(outcome.carry)
        scores.append(np.array(outcome.record[1]))
    last = on_host(skeleton, carries.pop())[1]
    carry, blocks = sources.pack((np.zeros(size), np.diag(last.belief.variances), last.vague), np), []
    for begin, begun in zip(reversed(begins), reversed(carries)):
        links = (outcome if begin == begins[-1] else filter_block(begin, begun)).record[0][::-1]
        returned = finished(backward.run(prepared, carry, {"link": links}, len(links)))
        carry = returned.carry
        blocks.append(returned.record)
    path, means, variances, errors = jax.tree.map(lambda *parts: np.concatenate(parts)[::-1], *blocks)
    energy, squares, counted = np.concatenate(scores).T
    return Smoothed(path, means, variances, errors, energy, squares.sum() / max(counted.sum(), 1))


def _link_skeleton(machine: Machine) -> Skeleton:
    size, known = machine.model.size, machine.model.known_size
    vector, matrix, signal = np.zeros(size), np.zeros((size, size)), np.zeros(known)
    return Skeleton(Link(vector, matrix, vector, matrix, matrix, signal, signal, signal))


@functools.lru_cache(KEPT)
def _forward(machine: Machine, carried: Skeleton, steady: bool) -> Loop:
    size, linear = machine.model.size, machine.model.is_linear

    def body(prepared: Prepared, carry: tuple[Any, Memory], _: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        extra, memory = rows.pop(_EXTRA)[0], carry[1]
        observer, state = machine.open(*prepared, steady)
        model, state = observer.model, machine.observe(observer, state, carry[0], extra[0].astype(int), rows)
        given, own = model.given(state, memory.vague), linear or extra[1] == 0
        point = model.carried_over(memory.belief.mean)
        if not linear:
            before, now = jnp.split(extra[2:], 2)
            point = jnp.where(own, point, model.carried_over(before, now))
        prior = observer.predict(memory, point, given, state, curved=own)
        point = prior.mean if linear else jnp.where(own, prior.mean, now)
        # The last sample's sources ride along as further rows, and so are regressed on the data and then on z.
        loadings = jnp.concatenate([prior.loadings, jnp.eye(size, len(prior.variances))])
        both, surprise = update(
            model, Gaussian(jnp.pad(prior.mean, (0, size)), loadings, prior.variances), given, point, own
        )
        coefficients, variances, rest = orthogonalise(both.loadings, both.variances, size)
        belief, rest = Gaussian(both.mean[:size], coefficients[:size], variances), rest[size:]
        link = Link(*belief[:2], both.mean[size:], coefficients[size:], rest * both.variances @ rest.T, *given[:3])
        score = jnp.stack([surprise.free_energy(), (surprise.whitened()[0] ** 2).sum(), surprise.counted.sum()])
        sound = jnp.isfinite(score[0] + belief.mean.sum() + variances.sum())
        return (machine.signals(state), memory._replace(belief=belief)), (joined(link), score), [jnp.where(sound, 0, 1)]

    return Loop(body, machine.prepared, carried, machine.widths(steady) | {_EXTRA: 2 + (0 if linear else 2 * size)})


@functools.lru_cache(KEPT)
def _backward(machine: Machine) -> tuple[Loop, Skeleton]:
    size, links = machine.model.size, _link_skeleton(machine)
    ends = np.cumsum([slot.size for slot in links.slots])

    def body(prepared: Prepared, carry: tuple[Any, Any, Any], _: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        parts = jnp.split(rows["link"][0], ends[:-1])
        link, (sources, covariance, vague) = links.fill([p.reshape(s.shape) for p, s in zip(parts, links.slots)]), carry
        observer, state = machine.open(*prepared)
        model, z = observer.model, link.mean + link.loadings @ sources
        given = model.given(state, vague)._replace(known=link.known, slope=link.slope, seen=link.seen)
        spreads = model.spreads_at(z, given)
        means, slopes = value_and_slopes(lambda at: model.states_at(at, spreads, given), z)
        slopes = slopes @ link.loadings
        variances = jnp.maximum((slopes @ covariance * slopes).sum(axis=1), 0.0)
        record = (z, means, variances, model.reports(model.by_state(means), given))
        before = (link.offset + link.gain @ sources, link.gain @ covariance @ link.gain.T + link.rest, vague)
        return before, record, []

    vague = machine.model.by_state(np.zeros(machine.model.state_size))
    sources = Skeleton((np.zeros(size), np.zeros((size, size)), vague))
    return Loop(body, machine.prepared, sources, {"link": int(ends[-1])}), sources
