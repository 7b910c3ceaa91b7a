import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from msgpass.solvers.discrete import smoothing
from tests.support import networks
from tests.support.chains import A, small_hmm


@pytest.mark.parametrize(
    ("data", "smoothed", "log_evidence"),
    [([0, 1, 1], [0.401384, 0.224913, 0.213610], -2.445301), ([0, None, 1], [0.589147, 0.503876, 0.395866], -1.642478)],
)
@pytest.mark.plain_jit
def test_known_answers(data, smoothed, log_evidence):
    trace = mp.smooth(small_hmm(), {"o": data})
    assert_allclose(trace.mean("s")[:, 0], smoothed, atol=1e-6)
    assert trace.log_evidence == pytest.approx(log_evidence, abs=1e-6)
    assert_allclose(trace.prediction("e_o"), trace.mean("s") @ A.T)


def test_records_of_different_lengths():
    batch = mp.Batch([{"o": [0]}, {"o": []}, {"o": [1, 1]}])
    assert mp.run(small_hmm(), batch).log_evidence == pytest.approx(-2.046007, abs=1e-6)
    traces = mp.smooth(small_hmm(), batch)
    assert traces.log_evidence == pytest.approx(-2.046007, abs=1e-6)
    assert [len(trace) for trace in traces] == [1, 0, 2]


def test_a_belief_far_below_the_smallest_float_is_revised():
    trace = mp.smooth(graphs.hmm([[0.9, 0.1], [0.1, 0.9]], np.eye(2)), {"o": [0] * 400 + [1] * 400})
    assert_allclose(trace.mean("s"), 0.5, atol=1e-10)


def test_an_impossible_sample_is_named():
    with pytest.raises(mp.ImpossibleObservationError, match="sample 1"):
        mp.smooth(graphs.hmm(np.eye(2), np.eye(2), [1, 0]), {"o": [0, 1]})


@pytest.mark.parametrize(("shape", "lag"), [("chain", 0), ("chain", 1), ("chain", 3), ("chain", 9), ("coupled", 2)])
def test_a_fixed_lag_equals_enumeration_online_and_offline(shape, lag, monkeypatch):
    monkeypatch.setattr(smoothing, "_WINDOW_ROWS", 4)
    network = getattr(networks, shape)(5)
    data, name, online = network.record(5), network.states[-1], mp.FixedLag(network.circuit, lag)
    revised = [network.marginals(network.weights(data, t + 1), name) for t in range(5)]
    for t in range(5):
        online.step({unit: record[t] for unit, record in data.items()})
        assert online.samples == range(max(t - lag, 0), t + 1)
        assert_allclose(online.mean(name), revised[t][online.samples], atol=1e-12)
    expected = [revised[min(t + lag, 4)][t] for t in range(5)]
    assert_allclose(mp.smooth(network.circuit, data, lag=lag).mean(name), expected, atol=1e-12)


def test_the_sweep_back_is_a_circuit_that_can_be_stepped():
    circuit, data = small_hmm(outcomes=["hot", "cold"]), {"o": ["hot", None, "cold"]}
    back, records = mp.rewind(circuit, data)
    assert [edge[:3] for edge in back.edges()] == [edge[:3] for edge in circuit.edges()]
    scheduler, beliefs = mp.Scheduler(back), []
    for t in range(3):
        scheduler.observe({name: record[t] for name, record in records.items()})
        assert len(scheduler.forward() + scheduler.backward()) == len(circuit.edges())
        beliefs.insert(0, scheduler.belief("s").mean[0])
    assert_allclose(beliefs, [0.589147, 0.503876, 0.395866], atol=1e-6)
    assert_allclose(mp.run(back, records).mean("s")[::-1, 0], beliefs)


def test_what_cannot_be_smoothed_is_refused():
    paced = small_hmm()
    paced.pace("s", every=2)
    with pytest.raises(mp.InputError, match=r"'s'.*Transition\(every=n\)"):
        mp.smooth(paced, {"o": [0]})
    with pytest.raises(mp.InputError, match="lag"):
        mp.smooth(small_hmm(), {"o": [0]}, lag=-1)
    with pytest.raises(mp.OrderError, match="step"):
        mp.FixedLag(small_hmm(), 2).mean("s")
