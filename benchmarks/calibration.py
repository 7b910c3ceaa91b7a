"""Whether intervals mean what they say, on data drawn from each circuit's own model.

usage: python -m benchmarks.calibration [DATA_SETS]

It exits 1 if a 90% interval holds the truth less than 85% or more than 95% of the time, or if model comparison finds
the generating circuit in fewer than 90% of trials.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import graphs
import msgpass as mp

DATA_SETS, SAMPLES, HORIZON, DT = 200, 150, 5, 0.25
Z90 = 1.6449


def oscillator() -> mp.Circuit:
    """Linear, with white noise and a stated start."""
    level = graphs.Level(
        f=lambda x, k, c: np.array([x[1], -k * x[0] - c * x[1]]),
        g=lambda x: x[:1],
        x=mp.Normal([1.0, 0.0], std=1.0),
        params={"k": mp.Normal(2.0, std=0.4), "c": mp.Normal(0.6, std=0.15)},
        log_precision_f=mp.Normal(2.0, std=0.7),
        log_precision_g=mp.Normal(3.0, std=0.7),
    )
    return graphs.hierarchy([level], smoothness=0)


def two_levels() -> mp.Circuit:
    """Linear, with smooth noise and plain guesses."""
    fast = graphs.Level(
        f=lambda x, v, rate: rate * (v - x),
        g=lambda x: x,
        x=[0.0],
        v=[0.0],
        params={"rate": mp.Normal(1.5, std=0.3)},
        log_precision_f=2.0,
        log_precision_g=mp.Normal(4.0, std=1.0),
    )
    slow = graphs.Level(f=lambda x: -x / 4, g=lambda x: x, x=[1.0], log_precision_f=0.0, log_precision_g=3.0)
    return graphs.hierarchy([fast, slow], smoothness=DT / 2)


def pendulum() -> mp.Circuit:
    """Nonlinear in motion and in sensation, with white noise and a plain guess."""
    level = graphs.Level(
        f=lambda x, k: np.array([x[1], -k * np.sin(x[0]) - 0.2 * x[1]]),
        g=lambda x: np.array([np.sin(x[0]), np.cos(x[0])]),
        x=[2.0, 0.0],
        params={"k": mp.Normal(4.0, std=1.0)},
        log_precision_f=[8.0, 3.0],
        log_precision_g=mp.Normal(4.0, std=1.0),
    )
    return graphs.hierarchy([level], smoothness=0)


def van_der_pol() -> mp.Circuit:
    """Nonlinear in motion alone, with white noise and a stated start."""
    level = graphs.Level(
        f=lambda x, mu: np.array([x[1], mu * (1 - x[0] ** 2) * x[1] - x[0]]),
        g=lambda x: x[:1],
        x=mp.Normal([1.0, 1.0], std=0.5),
        params={"mu": mp.Normal(1.0, std=0.25)},
        log_precision_f=3.0,
        log_precision_g=mp.Normal(3.0, std=0.7),
    )
    return graphs.hierarchy([level])


def coverage(circuit: mp.Circuit, data_sets: int) -> dict[str, float]:
    """States are judged under the true parameters, and parameters under their priors."""
    inside = defaultdict(list)
    learned = [name for name, unit in circuit.units.items() if unit.parameter_like]
    states = [name for name, unit in circuit.units.items() if unit.inferred]
    for seed in range(data_sets):
        draw = mp.sample(circuit, SAMPLES + HORIZON, DT, seed=seed)
        data, known = {"y": draw.data["y"][:SAMPLES]}, circuit
        for name in learned:
            known = known.with_values(name, start=draw.truth[name], frozen=True)
        past = {name: draw.truth[name][:SAMPLES] for name in states}
        results = {
            "filter": (mp.run(known, data, DT, rule=mp.Kalman()), past),
            "smoother": (mp.smooth(known, data, DT), past),
            "forecast": (mp.forecast(known, data, HORIZON, DT, draws=200), {"y": draw.data["y"][SAMPLES:]}),
            "parameters": (mp.fit(circuit, data, DT), {name: draw.truth[name] for name in learned}),
        }
        for method, (result, truth) in results.items():
            for name, value in truth.items():
                inside[method].extend(np.ravel(np.abs(result.mean(name) - value) <= Z90 * result.std(name)))
    return {method: float(np.mean(hits)) for method, hits in inside.items()}


def rivals() -> dict[str, mp.Circuit]:
    def circuit(f: object, size: int) -> mp.Circuit:
        level = graphs.Level(
            f=f,
            g=lambda x: x[:1],
            x=mp.Normal([1.0, 0.0][:size], std=0.5),
            params={"k": mp.Normal(2.0, std=0.4)},
            log_precision_f=mp.Normal(1.0, std=0.4),
            log_precision_g=mp.Normal(4.0, std=0.5),
        )
        return graphs.hierarchy([level], smoothness=0)

    return {
        "leak": circuit(lambda x, k: -k * x, 1),
        "oscillator": circuit(lambda x, k: np.array([x[1], -k * x[0] - x[1] / 3]), 2),
        "double well": circuit(lambda x, k: k * x * (1 - x**2), 1),
    }


def recognised(data_sets: int) -> Iterator[bool]:
    circuits = rivals()
    for seed in range(data_sets):
        name = list(circuits)[seed % len(circuits)]
        yield mp.compare(circuits, mp.sample(circuits[name], SAMPLES, DT, seed=seed).data, DT).best == name


def main(data_sets: int = DATA_SETS) -> int:
    print(f"Share of true values inside 90% intervals, over {data_sets} data sets\n")
    print("| Circuit | Filter | Smoother | Forecast | Parameters |\n|---|---|---|---|---|")
    shares = []
    for build in (oscillator, two_levels, pendulum, van_der_pol):
        found = coverage(build(), data_sets).values()
        print(f"| {build.__name__} | {' | '.join(f'{share:.3f}' for share in found)} |", flush=True)
        shares += found
    right = np.mean(list(recognised(data_sets)))
    print(f"\nModel comparison picks the generating circuit out of three in {right:.1%} of {data_sets} trials.")
    return int(min(shares) < 0.85 or max(shares) > 0.95 or right < 0.9)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
