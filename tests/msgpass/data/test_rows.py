import numpy as np
import pytest
from numpy.testing import assert_array_equal

from msgpass.data.rows import copied, side_by_side


@pytest.mark.parametrize("width", [1, 3, 9])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_blocks_are_laid_side_by_side_however_they_lie_in_memory(width, order):
    table = np.arange(1000.0 * 20).reshape(1000, 20)
    blocks = [table[order, 2 : 2 + width], table[order, : 2 * width : 2], table[order, :width].astype(int)]
    assert_array_equal(side_by_side(blocks, 1000), np.hstack(blocks))
    for block in blocks:
        assert_array_equal(copied(block), block)
        assert not np.shares_memory(copied(block), block)


def test_a_block_that_ends_early_repeats_its_last_row():
    assert side_by_side([np.array([[1.0], [2.0]]), np.array([[7.0]])], 3).tolist() == [[1, 7], [2, 7], [2, 7]]
