import numpy as np
import pytest

import graphs
import msgpass as mp
from tests.support.resumable import leak, offset, weather

Y = [1.2, 0.4, 1.9, 1.1, 0.8]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.msgpass"


def test_a_continuous_fit_comes_back_with_its_fitted_circuit(path):
    fit = mp.fit(offset(), {"y": Y})
    mp.save(fit, path)
    loaded = mp.load(path, offset())
    np.testing.assert_equal((loaded.means, loaded.stds, loaded.details), (fit.means, fit.stds, fit.details))
    assert loaded.log_evidence == fit.log_evidence
    assert loaded.circuit.summary() == fit.circuit.summary() != offset().summary()


def test_a_categorical_fit_runs_as_the_fitted_circuit_does(path):
    data = {"o": [0, 0, 0, 1, 1, 1, 1, 0, 0, 1] * 3}
    fit, start = mp.fit(weather(), data, learn="B"), weather()
    mp.save(fit, path)
    assert mp.run(mp.load(path, start).circuit, data).log_evidence == pytest.approx(fit.log_evidence, rel=1e-10)
    assert start.summary() == weather().summary()


def test_weights_and_a_precision_that_became_a_matrix_come_back(path):
    start = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0, 0.0])])
    fitted = start.scale("e_y", "v0", 0.25).with_values("e_y", precision=[[2.0, 1.0], [1.0, 2.0]])
    mp.save(mp.Fit(fitted, -1.0, {}, {}), path)
    assert mp.load(path, start).circuit.summary() == fitted.summary()


def test_without_its_circuit_a_fit_has_only_its_estimates_and_another_circuit_is_refused(path):
    mp.save(mp.Fit(leak(), -1.5, {"k": np.array(2.0)}, {"k": np.array(0.5)}), path)
    alone = mp.load(path)
    assert (alone.mean("k"), alone.std("k"), alone.log_evidence) == (2.0, 0.5, -1.5)
    with pytest.raises(mp.StorageError, match="without its circuit"):
        mp.run(alone.circuit, {"y": Y})
    for other in (weather(), leak(lambda x, v: v - x), leak(x=[0.0, 0.0])):
        with pytest.raises(mp.StorageError, match="different circuit"):
            mp.load(path, other)
