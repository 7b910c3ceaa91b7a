import jax.monitoring
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.chains import A, B, D, marginal, path_weights, random_chain, small_hmm


@pytest.mark.parametrize(
    ("data", "filtered", "log_evidence"),
    [([0, 1, 1], [0.727273, 0.410526, 0.213610], -2.445301), ([0, None, 1], [0.727273, 0.709091, 0.395866], -1.642478)],
)
def test_known_answers(data, filtered, log_evidence):
    trace = mp.run(small_hmm(), {"o": data})
    assert_allclose(trace.mean("s")[:, 0], filtered, atol=1e-6)
    assert trace.log_evidence == pytest.approx(log_evidence, abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 2**32), st.integers(1, 5))
def test_the_filter_equals_enumeration(seed, samples):
    *tables, data = random_chain(np.random.default_rng(seed), 3, 4, samples)
    trace = mp.run(graphs.hmm(*tables), {"o": data})
    expected = [marginal(path_weights(*tables, data[: t + 1]), t) for t in range(samples)]
    assert_allclose(trace.mean("s"), expected, rtol=1e-10)
    assert trace.log_evidence == pytest.approx(np.log(path_weights(*tables, data).sum()), abs=1e-10)


def test_stepping_equals_running_and_sends_the_graphs_edges():
    circuit, data = small_hmm(), [0, None, 1, 1]
    trace, scheduler = mp.run(circuit, {"o": data}), mp.Scheduler(circuit)
    for t, sample in enumerate(data):
        scheduler.observe(o=sample)
        sent = scheduler.forward() + scheduler.backward()
        assert sorted(m[:3] for m in sent) == sorted(edge[:3] for edge in circuit.edges())
        assert_allclose(scheduler.belief("s").mean, trace.mean("s")[t], rtol=1e-12)
        assert scheduler.free_energy == pytest.approx(trace.free_energy[t], abs=1e-12)


def test_a_belief_far_below_the_smallest_float_comes_back():
    trace = mp.run(graphs.hmm([[0.9, 0.1], [0.1, 0.9]], np.eye(2)), {"o": [0] * 400 + [1] * 400})
    assert_allclose(trace.mean("s")[-1], [0.5, 0.5], atol=1e-10)
    assert trace.log_evidence == pytest.approx(-963.178243, abs=1e-6)


def test_an_impossible_sample_is_named():
    circuit = graphs.hmm(np.eye(2), np.eye(2), [1, 0])
    with pytest.raises(mp.ImpossibleObservationError, match="sample 1") as caught:
        mp.run(circuit, {"o": [0, 1]})
    assert_array_equal(caught.value.trace.mean("s"), [[1, 0]])
    scheduler = mp.Scheduler(circuit)
    scheduler.step(o=0)
    with pytest.raises(mp.ImpossibleObservationError, match="sample 1"):
        scheduler.step(o=1)


def test_new_values_and_lengths_compile_nothing():
    mp.run(small_hmm(), {"o": [0]})
    events = []

    def listen(event, duration, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        changed = small_hmm().with_values("e_s", D=[1, 0])
        traces = [mp.run(changed, {"o": [0] * length}) for length in range(1, 51)]
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert [event for event in events if "compile" in event] == []
    assert all(trace.mean("s")[0, 0] == 1 for trace in traces)


def test_arrays_changed_later_have_no_effect():
    tables, data = [A.copy(), B.copy(), D.copy()], np.array([0, 1, 1])
    circuit = graphs.hmm(*tables)
    for table in tables:
        table[:] = 0
    trace = mp.run(circuit, {"o": data})
    data[:] = 0
    assert trace.log_evidence == pytest.approx(-2.445301, abs=1e-6)
    assert_array_equal(trace.mean("o")[:, 1], [0, 1, 1])  # computed only now
