"""format_1/defaults holds files of version 0.1, and the numbers with which it went on. Never write them again."""

import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.old_defaults import DT, RECORD, RUNS, SAMPLES, SAVED_AFTER, go_on, learner
from tests.support.resumable import leak

FILES = Path(__file__).parent / "format_1" / "defaults"
CONTINUED = json.loads((FILES / "continued.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_scheduler_goes_on_as_it_was_saved_and_so_does_its_next_save(name, tmp_path):
    (build, rule), path, middle = RUNS[name], tmp_path / "run.msgpass", SAVED_AFTER + 3
    scheduler = mp.load(FILES / f"{name}.msgpass", build(), rule=rule)
    seen = list(go_on(scheduler, SAVED_AFTER, middle))
    mp.save(scheduler.copy(), path)
    seen += list(go_on(mp.load(path, build(), rule=rule), middle, SAMPLES))
    assert_allclose(seen, CONTINUED[name], rtol=1e-8, atol=1e-11)
    assert json.loads(zipfile.ZipFile(path).read("manifest.json"))["msgpass"] == 2


@pytest.mark.parametrize("rule", [None, mp.Flow(gain=1)])
def test_the_default_flow_comes_back_with_a_gain_of_one(rule):
    scheduler = mp.load(FILES / "flow.msgpass", leak(), rule=rule)
    assert (scheduler.rule.gain, scheduler.rule.gain_is_default) == (1, False)
    assert_allclose(go_on(scheduler, SAVED_AFTER, SAMPLES), CONTINUED["flow"], rtol=1e-8)


def test_another_gain_or_smoothness_is_still_refused(tmp_path):
    with pytest.raises(mp.StorageError, match="cannot go on under"):
        mp.load(FILES / "flow.msgpass", leak(), rule=mp.Flow(gain=2))
    with pytest.raises(mp.StorageError, match="gain was 3"):
        mp.load(FILES / "flow_stated.msgpass", leak())
    with pytest.raises(mp.StorageError, match="smoothness was"):
        mp.load(FILES / "kalman.msgpass", leak().with_values("e_y", smoothness=0))
    mp.save(mp.Scheduler(leak(gain_x=1.0), rule=mp.Flow(gain=1)), path := tmp_path / "run.msgpass")
    with pytest.raises(mp.StorageError, match="gain was 1"):
        mp.load(path, leak())
    with pytest.raises(mp.StorageError, match="cannot go on under"):
        mp.load(path, leak(gain_x=1.0), rule=mp.Flow())


def test_a_fit_is_the_model_that_was_fitted_and_so_is_its_next_save(tmp_path):
    given, then = learner(), CONTINUED["fit"]
    fit = mp.load(FILES / "fit.msgpass", given)
    mp.save(fit, tmp_path / "fit.msgpass")
    for circuit in (fit.circuit, mp.load(tmp_path / "fit.msgpass", given).circuit):
        assert circuit["x0"].gain is None
        assert "smoothness=half a sample interval" in circuit.summary()
        assert_allclose(mp.run(circuit, RECORD, dt=DT, rule=mp.Kalman()).log_evidence, then["log_evidence"], rtol=1e-8)
        assert_allclose(mp.smooth(circuit, RECORD, dt=DT).mean("x0")[:6, 0], then["smoothed"], rtol=1e-7)
        assert_allclose(mp.sample(circuit, 6, dt=DT, seed=0).data["y"][:, 0], then["drawn"], rtol=1e-7)
    assert "half a sample" not in given.summary()
