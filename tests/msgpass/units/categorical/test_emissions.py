import numpy as np
import pytest
from hmmlearn.hmm import PoissonHMM
from numpy.testing import assert_allclose
from scipy import special, stats

import graphs
import msgpass as mp
from tests.support.chains import B, D, in_logs, messages_of


def custom(log_density, **options):
    circuit = mp.Circuit()
    circuit.add("y", mp.Observation())
    circuit.add("before", mp.Input(0.0))
    circuit.add("s", mp.Categorical(2))
    circuit.add("e_y", mp.CustomLikelihood("y", "s", log_density, **options))
    circuit.add("e_s", mp.Transition("s", B, D))
    return circuit


def test_poisson_sends_the_log_probability_of_the_seen_counts():
    circuit = graphs.poisson_hmm([[1.0, 0.0], [4.0, 2.0]], B, D)
    for counts, expected in [([3, 0], [[1, 0], [4, 2]]), ([3, np.nan], [[1], [4]])]:
        logs = stats.poisson.logpmf(counts[: len(expected[0])], expected).sum(axis=1)
        assert_allclose(messages_of(circuit, {"y": counts})["e_y", "s"], logs)
    assert_allclose(mp.run(circuit, {"y": [[0, 1]]}).mean("s"), [[0, 1]])


@pytest.mark.slow
def test_poisson_evidence_matches_hmmlearn_and_random_starts_do_as_well_as_the_truth():
    rates, onward = np.array([13.0, 20.0, 30.0]), 0.85 * np.eye(3) + 0.05
    truth, peer = graphs.poisson_hmm(rates, onward), PoissonHMM(3)
    peer.startprob_, peer.transmat_, peer.lambdas_ = np.full(3, 1 / 3), onward.T, rates[:, None]
    data = mp.sample(truth, 400, seed=0).data
    assert mp.run(truth, data).log_evidence == pytest.approx(peer.score(data["y"]), abs=1e-9)
    fit = mp.fit(graphs.poisson_hmm([20, 20, 20], np.full((3, 3), 1 / 3)), data)
    assert fit.log_evidence > peer.score(data["y"])
    assert_allclose(np.sort(fit.mean("rates")), rates, atol=1.5)


def test_a_forecast_of_counts_is_a_mixture():
    ahead = mp.forecast(graphs.poisson_hmm([1, 5], B, D), {"y": []}, 1)
    assert_allclose([ahead.mean("y")[0, 0], ahead.std("y")[0, 0] ** 2], [3, 3 + 4])


@pytest.mark.parametrize("count", [-1, 0.5])
def test_what_is_not_a_count_is_refused(count):
    for call in (mp.run, mp.smooth):
        with pytest.raises(mp.InputError, match="'e_y'.*sample 1.*whole number"):
            call(graphs.poisson_hmm([1, 5], B, D), {"y": [2, count]})


def test_a_custom_density_reads_parameters_and_known_inputs():
    circuit = custom(lambda y, before, slope: -np.abs(y - slope * before) - np.log(2), params={"slope": [0.9, -0.5]})
    y, before = np.array([0.3, np.nan, -1.0, 2.0]), np.array([1.0, 0.3, 2.0, -1.0])
    logs = np.nan_to_num(stats.laplace.logpdf(y[:, None], before[:, None] * [0.9, -0.5]))
    _, smoothed, log_evidence = in_logs(logs, B, D)
    trace = mp.smooth(circuit, {"y": y, "before": before})
    assert_allclose(trace.mean("s"), smoothed)
    assert trace.log_evidence == pytest.approx(log_evidence)


def test_a_custom_density_is_fitted_and_sampled_like_the_built_in_one():
    circuit = custom(
        lambda y, rate: y * np.log(rate) - rate - special.gammaln(y + 1),
        params={"rate": [2.0, 9.0]},
        draw=lambda random, state, rate: random.poisson(rate[state]),
    )
    draw = mp.sample(circuit, 300, seed=0)
    assert draw.data["y"][draw.truth["s"] == 1].mean() == pytest.approx(9, abs=0.8)
    built_in = mp.fit(graphs.poisson_hmm([2, 9], B, D), draw.data, learn="rates", iterations=3)
    assert_allclose(mp.fit(circuit, draw.data, learn="rate", iterations=3).mean("rate"), built_in.mean("rates"), 1e-5)


def test_bad_densities_are_refused():
    with pytest.raises(mp.WiringError, match="returns 1 values, but there are 2 states"):
        custom(lambda y: -(y**2))
    with pytest.raises(mp.WiringError, match="'s'.*not a known input"):
        custom(lambda y, s: y * s)
    rooted = custom(lambda y: np.sqrt(y) * np.array([1.0, 2.0]))
    with pytest.raises(mp.InputError, match="'e_y'.*sample 1.*NaN"):
        mp.run(rooted, {"y": [1.0, -1.0]})
    with pytest.raises(mp.FunctionError, match="draw="):
        mp.sample(rooted, 2)
