"""The default gain controls the error of its own linearisation. The truth comes from SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import minimize_scalar

import graphs
import msgpass as mp
from tests.support.hierarchies import coverage, rms


@pytest.mark.slow
@pytest.mark.parametrize(
    ("g", "start", "y"), [(np.square, 3.0, 2.0), (np.exp, 0.0, 3000.0), (np.tanh, 2.0, -0.5), (np.log, 5.0, -8.0)]
)
def test_one_sample_of_a_static_model_gives_its_mode(g, start, y):
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: g(v), v=[start], precision_g=9.0)], prior=start)
    grid = np.r_[np.geomspace(1e-5, 10, 20_001), np.linspace(-3, 0, 1001) if g is np.tanh else []]

    def energy(v):
        return 9 * (y - g(v)) ** 2 + (v - start) ** 2

    near = grid[energy(grid).argmin()]
    mode = minimize_scalar(energy, bounds=sorted([0.9 * near, 1.1 * near]), options={"xatol": 1e-12}).x
    trace = mp.run(circuit, {"y": [y]}, all_fields=True)
    assert abs(trace.mean("v0") - mode) < 0.05 * trace.std("v0")


def van_der_pol(x):
    return np.array([x[1], 5 * (1 - x[0] ** 2) * x[1] - x[0]])


@pytest.mark.parametrize("dt", [0.02, 1.5])
def test_a_precise_motion_is_followed_through_a_gap_however_coarse_the_samples(dt):
    level = graphs.Level(f=van_der_pol, g=lambda x: x[:1], x=mp.Normal([1.0, 0.0], std=1e-4), log_precision_f=16.0)
    times = dt * np.arange(round(15 / dt))
    x = solve_ivp(lambda t, x: van_der_pol(x), (0, 15), [1, 0], t_eval=times, rtol=1e-11, atol=1e-11).y.T
    trace = mp.run(graphs.hierarchy([level]), {"y": np.full(len(times), np.nan)}, dt, all_fields=True)
    assert (np.abs(trace.mean("x0") - x) <= trace.std("x0")).all()
    assert trace.std("x0")[:, 0].max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1.0, 16.0])
@pytest.mark.parametrize("prior_log_precision", [0.0, 16.0])
def test_a_stiff_precise_model_with_a_smooth_fast_input(rate, prior_log_precision):
    """The input is unknown, or is known at the samples alone, where a straight line between them misses it by far."""

    def push(t):
        return np.sin(0.8 * t) * (1 - np.exp(-(t**2) / 50))

    def f(x, v, rate):
        return np.array([rate * (v[0] - x[0]), x[0] - x[1] / 4])

    times, noise = np.arange(200.0), np.exp(-6)
    x = solve_ivp(lambda t, x: f(x, [push(t)], rate), (0, 199), [0, 0], "LSODA", times, rtol=1e-10, atol=1e-12).y.T
    level = graphs.Level(
        f=f, g=lambda x: x, x=[0.0, 0.0], v=[0.0], params={"rate": rate}, log_precision_f=16.0, log_precision_g=12.0
    )
    circuit = graphs.hierarchy([level], log_precision_prior=prior_log_precision, orders=7, smoothness=0.5)
    y = x + noise * np.random.default_rng(0).normal(size=x.shape)
    trace = mp.run(circuit, {"y": y, "prior": push(times) * (prior_log_precision > 0)}, all_fields=True)
    assert (rms(trace.mean("x0") - x) < 1.15 * noise).all()
    assert coverage(trace.mean("x0") - x, trace.std("x0")) > 0.85


def test_a_pendulum_is_the_same_in_any_units():
    def run(angle, speed, second):
        level = graphs.Level(
            f=lambda x, k: np.array([k[0] * x[1], -k[1] * np.sin(x[0] / k[2])]),
            g=lambda x, k: np.sin(x[:1] / k[2]),
            x=[0.3 * angle, 0.0],
            params={"k": [angle / speed / second, 4 * speed / second, angle]},
            precision_f=[1e4 * second / angle**2, 1e2 * second / speed**2],
            precision_g=400.0,
        )
        return mp.run(graphs.hierarchy([level]), {"y": y}, 0.1 * second).mean("x0") / [angle, speed]

    x = solve_ivp(lambda t, x: [x[1], -4 * np.sin(x[0])], (0, 30), [1, 0], t_eval=np.arange(300) / 10, rtol=1e-9).y.T
    y = np.sin(x[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=300)
    assert (rms((run(1, 1, 1) - x)[20:]) < [0.05, 0.1]).all()
    assert_allclose(run(1e-5, 1e6, 1e3), run(1, 1, 1), atol=1e-8)


@pytest.mark.parametrize("scale", [1.0, 1e-5])
def test_default_action_reaches_a_goal_against_a_push(scale):
    precision = np.exp(8) / scale**2
    level = graphs.Level(
        f=lambda x, goal: (goal - x) / 4,
        g=lambda x: x,
        x=[0.0],
        params={"goal": scale},
        precision_f=precision,
        precision_g=precision,
    )
    agent = graphs.hierarchy([level], smoothness=0.5, action=mp.Action(1.0))
    world = mp.World(f=lambda x, a: a - x / 8, g=lambda x: x, x=[0.0], log_precision_g=np.log(precision))
    trace = mp.simulate(agent, world, 100, seed=0, force=lambda t: scale * (t > 40) / 4)
    assert rms(trace.mean("world")[70:] / scale - 1) < 0.04
