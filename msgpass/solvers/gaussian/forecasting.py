"""Prediction past the end of a record, by carrying an ensemble of draws through the model.

Each set of draws is made to have exactly the right mean and covariance, so that a linear forecast is exact. A nonlinear
one spreads and bends as the model does, which a linearised forecast would not.
"""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.errors import DivergenceError, InputError, about, listing, require_known
from msgpass.core.progress import Progress
from msgpass.data.dates import later_dates
from msgpass.data.records import Records
from msgpass.engine.wiring import Packed
from msgpass.solvers.gaussian.filtering import Filter
from msgpass.solvers.gaussian.mixture import NEGLIGIBLE, Mixture
from msgpass.solvers.gaussian.model import ByUnit
from msgpass.solvers.gaussian.offline import KEPT, Machine, Offline, Parameters, Signals, blank
from msgpass.units.continuous.error import ARGUMENT, MODULATOR
from msgpass.xla import compile_function

Moments = dict[str, tuple[np.ndarray, np.ndarray]]  # means and variances by unit


def future_records(offline: Offline, past: Records, horizon: int, inputs: Mapping[str, object]) -> Records:
    """The samples after a record, `dt` apart. Observations stand at 0, and nothing reads them."""
    takers, layout, dt = offline.blueprint.takers, offline.model.layout, past.clock.dt
    senses = {name: np.zeros((horizon, unit.width)) for name, unit in takers.items() if unit.sensory}
    for name in offline.model.errors:
        if read := sorted(layout.sources(name, (ARGUMENT, MODULATOR)) & senses.keys()):
            raise InputError(f"forecast cannot continue {name!r}, whose prediction reads the observation {read[0]!r}.")
    for name in inputs:
        require_known("known input", name, sorted(takers.keys() - senses.keys()))
    if absent := [name for name in past.given if name not in senses and name not in inputs]:
        raise InputError(
            f"The data give a record of {listing(absent)}, so its future is needed too. Give it in inputs=."
        )
    with about("inputs"):
        future = Records(takers, senses | {name: np.asarray(record) for name, record in inputs.items()}, dt, None)
    future.times = future.times + (past.times[-1] + dt if past.count else 0.0)
    future.dates = later_dates(past.dates, horizon)
    return future


def predict(offline: Offline, values: Parameters, past: Records, future: Records, draws: int) -> Moments:
    """For every state unit and observation, at the samples of `future`."""
    machine, model, random = offline.machine, offline.model, np.random.default_rng(0)
    (prepared, signals, mixture), _ = offline.filter(offline.prepare(values), past)
    noises = model.size + int(model.fresh.sum()) + len(model.is_data)  # of the motion, the causes and the sensors
    least = 2 * (model.size + noises) + 4
    count = least if model.is_linear else max(draws, least)
    mean, root = _moments(mixture)
    cloud = mean + _standard(random, np.zeros((count, 0)), model.size) @ root.T
    step, memory = _step(machine, count, noises), mixture.member(mixture.weights.argmax())
    streams, found = future.for_loop(), []
    with Progress(future.count, "samples") as progress:
        for index in range(future.count):
            rows = {name: np.array(stream[index : index + 1]) for name, stream in streams.items()}
            noisy = cloud, _standard(random, cloud, noises)
            signals, cloud, units = step(prepared, signals, memory, np.array(past.count + index), rows, noisy)
            cloud, units = jax.tree.map(np.asarray, (cloud, units))
            if not all(np.abs(part).max(initial=0.0) < 1e150 for part in (cloud, *units.values())):
                raise DivergenceError(
                    f"The forecast diverged {index + 1} samples ahead: some paths that the model allows run away "
                    "or leave the domain of a prediction. Shorten the horizon, or look for an unstable f."
                )
            found.append({name: (part.mean(axis=0), part.var(axis=0)) for name, part in units.items()})
            progress.reach(index + 1)
    return jax.tree.map(lambda *parts: np.stack(parts), *found)


def _moments(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """The mixture's mean, and a square root of its covariance."""
    alive = mixture.weights > NEGLIGIBLE
    weights, means, loadings, variances = (np.asarray(of)[alive] for of in (mixture.weights, *mixture.members.belief))
    mean = weights @ means
    roots = np.concatenate([loadings * np.sqrt(variances)[:, None], (means - mean)[:, :, None]], axis=2)
    return mean, np.linalg.qr(np.hstack(list(roots * np.sqrt(weights)[:, None, None])).T)[1].T


def _standard(random: np.random.Generator, cloud: np.ndarray, size: int) -> np.ndarray:
    """Normal draws with mean exactly 0 and covariance exactly I, and no correlation with the cloud."""
    count = len(cloud)
    columns = np.hstack([np.ones((count, 1)), cloud - cloud.mean(axis=0), random.standard_normal((count, size))])
    basis, triangle = np.linalg.qr(columns)
    return (basis * np.where(np.diag(triangle) < 0, -1, 1))[:, columns.shape[1] - size :] * np.sqrt(count)


@functools.lru_cache(KEPT)
def _step(machine: Machine, count: int, noise_size: int) -> Callable[..., tuple]:
    """Takes `count` draws of z one sample on, and gives the values of the state units and observations in each."""
    size, renewed = machine.model.size, int(machine.model.fresh.sum())

    def step(packed: Packed, signals: Signals, memory: Filter, index: jax.Array, rows: ByUnit, draws: tuple) -> tuple:
        observer, state = machine.open(machine.prepared.unpack(packed), steady=True)
        model, state = observer.model, machine.observe(observer.model.network, state, signals, index, rows)
        given = model.given(state, memory.vague)

        def move(draw: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ByUnit]:
            z, (fresh, drive, white) = draw[0], jnp.split(draw[1], [renewed, renewed + size])
            point = model.carried_over(z, np.eye(size)[:, model.fresh] @ fresh)
            end, _, loadings, variances = observer.transition(memory, point, given, state.tick, curved=False)
            z = end + loadings @ (jnp.sqrt(variances) * drive)
            spreads, (carried, noises) = model.spreads_at(z, given), model.split(z)
            noises |= {name: white[model.rows[name]] for name in model.sensors if name not in noises}
            values = model.values(carried, noises, spreads, given)
            return z, values | model.sensations(values, noises, spreads, given)

        return machine.signals(state), *jax.lax.map(move, draws)

    signals, mixture = machine.carry.fill(blank(machine.carry.slots))
    rows = {name: np.zeros((1, width)) for name, width in machine.widths(steady=True).items()}
    draws = np.zeros((count, size)), np.zeros((count, noise_size))
    return compile_function(step, machine.prepared.packed_slots, signals, mixture.member(0), np.array(0), rows, draws)
