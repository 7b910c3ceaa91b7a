"""One seed of the study in benchmarks/learning.py, on a shorter record."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from benchmarks.learning import STUDIES, learn, misses


@pytest.mark.parametrize("name", STUDIES)
def test_default_settings_recover_parameters_and_precisions(name):
    samples = 100_000 if name == "oscillator" else 10_000  # noise alone drives it, so each sample says little
    parameters, log_precisions = misses(STUDIES[name], learn(STUDIES[name], samples, seed=0), -1)
    assert parameters < 0.05
    assert log_precisions < 0.5


def test_stepping_learns_as_running_does_despite_gaps():
    study = STUDIES["offset"]
    y = mp.sample(study.build(**study.truth), 30, study.dt, seed=0).data["y"]
    y[[0, 7, 8]] = np.nan
    circuit = study.build(**study.priors)
    trace, scheduler = mp.run(circuit, {"y": y}, study.dt), mp.Scheduler(circuit, study.dt)
    for sample in y:
        scheduler.step(y=sample)
    for name in ("x0", "theta", "zeta_f0"):
        assert_allclose(scheduler.belief(name).mean, trace.mean(name)[-1], atol=1e-8)
