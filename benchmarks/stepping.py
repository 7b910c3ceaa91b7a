"""One `Scheduler.step` and a reading, beside one bare jitted call. A ratio of 0.33 is three times its cost."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import graphs
import msgpass as mp
from benchmarks.timing import Row

STEPS = 10_000
_ROUND = 500  # steps, after which the other side has its turn
_DECAY = np.array([[-0.5, 1.0], [-1.0, -0.5]])


def cases() -> Iterator[tuple[str, mp.Circuit, str, str, list[Any]]]:
    """Each with the unit that takes the samples, the unit that is read, and the samples."""
    random = np.random.default_rng(0)
    weather = graphs.hmm([[0.8, 0.3], [0.2, 0.7]], [[0.9, 0.2], [0.1, 0.8]])
    yield "HMM, 2 states", weather, "o", "s", random.integers(2, size=STEPS).tolist()
    wave = list((np.sin(0.1 * np.arange(STEPS)) + 0.1 * random.standard_normal(STEPS))[:, None])
    linear = graphs.Level(f=lambda x: _DECAY @ x, g=lambda x: x[:1], x=[0.0, 0.0])
    yield "Linear, 2 states x 3 orders", graphs.hierarchy([linear]), "y", "x0", wave
    pendulum = graphs.Level(f=lambda x: np.array([x[1], -np.sin(x[0])]), g=lambda x: x[:1], x=[0.0, 0.0])
    yield "Nonlinear, 2 states x 3 orders", graphs.hierarchy([pendulum]), "y", "x0", wave
    goal = graphs.Level(f=lambda x: 1 - x, g=lambda x: x, x=[0.0])
    yield "Agent, reading its action", graphs.hierarchy([goal], action=mp.Action(1.0)), "y", "a", wave


def rows() -> Iterator[Row]:
    for case in cases():
        yield from _rows(*case)


def _rows(case: str, circuit: mp.Circuit, sensor: str, unit: str, samples: list[Any]) -> Iterator[Row]:
    scheduler = mp.Scheduler(circuit, dt=0.1)
    scheduler.warm_up()
    by_pass = scheduler.copy()

    def ours(sample: Any) -> np.ndarray:
        scheduler.step({sensor: sample})
        return scheduler.belief(unit).mean

    # The least that an online filter in JAX can do: a sample goes in, a state is carried, and NumPy reads it.
    jitted = jax.jit(lambda state, sample: 0.9 * state + sample)
    state = jitted(np.zeros(2), samples[0])

    def bare(sample: Any) -> np.ndarray:
        nonlocal state
        state = jitted(state, sample)
        return np.asarray(state)

    def passes(sample: Any) -> None:
        by_pass.observe({sensor: sample})
        by_pass.forward(), by_pass.backward()

    seconds: dict[Callable[[Any], Any], list[float]] = {ours: [], passes: [], bare: []}
    for first in range(0, STEPS, _ROUND):
        for call, taken in seconds.items():
            for sample in samples[first : first + _ROUND]:
                start = time.perf_counter()
                call(sample)
                taken.append(time.perf_counter() - start)
    expected = mp.run(circuit, {sensor: samples}, dt=0.1).mean(unit)[-1]
    for stepped in (scheduler, by_pass):
        np.testing.assert_allclose(stepped.belief(unit).mean, expected, rtol=1e-8, err_msg=case)
    for work, call, share in (("Step, median", ours, 50), ("Step, 99th percentile", ours, 99), ("Passes", passes, 50)):
        step, call_time = (float(np.percentile(seconds[side], share)) for side in (call, bare))
        yield Row(work, case, step, {"bare jitted call": call_time})
