"""Noise is white unless a smoothness is stated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp

NOISE = np.random.default_rng(0).normal(size=1000)


def walk(**options):
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], std=1.0), precision_g=4.0)
    return graphs.hierarchy([level], **options)


@pytest.mark.parametrize("dt", [0.1, 3.0])
def test_the_solvers_give_the_answers_of_a_random_walk_read_with_independent_noise(dt):
    y, times = NOISE[:8], dt * np.arange(9)
    prior = 1 + np.minimum.outer(times, times)
    weights = prior[:, :8] @ np.linalg.inv(prior[:8, :8] + np.eye(8) / 4)
    mean, std = weights @ y, np.sqrt(np.diag(prior - weights @ prior[:8]))
    assert_allclose(mp.run(walk(), {"y": y}, dt, rule=mp.Kalman()).mean("x0")[-1], mean[7])
    assert_allclose(mp.smooth(walk(), {"y": y}, dt).mean("x0")[:, 0], mean[:8])
    assert_allclose(mp.forecast(walk(), {"y": y}, 1, dt).std("x0"), std[8])


@pytest.mark.slow
@pytest.mark.parametrize("dt", [0.01, 1.0])
def test_a_learned_variance_is_that_of_the_numbers(dt):
    circuit, data = mp.Circuit(), {"y": 5 + 1.5 * NOISE}
    circuit.add("y", mp.Observation())
    circuit.add("z", mp.LogPrecision(mp.Normal(0.0, std=2.0)))
    circuit.add("e", mp.Error("y", 5.0, log_precision="z"))
    online = [mp.run(circuit, data, dt, rule=rule).mean("z")[-1] for rule in (mp.Flow(gain=1), mp.Kalman())]
    found = np.exp(-np.hstack([mp.fit(circuit, data, dt).mean("z"), *online]))
    assert_allclose(found, np.mean((1.5 * NOISE) ** 2), rtol=0.03)


def test_draws_and_worlds_have_independent_steps_and_readings():
    draw = mp.sample(walk(), 5000, dt=0.1, seed=0)
    world = mp.World(f=lambda x: 0 * x, g=lambda x: x, x=[0.0], log_precision_f=0.0, log_precision_g=np.log(4))
    loop = mp.simulate(walk(), world, 5000, dt=0.1, seed=0, rule=mp.Kalman())
    for x, y in ((draw.truth["x0"], draw.data["y"]), (loop.mean("world"), loop.mean("y"))):
        for noise, variance in ((np.diff(x[:, 0]), 0.1), ((y - x)[:, 0], 0.25)):
            assert np.var(noise) == pytest.approx(variance, rel=0.07)
            assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.05


def test_under_kalman_even_the_messages_and_the_action_are_those_of_a_smoothness_of_zero():
    unstated, zero = (
        mp.run(walk(smoothness=s, action=mp.Action(1.0)), {"y": NOISE[:9]}, rule=mp.Kalman()) for s in (None, 0)
    )
    assert_allclose(unstated.mean("a"), zero.mean("a"))
    assert_allclose(unstated.weighted_error("e_y", None), zero.weighted_error("e_y", None))


@pytest.mark.slow
@pytest.mark.parametrize("rule", [mp.Flow(gain=2, learning="local"), mp.Euler(gain=0.1)], ids=repr)
def test_a_stated_gain_weighs_derivatives_as_for_half_a_sample(rule):
    level = graphs.Level(f=lambda x: -x, g=lambda x: x, x=[0.0], log_precision_g=mp.Normal(0.0, std=1.0))
    unstated, half = (
        mp.run(graphs.hierarchy([level], smoothness=s), {"y": np.sin(np.arange(30) / 5)}, 0.2, rule=rule)
        for s in (None, 0.1)
    )
    for name in ("x0", "zeta_g0"):
        assert_allclose(unstated.mean(name), half.mean(name), atol=1e-12)
