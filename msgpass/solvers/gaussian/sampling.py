"""Drawing a record from a circuit's own model, with noise of the exact autocorrelation."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import DivergenceError, InputError, listing
from msgpass.core.structure import Skeleton
from msgpass.data.clock import Clock
from msgpass.data.records import encode
from msgpass.engine.loop import Loop
from msgpass.numerics.arrays import joined, value_and_slopes
from msgpass.numerics.linear_flow import radius
from msgpass.numerics.randomness import sensor_noise
from msgpass.numerics.runge_kutta import runge_kutta_rate
from msgpass.results.fit import Draw
from msgpass.solvers.gaussian.model import Given, Model
from msgpass.solvers.gaussian.offline import KEPT, Constants, Machine, Offline
from msgpass.solvers.gaussian.priors import plain_prior
from msgpass.xla import own_settings

_LEAST_SUBSTEPS, _MOST_SUBSTEPS = 8, 4096
_LONGEST_STEP = 0.4  # times the shortest time constant, or the smoothness
_MOST_NUMBERS = 4e8
_INDEPENDENT = 13  # smoothnesses apart


@own_settings()
def draw(
    circuit: Circuit, samples: int, dt: float | None, seed: Any, times: Any, data: Mapping[str, Any] | None
) -> Draw:
    """Ancestral sampling. The motion is integrated in ever shorter steps until they resolve it."""
    clock, count = Clock(dt, times), checks.whole(samples, "samples")
    offline = Offline(circuit, clock.dt, "sample")
    model, random = offline.model, checks.generator(seed)
    _require_generative(model)
    when = clock.times_of(count)
    inputs = _known_inputs(model, data or {}, count)
    parameters = _drawn_parameters(model, random)
    constants = offline.constants(parameters)
    starts = [model.layout.states[name] for name in model.layout.carried]
    first = np.concatenate(
        [np.zeros(0), *(random.normal(u.initial, np.sqrt(_or_zero(u.initial_variance))) for u in starts)]
    )
    widths = [_smoothness(model, name, clock.dt) for name in _drivers(model)]
    longest = np.diff(when).max(initial=0.0)
    substeps = max(_LEAST_SUBSTEPS, math.ceil(longest / min([np.inf, *filter(None, widths)]) / (2 * _LONGEST_STEP)))
    seeds = random.integers(2**63, size=len(model.errors))
    while True:
        if count * substeps * 3 * (model.size + len(model.is_data)) > _MOST_NUMBERS:
            raise InputError(
                f"Drawing {count} samples would take {substeps} steps for each, which is too many. Draw fewer, or if "
                "the noise is far rougher than the sampling, leave the smoothness out to make it white."
            )
        streams = _streams(model, when, clock.dt, substeps if model.carried else 1, inputs, seeds)
        outcome = _loop(offline.machine).run(constants, [first], streams, len(streams["step"])).finished()
        diverged = outcome.faults is not None
        stiffness = np.inf if diverged else outcome.record["stiffness"].max() / _LONGEST_STEP
        if stiffness <= 1:
            break
        if substeps >= _MOST_SUBSTEPS or (diverged and substeps >= 512):
            raise DivergenceError(
                f"The model's own states ran away, left the domain of a prediction, or changed too fast to follow, by "
                f"sample {-(-outcome.done // substeps)}. Look for an unstable f, or for a prior that allows one."
            )
        substeps = min(_MOST_SUBSTEPS, math.ceil(substeps * (8 if diverged else min(16, 1.5 * stiffness))))
    kept = jax.tree.map(lambda rows: np.array(rows[:: substeps if model.carried else 1]), outcome.record)
    given = {name: inputs[name] for name in data or {}}
    return Draw(kept["data"] | given, {name: kept["truth"][name] for name in model.layout.states} | parameters, when)


def _drivers(model: Model) -> list[str]:
    return [*model.layout.motions.values(), *model.layout.causes.values()] if model.carried else []


def _require_generative(model: Model) -> None:
    layout, observed = model.layout, list(model.sensors.values())
    for name, error in model.errors.items():
        senses = [unit for unit in layout.sources(name) if model.network.units[unit].sensory]
        tangled = senses and (name not in model.sensors or len(senses) > 1 or observed.count(senses[0]) > 1)
        if name in layout.constraints or tangled:
            raise InputError(
                f"sample draws each unit from its one prediction, from the top down, and {name!r} does not fit that "
                "order: it is lateral, or reads or mixes observations. Draw from a circuit without it."
            )
        if np.isneginf(error.noise.log_precision).any():
            raise InputError(f"Unit {name!r} has a precision of 0, which is no distribution to draw from.")
    if free := [name for name in layout.carried if name not in layout.motions]:
        raise InputError(
            f"Nothing predicts {listing(free)}, so there is no distribution to draw from. Add an error unit."
        )


def _drawn_parameters(model: Model, random: np.random.Generator) -> dict[str, np.ndarray]:
    layout = model.layout
    drawn = {name: np.array(unit.initial) for name, unit in layout.parameters.items()}
    for name, unit in layout.parameters.items():
        if not unit.frozen:
            prior = plain_prior(layout, name)
            if prior is None:
                raise InputError(
                    f"sample needs one Normal prior for {name!r} to draw it from. Freeze the unit instead."
                )
            drawn[name] = random.normal(prior.mean, prior.std).reshape(unit.initial.shape)
    return drawn


def _known_inputs(model: Model, data: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    takers: dict[str, Any] = {
        name: unit for name, unit in model.network.units.items() if unit.width and not unit.sensory
    }
    inputs = encode(takers, data)
    if absent := [name for name, unit in takers.items() if unit.required and name not in inputs]:
        raise InputError(f"Give the record of {listing(absent)} in data=.")
    for name, record in inputs.items():
        if len(record) != count:
            raise InputError(f"The record of {name!r} has {len(record)} samples, but {count} are to be drawn.")
    return {name: np.tile(unit.example(), (count, 1)) for name, unit in takers.items()} | inputs


def _or_zero(variance: np.ndarray | None) -> Any:
    return 0.0 if variance is None else variance


def _smoothness(model: Model, name: str, dt: float) -> float:
    noise = model.errors[name].noise
    if noise.smoothness is None:
        return 0.0 if noise.white else dt / 2
    return float(noise.smoothness)


def _streams(
    model: Model, when: np.ndarray, dt: float, substeps: int, inputs: Mapping[str, np.ndarray], seeds: Any
) -> dict[str, np.ndarray]:
    """One row for each step, after a first step of no length. Noise is given at its start, middle and end."""
    count = 1 + (len(when) - 1) * substeps
    halves = np.interp(np.arange(2 * count - 1) / (2 * substeps), np.arange(len(when)), when - when[0])
    stages = np.maximum(2 * np.arange(count)[:, None] + [-2, -1, 0], 0)
    step, ending = np.diff(halves[::2], prepend=0.0)[:, None], -(-np.arange(count) // substeps)
    noises = [np.zeros((count, 3, 0))]
    for (name, error), seed in zip(model.errors.items(), seeds):
        random, width = np.random.default_rng(seed), _smoothness(model, name, dt)
        if name in _drivers(model) and width:
            noises.append(_noise_at(random, halves, error.size, width)[stages])
            continue
        if name in model.layout.motions.values():
            held = random.standard_normal((count, error.size)) / np.sqrt(np.where(step > 0, step, 1.0))
        else:
            held = _noise_at(random, when - when[0], error.size, width)[ending]
        noises.append(np.repeat(held[:, None], 3, axis=1))
    known, slopes = [np.zeros((count, 0))], [np.zeros((count, 0))]
    for name in model.layout.known:
        unit: Any = model.network.units[name]
        record = inputs.get(name, np.zeros((len(when), unit.width)))
        slope = np.diff(record, axis=0, prepend=record[:1]) / np.diff(when, prepend=when[0] - dt)[:, None]
        slopes.append(slope[ending] * (min(unit.orders, unit.window or 2) > 1))
        known.append(record[ending] - slopes[-1] * (when[ending] - when[0] - halves[::2])[:, None])
    noise = np.concatenate(noises, axis=2).reshape(count, -1)
    return {"step": step, "noise": noise, "known": np.hstack(known), "slope": np.hstack(slopes)}


def _noise_at(random: np.random.Generator, times: np.ndarray, size: int, smoothness: float) -> np.ndarray:
    steps = np.diff(times)
    if steps.min(initial=np.inf) >= _INDEPENDENT * smoothness:
        return random.standard_normal((len(times), size))
    if np.ptp(steps) < 1e-9 * steps[0] and steps[0] > smoothness / 8:
        return sensor_noise(random, len(times), size, steps[0], smoothness)
    from scipy.interpolate import CubicSpline

    grid = np.arange(-2, 4 * times[-1] / smoothness + 3) * smoothness / 4
    return CubicSpline(grid, sensor_noise(random, len(grid), size, smoothness / 4, smoothness))(times)


@functools.lru_cache(KEPT)
def _loop(machine: Machine) -> Loop:
    def body(constants: Constants, x: Any, index: Any, rows: dict[str, Any]) -> tuple[Any, Any, Any]:
        observer, state = machine.open(constants)
        model, step = observer.model, rows["step"][0, 0]
        vague = dict.fromkeys(model.layout.states, 0.0)
        given = model.given(state, vague)._replace(known=rows["known"][0], slope=rows["slope"][0])
        ends = np.cumsum([unit.size for unit in model.errors.values()])[:-1]

        def evaluate(at: Any, part: float) -> tuple[Any, Any, Any, Given]:
            noises = dict(zip(model.errors, jnp.split(rows["noise"].reshape(3, -1)[int(2 * part)], ends)))
            carried = {name: at[model.places[name]] for name in model.layout.carried}
            then = given.earlier((1 - part) * step)
            spreads = model.spreads(carried, noises, then)
            return model.values(carried, noises, spreads, then), noises, spreads, then

        def rate(at: Any, part: float) -> Any:
            return model.motion(*evaluate(at, part))

        x += step * runge_kutta_rate(rate, x, step)
        truth, data = evaluate(x, 1.0)[0], model.sensations(*evaluate(x, 1.0))
        slopes = value_and_slopes(lambda at: rate(at, 1.0), x)[1]
        record = {"truth": truth, "data": data, "stiffness": jnp.nan_to_num(radius(slopes * step))}
        return x, record, [jnp.where(jnp.abs(joined([*truth.values(), *data.values()])).sum() < 1e150, 0, 1)]

    model = machine.model
    known = model.known_size
    widths = {"step": 1, "noise": 3 * sum(unit.size for unit in model.errors.values()), "known": known, "slope": known}
    return Loop(body, machine.constants, Skeleton(np.zeros(model.carried)), widths)
