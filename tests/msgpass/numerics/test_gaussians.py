from fractions import Fraction

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from msgpass.numerics.gaussians import regress

ROWS, SOURCES, FIRST = 12, 15, 9


def exactly(rows, variances):
    """Elimination in rational numbers, which loses no digit."""
    rows, variances = (np.vectorize(Fraction, otypes=[object])(part) for part in (rows, variances))
    rest, columns, pivots = rows * variances @ rows.T, [], []
    for i in range(FIRST):
        pivots.append(rest[i, i])
        columns.append(rest[i] / (rest[i, i] or 1))
        rest = rest - np.outer(columns[-1], rest[i])
    return [np.array(part, float) for part in (np.transpose(columns), pivots, rest[FIRST:, FIRST:])]


@pytest.mark.parametrize("vaguest", [1.0, 1e3, 1e14])
def test_regression_keeps_its_digits_however_vague_a_source_is(vaguest):
    random = np.random.default_rng(0)
    rows, variances = random.normal(size=(ROWS, SOURCES)), np.append(vaguest, random.uniform(1, 2, SOURCES - 1))
    with jax.enable_x64(True):
        found = jax.jit(lambda *parts: regress(*parts, FIRST, likely_tame=True))(rows, variances)
    for ours, expected in zip(found, exactly(rows, variances)):
        assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)
