"""Infer a state, a parameter and a precision at once (after Example 8.1).

The sensor reads x - θ. Only the dynamics, which draw x to 10, tell θ from x. The default rule is shown beside the
book's damped flows, which count the prior at every sample and let the state absorb part of the error.
"""

from pathlib import Path

from matplotlib.figure import Figure

import graphs
import msgpass as mp

THETA, ZETA = 3.0, 1.0


def main(out: Path = Path("out")) -> dict[str, mp.Trace]:
    world = mp.World(f=lambda x: 10 - x, g=lambda x: x - THETA, x=[5.0], log_precision_f=ZETA, log_precision_g=4.0)
    level = graphs.Level(
        f=lambda x: 10 - x,
        g=lambda x, theta: x - theta,
        x=[5.0],
        params={"theta": mp.Normal(0.0, std=3.0)},
        log_precision_f=mp.Normal(0.0, std=2.0),
        log_precision_g=4.0,
    )
    agent = graphs.hierarchy([level], orders=2)
    rules = {"Flow": mp.Flow(), "Euler": mp.Euler(gain=0.1)}
    traces = {name: mp.simulate(agent, world, 5000, dt=0.1, seed=0, rule=rule) for name, rule in rules.items()}
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    state, theta, zeta = figure.subplots(1, 3)
    state.plot(traces["Flow"].times[:300], traces["Flow"].mean("world")[:300], "k", label="truth")
    for name, trace in traces.items():
        state.plot(trace.times[:300], trace.mean("x0")[:300], label=name)
        theta.plot(trace.times, trace.mean("theta"))
        zeta.plot(trace.times, trace.mean("zeta_f0"))
        print(f"{name}: theta {trace.mean('theta')[-1, 0]:.2f}, log precision {trace.mean('zeta_f0')[-1, 0]:.2f}")
    for axes, truth, title in ((theta, THETA, "Offset θ"), (zeta, ZETA, "Log precision ζ of the motion")):
        axes.axhline(truth, color="k", linestyle=":")
        axes.set(title=title, xlabel="time")
    state.set(title="State x", xlabel="time")
    state.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "triple_estimation.png")
    return traces


if __name__ == "__main__":
    main()
