"""Random linear hierarchies with white noise, and their simulation in plain NumPy."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, expm

import graphs
from tests.support.state_space import discretised


class Linear(NamedTuple):
    """dx/dt = a x + b v + noise of the variances `motion`, and its output is c x + noise of the variances `output`."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    motion: np.ndarray
    output: np.ndarray


def draw_levels(random, shapes):
    """`shapes` has (states, outputs) for each level, from the data up. Rates are 0.03 to 3 for each sample."""
    levels = []
    for (size, outputs), (_, causes) in zip(shapes, [*shapes[1:], (0, 0)]):
        rate, turn = 10 ** random.uniform(-1.5, 0.5), random.normal(size=(size, size))
        a = rate * (turn - turn.T - np.diag(random.uniform(0.05, 1, size)))
        b, c = rate * random.normal(size=(size, causes)), random.normal(size=(outputs, size))
        levels.append(Linear(a, b, c, rate * 10 ** random.uniform(-3, 0, size), 10 ** random.uniform(-3, 0, outputs)))
    return levels


def in_units(levels, states, outputs, time):
    """The same model, with each level's states and outputs multiplied by these, and time by `time`."""
    return [
        Linear(
            x[:, None] * level.a / x / time,
            x[:, None] * level.b / v / time,
            y[:, None] * level.c / x,
            x**2 * level.motion / time,
            y**2 * level.output,
        )
        for level, x, y, v in zip(levels, states, outputs, [*outputs[1:], np.ones(0)])
    ]


def wire(levels):
    """Circuits of the same shapes share their compiled code."""
    circuit = _blank(tuple(level.c.shape[::-1] for level in levels))
    for index, level in enumerate(levels):
        matrices = {"a": level.a} | ({"b": level.b} if level.b.size else {})
        circuit = circuit.with_values(f"e_x{index}", precision=1 / level.motion, **matrices)
        circuit = circuit.with_values(f"e_v{index - 1}" if index else "e_y", precision=1 / level.output, c=level.c)
    return circuit


@functools.cache
def _blank(shapes):
    def level(size, outputs, causes):
        params = {"a": -np.eye(size), "c": np.ones((outputs, size))}
        if not causes:
            return graphs.Level(f=lambda x, a: a @ x, g=lambda x, c: c @ x, x=np.zeros(size), params=params)
        params["b"] = np.ones((size, causes))
        return graphs.Level(
            f=lambda x, v, a, b: a @ x + b @ v,
            g=lambda x, c: c @ x,
            x=np.zeros(size),
            v=np.zeros(causes),
            params=params,
        )

    return graphs.hierarchy([level(*shape, above[1]) for shape, above in zip(shapes, [*shapes[1:], (0, 0)])])


def simulate(levels, samples, random):
    """The states, end to end, and the data, at intervals of 1. A cause's noise is held through each interval."""
    ends = np.cumsum([0, *(len(level.a) for level in levels)])
    a, pushes = block_diag(*(level.a for level in levels)), block_diag(*(level.b for level in levels))
    for index, (level, above) in enumerate(zip(levels, levels[1:])):
        a[ends[index] : ends[index + 1], ends[index + 1] : ends[index + 2]] = level.b @ above.c
    size, causes = pushes.shape
    onward, noise = discretised(a, np.diag(np.concatenate([level.motion for level in levels])), 1.0)
    held = expm(np.block([[a, pushes], [np.zeros((causes, size + causes))]]))[:size, size:]
    noise = noise + held * np.concatenate([[], *(level.output for level in levels[1:])]) @ held.T
    x = random.multivariate_normal(np.zeros(size), (noise + noise.T) / 2, samples, method="eigh")
    for sample in range(1, samples):
        x[sample] += onward @ x[sample - 1]
    first = levels[0]
    return x, x[:, : ends[1]] @ first.c.T + np.sqrt(first.output) * random.normal(size=(samples, len(first.c)))


def states(trace, levels, field="mean"):
    return np.hstack([trace.get(f"x{index}", field) for index in range(len(levels))])


def rms(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def coverage(errors, std):
    return np.mean(np.abs(errors) <= 1.6449 * std)


def paced_like_any_other(circuit):
    """The same equations under the gain that large circuits get, since a pace rules out the joint one."""
    twin = circuit.copy()
    twin.pace("x0", every=1)
    return twin
