import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal
from vega_datasets import local_data

import graphs
import msgpass as mp
from tests.support import networks
from tests.support.chains import A, B, D, random_table, small_hmm


@pytest.mark.parametrize("lengths", [[1461], [366, 365, 1, 729]])
def test_each_step_matches_hmmlearn_on_seattle_weather(lengths):
    labels, codes = np.unique(local_data.seattle_weather()["weather"].to_numpy(str), return_inverse=True)
    random = np.random.default_rng(0)
    A, B, D = random_table(random, 5, 3), random_table(random, 3, 3), random_table(random, 3)
    peer = CategoricalHMM(3, n_features=5, n_iter=15, tol=-np.inf, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = D, B.T, A.T
    peer.fit(codes[:, None], lengths)
    batch = mp.Batch({"o": labels[part]} for part in np.split(codes, np.cumsum(lengths)[:-1]))
    fit = mp.fit(graphs.hmm(A, B, D, outcomes=labels), batch, iterations=15)
    assert_allclose(fit.details["history"], [*peer.monitor_.history, peer.score(codes[:, None], lengths)], rtol=1e-11)
    for name, table in {"A": peer.emissionprob_.T, "B": peer.transmat_.T, "D": peer.startprob_}.items():
        assert_allclose(fit.mean(name), table, atol=1e-9)
    assert mp.run(fit.circuit, batch).log_evidence == pytest.approx(fit.log_evidence, abs=1e-8)
    assert not fit.details["converged"]


def test_it_recovers_the_tables_and_leaves_the_circuit_alone():
    sharp, start = np.array([[0.95, 0.1], [0.05, 0.9]]), graphs.hmm(A, [[0.7, 0.3], [0.3, 0.7]])
    fit = mp.fit(start, mp.sample(graphs.hmm(sharp, B, D), 100_000, seed=0).data)
    assert fit.details["converged"]
    assert_allclose([fit.mean("A"), fit.mean("B")], [sharp, B], atol=0.02)
    assert_allclose(start["e_o"].A, A)


def test_states_that_start_alike_are_parted_by_restarts():
    data = {"o": ([0] * 20 + [1] * 20) * 3}
    flat = graphs.hmm(np.full((2, 2), 0.5), np.full((2, 2), 0.5))
    assert mp.fit(flat, data, restarts=0).log_evidence == pytest.approx(120 * np.log(0.5))
    assert mp.fit(flat, data, iterations=60).log_evidence > -25


def test_hard_zeros_stay_zero_and_unvisited_columns_stay_as_they_were():
    onward = np.array([[0.5, 0.5, 0.2], [0.5, 0.5, 0.3], [0.0, 0.0, 0.5]])
    circuit = graphs.hmm([[0.6, 0.0, 0.5], [0.4, 1.0, 0.5]], onward, [0.5, 0.5, 0.0])
    fit = mp.fit(circuit, {"o": [0, 1, 1, None, 0, 0, 1]}, restarts=3, iterations=30)
    assert fit.mean("A")[0, 1] == fit.mean("D")[2] == fit.mean("B")[2, :2].max() == 0
    assert_allclose(mp.fit(circuit, {"o": [0, 1, 1]}, iterations=2).mean("B")[:, 2], onward[:, 2])


def test_only_the_named_or_the_counted_tables_are_learned():
    fit = mp.fit(small_hmm(), {"o": [0, 1, 1, 1]}, learn="B", iterations=3)
    assert list(fit.means) == ["B"]
    assert_array_equal(fit.circuit["e_o"].A, small_hmm()["e_o"].A)
    fit = mp.fit(graphs.hmm(np.eye(3), mp.Dirichlet(np.ones((3, 3)))), {"o": [0, 0, 1, 0]})
    assert list(fit.means) == ["B"]
    assert_allclose(fit.mean("B").T, [[0.4, 0.4, 0.2], [0.5, 0.25, 0.25], [1 / 3] * 3])
    assert fit.std("B")[0, 0] == pytest.approx(0.2)
    assert_allclose(fit.circuit["e_s"].counts["B"].sum(), 12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "unit", "name"), [("coupled", "e_b", "B"), ("two_speeds", "e_fast", "D"), ("tree", "e_b", "P")]
)
def test_one_step_in_a_graph_equals_enumerated_counts(shape, unit, name):
    network = getattr(networks, shape)(11)
    data = network.record(3)
    weights, table = network.weights(data, 3), getattr(network.circuit[unit], name)
    grids, counts = np.indices(weights.shape), np.zeros(table.shape)
    for t in {"B": (1, 2), "D": (0, 2), "P": (0, 1, 2)}[name]:
        now, before = ({state: grids[network.axis(state, when)] for state in network.states} for when in (t, t - 1))
        cell = {
            "B": lambda: (now["b"], before["b"], before["a"], data["u"][t]),  # noqa: B023
            "D": lambda: (now["fast"], now["slow"]),  # noqa: B023
            "P": lambda: (now["b"], now["s"], now["c"]),  # noqa: B023
        }[name]()
        np.add.at(counts, cell, weights)
    expected = np.divide(counts, counts.sum(axis=0), out=table.copy(), where=counts.sum(axis=0) > 0)
    assert_allclose(
        mp.fit(network.circuit, data, iterations=1, restarts=0).mean(f"{unit}.{name}"), expected, atol=1e-10
    )


def test_soft_evidence_that_is_certain_teaches_what_outcomes_do():
    hard = mp.fit(small_hmm(), {"o": [0, 1, None, 1, 0]}, iterations=3)
    soft = mp.fit(small_hmm(soft=True), {"o": [[1, 0], [0, 1], None, [0, 1], [1, 0]]}, iterations=3)
    assert_allclose(soft.mean("A"), hard.mean("A"))


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(mp.UnknownNameError, match="'C'.*'A', 'B', 'D'"):
        mp.fit(small_hmm(), {"o": [0]}, learn="C")
    with pytest.raises(mp.InputError, match="no observed sample"):
        mp.fit(small_hmm(), {"o": [None]})
    with pytest.raises(mp.InputError, match="'e_o' is cut"):
        mp.fit(small_hmm().lesion("e_o", "s"), {"o": [0]})
    weighed = small_hmm()
    weighed.add("bias", mp.Potential("s", [1, 2]))
    with pytest.raises(mp.InputError, match="'B', 'D' cannot be learned.*'bias'"):
        mp.fit(weighed, {"o": [0]})
    with pytest.raises(mp.ImpossibleObservationError, match="Record 1.*sample 1"):
        mp.fit(graphs.hmm(np.eye(2), np.eye(2)), mp.Batch([{"o": [0, 0, 0]}, {"o": [0, 1]}]))
