import numpy as np
import pytest

from examples import subjects


@pytest.mark.slow
def test_values_and_lesions_are_recovered(tmp_path):
    fit, truth, lesioned = subjects.main(tmp_path)
    assert (lesioned == (truth["top-down weight"] == 0)).all()
    for name, true in truth.items():
        assert np.corrcoef(true, fit.mean(name))[0, 1] > 0.97
    errors = [(fit.mean(name) - true) / fit.std(name) for name, true in truth.items()]
    assert 0.75 < np.sqrt(np.mean(np.square(errors))) < 1.25
