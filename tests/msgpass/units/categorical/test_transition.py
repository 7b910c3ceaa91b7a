import numpy as np
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.chains import messages_of, small_hmm


def test_it_sends_the_first_prior_and_then_the_moved_belief():
    assert_allclose(messages_of(small_hmm(), {"o": 0})["e_s", "s"], np.log([0.5, 0.5]))
    assert_allclose(messages_of(small_hmm(), {"o": 0}, {"o": 1})["e_s", "s"], np.log([7.8 / 11, 3.2 / 11]))


def test_without_its_message_each_sample_stands_alone():
    assert_allclose(mp.run(small_hmm().lesion("e_s", "s"), {"o": [0, 1, 0]}).mean("s")[:, 0], [8 / 11, 2 / 9, 8 / 11])


def test_cut_from_the_belief_it_moves_a_flat_one():
    trace = mp.run(small_hmm().lesion("s", "e_s"), {"o": [0, 0, 1]})
    assert_allclose(trace.prediction("e_s")[:, 0], [0.5, 0.55, 0.55])
