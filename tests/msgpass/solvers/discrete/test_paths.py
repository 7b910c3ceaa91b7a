import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support import networks
from tests.support.chains import small_hmm


def test_the_best_path_has_labels():
    path = mp.decode(small_hmm(states=["wet", "dry"]), {"o": [0, 1, 1]})
    assert path["s"].tolist() == ["dry"] * 3
    assert path.log_probability == pytest.approx(np.log(0.5 * 0.3 * (0.8 * 0.7) ** 2))
    paths = mp.decode(small_hmm(), mp.Batch([{"o": [0]}, {"o": []}, {"o": [1, 1]}]))
    assert [one["s"].tolist() for one in paths] == [[0], [], [1, 1]]


def test_ties_never_give_an_impossible_path():
    path = mp.decode(graphs.hmm(np.full((2, 2), 0.5), [[0, 1], [1, 0]]), {"o": [0] * 6})
    assert np.abs(np.diff(path["s"])).tolist() == [1] * 5


def test_an_impossible_record_has_no_best_path():
    with pytest.raises(mp.ImpossibleObservationError, match="sample 1"):
        mp.decode(graphs.hmm(np.eye(2), np.eye(2), [1, 0]), {"o": [0, 1]})


@pytest.mark.parametrize("shape", ["chain", "two_speeds"])
def test_drawn_paths_follow_the_joint_posterior(shape):
    network, draws = getattr(networks, shape)(7), 40_000
    data = network.record(3)
    paths, weights = mp.sample_paths(network.circuit, data, draws, seed=0), network.weights(data, 3)
    counts = np.zeros(weights.shape)
    np.add.at(counts, tuple(paths[name][:, t] for t in range(3) for name in network.states), 1)
    assert_allclose(counts / draws, weights / weights.sum(), atol=0.01)
    assert not counts[weights == 0].any()
