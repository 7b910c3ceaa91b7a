"""The compiled closed loop beside a plain NumPy loop of the same equations, under Euler, for each sample."""

from collections.abc import Iterator

import numpy as np

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

SAMPLES, DT = 50_000, 0.01


def thermostat_loop() -> np.ndarray:
    x, mean, action, means = np.array([10.0]), np.array([8.0]), np.zeros(1), np.empty((SAMPLES, 1))
    for k in range(SAMPLES):
        sensory = 50 * (20 / (1 + x**2) - 20 / (1 + mean**2))
        motion = 0.1 * (mean - 5)
        mean = mean + DT * (-40 * mean / (1 + mean**2) ** 2 * sensory - motion)
        action = action + DT * 0.1 * sensory * (k * DT >= 5)
        x = x + DT * action
        means[k] = mean
    return means


def triple_loop(pushes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    x, mean, slow, speed = np.array([5.0]), np.array([8.0]), np.zeros(2), np.zeros(2)  # slow is (θ, ζ)
    damping, thetas = np.array([1, 0.25]) / DT, np.empty((SAMPLES, 1))
    for k in range(SAMPLES):
        sensory, error = x - 3 + noise[k] - (mean - slow[0]), mean - 10
        motion = np.exp(slow[1]) * error
        gradient = np.concatenate([sensory, (error * motion - 1) / 2]) + slow / 4
        mean = mean + DT * (sensory - motion)
        slow, speed = slow + DT * speed, speed - DT * (gradient + damping * speed)
        x = x + DT * (10 - x + pushes[k])
        thetas[k] = slow[0]
    return thetas


def rows() -> Iterator[Row]:
    def temperature(x: np.ndarray) -> np.ndarray:
        return 20 / (1 + x**2)

    level = graphs.Level(f=lambda x: 5 - x, g=temperature, x=[8.0], precision_f=0.1, precision_g=50.0)
    swimmer = graphs.hierarchy([level], orders=1, action=mp.Action(-1.0, gain=0.1, start=5.0))
    water = mp.World(f=lambda a: a, g=temperature, x=[10.0], method="euler")
    yield compare(
        "Thermostat",
        f"{SAMPLES:,} samples",
        SAMPLES,
        lambda: mp.simulate(swimmer, water, SAMPLES, DT, rule=mp.Euler()).mean("x0"),
        {"loop": thermostat_loop},
    )

    prior = mp.Normal(0.0, std=2.0)
    level = graphs.Level(
        f=lambda x: 10 - x, g=lambda x, theta: x - theta, x=[8.0], params={"theta": prior}, log_precision_f=prior
    )
    learner = graphs.hierarchy([level], orders=1)
    world = mp.World(f=lambda x: 10 - x, g=lambda x: x - 3, x=[5.0], method="euler")
    pushes, noise = np.random.default_rng(0).normal(size=(2, SAMPLES, 1))
    yield compare(
        "Triple estimation",
        f"{SAMPLES:,} samples",
        SAMPLES,
        lambda: mp.simulate(learner, world, SAMPLES, DT, rule=mp.Euler(), force=pushes, sensor_noise=noise).mean(
            "theta"
        ),
        {"loop": lambda: triple_loop(pushes, noise)},
    )
