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
