"""Wire a two-level column by hand, draw it, run it and replay its messages.

A sensor reads a leaky state. The cause that drives the state is one half of an oscillator in the level above.
"""

from pathlib import Path

import numpy as np

import msgpass as mp
import viz

DT = 0.2


def wire() -> mp.Circuit:
    circuit = mp.Circuit(orders=4, smoothness=1.0)
    circuit.add("y", mp.Observation())
    circuit.add("x0", mp.Hidden([0.0]))
    circuit.add("v0", mp.Cause([0.0]))
    circuit.add("x1", mp.Hidden([0.0, 0.0]))
    circuit.add("e_y", mp.Error("y", "x0", log_precision=4.0))
    circuit.add("e_x0", mp.Error("x0", lambda x0, v0: v0 - x0, motion=True, log_precision=2.0))
    circuit.add("e_v0", mp.Error("v0", lambda x1: x1[:1], log_precision=2.0))
    circuit.add("e_x1", mp.Error("x1", lambda x1: np.array([x1[1], -x1[0]]) / 2, motion=True, log_precision=2.0))
    return circuit


def signals(samples: int = 400):
    """The truth, and what the sensor reads."""
    phase = DT * np.arange(samples) / 2
    sin, cos = np.sin(phase), np.cos(phase)
    truth = {"x0": 0.8 * sin - 0.4 * cos, "v0": sin, "x1": np.column_stack([sin, cos])}
    return truth, truth["x0"] + 0.05 * np.random.default_rng(0).normal(size=samples)


def main(out: Path = Path("out")):
    circuit, (truth, y) = wire(), signals()
    trace = mp.run(circuit, {"y": y}, dt=DT)
    viz.draw(circuit, out / "column.svg", view="laminar")
    viz.plot_trace(trace, out / "column.png", truth=truth)
    viz.replay(circuit, {"y": y}, out / "column.html", dt=DT, title="A hand-wired column")
    print(circuit, trace, sep="\n\n")
    return trace, truth


if __name__ == "__main__":
    main()
