"""A batch gives what its records give one by one."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from msgpass.engine import loop

RANDOM = np.random.default_rng(0)
LENGTHS = (7, 0, 1, 300, 12)
OUTCOMES = [RANDOM.integers(2, size=length) for length in LENGTHS]
SIGNALS = [RANDOM.normal(size=length) for length in LENGTHS]


@pytest.fixture(scope="module")
def chain():
    return graphs.hmm([[0.8, 0.3], [0.2, 0.7]], [[0.9, 0.2], [0.1, 0.8]], [0.3, 0.7])


@pytest.fixture(scope="module")
def level():
    return graphs.hierarchy([graphs.Level(f=lambda x: -np.sin(x), g=lambda x: x, x=[0.5])])


def assert_same(traces, singles, name, field="mean"):
    assert isinstance(traces, mp.Traces) and len(traces) == len(singles)
    for trace, single in zip(traces, singles):
        assert_allclose(trace.get(name, field), single.get(name, field), rtol=1e-10, atol=1e-13)
        assert_allclose(trace.free_energy, single.free_energy, rtol=1e-10)
        assert_array_equal(trace.times, single.times)
        assert trace.index.equals(single.index) and trace.notes == single.notes


@pytest.mark.parametrize("call", [mp.run, mp.smooth])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.Series])
@pytest.mark.plain_jit
def test_a_chain_starts_afresh_in_each_record(chain, call, form):
    records = [{"o": form(outcomes)} for outcomes in OUTCOMES]
    traces, singles = call(chain, mp.Batch(records), 0.5), [call(chain, record, 0.5) for record in records]
    assert_same(traces, singles, "s")
    assert_same(traces, singles, "e_o", "prediction")


def test_each_record_has_its_own_best_path(chain):
    records = [{"o": outcomes} for outcomes in OUTCOMES]
    for path, single in zip(
        mp.decode(chain, mp.Batch(records)), [mp.decode(chain, one) for one in records], strict=True
    ):
        assert_array_equal(path["s"], single["s"])
        assert path.log_probability == pytest.approx(single.log_probability)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [mp.Flow(), mp.Flow(lookahead=1)], ids=repr)
def test_beliefs_and_windows_start_afresh_in_each_record(level, rule, monkeypatch):
    monkeypatch.setattr(loop, "WORTH_THREADS", 1e-9)
    records = [{"y": signal} for signal in SIGNALS]
    traces = mp.run(level, mp.Batch(records), 0.1, rule=rule)
    singles = [mp.run(level, record, 0.1, rule=rule) for record in records]
    assert_same(traces, singles, "x0")
    assert_same(traces, singles, "e_y", "error")


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.5, 0.25], ids=["one usual interval", "two"])
def test_records_keep_their_own_times_and_gaps(level, step):
    records = [{"y": [0.1, None, 0.3, 0.2]}, {"y": [1.0, 0.9, 0.7]}]
    times = [[0.0, 0.5, 1.0, 3.0], 10 + step * np.arange(3)]
    singles = [mp.run(level, record, times=at) for record, at in zip(records, times)]
    assert_same(mp.run(level, mp.Batch(records, times)), singles, "x0")


def test_records_keep_their_own_dates(chain):
    records = [{"o": pd.Series([0, 1, 1], pd.date_range(day, periods=3))} for day in ("2020-01-01", "2021-06-01")]
    assert_same(mp.run(chain, mp.Batch(records)), [mp.run(chain, record) for record in records], "s")


def test_one_trace_is_saved_and_pickled_without_the_others(chain, tmp_path):
    first = mp.run(chain, mp.Batch([{"o": OUTCOMES[0]}, {"o": np.zeros(20_000, int)}]))[0]
    mp.save(first, tmp_path / "first.msgpass")
    for copy in (pickle.loads(pickled := pickle.dumps(first)), mp.load(tmp_path / "first.msgpass")):
        assert_array_equal(copy.prediction("e_o"), mp.run(chain, {"o": OUTCOMES[0]}).prediction("e_o"))
    assert len(pickled) < 20_000


@pytest.mark.parametrize("call", [mp.run, mp.smooth, mp.decode])
def test_errors_name_the_record_and_its_own_sample(chain, call):
    with pytest.raises(mp.InputError, match="Record 1: .*Sample 2 is 5"):
        call(chain, mp.Batch([{"o": np.array([0, 1])}, {"o": np.array([0, 1, 5])}]))
    with pytest.raises(mp.ImpossibleObservationError, match="Record 2: .* sample 1 "):
        call(graphs.hmm(np.eye(2), np.eye(2), [0.5, 0.5]), mp.Batch([{"o": [0, 0]}, {"o": []}, {"o": [1, 0]}]))


def test_the_records_before_a_refused_one_are_kept(chain):
    with pytest.raises(mp.InputError, match="Record 2") as caught:
        mp.run(chain, mp.Batch([{"o": [0, 1]}, {"o": [1, 1]}, {"o": [0, 5]}]))
    assert_same(caught.value.finished, [mp.run(chain, {"o": outcomes}) for outcomes in ([0, 1], [1, 1])], "s")


def test_each_trace_computes_its_later_fields_for_itself(chain, monkeypatch):
    traces = mp.run(chain, mp.Batch([{"o": OUTCOMES[3]}] * 8))
    expected = mp.run(chain, {"o": OUTCOMES[3]}).prediction("e_o")
    monkeypatch.setattr(loop, "MOST_VALUES", 20 * len(expected))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda trace: trace.prediction("e_o"), traces):
            assert_array_equal(found, expected)


def test_unequal_lengths_cannot_cancel_across_records():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])])
    records = [{"y": [1.0], "prior": [1.0, 2.0]}, {"y": [1.0, 2.0], "prior": [1.0]}]
    with pytest.raises(mp.InputError, match="Record 0: .*same number of samples"):
        mp.run(circuit, mp.Batch(records))


def test_ctrl_c_keeps_the_finished_records(chain, monkeypatch):
    def reach(self, done):
        if done > 100:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.Progress, "reach", reach)
    monkeypatch.setattr(loop, "CORES", 1)
    records = [{"o": OUTCOMES[3]}] * 500
    with pytest.raises(mp.Interrupted) as caught:
        mp.run(chain, mp.Batch(records))
    monkeypatch.undo()
    finished, begun, whole = caught.value.finished, caught.value.trace, mp.run(chain, records[0]).mean("s")
    assert 0 < len(finished) < 500
    assert_allclose(finished[-1].mean("s"), whole, rtol=1e-12)
    assert_allclose(begun.mean("s"), whole[: len(begun)], rtol=1e-12)
