import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.circuits import sent


def sensor(start, **settings):
    circuit = mp.Circuit(orders=3, smoothness=0.8)
    circuit.add("y", mp.Observation(3))
    circuit.add("zeta", mp.LogPrecision(mp.Normal(start, std=3.0), **settings))
    circuit.add("e_y", mp.Error("y", [0.1, 0.2, 0.3], log_precision="zeta"))
    return circuit


@pytest.mark.parametrize("start", [np.array([0.5]), np.array([0.5, -1.0, 2.0])], ids=["per unit", "per channel"])
def test_messages_match_finite_differences_of_free_energy(start):
    y, circuit = [[1.0, 0.0, 2.0], [0.4, np.nan, -1.0]], sensor(0 * start, frozen=True)

    def free_energy(at):
        return mp.run(circuit.with_values("zeta", start=at), {"y": y}, rule=mp.Euler()).free_energy[-1]

    scheduler = mp.Scheduler(circuit.with_values("zeta", start=start), rule=mp.Euler())
    scheduler.step(y=y[0])
    scheduler.step(y=y[1])
    gradient = [(free_energy(start + h) - free_energy(start - h)) / 2e-6 for h in 1e-6 * np.eye(start.size)]
    summed = sum(sent(scheduler.messages, source, "zeta", -1).value for source in ("e_y", "e_zeta"))
    assert_allclose(summed[0], gradient, atol=1e-6)


def absorbing():
    """The cause can absorb part of every sensory error."""
    level = graphs.Level(
        g=lambda v: np.array([v[0], v[0], v[0]]), v=[0.0], log_precision_g=mp.Normal([0.0] * 3, std=3.0)
    )
    return graphs.hierarchy([level], orders=1, smoothness=0)


@pytest.mark.slow
@pytest.mark.parametrize("learning", ["auto", "local"])
def test_precision_is_not_overestimated_when_states_absorb_the_error(learning):
    random, truth = np.random.default_rng(0), np.array([1.0, 2.0, 3.0])
    y = random.normal(size=(8000, 1)) + random.normal(size=(8000, 3)) * np.exp(-truth / 2)
    trace = mp.run(absorbing(), {"y": y}, rule=mp.Flow(gain=10, learning=learning))
    assert_allclose(trace.mean("zeta_g0")[-1], truth, atol=0.25)
    assert (trace.std("zeta_g0")[-1] < 0.15).all()


@pytest.mark.slow
@pytest.mark.parametrize("learning", ["auto", "local"])
def test_a_long_constant_signal_keeps_everything_finite(learning):
    trace = mp.run(absorbing(), {"y": np.full((30_000, 3), 2.0)}, rule=mp.Flow(gain=10, learning=learning))
    assert np.isfinite(trace.mean("zeta_g0")).all() and np.isfinite(trace.free_energy).all()
    assert_allclose(trace.mean("v0")[-1], 2.0, rtol=1e-4)
