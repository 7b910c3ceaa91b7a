import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import msgpass as mp
from tests.support.circuits import linear, static, wave


def sensor(**options):
    circuit = mp.Circuit(orders=4)
    circuit.add("y", mp.Observation(2, **options))
    return circuit


def cubic(t):
    return np.array([1 + 2 * t - t**2 + t**3 / 2, 2 - 2 * t + 1.5 * t**2, 3 * t - 2, 3 + 0 * t]).T


def test_derivatives_are_exact_for_a_polynomial_despite_gaps_and_uneven_times():
    times = np.array([0.0, 0.4, 0.5, 1.3, 1.4, 2.0, 2.7, 3.0])
    y = np.tile(cubic(times)[:, :1], 2)
    y[[3, 5], 1] = np.nan
    embedded = mp.run(sensor(window=4), {"y": y}, times=times).mean("y", order=None)
    assert_allclose(embedded[3:, :, 0], cubic(times)[3:], atol=1e-9)
    assert_allclose(embedded[6:, :, 1], cubic(times)[6:], atol=1e-9)
    assert np.isnan(embedded[5, :, 1]).all()


def test_the_first_sample_is_held_and_the_default_window_is_a_straight_line():
    embedded = mp.run(sensor(), {"y": [[1.0, 5.0], [2.0, 4.0]]}, dt=0.5).mean("y", order=None)
    assert_allclose(embedded[:, :, 0], [[1, 0, 0, 0], [2, 2, 0, 0]])


def test_lookahead_centres_the_window():
    times = np.arange(8.0)
    y = np.tile(cubic(times)[:, :1], 2)
    embedded = mp.run(sensor(window=5), {"y": y}, rule=mp.Flow(lookahead=2)).mean("y", order=None)
    assert_allclose(embedded[2:6, :, 0], cubic(times)[2:6], atol=1e-9)


@pytest.mark.slow
def test_a_missing_channel_equals_a_channel_with_no_precision():
    y = wave()
    deaf = mp.run(linear().with_values("e_y", log_precision=[2.0, -np.inf]), {"y": y})
    y[:, 1] = np.nan
    missing = mp.run(linear(), {"y": y})
    assert_allclose(missing.mean("x0"), deaf.mean("x0"), atol=1e-10)
    assert_allclose(missing.free_energy, deaf.free_energy, atol=1e-10)


def test_none_nan_and_masks_all_mean_missing():
    forms = [[1.0, np.nan, 2.0], [1.0, None, 2.0], [[1.0], None, [2.0]], np.ma.masked_equal([1.0, -99, 2.0], -99)]
    first, *others = (mp.run(static(), {"y": y}, rule=mp.Flow(gain=1)).mean("v") for y in forms)
    assert_allclose(first[1], first[0] * np.exp(-1))  # only the prior pulls
    for other in others:
        assert_array_equal(other, first)


def test_one_channel_may_be_flat_or_a_column_but_not_a_row():
    y = wave(channels=1)
    assert_array_equal(mp.run(static(), {"y": y}).mean("v"), mp.run(static(), {"y": y[:, 0]}).mean("v"))
    with pytest.raises(mp.InputError, match=r"'y'.*\(1, 20\).*Transpose"):
        mp.run(static(), {"y": y.T})


@pytest.mark.parametrize(
    ("y", "words"), [([1.0, np.inf], "Sample 1 is infinite"), (["a"], "real numbers"), ([1j], "complex")]
)
def test_bad_samples_are_refused(y, words):
    with pytest.raises(mp.InputError, match=f"'y'.*{words}"):
        mp.run(static(), {"y": y})
