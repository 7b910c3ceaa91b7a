import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_lyapunov

import graphs
import msgpass as mp
from tests.support.state_space import MOTION, SENSOR, A, C, linear, regression, walk


@pytest.mark.slow
@pytest.mark.parametrize(("speed", "uneven"), [(1.0, False), (1.0, True), (60.0, False)])
def test_white_noise_has_the_stated_covariances(speed, uneven):
    when = {"times": np.cumsum(np.resize([0.3, 2.0], 8000))} if uneven else {}
    draw = mp.sample(linear(a=speed * A), 8000, seed=0, **when)
    x = draw.truth["x0"]
    assert_allclose(np.cov(x[1:].T) * speed, solve_continuous_lyapunov(A, -MOTION), atol=0.06)
    assert_allclose(np.cov((draw.data["y"] - x @ C.T).T), SENSOR, atol=0.02)


@pytest.mark.parametrize("uneven", [False, True])
def test_smooth_noise_has_a_gaussian_autocorrelation(uneven):
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: 2 * v, v=[0.0], precision_g=4.0)], smoothness=1.0)
    times, prior = np.cumsum(np.resize([1.0, 2.0] if uneven else [1.0], 20_000)), np.linspace(0, 50, 20_000)
    draw = mp.sample(circuit, len(times), times=times, seed=1, data={"prior": prior})
    for noise in (draw.truth["v0"][:, 0] - prior, 2 * (draw.data["y"] - 2 * draw.truth["v0"])[:, 0]):
        found = [np.mean(noise[:-4:2] * noise[lag : lag - 4 : 2]) for lag in range(3)]
        assert_allclose(found, np.exp(-((times[:3] - times[0]) ** 2) / 4), atol=0.04)


def test_without_noise_it_follows_the_differential_equation():
    level = graphs.Level(f=lambda x, v: v - np.sin(3 * x), g=lambda x: x, x=[1.0], v=[0.0], log_precision_f=60.0)
    times = np.arange(20) / 2
    circuit = graphs.hierarchy([level], log_precision_prior=60.0)
    draw = mp.sample(circuit, 20, 0.5, seed=0, data={"prior": times / 5})
    exact = solve_ivp(lambda t, x: t / 5 - np.sin(3 * x), (0, 10), [1.0], t_eval=times, rtol=1e-10, atol=1e-12)
    assert_allclose(draw.truth["x0"], exact.y.T, atol=1e-3)


def test_seeds_repeat_and_parameters_come_from_their_priors_unless_frozen():
    circuit, data = regression(), {"u": np.ones((2, 3))}
    assert_allclose(*(mp.sample(circuit, 2, seed=4, data=data).data["y"] for _ in range(2)))
    weights = [mp.sample(circuit, 2, seed=seed, data=data).truth["w"] for seed in range(300)]
    assert_allclose([np.mean(weights, axis=0), np.std(weights, axis=0)], [[0, 0, 0.5], [2, 2, 2]], atol=0.3)
    assert_allclose(mp.sample(circuit.with_values("w", frozen=True), 2, data=data).truth["w"], [0, 0, 0.5])


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(mp.InputError, match="Give the record of 'u' in data="):
        mp.sample(regression(), 3)
    with pytest.raises(mp.InputError, match="'e_x0' has a precision of 0"):
        mp.sample(walk(motion=-np.inf), 3)
    with pytest.raises(mp.DivergenceError, match="ran away"):
        mp.sample(linear(a=3 * np.eye(2)), 200)
