from examples import ideal_observer


def test_the_ideal_observer_beats_the_flow_and_hindsight_beats_both(tmp_path):
    errors = ideal_observer.main(tmp_path)
    assert errors["smooth"] < errors["Kalman"] < errors["Flow"]
    assert (tmp_path / "ideal_observer.png").exists()
