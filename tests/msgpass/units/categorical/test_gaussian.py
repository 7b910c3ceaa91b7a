import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from numpy.testing import assert_allclose
from scipy import stats

import graphs
import msgpass as mp
from msgpass.data.records import Records
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.sweeps import Pair, Samples
from tests.support.chains import B, D, in_logs, messages_of

MEANS = np.array([[0.0, 1.0], [2.0, -1.0]])
COVARIANCES = np.array([[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.2], [-0.2, 1.0]]])
STICKY = np.array([[1 - 1e-12, 1e-12], [1e-12, 1 - 1e-12]])


def needs_logs(circuit, data):
    samples = Samples.of(Records(takers_of(circuit, ""), data, None, None))
    return Pair(circuit).filtered(samples).careful


def test_it_sends_the_log_density_of_the_channels_that_are_seen():
    circuit = graphs.gaussian_hmm(MEANS, B, D, covariance=COVARIANCES)
    whole = [stats.multivariate_normal(*pair).logpdf([0.5, 0.2]) for pair in zip(MEANS, COVARIANCES)]
    assert_allclose(messages_of(circuit, {"y": [0.5, 0.2]})["e_y", "s"], whole)
    part = stats.norm.logpdf(0.2, MEANS[:, 1], np.sqrt(COVARIANCES[:, 1, 1]))
    assert_allclose(messages_of(circuit, {"y": [np.nan, 0.2]})["e_y", "s"], part)
    assert_allclose(messages_of(circuit, {"y": None})["e_y", "s"], 0)


@pytest.mark.parametrize(
    ("onward", "first", "falls_back"),
    [(B, D, False), (STICKY, [1, 0], False), ([[0.5, 0], [0.5, 1]], D, True), (np.eye(2), D, True)],
)
def test_means_far_apart_stay_exact_and_need_logs_only_beside_hard_zeros(onward, first, falls_back):
    y = np.array([0.3, 99.0, 101.0, 50.2, -1.0, 0.5, -3000.0, 49.0, 100.0])
    circuit = graphs.gaussian_hmm([0, 100], onward, first, std=1.0)
    filtered, smoothed, log_evidence = in_logs(stats.norm.logpdf(y[:, None], [0, 100]), onward, first)
    trace = mp.smooth(circuit, {"y": y})
    assert_allclose(mp.run(circuit, {"y": y}).mean("s"), filtered, rtol=1e-8, atol=1e-200)
    assert_allclose(trace.mean("s"), smoothed, rtol=1e-8, atol=1e-100)
    assert trace.log_evidence == pytest.approx(log_evidence, rel=1e-13)
    assert needs_logs(circuit, {"y": y}) == falls_back


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_each_em_step_matches_hmmlearn(kind):
    y = mp.sample(graphs.gaussian_hmm(MEANS, B, D, covariance=COVARIANCES), 500, seed=0).data["y"]
    peer = GaussianHMM(2, kind, n_iter=5, tol=-np.inf, init_params="", covars_prior=0, min_covar=0)
    peer.startprob_, peer.transmat_, peer.means_ = D, B.T, MEANS + 0.5
    peer.covars_ = np.ones((2, 2)) if kind == "diag" else np.array([np.eye(2)] * 2)
    spread = {"std": 1.0} if kind == "diag" else {"covariance": np.eye(2)}
    fit = mp.fit(graphs.gaussian_hmm(MEANS + 0.5, B, D, **spread), {"y": y}, iterations=5)
    assert_allclose(fit.details["history"][:-1], peer.fit(y).monitor_.history, rtol=1e-10)
    assert_allclose(fit.mean("means"), peer.means_)


@pytest.mark.slow
def test_missing_channels_do_not_bias_the_fit():
    y = mp.sample(graphs.gaussian_hmm(MEANS, B, D, covariance=COVARIANCES), 10_000, seed=1).data["y"]
    y[y[:, 0] > 2, 1] = np.nan  # filling in or dropping these samples would shift the means
    y[::50] = np.nan
    fit = mp.fit(graphs.gaussian_hmm(MEANS + 0.3, B, D, covariance=np.eye(2)), {"y": y}, tolerance=1e-3)
    assert np.diff(fit.details["history"]).min() > 0
    assert_allclose(fit.mean("means"), MEANS, atol=0.15)
    assert_allclose(fit.mean("covariance"), COVARIANCES, atol=0.15)


def test_a_state_that_shrinks_onto_one_value_stays_finite_and_is_reported():
    y = np.concatenate([np.full(20, 5.0), np.random.default_rng(0).normal(size=30)])
    fit = mp.fit(graphs.gaussian_hmm([0, 4], B, D, std=1.0), {"y": y})
    assert np.isfinite(fit.log_evidence)
    assert fit.details["collapsed"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "exactly one of std"),
        ({"std": 0}, "above 0"),
        ({"std": [1, 1, 1]}, r"std has shape \(3,\)"),
        ({"covariance": [[1, 2], [2, 1]]}, "state 0.*positive definite"),
    ],
)
def test_a_bad_spread_is_refused(options, words):
    with pytest.raises(mp.InputError, match=words):
        graphs.gaussian_hmm(MEANS, B, D, **options)
