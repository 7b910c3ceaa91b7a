import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, expm

from msgpass.numerics.series import exp_times


def spiral(decay, speed):
    return [[-decay, speed], [-speed, -decay]]


@jax.jit
def apply(matrix, vector):
    return exp_times(lambda v: matrix @ v, vector, len(vector))


@pytest.mark.parametrize(
    "blocks",
    [
        (spiral(0, 0), spiral(0, 0)),
        (spiral(1e6, 0), spiral(0.1, 1)),
        (spiral(500, 500), spiral(0, 60)),
        (spiral(1e3, 0), spiral(-40, 0)),
    ],
    ids=["still", "stiff", "oscillating", "growing"],
)
def test_it_equals_the_dense_exponential(blocks):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    matrix, vector = rotation @ block_diag(*blocks) @ rotation.T, np.array([1.0, -2.0, 0.5, 3.0])
    with jax.enable_x64(True):
        assert_allclose(apply(matrix, vector), expm(matrix) @ vector, rtol=1e-6)
