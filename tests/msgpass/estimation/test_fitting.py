import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import graphs
import msgpass as mp
from tests.support.state_space import NILE, exact_regression, regression, regression_data, walk

BROAD = mp.Normal(0.0, std=100.0)


def test_a_regression_is_exact():
    data = regression_data()
    fit = mp.fit(regression(), data)
    mean, covariance, evidence = exact_regression(data["u"], data["y"], np.array([0, 0, 0.5]), np.full(3, 4.0))
    assert_allclose(fit.mean("w"), mean, atol=1e-8)
    assert_allclose(fit.details["covariance"], covariance, atol=1e-8)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-8)
    assert_allclose(fit.circuit["w"].initial, mean)
    assert fit.circuit["w"].frozen


@pytest.mark.parametrize("per_record", [(), ["w"]])
def test_many_records_share_a_value_or_each_have_their_own(per_record):
    records = [regression_data(seed=1), regression_data((0.0, 3.0, 1.0), seed=2, samples=12)]
    fit = mp.fit(regression(), mp.Batch(records), per_record=per_record)
    u = (block_diag if per_record else lambda *parts: np.vstack(parts))(*(record["u"] for record in records))
    y, prior = np.concatenate([record["y"] for record in records]), np.resize([0, 0, 0.5], u.shape[1])
    mean, covariance, evidence = exact_regression(u, y, prior, np.full(len(prior), 4.0))
    assert fit.mean("w").shape == ((2, 3) if per_record else (3,))
    assert_allclose(fit.mean("w").ravel(), mean, atol=1e-8)
    assert_allclose(fit.std("w").ravel() ** 2, np.diag(covariance), atol=1e-8)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-8)


@pytest.mark.parametrize(("scale", "year"), [(1, 1), (1e8, 31_557_600)])
def test_the_variances_of_the_nile(scale, year):
    fit = mp.fit(walk([0.0], BROAD, BROAD), {"y": NILE * scale}, dt=year)
    variances = np.exp([-fit.mean("zeta_g0"), -fit.mean("zeta_f0")]) * [1, year] / scale**2
    assert_allclose(variances, [15099, 1469.1], rtol=0.01)


def test_a_constant_signal_keeps_its_precision_finite():
    fit = mp.fit(walk([0.0], BROAD, BROAD), {"y": np.full(300, 2.0)})
    assert 20 < fit.mean("zeta_g0") <= 200
    assert np.isfinite([fit.log_evidence, fit.std("zeta_g0")]).all()


def test_an_unconverged_fit_is_an_error():
    with pytest.raises(mp.ConvergenceError, match="not converged after 1 iterations"):
        mp.fit(walk([0.0], BROAD, BROAD), {"y": NILE}, iterations=1)


def test_a_start_at_a_saddle_is_left():
    circuit = regression(mp.Normal([0.0, 0.0, 0.0], std=2.0))
    circuit.add("z", mp.Observation())
    circuit.add("e_z", mp.Error("z", lambda w: w[0] ** 2, precision=100.0))
    fit = mp.fit(circuit, {"u": np.zeros((9, 3)), "y": np.zeros(9), "z": np.full(9, 4.0)})
    assert_allclose(np.abs(fit.mean("w")), [2, 0, 0], atol=0.01)


@pytest.mark.slow
def test_a_pendulum_is_found_from_a_poor_prior():
    def pendulum(stiffness, start):
        level = graphs.Level(
            f=lambda x, k: np.array([x[1], -k * np.sin(x[0]) - 0.07 * x[1]]),
            g=lambda x: x[:1],
            x=start,
            params={"k": stiffness},
            log_precision_f=10.0,
            log_precision_g=6.0,
        )
        return graphs.hierarchy([level], smoothness=0)

    draw = mp.sample(pendulum(64.2, [1.5, 0.0]), 900, 0.01, seed=0)
    fit = mp.fit(pendulum(mp.Normal(45.0, std=20.0), [0.0, 0.0]), draw.data, 0.01)
    assert abs(fit.mean("k") - 64.2) < 3 * fit.std("k") < 0.3


def test_what_cannot_be_learned_is_refused():
    with pytest.raises(mp.InputError, match="fit cannot account for.*edge from 'e_y' to 'w' is lesioned"):
        mp.fit(regression().lesion("e_y", "w"), regression_data())
    with pytest.raises(mp.UnknownNameError, match="no learned value 'v'"):
        mp.fit(regression(), regression_data(), per_record=["v"])


@pytest.mark.slow
def test_the_log_evidence_is_a_pure_function_with_a_gradient():
    circuit, y = walk([0.0], mp.Normal(-7.0, std=3.0), mp.Normal(-9.0, std=3.0)), np.where(NILE > 1200, np.nan, NILE)
    evidence = mp.log_evidence_function(circuit, {"y": y})
    fixed = circuit.with_values("zeta_f0", frozen=True).with_values("zeta_g0", frozen=True)
    assert evidence() == pytest.approx(mp.fit(fixed, {"y": y}).log_evidence)
    with pytest.raises(mp.InputError, match="32 bits"):
        jax.grad(evidence)({"zeta_f0": -7.0})
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(evidence))({"zeta_f0": -7.0})["zeta_f0"]
        assert_allclose(slope, (evidence(zeta_f0=-6.9999) - evidence(zeta_f0=-7.0001)) / 2e-4, rtol=1e-6)
