"""A circuit's own dynamics beside its ideal observer, on a pendulum that is pushed about and seen in noise.

`Flow` is what the units do by their own messages. `Kalman` is the best that any filter could do with the same model,
and `smooth` is the best with hindsight. All three run on one circuit.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp

DT = 0.1


def main(out: Path = Path("out")) -> dict[str, float]:
    level = graphs.Level(
        f=lambda x: np.array([x[1], -2 * np.sin(x[0]) - 0.1 * x[1]]),
        g=lambda x: x[:1],
        x=mp.Normal([1.0, 0.0], std=1.0),
        log_precision_f=[6.0, 1.0],
        log_precision_g=3.0,
    )
    circuit = graphs.hierarchy([level])
    draw = mp.sample(circuit, 300, DT, seed=0)
    traces = {
        "Flow": mp.run(circuit, draw.data, DT),
        "Kalman": mp.run(circuit, draw.data, DT, rule=mp.Kalman()),
        "smooth": mp.smooth(circuit, draw.data, DT),
    }

    figure, errors = Figure(figsize=(12, 5), layout="constrained"), {}
    for column, (name, trace) in zip(figure.subplots(2, 3, sharex=True, sharey="row").T, traces.items()):
        mean, truth = trace.mean("x0"), draw.truth["x0"]
        errors[name] = float(np.sqrt(np.mean((mean - truth) ** 2)))
        column[0].plot(draw.times, draw.data["y"], ".", color="0.7", markersize=2, label="data")
        for axes, belief, std, true, title in zip(column, mean.T, trace.std("x0").T, truth.T, ("angle", "speed")):
            axes.plot(draw.times, true, "k:", label="truth")
            axes.plot(draw.times, belief, label="belief")
            axes.fill_between(draw.times, belief - 1.645 * std, belief + 1.645 * std, alpha=0.25, label="90% interval")
            axes.set(ylabel=title, ylim=1.6 * np.abs(true).max() * np.array([-1, 1]))
        column[0].set(title=f"{name}: error {errors[name]:.3f}")
        column[1].set(xlabel="time")
        print(f"{name:7} root-mean-square error {errors[name]:.3f}")
    figure.axes[0].legend(ncols=2, fontsize="small")
    out.mkdir(exist_ok=True)
    figure.savefig(out / "ideal_observer.png")
    return errors


if __name__ == "__main__":
    main()
