"""Online learning under default settings: the worst miss over seeds. Run with `python -m benchmarks.learning`."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import graphs
import msgpass as mp
from graphs import Level


class Study(NamedTuple):
    build: Callable[..., mp.Circuit]  # takes each value by name: a number to sample with, or a Normal to learn
    truth: dict[str, Any]
    priors: dict[str, mp.Normal]
    dt: float
    inputs: int = 0  # channels of a known, wandering prior mean


def offset(theta: Any, zeta_f0: Any) -> mp.Circuit:
    level = Level(
        f=lambda x: 10 - x,
        g=lambda x, theta: x - theta,
        x=[10.0],
        params={"theta": theta},
        log_precision_f=zeta_f0,
        log_precision_g=4.0,
    )
    return graphs.hierarchy([level])


def mixing(W: Any, zeta_g0: Any) -> mp.Circuit:
    level = Level(g=lambda v, W: W @ v, v=[0.0, 0.0], params={"W": W}, log_precision_g=zeta_g0)
    return graphs.hierarchy([level], log_precision_prior=2.0, orders=1, smoothness=0)


def oscillator(stiffness: Any, friction: Any, zeta_f0: Any, zeta_g0: Any) -> mp.Circuit:
    level = Level(
        f=lambda x, stiffness, friction: np.array([x[1], -stiffness * x[0] - friction * x[1]]),
        g=lambda x: x[:1],
        x=[0.0, 0.0],
        params={"stiffness": stiffness, "friction": friction},
        log_precision_f=zeta_f0,
        log_precision_g=zeta_g0,
    )
    return graphs.hierarchy([level], smoothness=0)


def pendulum(k: Any, zeta_g0: Any) -> mp.Circuit:
    level = Level(
        f=lambda x, v, k: np.array([x[1], v[0] - k * np.sin(x[0]) - x[1] / 2]),
        g=lambda x: x[:1],
        x=[0.0, 0.0],
        v=[0.0],
        params={"k": k},
        log_precision_f=6.0,
        log_precision_g=zeta_g0,
    )
    return graphs.hierarchy([level], log_precision_prior=4.0)


def two_levels(leak: Any, coupling: Any, zeta_g0: Any) -> mp.Circuit:
    lower = Level(
        f=lambda x, v, leak: v - leak * x,
        g=lambda x: x,
        x=[0.0],
        v=[0.0],
        params={"leak": leak},
        log_precision_f=4.0,
        log_precision_g=zeta_g0,
    )
    upper = Level(
        f=lambda x, v: v - x / 2,
        g=lambda x, coupling: coupling * np.tanh(x),
        x=[0.0],
        v=[0.0],
        params={"coupling": coupling},
        log_precision_f=4.0,
        log_precision_g=4.0,
    )
    return graphs.hierarchy([lower, upper], log_precision_prior=4.0)


VAGUE = mp.Normal(0.0, std=3.0)
STUDIES = {
    "offset": Study(offset, {"theta": 3.0, "zeta_f0": 1.0}, {"theta": VAGUE, "zeta_f0": VAGUE}, 0.2),
    "mixing": Study(
        mixing,
        {"W": np.array([[1.0, 2.0], [-1.0, 0.5], [0.7, 0.8]]), "zeta_g0": 4.0},
        {"W": mp.Normal(np.zeros((3, 2)), std=3.0), "zeta_g0": VAGUE},
        1.0,
        inputs=2,
    ),
    "oscillator": Study(
        oscillator,
        {"stiffness": 4.0, "friction": 1.0, "zeta_f0": 1.0, "zeta_g0": 4.0},
        {"stiffness": mp.Normal(2.0, std=2.0), "friction": mp.Normal(2.0, std=1.0), "zeta_f0": VAGUE, "zeta_g0": VAGUE},
        0.4,
    ),
    "pendulum": Study(
        pendulum, {"k": 3.0, "zeta_g0": 5.0}, {"k": mp.Normal(1.0, std=2.0), "zeta_g0": VAGUE}, 0.1, inputs=1
    ),
    "two levels": Study(
        two_levels,
        {"leak": 1.5, "coupling": 2.0, "zeta_g0": 5.0},
        {"leak": mp.Normal(1.0, std=1.0), "coupling": mp.Normal(1.0, std=1.0), "zeta_g0": VAGUE},
        0.2,
        inputs=1,
    ),
}


def learn(study: Study, samples: int, seed: int) -> mp.Trace:
    times, known = study.dt * np.arange(samples)[:, None], {}
    if study.inputs:
        speeds = np.random.default_rng(seed).uniform(0.2, 1.5, (3, 1, study.inputs))
        known["prior"] = 0.6 * np.sin(speeds * times).sum(axis=0)
    draw = mp.sample(study.build(**study.truth), samples, study.dt, seed=seed, data=known)
    return mp.run(study.build(**study.priors), draw.data, study.dt, record=list(study.truth))


def misses(study: Study, trace: mp.Trace, sample: int) -> tuple[float, float]:
    """The largest relative miss of a parameter, and the largest miss of a log precision."""
    off = {name: np.abs(trace.mean(name)[sample] - value) for name, value in study.truth.items()}
    relative = [np.max(off[name] / np.abs(value)) for name, value in study.truth.items() if "zeta" not in name]
    return max(relative), max(np.max(miss) for name, miss in off.items() if "zeta" in name)


def main(samples: int = 100_000, seeds: int = 10) -> None:
    marks = [samples // 100, samples // 5, samples]
    print("| Model | " + " | ".join(f"After {mark:,}" for mark in marks) + " |\n|---|---|---|---|")
    for name, study in STUDIES.items():
        traces = (learn(study, samples, seed) for seed in range(seeds))
        worst = np.max([[misses(study, trace, mark - 1) for mark in marks] for trace in traces], axis=0)
        print(f"| {name} | " + " | ".join(f"{share:.1%}, {gap:.2f}" for share, gap in worst) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
