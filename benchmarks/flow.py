"""Flow at a stated gain beside a NumPy and SciPy loop of the same equations, for each sample."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

Function = Callable[[np.ndarray], np.ndarray]
ORDERS, SMOOTHNESS = 7, 0.5


def numpy_loop(
    f: Function, f_x: Function, g: Function, g_x: Function, start: np.ndarray, y: np.ndarray, log_precisions: np.ndarray
) -> np.ndarray:
    """One level of hidden states with hand-written Jacobians, and one matrix exponential at each step."""
    size, channels, n = len(start), y.shape[1], ORDERS
    moments = [0 if k % 2 else math.perm(k, k // 2) / (-4 * SMOOTHNESS**2) ** (k // 2) for k in range(2 * n)]
    temporal = np.linalg.inv([[(-1) ** i * moments[i + j] for j in range(n)] for i in range(n)])
    precision_f, precision_g = (
        np.kron(temporal, np.eye(k) * p) for k, p in zip((size, channels), np.exp(log_precisions))
    )
    shift, orders = np.kron(np.eye(n, k=1), np.eye(size)), np.arange(n)
    blocks_f, blocks_g = np.zeros((n, size, n, size)), np.zeros((n, channels, n, size))
    system, mean, data = np.zeros((n * size + 2,) * 2), np.zeros(n * size), np.zeros(n * channels)
    system[-1, -2], mean[:size], means = 1.0, start, np.empty((len(y), size))
    for t in range(len(y)):
        x, before = mean[:size], y[max(t - 1, 0)]
        data[:channels], data[channels : 2 * channels] = before, y[t] - before
        blocks_f[orders, :, orders], blocks_g[orders, :, orders] = f_x(x), g_x(x)
        slope_f, slope_g = shift - blocks_f.reshape(n * size, -1), blocks_g.reshape(n * channels, -1)
        error_f, error_g = slope_f @ mean, data - slope_g @ mean
        error_f[:size], error_g[:channels] = mean[size : 2 * size] - f(x), before - g(x)
        pull_f, pull_g = slope_f.T @ precision_f, slope_g.T @ precision_g
        system[:-2, :-2] = shift - pull_f @ slope_f - pull_g @ slope_g
        system[:-2, -2] = shift @ mean - pull_f @ error_f + pull_g @ error_g
        system[:-2, -1] = pull_g[:, :channels] @ (y[t] - before)
        mean = mean + scipy.linalg.expm(system)[:-2, -2]
        means[t] = mean[:size]
    return means


def lorenz(x: np.ndarray) -> np.ndarray:
    return np.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]) / 32


def lorenz_slope(x: np.ndarray) -> np.ndarray:
    return np.array([[-10, 10, 0], [28 - x[2], -1, -x[0]], [x[1], x[0], -8 / 3]]) / 32


def rows() -> Iterator[Row]:
    for samples in (100, 10_000):
        for log_precisions in ((4.0, 2.0), (16.0, 0.0)):
            yield _row("Nonlinear", lorenz, lorenz_slope, np.ones((1, 3)), samples, log_precisions)
    motion = np.array([[-0.25, 1.0, 0.0], [-0.5, -0.25, 0.1], [0.0, 0.0, -0.1]])
    for samples in (100, 10_000):
        for channels in (1, 4):
            mixing = np.random.default_rng(0).normal(size=(channels, 3))
            yield _row("Linear", lambda x: motion @ x, lambda x: motion, mixing, samples, (8.0, 8.0))


def _row(work: str, f: Function, f_x: Function, mixing: np.ndarray, samples: int, logs: tuple[float, float]) -> Row:
    random, start = np.random.default_rng(1), np.array([1.0, 1.0, 16.0])
    states = [start]
    for _ in range(samples - 1):
        states.append(states[-1] + f(states[-1] + f(states[-1]) / 2) + 0.01 * random.normal(size=3))
    y = np.array(states) @ mixing.T + np.exp(-logs[1] / 2) * random.normal(size=(samples, len(mixing)))
    level = graphs.Level(f=f, g=lambda x: mixing @ x, x=start, log_precision_f=logs[0], log_precision_g=logs[1])
    circuit = graphs.hierarchy([level], orders=ORDERS, smoothness=SMOOTHNESS)
    return compare(
        f"{work}, {samples:,} samples",
        f"3 states, {len(mixing)} channel(s), log precisions {logs[0]:g} and {logs[1]:g}",
        samples,
        lambda: mp.run(circuit, {"y": y}, rule=mp.Flow(gain=1)).mean("x0"),
        {"loop": lambda: numpy_loop(f, f_x, lambda x: mixing @ x, lambda x: mixing, start, y, np.array(logs))},
        tolerance=1e-4,
    )
