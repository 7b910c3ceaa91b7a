"""Past each stated limit the refusal comes before anything of that size is allocated."""

import numpy as np
import pytest

import msgpass as mp
from tests.support.circuits import static

WORLD = mp.World(f=lambda x: -x, g=lambda x: x, x=[0.0])


def many_units():
    circuit, part = mp.Circuit(), static()
    for index in range(501):
        circuit.include(str(index), part)
    return circuit


def wide():
    circuit = static()
    circuit.add("wide", mp.Cause(np.zeros(3000)))
    return circuit


@pytest.mark.parametrize(
    "call",
    [
        lambda: mp.Circuit(orders=10**9),
        lambda: mp.Observation(size=10**12),
        lambda: mp.Input(size=10**12),
        lambda: mp.Flow(lookahead=10**9),
        lambda: mp.Euler(substeps=10**12),
        lambda: mp.simulate(static(), WORLD, 10**12),
        lambda: mp.run(wide(), {"y": np.zeros(10**6)}, rule=mp.Euler(gain=1)),
        lambda: mp.run(wide(), {"y": [0.0]}, rule=mp.Euler(gain=1)).std("v"),
        lambda: mp.Scheduler(many_units().with_schedule([("forward", "send", "0.y")])),
    ],
)
def test_the_refusal_names_the_limit(call):
    with pytest.raises(mp.InputError, match="limit"):
        call()
