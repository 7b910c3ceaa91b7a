"""A hybrid agent: its discrete belief about an unreliable cue selects the target of a continuous reach.

The belief sets the prior of a goal, the agent expects its hand to be drawn to that goal, and action makes that true.
Halfway through, the cue comes to favour the other target.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import msgpass as mp

TARGETS = {"left": [-1.0, 1.0], "right": [1.0, 1.5]}
COLOURS = ["red", "green"]
CUE = np.array([[0.75, 0.25], [0.25, 0.75]])  # red mostly means left
DT, SAMPLES, CUE_EVERY = 0.02, 1200, 15


def agent() -> mp.Circuit:
    circuit = mp.Circuit(orders=2)
    circuit.add("cue", mp.Outcome(COLOURS))
    circuit.add("target", mp.Categorical(list(TARGETS)))
    circuit.add("e_cue", mp.Likelihood("cue", "target", CUE))
    circuit.add("e_target", mp.Transition("target", [[0.99, 0.01], [0.01, 0.99]], every=CUE_EVERY))

    circuit.add("y", mp.Observation(2))
    circuit.add("hand", mp.Hidden([0.0, 0.0]))
    circuit.add("goal", mp.Cause([0.0, 0.0]))
    circuit.add("e_y", mp.Error("y", "hand", log_precision=3.0))
    circuit.add("e_hand", mp.Error("hand", lambda hand, goal: 3 * (goal - hand), motion=True, log_precision=3.0))
    circuit.add("e_goal", mp.Switch("goal", "target", list(TARGETS.values()), log_precision=5.0))
    circuit.add("a", mp.Action(forward=np.eye(2)))
    # The hand goes wherever the agent believes that it should, so its position is no evidence about the target.
    return circuit.lesion("e_goal", "target")


def main(out: Path = Path("out")) -> mp.Trace:
    random, cues = np.random.default_rng(2), [None] * SAMPLES
    for sample in range(3 * CUE_EVERY, SAMPLES, CUE_EVERY):
        cues[sample] = random.choice(COLOURS, p=CUE[:, int(sample >= SAMPLES / 2)])
    arm = mp.World(f=lambda x, a: 4 * (a - x), g={"y": lambda x: x}, x=[0.0, 0.0], log_precision_g=10.0)
    trace = mp.simulate(agent(), arm, SAMPLES, DT, seed=0, data={"cue": cues})

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplot_mosaic([["belief", "plane"], ["hand", "plane"]], width_ratios=[1.6, 1])
    axes["belief"].plot(trace.times, trace.mean("target")[:, 1])
    shown = [sample for sample, cue in enumerate(cues) if cue]
    axes["belief"].scatter(trace.times[shown], [cues[i] == "green" for i in shown], s=12, c=[cues[i] for i in shown])
    axes["belief"].set(ylabel="P(right)", title="Cues, and the belief about the target")
    axes["hand"].sharex(axes["belief"])
    axes["hand"].plot(trace.times, trace.mean("goal")[:, 0], "--", label="goal")
    axes["hand"].plot(trace.times, trace.mean("world")[:, 0], label="hand")
    axes["hand"].set(xlabel="time", ylabel="left to right")
    axes["hand"].legend()
    axes["plane"].plot(*trace.mean("world").T, "C1")
    for name, place in TARGETS.items():
        axes["plane"].plot(*place, "k+", markersize=14)
        axes["plane"].annotate(name, place, xytext=(0, 10), textcoords="offset points", ha="center")
    axes["plane"].set(aspect="equal", title="The hand's path", xlim=(-1.4, 1.4), ylim=(-0.2, 1.9))
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "cued_reach.png")
    return trace


if __name__ == "__main__":
    main()
