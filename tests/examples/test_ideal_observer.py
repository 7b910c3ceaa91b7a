import pytest

from examples import ideal_observer


@pytest.mark.slow
def test_the_flow_is_level_with_the_ideal_observer_and_hindsight_beats_both(tmp_path):
    errors = ideal_observer.main(tmp_path)
    assert errors["smooth"] < min(errors["Kalman"], errors["Flow"])
    assert errors["Flow"] < 1.05 * errors["Kalman"]
    assert (tmp_path / "ideal_observer.png").exists()
