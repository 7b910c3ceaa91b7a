"""The world pulls x towards 10, and the agent expects its own goal, so it must push for ever (after Example 7.2)."""

from pathlib import Path

from matplotlib.figure import Figure

import graphs
import msgpass as mp


def push(goal: float) -> mp.Trace:
    level = graphs.Level(f=lambda x, v: v - x, g=lambda x: x - 3, x=[0.0], v=[goal])
    agent = graphs.hierarchy([level], orders=1, action=mp.Action(forward=1.0)).clamp("v0", goal)
    world = mp.World(f=lambda x, a: 10 - x + a, g=lambda x: x - 3, x=[10.0])
    return mp.simulate(agent, world, samples=600, dt=0.1)


def main(out: Path = Path("out")) -> dict[float, mp.Trace]:
    traces = {goal: push(goal) for goal in (-4.0, 3.0, 15.0)}
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    state, action = figure.subplots(1, 2)
    for goal, trace in traces.items():
        state.plot(trace.times, trace.mean("world"), label=f"goal {goal:g}")
        action.plot(trace.times, trace.mean("a"))
        print(f"Goal {goal:g}: x ends at {trace.mean('world')[-1, 0]:.3f}, a at {trace.mean('a')[-1, 0]:.3f}")
    state.set(title="True state", xlabel="time")
    action.set(title="Action", xlabel="time")
    state.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "steady_push.png")
    return traces


if __name__ == "__main__":
    main()
