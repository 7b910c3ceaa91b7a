import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import msgpass as mp
from tests.support.circuits import linear, linear_terms, static, wave


def test_each_sample_is_one_explicit_step():
    y, dt = wave(5), 0.01
    trace = mp.run(linear(), {"y": y}, dt=dt, rule=mp.Euler(gain=0.5))
    beliefs = np.array([0.3, -0.2, 0, 0, 0, 0, 0.1, 0])
    drift = block_diag(np.kron(np.eye(3, k=1), np.eye(2)), np.eye(2, k=1))
    for k in range(5):
        terms = linear_terms(np.array([y[k], (y[k] - y[max(k - 1, 0)]) / dt, [0, 0]]), np.array([0.5, 0, 0]))
        beliefs = beliefs + dt * (
            drift @ beliefs - 0.5 * sum(A.T @ P @ (A @ beliefs + b) for A, b, P in terms.values())
        )
        assert_allclose(trace.mean("x0", None)[k].ravel(), beliefs[:6], atol=1e-12)


@pytest.mark.plain_jit
def test_a_diverging_run_stops_and_keeps_what_it_had():
    with pytest.raises(mp.DivergenceError, match=r"unit 'e_y' at sample \d+.*'v'") as caught:
        mp.run(static(100.0), {"y": np.ones(500)}, rule=mp.Euler())
    error = caught.value
    assert 0 < error.sample == len(error.trace) < 500
    assert_allclose(error.trace.mean("v")[:2, 0], [100, 100 - 100 * 99 - 100])
    assert np.isfinite(error.trace.error("e_y")).all()


def test_substeps_are_shorter_steps_on_the_same_sample():
    trace = mp.run(static(), {"y": [2.0, 2.0]}, dt=0.5, rule=mp.Euler(substeps=10))
    assert_allclose(trace.mean("v")[:, 0], 1.6 * (1 - 0.75 ** np.array([10, 20])))


def test_the_explanation_owns_up_to_the_messages_that_stepping_does_not_show():
    once, twice = (mp.Scheduler(static(), rule=mp.Euler(substeps=count)).explanation for count in (1, 2))
    assert "substep" not in once and "first substep" in twice
