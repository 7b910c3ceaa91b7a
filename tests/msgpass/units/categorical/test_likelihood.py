import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.chains import B, D, messages_of, small_hmm


@pytest.mark.parametrize(
    ("sample", "up", "down"),
    [(0, [0.8, 0.3], [7.3 / 11, 3.7 / 11]), (1, [0.2, 0.7], [3.7 / 9, 5.3 / 9]), (None, [1, 1], [0.55, 0.45])],
)
def test_it_sends_the_log_likelihood_up_and_the_prediction_down(sample, up, down):
    sent = messages_of(small_hmm(), {"o": sample})
    assert_allclose(sent["e_o", "s"], np.log(up))
    assert_allclose(sent["e_o", "o"], down)


def test_the_weather_model_after_one_hot_day():
    A = [[0.80, 0.33, 0.05, 0.40], [0.15, 0.33, 0.30, 0.05], [0.05, 0.34, 0.65, 0.55]]
    trace = mp.run(graphs.hmm(A, np.eye(4), outcomes=["water", "hot", "bright"]), {"o": ["hot"]})
    assert_allclose(trace.mean("s")[0], [0.180723, 0.397590, 0.361446, 0.060241], atol=1e-6)
    assert np.exp(trace.log_evidence) == pytest.approx(0.2075)


def test_a_weight_multiplies_the_log_message():
    belief = mp.run(small_hmm().scale("e_o", "s", 2), {"o": [0]}).mean("s")
    assert_allclose(belief, [[0.64 / 0.73, 0.09 / 0.73]])


@pytest.mark.parametrize("cut", [("e_o", "s"), ("o", "e_o")])
def test_no_evidence_crosses_a_lesion(cut):
    assert_allclose(mp.run(small_hmm().lesion(*cut), {"o": [1, 1, 1]}).mean("s")[:, 0], [0.5, 0.55, 0.585])


def test_a_table_of_the_wrong_shape_names_both_units():
    with pytest.raises(mp.InputError, match=r"shape \(2, 2\).*\(3, 2\).*'o'.*'s'"):
        graphs.hmm(np.eye(2), B, D, outcomes=["a", "b", "c"])
