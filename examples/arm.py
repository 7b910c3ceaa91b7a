"""A two-joint arm traces a circle while it learns its own lengths and how far to trust its senses (Algorithm 13).

The upper level is a clock that predicts a moving target. The lower level expects the joints to carry the hand to that
target, and action makes the expectation true. The agent feels its joint angles and sees its hand.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp

LENGTHS, CENTRE, RADIUS = np.array([1.0, 0.7]), np.array([0.8, 0.7]), 0.3
LOG_PRECISIONS = [9.0, 9.0, 7.0, 7.0]  # of two joints, and of the hand's two coordinates


def hand(angles, lengths):
    directions = np.cumsum(angles)
    return np.array([lengths @ np.cos(directions), lengths @ np.sin(directions)])


def senses(x, lengths):
    return np.concatenate([x, hand(x, lengths)])


def reach(x, v, lengths):
    """Joint speeds that close the gap between the hand and the target v."""
    directions = np.cumsum(x)
    links = lengths * np.array([-np.sin(directions), np.cos(directions)])
    jacobian = np.array([links[:, 0] + links[:, 1], links[:, 1]]).T
    gap = 6 * (v - hand(x, lengths))
    adjugate = np.array([[jacobian[1, 1], -jacobian[0, 1]], [-jacobian[1, 0], jacobian[0, 0]]])
    return adjugate @ gap / (jacobian[0, 0] * jacobian[1, 1] - jacobian[0, 1] * jacobian[1, 0])


def clock(x):
    return np.array([-x[1], x[0]]) / 2 + (1 - x @ x) * x


def main(out: Path = Path("out")) -> tuple[mp.Trace, np.ndarray]:
    body = graphs.Level(
        f=reach,
        g=senses,
        x=[0.0, 1.5],
        v=CENTRE,
        params={"lengths": mp.Normal([0.8, 0.9], std=0.3)},
        log_precision_f=4.0,
        log_precision_g=mp.Normal([6.0] * 4, std=2.0),
    )
    plan = graphs.Level(
        f=clock, g=lambda x: CENTRE + RADIUS * x, x=[1.0, 0.0], log_precision_f=10.0, log_precision_g=12.0
    )
    # A motor command sets the speed of its joint: it acts on order 1 of the first two channels.
    reflex = mp.Action(forward=[np.zeros((4, 2)), np.eye(4, 2)], limits=(-3.0, 3.0))
    agent = graphs.hierarchy([body, plan], orders=2, action=reflex)
    agent = agent.lesion("e_x0", "lengths")  # the body is learned from the senses, and not from a wish
    world = mp.World(f=lambda a: a, g=senses, x=[0.0, 1.5], params={"lengths": LENGTHS}, log_precision_g=LOG_PRECISIONS)
    trace = mp.simulate(agent, world, samples=2000, dt=0.05, seed=0)
    path = np.array([hand(angles, LENGTHS) for angles in trace.mean("world")])

    figure = Figure(figsize=(12, 4), layout="constrained")
    space, lengths, precisions = figure.subplots(1, 3)
    space.plot(*path.T, linewidth=0.6, label="hand")
    space.plot(*trace.mean("v0")[-260:].T, "k:", label="target")
    elbow = hand(trace.mean("world")[-1], LENGTHS * [1, 0])
    space.plot(*np.array([[0, 0], elbow, path[-1]]).T, "o-", color="grey", linewidth=3, label="arm")
    space.set(title="Reaching", aspect="equal")
    space.legend()
    for axes, name, truth, title in (
        (lengths, "lengths", LENGTHS, "Link lengths"),
        (precisions, "zeta_g0", LOG_PRECISIONS, "Log precisions"),
    ):
        axes.plot(trace.times, trace.mean(name))
        axes.hlines(truth, 0, trace.times[-1], color="k", linestyle=":")
        axes.set(title=title, xlabel="time")
        print(f"{title}: {trace.mean(name)[-1].round(2)}")
    out.mkdir(exist_ok=True)
    figure.savefig(out / "arm.png")
    return trace, path


if __name__ == "__main__":
    main()
