import numpy as np
import pytest
from scipy.signal import lfilter

import graphs
import msgpass as mp

SMOOTHNESS, DECAY, LOG_PRECISION_F, LOG_PRECISION_G = 3.0, 0.05, 6.0, 1.0
FINE = 10  # steps of the simulation in one sample


def smooth_noise(random, count):
    """White noise through a Gaussian kernel of width s has the autocorrelation exp(-h² / 4s²)."""
    kernel = np.exp(-0.5 * (np.arange(-200, 201) / (FINE * SMOOTHNESS)) ** 2)
    return np.convolve(random.normal(size=count + 400), kernel / np.linalg.norm(kernel), "valid")


@pytest.fixture(scope="module")
def y():
    random, count = np.random.default_rng(0), 6000 * FINE
    x = lfilter([1 / FINE], [1, -np.exp(-DECAY / FINE)], np.exp(-LOG_PRECISION_F / 2) * smooth_noise(random, count))
    return (x + np.exp(-LOG_PRECISION_G / 2) * smooth_noise(random, count))[::FINE]


@pytest.fixture(scope="module")
def circuit():
    level = graphs.Level(
        f=lambda x: -DECAY * x,
        g=lambda x: x,
        x=mp.Normal([0.0], std=1.0),
        log_precision_f=mp.Normal(4.0, std=3.0),
        log_precision_g=mp.Normal(3.0, std=3.0),
    )
    return graphs.hierarchy([level], smoothness=SMOOTHNESS)


@pytest.mark.slow
def test_fit_finds_the_precisions_of_noise_that_is_smooth_over_several_samples(circuit, y):
    fit = mp.fit(circuit, {"y": y})
    for name, truth in (("zeta_f0", LOG_PRECISION_F), ("zeta_g0", LOG_PRECISION_G)):
        assert abs(fit.mean(name) - truth) < 3 * fit.std(name) < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("kept", [slice(None), slice(2, None, 3)], ids=["whole", "every third sample"])
def test_a_run_learns_them_wherever_the_gaps_lie(circuit, y, kept):
    data = np.full_like(y, np.nan)
    data[kept] = y[kept]
    data[0] = np.nan  # so that both cases share one compiled loop
    trace = mp.run(circuit, {"y": data})
    assert trace.mean("zeta_f0")[-1] == pytest.approx(LOG_PRECISION_F, abs=0.4)
    assert trace.mean("zeta_g0")[-1] == pytest.approx(LOG_PRECISION_G, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("u", [np.arange(1000) % 50 == 21, np.sin(np.arange(1000) * np.pi / 5)], ids=["brief", "fast"])
def test_no_event_in_a_known_input_is_passed_over(u):
    circuit = mp.Circuit(smoothness=0.5)
    circuit.add("y", mp.Observation())
    circuit.add("u", mp.Input())
    circuit.add("theta", mp.Parameter(mp.Normal(0.0, std=3.0)))
    circuit.add("zeta", mp.LogPrecision(mp.Normal(3.0, std=2.0)))
    circuit.add("e_y", mp.Error("y", lambda u, theta: theta * u, log_precision="zeta"))
    data = {"u": 1.0 * u, "y": 2.0 * u + 0.1 * smooth_noise(np.random.default_rng(0), 6000)[::6]}
    fit, trace = mp.fit(circuit, data, 0.1), mp.run(circuit, data, 0.1)
    assert [fit.mean("theta"), trace.mean("theta")[-1, 0]] == pytest.approx([2.0, 2.0], abs=0.03)
    assert fit.std("theta") < 0.03
