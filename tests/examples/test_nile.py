import numpy as np
import pytest

from examples import nile


@pytest.mark.slow
def test_the_level_wanders(tmp_path):
    comparison = nile.main(tmp_path)
    assert comparison.probability["wandering"] > 0.999
    assert np.exp(-comparison.fits["wandering"].mean("zeta_g0")) == pytest.approx(15099, rel=0.02)
