import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from msgpass.core.generalized import temporal_root
from tests.support.circuits import temporal_covariance


@pytest.mark.parametrize(("orders", "smoothness"), [(1, 1.0), (4, 0.03), (7, 0.5), (10, 20.0)])
def test_the_temporal_root_whitens_the_derivatives_of_smooth_noise(orders, smoothness):
    with jax.enable_x64(True):
        root, inverse = map(np.asarray, temporal_root(orders, smoothness))
    assert_allclose(root @ temporal_covariance(orders, smoothness) @ root.T, np.eye(orders), atol=1e-9)
    assert_allclose(root @ inverse, np.eye(orders), atol=1e-9)
