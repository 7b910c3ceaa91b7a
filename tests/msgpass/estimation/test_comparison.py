import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.state_space import exact_regression, regression, regression_data

DATA = regression_data()


@pytest.fixture(scope="module")
def fit():
    return mp.fit(regression(), DATA)


def test_circuits_and_fits_are_ranked_by_evidence(fit):
    near, far = mp.Normal([1.0, 0.0, -2.0], std=0.5), mp.Normal([0.0, 0.0, 0.0], std=0.3)
    table = mp.compare({"far": regression(far), "broad": fit, "near": regression(near)}, DATA)
    evidence = [exact_regression(DATA["u"], DATA["y"], p.mean, p.variance)[2] for p in (near, far)]
    assert list(table.to_pandas().index) == ["near", "broad", "far"] and table.best == "near"
    assert_allclose([table.log_evidence["near"], table.log_evidence["far"]], evidence)
    assert table.probability["broad"] / table.probability["near"] == pytest.approx(
        np.exp(fit.log_evidence - evidence[0])
    )
    assert mp.compare({"a": fit, "b": fit}, prior={"a": 1, "b": 3}).probability == pytest.approx({"a": 0.25, "b": 0.75})


def test_fits_to_different_data_are_not_compared(fit):
    with pytest.raises(mp.InputError, match="'a' and 'b' were fitted to different data"):
        mp.compare({"a": fit, "b": regression()}, regression_data(seed=5))


@pytest.mark.parametrize(
    ("change", "mean", "variance"),
    [
        ([np.nan, 0.0, np.nan], [0, 0, 0.5], [4, 0, 4]),
        ([1.0, 0.2, -2.0], [1, 0.2, -2], [0, 0, 0]),
        (mp.Normal([1.0, 0.0, 0.0], variance=[0.1, 1.0, 2.0]), [1, 0, 0], [0.1, 1, 2]),
    ],
)
def test_reduction_equals_fitting_again(fit, change, mean, variance):
    reduced = mp.reduce(fit, {"w": change})
    expected = exact_regression(DATA["u"], DATA["y"], np.array(mean, float), np.array(variance, float))
    assert_allclose(reduced.mean("w"), expected[0], atol=1e-7)
    assert_allclose(reduced.circuit["w"].initial, expected[0], atol=1e-7)
    assert_allclose(reduced.details["covariance"], expected[1], atol=1e-7)
    assert reduced.log_evidence == pytest.approx(expected[2], abs=1e-6)


def test_only_the_idle_weight_can_go(fit):
    assert list(mp.reductions(fit).probability)[:2] == ["w[1] = 0", "full"]
