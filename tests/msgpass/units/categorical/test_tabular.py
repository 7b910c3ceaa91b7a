import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.chains import A, B, D, small_hmm


def counting_moves():
    return graphs.hmm(np.eye(3), mp.Dirichlet(np.ones((3, 3))), mp.Dirichlet([1, 1, 2]))


def test_observed_states_give_the_exact_posterior_and_evidence():
    trace = mp.run(counting_moves(), {"o": [0, 0, 1, 0]})
    assert_allclose(trace.get("e_s", "B")[-1].T, [[0.4, 0.4, 0.2], [0.5, 0.25, 0.25], [1 / 3] * 3])
    assert_allclose(trace.get("e_s", "D_counts")[-1], [2, 1, 2])
    assert trace.log_evidence == pytest.approx(np.log(1 / 4 * 1 / 3 * 1 / 4 * 1 / 3))
    assert_allclose(mp.forecast(counting_moves(), {"o": [0, 0, 1, 0]}, 1).mean("s"), [[0.4, 0.4, 0.2]])


def test_stepping_learns_the_same_and_the_counts_can_be_carried_on():
    scheduler = mp.Scheduler(counting_moves())
    for sample in [0, 0, 1, 0]:
        scheduler.step(o=sample)
    stepped = mp.learned(counting_moves(), scheduler)
    ran = mp.learned(counting_moves(), mp.run(counting_moves(), {"o": [0, 0, 1, 0]}))
    assert_allclose([stepped["e_s"].counts["B"], ran["e_s"].counts["B"]], [[[2, 2, 1], [2, 1, 1], [1, 1, 1]]] * 2)


def test_a_gap_teaches_nothing():
    circuit = graphs.hmm(mp.Dirichlet(10 * A), mp.Dirichlet(10 * B), mp.Dirichlet(D))
    after = mp.learned(circuit, mp.run(circuit, {"o": [None] * 5}))
    for unit, name in [("e_o", "A"), ("e_s", "B"), ("e_s", "D")]:
        assert_allclose(after[unit].counts[name], circuit[unit].counts[name])


def test_hidden_states_share_a_count_by_their_belief():
    circuit = graphs.hmm(mp.Dirichlet(10 * A), mp.Dirichlet(10 * B), mp.Dirichlet(D))
    trace = mp.run(circuit, {"o": [0, 1]})
    assert_allclose(trace.get("e_o", "A_counts")[0], 10 * A + [[8 / 11, 3 / 11], [0, 0]])
    moves = trace.get("e_o", "A")[0, 1][:, None] * B * [8 / 11, 3 / 11]
    assert_allclose(trace.get("e_s", "B_counts")[1], 10 * B + moves / moves.sum())


def test_a_long_run_approaches_the_true_tables_and_keeps_hard_zeros():
    truth = np.array([[0.95, 0.0], [0.05, 0.2], [0.0, 0.8]])
    circuit = graphs.hmm(mp.Dirichlet(1.0 * (truth > 0)), mp.Dirichlet(np.ones((2, 2))), mp.Dirichlet(D))
    after = mp.learned(circuit, mp.run(circuit, mp.sample(graphs.hmm(truth, B), 20_000, seed=0).data))
    assert_allclose(after["e_o"].A, truth, atol=0.04)
    assert_allclose(after["e_s"].B, B, atol=0.04)
    assert not after["e_o"].A[truth == 0].any()


def test_counts_are_never_mistaken_for_probabilities():
    with pytest.raises(mp.InputError, match=r"sums to 10.*mp\.Dirichlet"):
        graphs.hmm(A, 10 * B)
    with pytest.raises(mp.InputError, match="no table to learn"):
        mp.learned(small_hmm(), mp.run(small_hmm(), {"o": [0]}))
    assert counting_moves().with_values("e_s", B=np.eye(3))["e_s"].counts.keys() == {"D"}


@pytest.mark.parametrize(("counts", "words"), [([[1, 0], [1, 0]], "column 1"), ([1, -1], "0 or more"), (1, "shape")])
def test_bad_counts_are_refused(counts, words):
    with pytest.raises(mp.InputError, match=words):
        mp.Dirichlet(counts)
