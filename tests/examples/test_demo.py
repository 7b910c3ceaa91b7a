import numpy as np
import pytest

from examples import demo


@pytest.mark.slow
def test_the_demo_tracks_both_records_and_writes_its_pictures(tmp_path, capsys):
    solar, seattle = demo.main(tmp_path)
    assert np.corrcoef(solar.mean("x0")[:, 0], solar.mean("y")[:, 0])[0, 1] > 0.95
    assert "far beyond" not in solar.summary()
    wet = seattle.mean("s")[:, 1]
    assert wet[:90].mean() > 0.7 > 0.3 > wet[190:270].mean()  # a winter, and a summer
    assert len(list(tmp_path.iterdir())) == 4
    assert "backward" in capsys.readouterr().out
