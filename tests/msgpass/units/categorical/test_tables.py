import numpy as np
import pytest

import graphs
import msgpass as mp
from tests.support.chains import A, B, D


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (B.T, r"In B, column 0 sums to 1\.1\..*rows sum to 1"),
        ([[0.9, 1.2], [0.1, -0.2]], r"In B, column 1 sums to 1\..*negative entry -0\.2"),
        ([[0.9, np.nan], [0.1, 0.8]], r"In B, column 1 sums to nan"),
        ([[9, 2], [1, 8]], r"In B, column 0 sums to 10\."),
    ],
)
def test_a_bad_table_is_refused_when_built(table, words):
    with pytest.raises(mp.InputError, match=words):
        graphs.hmm(A, table, D)


@pytest.mark.parametrize("column", [(0.7, 0.2, 0.1), (0.7, 0.2, 0.100001), (0.7, 0.2, 0.099999)])
def test_a_sum_close_to_one_is_accepted(column):
    circuit = graphs.hmm(np.transpose([column, (0.1, 0.1, 0.8)]), B, D)
    assert circuit["e_o"].A.sum(axis=0) == pytest.approx(1, abs=1e-15)
