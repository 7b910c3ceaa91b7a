"""A swimmer that expects to be at its goal, and acts until it is (after Example 7.1).

It senses only temperature, which falls with depth. Until t = 5 it can only perceive. With the forward model's sign
wrong, every action makes the error worse.
"""

from pathlib import Path

from matplotlib.figure import Figure

import graphs
import msgpass as mp


def temperature(x):
    return 20 / (1 + x**2)


def swim(goal: float = 5.0, forward: float = -1.0, rule: mp.Rule | None = None) -> mp.Trace:
    level = graphs.Level(
        f=lambda x, goal: goal - x, g=temperature, x=[10.0], params={"goal": goal}, precision_f=0.1, precision_g=50.0
    )
    agent = graphs.hierarchy([level], orders=1, action=mp.Action(forward, gain=0.1, start=5.0))
    water = mp.World(f=lambda a: a, g=temperature, x=[20.0], method="euler")
    return mp.simulate(agent, water, samples=6001, dt=0.01, rule=rule)


def main(out: Path = Path("out")) -> tuple[mp.Trace, mp.Trace]:
    right, wrong = swim(), swim(forward=+1.0)
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    depth, energy, runaway = figure.subplots(1, 3)
    for axes, trace, title in ((depth, right, "Forward model -1"), (runaway, wrong, "Forward model +1")):
        axes.plot(trace.times, trace.mean("world"), "k", label="true depth")
        axes.plot(trace.times, trace.mean("x0"), label="belief")
        axes.set(title=title, xlabel="time", ylabel="depth")
    depth.legend()
    energy.semilogy(right.times, right.free_energy)
    energy.axvline(5.0, color="grey", linestyle=":", label="action starts")
    energy.set(title="Free energy", xlabel="time")
    energy.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "thermostat.png")
    print(f"Final depth {right.mean('world')[-1, 0]:.2f}; with the wrong sign, {wrong.mean('world')[-1, 0]:.0f}")
    return right, wrong


if __name__ == "__main__":
    main()
