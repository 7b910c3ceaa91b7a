"""The default gain beside a stated one: its cost, and its error beside the ideal observer's."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import graphs
import msgpass as mp

Case = tuple[str, list[graphs.Level], dict[str, Any], float, int]


def lorenz(x: np.ndarray) -> np.ndarray:
    return np.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])


def cases() -> Iterator[Case]:
    """A name, the levels, the hierarchy's options, dt and the number of samples."""

    def level(f: Callable[..., Any], start: list[float], g: Callable[..., Any] = lambda x: x[:1], **more: Any) -> Any:
        return graphs.Level(f=f, g=g, x=mp.Normal(start, std=1.0), **more)

    pendulum = level(
        lambda x, v: np.array([x[1], v[0] - np.sin(x[0]) - x[1] / 5]),
        [0.0, 0.0],
        v=[0.0],
        log_precision_f=4.0,
        log_precision_g=5.0,
    )
    spring = level(
        lambda x, v: np.array([x[1], v[0] - x[0] - x[1] / 5]),
        [0.0, 0.0],
        v=[0.0],
        log_precision_f=2.0,
        log_precision_g=2.0,
    )
    slow = level(lambda x: -x / 20, [0.0], log_precision_f=2.0, log_precision_g=2.0)
    leak = level(lambda x, v: v - x, [0.0], lambda x: np.tanh(x), v=[0.0], log_precision_g=4.0)
    yield "Pendulum", [pendulum], {}, 0.1, 20_000
    yield "Pendulum under a slow level", [pendulum, slow], {}, 0.1, 20_000
    yield "Pendulum, smooth noise, 4 orders", [pendulum], {"orders": 4, "smoothness": 0.2}, 0.1, 20_000
    yield "Lorenz", [level(lorenz, [1.0, 1.0, 25.0])], {}, 0.02, 20_000
    yield "One state, saturating sensor", [leak], {}, 0.1, 20_000
    for depth in (3, 8):
        layer = level(lambda x, v: np.tanh(v) - x, [0.0], v=[0.0], log_precision_g=2.0)
        yield f"{depth} nonlinear levels", [layer] * depth, {}, 0.2, 3000
    yield "Linear, one level", [spring], {}, 0.1, 200_000
    yield "Linear, two levels", [spring, slow], {}, 0.1, 200_000
    yield "Linear, smooth noise, 4 orders", [spring], {"orders": 4, "smoothness": 0.2}, 0.1, 200_000


def main() -> None:
    print("| Circuit | Default, µs a sample | Times a stated gain | Error over Kalman's | 90% coverage |")
    print("|---" * 5 + "|")
    for name, levels, options, dt, samples in cases():
        circuit, rules = (
            graphs.hierarchy(levels, **options),
            (mp.Flow(), mp.Flow(gain=100 if name.startswith("Linear") else 10)),
        )
        draw, best = mp.sample(circuit, samples, dt, seed=0), np.full(2, np.inf)
        for _ in range(6):
            for index, rule in enumerate(rules):
                began = time.perf_counter()
                mp.run(circuit, draw.data, dt, rule=rule)
                best[index] = min(best[index], time.perf_counter() - began)
        ours, ideal = (mp.run(circuit, draw.data, dt, rule=rule) for rule in (mp.Flow(), mp.Kalman()))
        states = [f"x{index}" for index in range(len(levels))]
        errors, least = (np.hstack([trace.mean(x) - draw.truth[x] for x in states]) for trace in (ours, ideal))
        ratio = np.exp(np.log((errors**2).mean(axis=0) / (least**2).mean(axis=0)).mean() / 2)
        covered = np.mean(np.abs(errors) <= 1.6449 * np.hstack([ours.std(x) for x in states]))
        print(
            f"| {name} | {1e6 * best[0] / samples:.2g} | {best[0] / best[1]:.2g} | {ratio:.2f} | {covered:.2f} |",
            flush=True,
        )
