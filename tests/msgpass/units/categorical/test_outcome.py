import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.chains import B, D, messages_of, small_hmm

NUMBERED = graphs.hmm([[0.7, 0.1], [0.2, 0.3], [0.1, 0.6]], B, D, outcomes=[1, 2, 3])


@pytest.mark.parametrize(("sample", "message"), [(0, [1, 0]), (1, [0, 1]), (None, [1, 1]), (np.nan, [1, 1])])
def test_it_sends_what_the_sample_leaves_possible(sample, message):
    assert_array_equal(messages_of(small_hmm(), {"o": sample})["o", "e_o"], message)


@pytest.mark.parametrize(
    "record",
    [
        ["hot", None, "cold"],
        ["hot", np.nan, "cold"],
        pd.Series(["hot", None, "cold"]),
        pd.Series(["hot", None, "cold"], dtype="category"),
        np.ma.array(["hot", "hot", "cold"], mask=[0, 1, 0]),
    ],
)
def test_labels_and_gaps_are_read_from_any_container(record):
    trace = mp.run(small_hmm(outcomes=["hot", "cold"]), {"o": record})
    assert_array_equal(trace.mean("o"), [[1, 0], [np.nan, np.nan], [0, 1]])


def test_numbers_are_labels_where_labels_exist():
    assert_allclose(mp.run(NUMBERED, {"o": [1, 2.0]}).mean("o"), [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("wrong", [1.5, -1, 0, "2"])
def test_an_unknown_label_names_the_sample_and_the_valid_ones(wrong):
    with pytest.raises(mp.InputError, match=r"'o'.*Sample 2 is.*1, 2, 3"):
        mp.run(NUMBERED, {"o": [1, 2.0, wrong]})


@pytest.mark.parametrize("record", [np.array([0, 2]), np.array([0, -1]), np.array([0, 0.5]), [0, np.inf]])
def test_an_outcome_out_of_range_is_refused(record):
    with pytest.raises(mp.InputError, match=r"Sample 1 is.*0, 1"):
        mp.run(small_hmm(), {"o": record})


@pytest.mark.parametrize("record", [[[0.2, 0.8], [0.5, 0.5]], [[0, 1], [1, 1]], [[0], [1, 1]]])
def test_soft_evidence_and_batches_are_never_guessed_from_a_shape(record):
    with pytest.raises(mp.InputError, match="'o'"):
        mp.run(small_hmm(), {"o": record})


def test_soft_evidence_is_a_likelihood_over_outcomes():
    sent = messages_of(small_hmm(soft=True), {"o": [2.0, 1.0]})
    assert_allclose(sent["e_o", "s"], np.log([1.8, 1.3]))
    trace = mp.run(small_hmm(soft=True), {"o": [[2, 0], None, [0, 1]]})
    assert_allclose(trace.mean("s")[:, 0], [0.727273, 0.709091, 0.395866], atol=1e-6)
    assert trace.log_evidence == pytest.approx(np.log(2) - 1.642478, abs=1e-6)


def test_a_log_likelihood_far_below_the_smallest_float_counts():
    circuit = mp.Circuit()
    circuit.add("o", mp.SoftOutcome(2, log=True))
    circuit.add("s", mp.Categorical(2))
    circuit.add("e_o", mp.Likelihood("o", "s", np.eye(2)))
    circuit.add("e_s", mp.Transition("s", np.eye(2), [1, 0]))
    trace = mp.run(circuit, {"o": [[0, 0], [-800, 0]]})
    assert_array_equal(trace.mean("s"), [[1, 0], [1, 0]])
    assert trace.log_evidence == pytest.approx(-800)
    even = mp.run(circuit.with_values("e_s", D=[0.5, 0.5]), {"o": [[-800, 0], [0, -100], *[[0, -100]] * 7]})
    assert_allclose(even.mean("s")[-1], [0.5, 0.5])


@pytest.mark.parametrize("row", [[0, 0], [-1, 1], [np.nan, 1], [np.inf, 1]])
def test_bad_soft_evidence_names_the_sample(row):
    with pytest.raises(mp.InputError, match="'o'.*Sample 1"):
        mp.run(small_hmm(soft=True), {"o": [[1, 1], row]})


def test_a_control_picks_the_move_into_its_own_sample_and_holds_its_value():
    circuit = graphs.hmm(np.eye(2), np.stack([np.eye(2), 1 - np.eye(2)], axis=-1), [1, 0], controls=["stay", "swap"])
    trace = mp.run(circuit, {"o": [None] * 4, "u": ["swap", "swap", "stay", "swap"]})
    assert_array_equal(trace.mean("s")[:, 1], [0, 1, 1, 0])
    scheduler = mp.Scheduler(circuit)
    scheduler.step(u="swap")
    scheduler.step()
    assert_array_equal(scheduler.belief("s").mean, [0, 1])
    with pytest.raises(mp.InputError, match="'u'.*Sample 1 is missing"):
        mp.run(circuit, {"o": [0, 0], "u": ["stay", None]})
    with pytest.raises(mp.InputError, match="'u'.*Sample 0.*'stay', 'swap'"):
        mp.run(circuit, {"o": [0], "u": [0]})


def test_every_way_to_write_a_missing_outcome_means_the_same():
    circuit = small_hmm()
    for record in ([0, None, 1], [0, pd.NA, 1], [0, float("nan"), 1], np.array([0, np.nan, 1])):
        assert mp.run(circuit, {"o": record}).log_evidence == pytest.approx(-1.642478)
