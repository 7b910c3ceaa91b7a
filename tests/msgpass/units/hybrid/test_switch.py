import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import msgpass as mp
from tests.support.chains import in_logs

LEVELS, STEP, DT = np.array([-2.0, 0.0, 2.0]), 50, 0.1
ONWARD = 0.7 * np.eye(3) + 0.1
MEANS, PRECISION = np.array([[0.0, 0.0], [1.0, -1.0], [2.0, 1.0]]), np.array([[2.0, 0.5], [0.5, 1.0]])
MIXING = np.array([[1.0, 0.5], [0.0, 1.0]])


def static():
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation(2))
    circuit.add("v", mp.Cause([0.0, 0.0]))
    circuit.add("s", mp.Categorical(3))
    circuit.add("e_y", mp.Error("y", lambda v: MIXING @ v, precision=4.0))
    circuit.add("e_v", mp.Switch("v", "s", MEANS, precision=PRECISION))
    circuit.add("e_s", mp.Transition("s", ONWARD))
    return circuit


@pytest.mark.slow
@pytest.mark.parametrize("rule", [mp.Flow(), mp.Euler(gain=0.05)])
def test_for_a_static_linear_model_the_regime_belief_is_exact(rule):
    y = np.array([[0.4, -0.8], [2.0, 1.0], [np.nan, np.nan], [0.1, 0.3]])
    spread = MIXING @ np.linalg.inv(PRECISION) @ MIXING.T + np.eye(2) / 4
    logs = np.nan_to_num([stats.multivariate_normal(MIXING @ mean, spread).logpdf(y) for mean in MEANS]).T
    trace = mp.run(static(), {"y": y}, rule=rule)
    assert_allclose(trace.mean("s"), in_logs(logs, ONWARD, np.full(3, 1 / 3))[0], atol=1e-9)
    assert_allclose(trace.prediction("e_v"), trace.mean("s") @ MEANS)
    assert trace.notes == {"approximate": True}


def test_stepping_equals_running_and_sends_every_edge():
    y, circuit = [[0.4, -0.8], [2.0, 1.0]], static()
    trace, scheduler = mp.run(circuit, {"y": y}), mp.Scheduler(circuit)
    for sample in y:
        scheduler.step(y=sample)
    assert sorted(message.edge for message in scheduler.messages) == list(range(len(circuit.edges())))
    for name in "sv":
        assert_allclose(scheduler.belief(name).mean, trace.mean(name)[-1], atol=1e-10)


@pytest.mark.slow
def test_it_names_the_regimes_of_a_switching_system_and_so_tracks_it_better():
    circuit = mp.Circuit()
    circuit.add("y", mp.Observation())
    circuit.add("x", mp.Hidden([0.0]))
    circuit.add("v", mp.Cause([0.0]))
    circuit.add("s", mp.Categorical(3))
    circuit.add("e_y", mp.Error("y", "x", precision=4.0))
    circuit.add("e_x", mp.Error("x", lambda x, v: v - x, motion=True, log_precision=4.0))
    circuit.add("e_v", mp.Switch("v", "s", LEVELS, precision=16.0))
    circuit.add("e_s", mp.Transition("s", ONWARD, every=STEP))
    random, regimes, x = np.random.default_rng(0), [0], [0.0]
    for _ in range(99):
        regimes.append(random.choice(3, p=ONWARD[:, regimes[-1]]))
    for level in np.repeat(LEVELS[regimes], STEP)[1:]:
        x.append(level + (x[-1] - level) * np.exp(-DT) + 0.05 * np.sqrt(DT) * random.normal())
    data = {"y": x + 0.5 * random.normal(size=len(x))}
    whole, lesioned = (mp.run(one, data, dt=DT) for one in (circuit, circuit.lesion("e_v", "s")))
    assert np.mean(whole.mean("s")[STEP - 1 :: STEP].argmax(axis=1) == regimes) >= 0.9
    assert_allclose(lesioned.mean("s"), 1 / 3)
    misses = [np.sqrt(np.mean((trace.mean("x")[:, 0] - x) ** 2)) for trace in (whole, lesioned)]
    assert misses[0] < 0.7 * misses[1]


def test_mistakes_are_refused():
    circuit = static()
    with pytest.raises(mp.InputError, match=r"shape \(2, 3\).*\(3, 2\).*'s'.*'v'"):
        circuit.add("e", mp.Switch("v", "s", MEANS.T))
    with pytest.raises(mp.WiringError, match="'y'.*GaussianLikelihood"):
        circuit.add("e", mp.Switch("y", "s", MEANS))
    with pytest.raises(mp.InputError, match="'v'.*mp.run"):
        mp.smooth(circuit, {"y": [[0.0, 0.0]]})
    with pytest.raises(mp.InputError, match="Flow"):
        mp.run(circuit, {"y": [[0.0, 0.0]]}, rule=mp.Kalman())
