"""The circuits behind the files in storage/format_1/defaults. They state no smoothness, and most state no gain."""

import numpy as np

import graphs
import msgpass as mp
from tests.support.resumable import agent_in_world, leak

DT, SAVED_AFTER, SAMPLES = 0.25, 6, 12
RECORD = {"y": np.sin(np.arange(40) / 3) + 0.3 * np.cos(np.arange(40) ** 2)}


class OwnFlow(mp.Flow):
    pass


def learner():
    level = graphs.Level(
        f=lambda x, a: -a * x,
        g=lambda x: x,
        x=mp.Normal([0.0], std=1.0),
        params={"a": mp.Normal(0.5, std=1.0)},
        log_precision_g=mp.Normal(1.0, std=1.0),
    )
    return graphs.hierarchy([level], orders=2)


def ten_leaks():
    """Forty units, which run as populations."""
    circuit = mp.Circuit(orders=2)
    for k in range(10):
        circuit.add(f"y{k}", mp.Observation())
        circuit.add(f"x{k}", mp.Hidden([0.1 * k]))
        circuit.add(f"e_y{k}", mp.Error(f"y{k}", f"x{k}"))
        circuit.add(f"e_x{k}", mp.Error(f"x{k}", lambda x: -x, inputs={"x": f"x{k}"}, motion=True))
    return circuit


RUNS = {
    "flow": (leak, mp.Flow()),
    "flow_stated": (lambda: leak(gain_x=3.0, gain_v=1.0), mp.Flow(gain=2, lookahead=1)),
    "own_flow": (leak, OwnFlow()),
    "euler": (leak, mp.Euler()),
    "kalman": (leak, mp.Kalman()),
    "learning_flow": (learner, mp.Flow()),
    "learning_local": (learner, mp.Flow(gain=2, learning="local")),
    "learning_kalman": (learner, mp.Kalman()),
    "agent": (lambda: mp.couple(*agent_in_world()), mp.Flow()),
    "agent_kalman": (lambda: mp.couple(*agent_in_world()), mp.Kalman()),
    "grouped": (ten_leaks, mp.Flow()),
}


def go_on(scheduler, first, last):
    """One row for each sample: the free energy, and the mean of all but the error units."""
    units, rows = scheduler.circuit.units, []
    sensors = [name for name, unit in units.items() if unit.sensory and not unit.simulated]
    for sample in range(first, last):
        scheduler.step({name: RECORD["y"][sample + k] for k, name in enumerate(sensors)})
        means = [scheduler.belief(name).mean.item() for name, unit in units.items() if unit.role != "factor"]
        rows.append([scheduler.free_energy, *means])
    return np.array(rows)
