import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import msgpass as mp
from tests.support.circuits import passes, sent, static, temporal_covariance


def test_static_check_by_hand():
    scheduler, forward, _ = passes(static(), y=2.0)
    table = [("y", "e_y", +1, 2.0), ("e_y", "v", +1, 8.0), ("e_y", "e_y", -1, 2.0), ("e_v", "v", -1, 0.0)]
    for source, target, sign, value in table:
        assert_allclose(sent(forward, source, target, sign).value, [[value]])
    assert_allclose([scheduler.error("e_y"), scheduler.weighted_error("e_y")], [[2.0], [8.0]])


def test_motion_error_by_hand():
    # x = (2, 0), v = (3, 0), f = v - x²: ε = (0 - (3 - 4), 0) = (1, 0). S⁻¹ = diag(1, 2s²) = diag(1, 2), and Π = 5.
    circuit = mp.Circuit(orders=2, smoothness=1.0)
    circuit.add("x", mp.Hidden([2.0]))
    circuit.add("v", mp.Cause([3.0]))
    circuit.add("e", mp.Error("x", lambda x, v: v - x**2, motion=True, precision=5.0))
    scheduler, forward, _ = passes(circuit, mp.Euler(), dt=0.1)
    assert_allclose(sent(forward, "e", "x", +1).value, [[-20.0], [0.0]])  # f_xᵀξ
    assert_allclose(sent(forward, "e", "x", -1).value, [[0.0], [5.0]])  # Dᵀξ
    assert_allclose(sent(forward, "e", "v", +1).value, [[5.0], [0.0]])  # f_vᵀξ
    # Now x = (0, -0.5) and v = (3.5, 0): ε = (-0.5 - 3.5, 0 - 0).
    scheduler.step()
    assert_allclose(scheduler.error("e", order=None), [[-4.0], [0.0]], atol=1e-12)


@pytest.mark.parametrize("sample", [[1.0, -2.0, 0.5], [1.0, np.nan, 0.5]])
def test_full_precision_gives_the_gaussian_density_of_the_channels_seen(sample):
    precision = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 3.0]])
    circuit = mp.Circuit(orders=3, smoothness=0.7)
    circuit.add("y", mp.Observation(3))
    circuit.add("e", mp.Error("y", [0.2, 0.0, -0.1], precision=precision))
    trace = mp.run(circuit, {"y": [sample]})
    seen = ~np.isnan(sample)
    covariance = np.kron(temporal_covariance(3, 0.7), np.linalg.inv(precision)[np.ix_(seen, seen)])
    error = np.r_[(np.array(sample) - [0.2, 0.0, -0.1])[seen], np.zeros(2 * seen.sum())]
    assert_allclose(trace.free_energy, [-multivariate_normal(cov=covariance).logpdf(error)])
    assert_allclose(trace.weighted_error("e", None)[0][:, seen].ravel(), np.linalg.solve(covariance, error), atol=1e-12)


def test_white_noise_counts_order_zero_alone_and_zero_precision_removes_a_term():
    circuit = mp.Circuit(orders=3, smoothness=0)
    circuit.add("y", mp.Observation(2))
    circuit.add("e", mp.Error("y", 0.0, precision=[4.0, 0.0]))
    trace = mp.run(circuit, {"y": [[0.0, 9.0], [1.0, -9.0]]})
    assert_allclose(trace.weighted_error("e", None)[1], [[4, 0], [0, 0], [0, 0]])
    assert_allclose(trace.free_energy[1], 2 - np.log(4 / (2 * np.pi)) / 2)


@pytest.mark.parametrize("precision", [0.2, 4.0])
def test_a_time_constant_makes_the_weighted_error_relax_exponentially(precision):
    circuit = static(precision, time_constant=0.5).with_values("v", gain=0)
    trace = mp.run(circuit, {"y": np.full(6, 2.0)}, dt=0.1)
    elapsed = 0.1 * np.arange(1, 7)
    expected = 2 * precision * (1 - np.exp(-elapsed / (0.5 * precision)))
    assert_allclose(trace.weighted_error("e_y")[:, 0], expected, rtol=1e-8)


def test_stronger_self_inhibition_lowers_the_weighted_error():
    scheduler, _, _ = passes(static().scale("e_y", "e_y", 4.0), y=2.0)
    assert_allclose(scheduler.weighted_error("e_y"), [2.0])
    with pytest.raises(mp.WiringError, match="'e_y'.*no resting value"):
        mp.Scheduler(static().lesion("e_y", "e_y"))


def test_a_higher_state_sets_the_precision_and_hears_its_gradient():
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation())
    circuit.add("focus", mp.Cause([0.5]))
    circuit.add("e", mp.Error("y", 0.0, log_precision=lambda focus: 2 * focus))
    _, forward, _ = passes(circuit, y=3.0)
    assert_allclose(sent(forward, "e", "focus", -1).value, [[2 * (9 * np.e - 1) / 2]])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": -1.0}, "0 or more"),
        ({"precision": [1.0, 2.0, 3.0]}, "3 values"),
        ({"precision": [[1.0, 2.0], [2.0, 1.0]]}, "not positive definite"),
        ({"precision": [[1.0, 0.5], [0.0, 1.0]]}, "not symmetric"),
        ({"log_precision": np.nan}, "finite"),
        ({"log_precision": 15099.0}, "overflows"),
        ({"params": {"k": 1.0}}, "argument named 'k'"),
    ],
)
def test_bad_values_are_refused_naming_the_unit(options, words):
    circuit = mp.Circuit()
    circuit.add("y", mp.Observation(2))
    with pytest.raises(mp.InputError, match=f"'e_y'.*{words}"):
        circuit.add("e_y", mp.Error("y", 0.0, **options))
