import numpy as np
import pytest

from examples import hand_wired_column, lesion_study, oddball, rao_ballard


@pytest.mark.slow
def test_the_hand_wired_column_finds_the_oscillator_behind_its_data(tmp_path):
    trace, truth = hand_wired_column.main(tmp_path)
    assert np.sqrt(np.mean((trace.mean("x1") - truth["x1"])[100:] ** 2)) < 0.25  # of a signal of 0.71
    assert {path.name for path in tmp_path.iterdir()} == {"column.svg", "column.png", "column.html"}


@pytest.mark.slow
def test_only_the_intact_circuit_bridges_the_gap(tmp_path):
    errors = lesion_study.main(tmp_path)
    assert all(error["seen"] < 0.1 for error in errors.values())
    assert errors.pop("intact")["hidden"] < 0.15
    assert all(error["hidden"] > 0.5 for error in errors.values())


@pytest.mark.slow
def test_the_rarer_a_tone_the_larger_its_error(tmp_path):
    peaks = [wave.max() for _, wave in sorted(oddball.main(tmp_path).items())]
    assert (np.diff(peaks) < 0).all()
    assert peaks[0] > 2 * peaks[-1]


@pytest.mark.slow
def test_the_sheet_learns_fields_of_every_orientation(tmp_path):
    tuning = rao_ballard.main(tmp_path)
    assert np.median(np.abs(tuning["before"])) < 0.15
    assert np.median(np.abs(tuning["after"])) > 0.5
    sharp = tuning["after"][np.abs(tuning["after"]) > 0.5]
    assert set(np.round(np.angle(sharp) / (np.pi / 2)) % 4) == {0, 1, 2, 3}  # upright, level and both diagonals
