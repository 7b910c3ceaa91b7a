import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.circuits import sent

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X @ [2.0, -1.0] + 0.5 * np.random.default_rng(1).normal(size=60)


def regression(**settings):
    circuit = mp.Circuit(orders=1, smoothness=0)
    circuit.add("x", mp.Input(size=2))
    circuit.add("y", mp.Observation())
    circuit.add("w", mp.Parameter(mp.Normal([0.5, 0.0], std=[1.0, 2.0]), **settings))
    circuit.add("e_y", mp.Error("y", lambda w, x: w @ x, precision=4.0))
    return circuit


def posterior(weights):
    precision = np.diag([1, 1 / 4]) + 4 * (X.T * weights) @ X
    return np.linalg.solve(precision, [0.5, 0] + 4 * (X.T * weights) @ Y), np.diag(np.linalg.inv(precision)) ** 0.5


def test_messages_match_finite_differences_of_free_energy():
    def circuit(W):
        level = graphs.Level(
            f=lambda x, W: np.tanh(W @ x),
            g=lambda x, W: W.T @ x**2,
            x=[0.4, -0.6],
            params={"W": mp.Parameter(mp.Normal(np.zeros((2, 2)), std=2.0), frozen=True)},
        )
        return graphs.hierarchy([level], smoothness=0.5).with_values("W", start=W)

    # Two steps give the beliefs higher orders.
    W = np.array([[0.3, -0.2], [0.5, 0.1]])
    scheduler = mp.Scheduler(circuit(W), dt=0.1, rule=mp.Euler())
    for y in ([1.0, 0.5], [0.7, 0.9]):
        scheduler.step(y=y)
    x = scheduler.belief("x0").generalized
    scheduler.observe(y=[0.2, 1.0])
    summed = sum(m.sign * m.value for m in scheduler.forward() if m.target == "W")
    temporal = np.linalg.inv([[1, 0, -2], [0, 2, 0], [-2, 0, 12]])

    def free_energy(at):
        f, g = x @ (at / np.cosh(at @ x[0])[:, None] ** 2).T, x @ (at.T * 2 * x[0]).T
        f[0], g[0] = np.tanh(at @ x[0]), at.T @ x[0] ** 2
        errors = (np.vstack([x[1:], [0, 0]]) - f, np.array([[0.2, 1.0], [-5.0, 1.0], [0, 0]]) - g)
        return sum(np.trace(error.T @ temporal @ error) for error in errors) / 2 + (at**2).sum() / 8

    steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
    assert_allclose(summed[0], [(free_energy(W - h) - free_energy(W + h)) / 2e-6 for h in steps], atol=1e-7)


def test_euler_follows_the_damped_flow_exactly():
    trace = mp.run(regression(damping=3.0, time_scale=2.0), {"x": X, "y": Y}, dt=0.05, rule=mp.Euler())
    mean, velocity = np.array([0.5, 0.0]), np.zeros(2)
    for k, (x, y) in enumerate(zip(X, Y)):
        gradient = -4 * (y - mean @ x) * x + (mean - [0.5, 0]) / [1, 4]
        mean, velocity = mean + 0.025 * velocity, velocity + 0.025 * (-gradient - 3 * velocity)
        assert_allclose(trace.mean("w")[k], mean, atol=1e-12)
    assert_allclose(trace.std("w")[-1], (np.array([1, 1 / 4]) + 4 * (X**2).sum(axis=0)) ** -0.5)


@pytest.mark.parametrize("rule", [mp.Flow(), mp.Kalman()])
def test_linear_regression_gives_the_exact_posterior_with_the_prior_counted_once(rule):
    trace = mp.run(regression(), {"x": X, "y": Y}, rule=rule)
    assert_allclose([trace.mean("w")[-1], trace.std("w")[-1]], posterior(np.ones(60)), rtol=1e-9)


def test_learning_from_messages_alone_comes_close():
    trace, (mean, std) = mp.run(regression(), {"x": X, "y": Y}, rule=mp.Flow(learning="local")), posterior(np.ones(60))
    assert (np.abs(trace.mean("w")[-1] - mean) < 2 * std).all()
    assert_allclose(trace.std("w")[-1], std, rtol=0.3)


def test_forgetting_weighs_old_samples_down_and_keeps_the_prior():
    trace = mp.run(regression(forgetting=10.0), {"x": X, "y": Y})
    assert_allclose([trace.mean("w")[-1], trace.std("w")[-1]], posterior(np.exp(np.arange(-59, 1) / 10)), rtol=1e-9)


def test_updating_every_n_samples_loses_no_evidence():
    means = mp.run(regression(every=59), {"x": X, "y": Y}).mean("w")
    assert (means[:59] == means[0]).all()
    assert_allclose(means[59], posterior(np.ones(60))[0], atol=0.05)


@pytest.mark.parametrize("rule", [mp.Flow(), mp.Flow(learning="local"), mp.Euler()])
def test_a_frozen_or_cut_off_parameter_stays_put(rule):
    for circuit in (regression(frozen=True), regression().lesion("e_y", "w")):
        assert (mp.run(circuit, {"x": X, "y": Y}, rule=rule).mean("w") == [0.5, 0.0]).all()


def test_it_sends_its_mean_and_needs_a_prior():
    scheduler = mp.Scheduler(regression())
    scheduler.step(x=X[0], y=Y[0])
    assert_allclose(sent(scheduler.messages, "w", "e_y", -1).value[0], scheduler.belief("w").mean)
    with pytest.raises(mp.InputError, match="needs a prior"):
        mp.Parameter(1.0)
