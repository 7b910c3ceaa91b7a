import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import cued_reach, prediction_and_postdiction, regimes, weather


def test_weather(tmp_path):
    one_day, days, draw = weather.main(tmp_path)
    assert_allclose(one_day.mean("s")[0], [0.180723, 0.397590, 0.361446, 0.060241], atol=1e-6)
    assert days.mean("s")[range(40), [weather.STATES.index(state) for state in draw.truth["s"]]].mean() > 0.35
    assert (tmp_path / "weather.png").exists()


def test_prediction_and_postdiction(tmp_path):
    traces, worn, revisions = prediction_and_postdiction.main(tmp_path)
    filtered, smoothed, ahead = (trace.mean("s")[:, 1] for trace in traces.values())
    assert np.abs(smoothed - worn).mean() < np.abs(filtered - worn).mean()
    assert ahead[-1] == pytest.approx(0.05 / 0.13, abs=0.03)
    day = prediction_and_postdiction.WATCHED
    assert_allclose([revisions[0], revisions[-1]], [filtered[day], smoothed[day]], atol=0.01)
    assert (tmp_path / "prediction_and_postdiction.png").exists()


def test_regimes(tmp_path):
    eras, warm, city = regimes.main(tmp_path)
    assert (eras == "low").tolist() == (eras.index >= 1899).tolist()
    assert warm[warm.index.month == 7].min() > 0.9 > 0.1 > warm[warm.index.month == 1].max()
    assert city.mean("A")[1, 0] > 2 * city.mean("A")[1, 1]  # it rains far more often in the cool season
    assert (tmp_path / "regimes.png").exists()


@pytest.mark.slow
def test_cued_reach(tmp_path):
    hand = cued_reach.main(tmp_path).mean("world")
    assert_allclose([hand[len(hand) // 2], hand[-1]], list(cued_reach.TARGETS.values()), atol=0.15)
    assert (tmp_path / "cued_reach.png").exists()
