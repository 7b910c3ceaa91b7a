import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag

import graphs
import msgpass as mp
from tests.support.circuits import linear, linear_terms, static, two_levels, wave


def test_static_belief_follows_the_closed_form():
    trace = mp.run(static(), {"y": np.full(30, 2.0)}, dt=0.1, rule=mp.Flow(gain=1))
    assert_allclose(trace.mean("v")[:, 0], 1.6 * (1 - np.exp(-0.5 * np.arange(1, 31))), rtol=1e-9)
    assert_allclose(trace.std("v"), 5**-0.5)


@pytest.mark.parametrize("times", [np.arange(6.0), np.array([0.0, 0.3, 1.5, 1.6, 3.0, 3.2])])
def test_linear_circuit_equals_an_ode_solver(times):
    y, drift = wave(6), block_diag(np.kron(np.eye(3, k=1), np.eye(2)), np.eye(2, k=1))
    trace = mp.run(linear(), {"y": y}, times=times, rule=mp.Flow(gain=0.7))
    beliefs, starts = np.array([0.3, -0.2, 0, 0, 0, 0, 0.1, 0]), np.r_[2 * times[0] - times[1], times[:-1]]
    for k, (start, end) in enumerate(zip(starts, times)):
        slope = (y[k] - y[max(k - 1, 0)]) / (end - start)

        def rate(t, at, k=k, slope=slope, end=end):
            terms = linear_terms(np.array([y[k] + slope * (t - end), slope, [0, 0]]), np.array([0.5, 0, 0]))
            return drift @ at - 0.7 * sum(A.T @ P @ (A @ at + b) for A, b, P in terms.values())

        beliefs = solve_ivp(rate, (start, end), beliefs, rtol=1e-10, atol=1e-12).y[:, -1]
        assert_allclose(trace.mean("x0", None)[k].ravel(), beliefs[:6], atol=1e-8)


def test_standard_deviations_invert_the_joint_curvature():
    curvature = sum(A.T @ P @ A for A, _, P in linear_terms(np.zeros(6), np.zeros(3)).values())
    trace = mp.run(linear(), {"y": wave(2)}, rule=mp.Flow(gain=1))
    reported = np.r_[trace.std("x0", None)[0].ravel(), trace.std("v0", None)[0].ravel()]
    assert_allclose(reported, np.sqrt(np.diag(np.linalg.inv(curvature))))


def test_only_unconstrained_components_have_infinite_spread():
    level = graphs.Level(g=lambda x: np.array([x[0] + x[1], x[2]]), x=[0.0, 0.0, 0.0], precision_g=4.0)
    assert_allclose(mp.run(graphs.hierarchy([level], orders=1), {"y": wave(1)}).std("x0"), [[np.inf, np.inf, 0.5]])


def test_negative_curvature_is_never_reported_as_a_precision():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: v**2, v=[0.0])], orders=1)
    assert_allclose(mp.run(circuit, {"y": [2.0]}).std("v0"), [[1.0]])


def test_very_high_precision_does_not_blow_up():
    assert_allclose(mp.run(static(np.exp(32)), {"y": [2.0, -1.0]}).mean("v"), [[2.0], [-1.0]], rtol=1e-10)


def test_substeps_converge_on_the_nonlinear_flow():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: np.exp(v), v=[0.0])], orders=1)
    exact = solve_ivp(lambda t, v: np.exp(v) * (3 - np.exp(v)) - v, (0, 1), [0.0], rtol=1e-10).y[0, -1]
    misses = [
        abs(mp.run(circuit, {"y": [3.0]}, rule=mp.Flow(gain=1, substeps=n)).mean("v0")[0, 0] - exact) for n in (1, 200)
    ]
    assert misses[1] < 1e-3 < misses[0]


@pytest.mark.slow
@pytest.mark.parametrize("lookahead", [0, 1])
@pytest.mark.parametrize("gain", [None, 1])
def test_no_later_sample_is_used_unless_asked_for(lookahead, gain):
    y, changed = wave(), wave()
    changed[10:] += 5
    first, second = (mp.run(two_levels(), {"y": data}, rule=mp.Flow(gain, lookahead)) for data in (y, changed))
    assert_array_equal(first.mean("x0")[: 10 - lookahead], second.mean("x0")[: 10 - lookahead])
    assert not np.allclose(first.mean("x0")[10 - lookahead], second.mean("x0")[10 - lookahead])
