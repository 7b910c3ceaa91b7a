import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import graphs
import msgpass as mp
from msgpass.solvers.gaussian import rts as sweeps
from tests.support.state_space import NILE, C, awkward_record, linear, nile, reference, stds, walk


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.plain_jit
def test_a_linear_circuit_equals_statsmodels(awkward):
    y, times = awkward_record() if awkward else (np.random.default_rng(1).normal(size=(300, 3)), np.arange(300) / 2)
    trace, expected = mp.smooth(linear(), {"y": y}, times=times), reference(y, np.diff(times)).smooth()
    assert_allclose(trace.mean("x0"), expected.smoothed_state.T, atol=1e-10)
    assert_allclose(trace.std("x0"), stds(expected.smoothed_state_cov), atol=1e-10)
    assert trace.log_evidence == pytest.approx(expected.llf, abs=1e-9)
    assert_allclose(trace.error("e_y"), np.nan_to_num(y - trace.prediction("e_y")), atol=1e-12)


@pytest.mark.parametrize("awkward", [False, True])
def test_a_long_record_is_taken_in_blocks_with_the_same_result(monkeypatch, awkward):
    y, times = awkward_record() if awkward else (np.random.default_rng(1).normal(size=(100, 3)), np.arange(100) / 2)
    whole = mp.smooth(linear(), {"y": y}, times=times)
    monkeypatch.setattr(sweeps, "_BLOCK_NUMBERS", 100)
    blocks = mp.smooth(linear(), {"y": y}, times=times)
    assert_allclose(blocks.mean("x0"), whole.mean("x0"), atol=1e-11)
    assert_allclose(blocks.std("x0"), whole.std("x0"), atol=1e-11)


@pytest.mark.parametrize(("scale", "year", "guess"), [(1, 1, 0), (1, 1, 1000), (1e8, 31_557_600, 0)])
def test_the_nile_from_any_guess_in_any_units(scale, year, guess):
    trace = mp.smooth(nile(scale, year, guess), {"y": NILE * scale}, dt=year)
    assert_allclose(trace.mean("x0")[[0, -1], 0] / scale, [1111.668, 798.370], atol=1e-3)


def test_other_lengths_and_values_compile_nothing(compilations):
    mp.smooth(linear(), {"y": np.ones((5, 3))})
    before = compilations()
    for samples in (0, 1, 77):
        assert len(mp.smooth(linear(c=C + samples), {"y": np.ones((samples, 3))})) == samples
    assert compilations() == before


def test_a_nonlinear_path_is_the_most_probable_one():
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: np.exp(x), x=mp.Normal([0.0], std=2.0), log_precision_g=1.0)
    y = np.array([30.0, 12.0, 0.2, 1.0, -0.5, 4.0])

    def errors(x):
        return np.concatenate([x[:1] / 2, np.diff(x), (y - np.exp(x)) * np.exp(0.5)])

    best = least_squares(errors, np.zeros(len(y)), xtol=1e-14, ftol=1e-14)
    trace = mp.smooth(graphs.hierarchy([level], smoothness=0), {"y": y})
    assert (np.abs(trace.mean("x0")[:, 0] - best.x) < 0.02 * trace.std("x0")[:, 0]).all()
    assert_allclose(trace.std("x0")[:, 0] ** 2, np.diag(np.linalg.inv(best.jac.T @ best.jac)), rtol=0.02)


def test_a_poor_guess_does_not_lose_a_chaotic_track():
    def lorenz(start):
        def f(x):
            return np.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])

        return graphs.hierarchy([graphs.Level(f=f, g=lambda x: x[:1], x=start, log_precision_f=2.0)], smoothness=0)

    draw = mp.sample(lorenz([-8.0, -9.0, 25.0]), 300, 0.04, seed=0)
    for guess in ([0.0, 0.0, 0.0], [20.0, 1.0, -5.0]):
        trace = mp.smooth(lorenz(guess), draw.data, 0.04)
        errors = trace.mean("x0") - draw.truth["x0"]
        assert np.sqrt(np.mean(errors**2)) < 0.5
        assert 0.7 < (errors / trace.std("x0")).std() < 1.3


def test_learned_values_are_fitted_first_and_widen_the_intervals():
    circuit = walk([0.0], mp.Normal(0.0, std=20.0), mp.Normal(0.0, std=20.0))
    trace, fit = mp.smooth(circuit, {"y": NILE}), mp.fit(circuit, {"y": NILE})
    fixed = mp.smooth(fit.circuit, {"y": NILE})
    assert_allclose(trace.mean("x0"), fixed.mean("x0"))
    assert (trace.std("x0") > fixed.std("x0")).all()
    assert_allclose(trace.mean("zeta_f0"), fit.mean("zeta_f0"))
