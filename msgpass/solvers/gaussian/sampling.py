"""Drawing a record from a circuit's own model, with noise of the exact autocorrelation."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Seed, Skeleton, checks
from msgpass.core.errors import DivergenceError, InputError, listing
from msgpass.data import Times
from msgpass.data.clock import Clock
from msgpass.data.records import encode
from msgpass.engine.loop import Loop
from msgpass.numerics.arrays import joined, value_and_slopes
from msgpass.numerics.linear_flow import radius
from msgpass.numerics.randomness import sensor_blocks
from msgpass.numerics.runge_kutta import runge_kutta_rate
from msgpass.results.fit import Draw
from msgpass.solvers.gaussian.model import ByUnit, Given, Model
from msgpass.solvers.gaussian.offline import KEPT, Constants, Machine, Offline
from msgpass.xla import own_settings

_Inputs = Mapping[str, object]  # the records of known inputs, as the user gave them
_Arrays = dict[str, np.ndarray]

_LEAST_SUBSTEPS, _MOST_SUBSTEPS = 8, 4096
_LONGEST_STEP = 0.4  # times the shortest time constant, or the smoothness
_MOST_NUMBERS = 4e8  # of noise, in one draw
_INDEPENDENT = 13  # smoothnesses, past which the autocorrelation is below 1e-18


@own_settings()
def draw(circuit: Circuit, samples: int, dt: float | None, seed: Seed, times: Times, data: _Inputs | None) -> Draw:
    """Ancestral sampling. The motion is integrated by Runge-Kutta, in ever shorter steps until they resolve it."""
    clock, count = Clock(dt, times), checks.whole(samples, "samples")
    offline = Offline(circuit, clock.dt, "sample")
    model, random = offline.model, checks.generator(seed)
    _require_generative(model)
    when = clock.times_of(count)
    inputs = _known_inputs(model, data or {}, count)
    parameters = {name: _drawn_parameter(model, name, random) for name in model.layout.parameters}
    constants, starts = offline.packed(parameters), [np.zeros(0)]
    for unit in (model.layout.states[name] for name in model.layout.carried):
        starts.append(random.normal(unit.initial, 0 if unit.initial_variance is None else unit.initial_variance**0.5))
    widths = [_smoothness(model, name, clock.dt) for name in model.layout.drivers if model.carried]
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
        outcome = _loop(offline.machine).run(constants, [np.concatenate(starts)], streams, len(streams["step"]))
        diverged = outcome.finished().faults is not None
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


def _drawn_parameter(model: Model, name: str, random: np.random.Generator) -> np.ndarray:
    """From its prior, which must be one error unit with a constant mean and independent channels, as a Normal makes."""
    layout, unit = model.layout, model.layout.parameters[name]
    if unit.frozen:
        return np.array(unit.initial)
    priors = [prior for prior in layout.priors if name in layout.sources(prior)]
    if len(priors) == 1 and layout.sources(priors[0]) == {name}:
        noise, params = layout.errors[priors[0]].noise, layout.errors[priors[0]].prediction.params
        if noise.coupling is None and "mean" in params and not np.isneginf(noise.log_precision).any():
            return random.normal(params["mean"], np.sqrt(1 / np.exp(noise.log_precision))).reshape(unit.initial.shape)
    raise InputError(f"sample needs one Normal prior for {name!r} to draw it from. Freeze the unit instead.")


def _known_inputs(model: Model, data: _Inputs, count: int) -> _Arrays:
    takers = {name: unit for name, unit in model.network.units.items() if unit.width and not unit.sensory}
    inputs = encode(takers, data)
    if absent := [name for name, unit in takers.items() if unit.required and name not in inputs]:
        raise InputError(f"Give the record of {listing(absent)} in data=.")
    for name, record in inputs.items():
        if len(record) != count:
            raise InputError(f"The record of {name!r} has {len(record)} samples, but {count} are to be drawn.")
    return {name: np.tile(unit.example(), (count, 1)) for name, unit in takers.items()} | inputs


def _smoothness(model: Model, name: str, dt: float) -> float:
    noise = model.errors[name].noise
    if noise.smoothness is None:
        return 0.0 if noise.white else dt / 2
    return float(noise.smoothness)


def _streams(model: Model, when: np.ndarray, dt: float, substeps: int, inputs: _Arrays, seeds: np.ndarray) -> _Arrays:
    """One row for each step, after a first step of no length. Noise is given at its start, middle and end."""
    count = 1 + (len(when) - 1) * substeps
    halves = np.interp(np.arange(2 * count - 1) / (2 * substeps), np.arange(len(when)), when - when[0])
    stages = np.maximum(2 * np.arange(count)[:, None] + [-2, -1, 0], 0)
    step, ending = np.diff(halves[::2], prepend=0.0)[:, None], -(-np.arange(count) // substeps)
    noises = [np.zeros((count, 3, 0))]
    for (name, error), seed in zip(model.errors.items(), seeds):
        random, width = np.random.default_rng(seed), _smoothness(model, name, dt)
        if model.carried and name in model.layout.drivers and width:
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
    """Noise of unit variance at any times. Where they are uneven or very close, a spline interpolates a fine grid."""
    steps = np.diff(times)
    if steps.min(initial=np.inf) >= _INDEPENDENT * smoothness:
        return random.standard_normal((len(times), size))
    if np.ptp(steps) < 1e-9 * steps[0] and steps[0] > smoothness / 8:
        return next(sensor_blocks(random, len(times), size, steps[0], smoothness))
    from scipy.interpolate import CubicSpline

    grid = np.arange(-2, 4 * times[-1] / smoothness + 3) * smoothness / 4
    return CubicSpline(grid, next(sensor_blocks(random, len(grid), size, smoothness / 4, smoothness)))(times)


@functools.lru_cache(KEPT)
def _loop(machine: Machine) -> Loop:
    def body(constants: Constants, x: jax.Array, index: jax.Array, rows: ByUnit) -> tuple:
        observer, state = machine.open(constants)
        model, step = observer.model, rows["step"][0, 0]
        vague = dict.fromkeys(model.layout.states, jnp.zeros(()))
        given = model.given(state, vague)._replace(known=rows["known"][0], slope=rows["slope"][0])
        ends = np.cumsum([unit.size for unit in model.errors.values()])[:-1]

        def evaluate(at: jax.Array, part: float) -> tuple[ByUnit, ByUnit, ByUnit, Given]:
            noises = dict(zip(model.errors, jnp.split(rows["noise"].reshape(3, -1)[int(2 * part)], ends)))
            carried = {name: at[model.places[name]] for name in model.layout.carried}
            then = given.earlier((1 - part) * step)
            spreads = model.spreads(carried, noises, then)
            return model.values(carried, noises, spreads, then), noises, spreads, then

        def rate(at: jax.Array, part: float) -> jax.Array:
            return model.motion(*evaluate(at, part))

        x += step * runge_kutta_rate(rate, x, step)
        truth, data = evaluate(x, 1.0)[0], model.sensations(*evaluate(x, 1.0))
        slopes = value_and_slopes(lambda at: rate(at, 1.0), x)[1]
        record = {"truth": truth, "data": data, "stiffness": jnp.nan_to_num(radius(slopes * step))}
        return x, record, [jnp.where(jnp.abs(joined([*truth.values(), *data.values()])).sum() < 1e150, 0, 1)]

    model, known = machine.model, machine.model.known_size
    widths = {"step": 1, "noise": 3 * sum(unit.size for unit in model.errors.values()), "known": known, "slope": known}
    return Loop(body, machine.constants, Skeleton(np.zeros(model.carried)), widths)
