"""Circuits that a test and the process that it starts both build."""

import numpy as np

import graphs
import msgpass as mp


def weather(stay=0.9):
    return graphs.hmm([[0.8, 0.3], [0.2, 0.7]], [[stay, 0.2], [1 - stay, 0.8]], [0.5, 0.5])


def leak(f=lambda x, v: v - np.tanh(x), **changes):
    level = graphs.Level(**{"f": f, "g": lambda x: x, "x": [0.0], "v": [0.0]} | changes)
    return graphs.hierarchy([level], orders=2)


def offset():
    """y = k + unit noise, with k ~ N(0, 4)."""
    level = graphs.Level(g=lambda k: k, params={"k": mp.Normal([0.0], std=2.0)})
    return graphs.hierarchy([level], orders=1, smoothness=0)


def agent_in_world():
    """Learning, attention, action and noise, all at once."""
    level = graphs.Level(
        f=lambda x: 2 - x,
        g=lambda x, offset: x + offset,
        x=[0.0],
        params={"offset": mp.Normal(0.0, std=1.0)},
        log_precision_g=mp.Normal(2.0, std=1.0),
    )
    world = mp.World(f=lambda x, a: a - x, g=lambda x: x + 0.5, x=[1.0], log_precision_f=4.0, log_precision_g=4.0)
    return graphs.hierarchy([level], orders=2, action=mp.Action(1.0)), world


def carry_on(scheduler, steps):
    """Finish the open sample and step on. Returns every number that was seen on the way."""
    messages = scheduler.forward() + scheduler.backward() if scheduler.next_pass else []
    seen = [number for message in messages for number in (message.edge, *message.value.ravel())]
    for _ in range(steps):
        scheduler.step()
        seen += [scheduler.time, scheduler.free_energy]
        seen += [scheduler.belief(name).mean.item() for name in ("world", "x0", "a", "offset", "zeta_g0")]
    return np.array(seen)
