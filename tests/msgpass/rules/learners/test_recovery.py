"""One seed of the study in benchmarks/learning.py, on a shorter record."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from benchmarks.learning import STUDIES, learn, misses


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_default_settings_recover_parameters_and_precisions(name):
    samples = 100_000 if name == "oscillator" else 10_000  # noise alone drives it, so each sample says little
    parameters, log_precisions = misses(STUDIES[name], learn(STUDIES[name], samples, seed=0), -1)
    assert parameters < 0.05
    assert log_precisions < 0.5


@pytest.mark.slow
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


@pytest.mark.slow
def test_white_noise_under_a_model_of_very_smooth_noise_does_not_throw_learning_off():
    level = graphs.Level(
        f=lambda x, v, k: np.array([x[1], v[0] - k * np.sin(x[0])]),
        g=lambda x: x[:1],
        x=[0.0, 0.0],
        v=[0.0],
        params={"k": mp.Normal(1.0, std=2.0)},
        log_precision_f=6.0,
        log_precision_g=mp.Normal(4.0, variance=9.0),
    )
    y = np.sin(0.15 * np.arange(300)) + 0.05 * np.random.default_rng(0).normal(size=300)
    trace = mp.run(graphs.hierarchy([level], orders=4, cause_orders=2, smoothness=0.5), {"y": y}, dt=0.1)
    assert_allclose(trace.mean("k")[-1], 1.5**2 / 0.88, rtol=0.15)  # a swing of one radian is 12% softer
