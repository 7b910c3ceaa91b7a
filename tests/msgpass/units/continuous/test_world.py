import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import graphs
import msgpass as mp
from tests.support.circuits import static


def test_it_follows_its_equations_with_an_outside_force():
    world = mp.World(f=lambda x, t, k: np.cos(t) - k * x**3, g=lambda x: 2 * x, x=[1.0], params={"k": 0.5}, substeps=20)
    trace = mp.simulate(static(), world, 30, dt=0.2, force=lambda t: t / 4)
    exact = solve_ivp(
        lambda t, x: np.cos(t) - x**3 / 2 + t / 4, (0, 6), [1.0], t_eval=trace.times, rtol=1e-10, atol=1e-12
    )
    assert_allclose(trace.mean("world"), exact.y.T, atol=1e-5)
    assert_allclose(trace.mean("y"), 2 * exact.y.T, atol=2e-5)


def drifting(smoothness):
    return mp.World(
        f=lambda x: 0 * x, g=lambda x: 0 * x, x=[0.0], log_precision_f=2.0, log_precision_g=-1.0, smoothness=smoothness
    )


@pytest.mark.parametrize("smoothness", [0.0, 0.02, 0.3])
def test_noise_has_the_stated_size_and_autocorrelation(smoothness):
    trace = mp.simulate(static(), drifting(smoothness), 100_000, dt=0.2, seed=0)
    y, x = trace.mean("y")[:, 0], trace.mean("world")[:, 0]
    assert_allclose(y.var(), np.e, rtol=0.04)
    assert_allclose(np.corrcoef(y[1:], y[:-1])[0, 1], np.exp(-0.01 / smoothness**2) if smoothness else 0, atol=0.02)
    diffusion = np.exp(-2) * (2 * np.sqrt(np.pi) * smoothness or 1)  # ∫ρ
    assert_allclose(np.var(x[100:] - x[:-100]) / 20, diffusion, rtol=0.12)


def test_the_seed_fixes_the_run():
    first, again, other = (mp.simulate(static(), drifting(0.3), 20, seed=seed).mean("v") for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def pusher(forward):
    level = graphs.Level(f=lambda x: 2 - x, g=lambda x: x, x=[0.0])
    return graphs.hierarchy([level], action=mp.Action(forward, gain=1.0))


def test_the_compiled_loop_equals_an_outside_loop():
    trace = mp.simulate(pusher(1.0), mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[5.0], method="euler"), 30, dt=0.1)
    scheduler, x = mp.Scheduler(pusher(1.0), dt=0.1), 5.0
    for k in range(30):
        scheduler.step(y=x)
        assert_allclose([x, scheduler.belief("a").mean[0]], [trace.mean("world")[k, 0], trace.mean("a")[k, 0]])
        x += 0.1 * (scheduler.belief("a").mean[0] - x)


def test_a_loop_that_runs_away_stops_with_the_unit_and_the_time():
    world = mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[5.0], method="euler")
    with pytest.raises(mp.DivergenceError, match=r"ran away at unit 'world' at sample \d+ \(time ") as caught:
        mp.simulate(pusher(-1.0), world, 5000, dt=0.1)
    assert np.isfinite(caught.value.trace.mean("a")).all()


@pytest.mark.parametrize(
    ("world", "words"),
    [
        (mp.World(f=lambda x: x, g=lambda x: x, x=[0.0, 0.0]), "'y' has size 1"),
        (mp.World(f=lambda x, k: x, g=lambda x: x, x=[0.0]), "'k'"),
        (mp.World(f=lambda x: x, g={"v": lambda x: x}, x=[0.0]), "not an observation"),
    ],
)
def test_a_world_that_does_not_fit_is_refused(world, words):
    with pytest.raises(mp.InputError, match=words):
        mp.simulate(static(), world, 3)
