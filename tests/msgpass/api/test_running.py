import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.circuits import linear, linear_terms, static, wave


def test_free_energy_in_total_by_unit_and_over_time():
    y = wave(2)
    trace = mp.run(linear(), {"y": y}, dt=0.5, rule=mp.Flow(gain=1))
    beliefs = np.r_[trace.mean("x0", None)[1].ravel(), trace.mean("v0", None)[1].ravel()]
    terms = linear_terms(np.array([y[1], (y[1] - y[0]) / 0.5, [0, 0]]), np.array([0.5, 0, 0]))
    expected = {
        name: ((A @ beliefs + b) @ P @ (A @ beliefs + b) - np.linalg.slogdet(P / (2 * np.pi))[1]) / 2
        for name, (A, b, P) in terms.items()
    }
    for name, value in expected.items():
        assert_allclose(trace.free_energy_of(name)[1], value)
    assert_allclose(trace.accuracy[1], -expected["e_y"])
    assert_allclose(trace.complexity[1], expected["e_x0"] + expected["e_v0"])
    assert_allclose(trace.free_energy[1], sum(expected.values()))
    assert_allclose(trace.free_action, 0.5 * trace.free_energy.sum())


def test_values_weights_gains_and_lengths_compile_nothing_again(compilations):
    mp.run(static(), {"y": [1.0]}, rule=mp.Flow(gain=1))
    before = compilations()
    for length in range(50):
        circuit = static(1.0 + length).scale("e_y", "v", 0.5).with_values("v", start=length)
        assert len(mp.run(circuit, {"y": np.ones(length)}, dt=1 + length, rule=mp.Flow(gain=1 + length))) == length
    assert compilations() == before


def test_a_long_record_carries_on_across_chunks():
    trace = mp.run(static(), {"y": np.full(50_000, 2.0)}, dt=1e-5, rule=mp.Flow(gain=1))
    assert_allclose(trace.mean("v")[:, 0], 1.6 * (1 - np.exp(-5e-5 * np.arange(1, 50_001))), rtol=1e-8)


def test_fields_read_later_use_the_data_as_they_were():
    y = np.array([2.0, 1.0])
    trace = mp.run(static(), {"y": y})
    y[:] = 0
    trace.mean("v")[:] = 0
    assert_allclose(trace.error("e_y")[:, 0], [2.0, 1 - trace.mean("v")[0, 0]])


@pytest.mark.slow
def test_only_chosen_units_are_recorded():
    trace = mp.run(linear(), {"y": wave()}, record=["v0"])
    assert_array_equal(trace.mean("v0"), mp.run(linear(), {"y": wave()}).mean("v0"))
    with pytest.raises(mp.UnknownNameError, match="recorded unit 'x0'"):
        trace.mean("x0")


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"y": [1, 2]}, {"dt": 1, "times": [0, 1]}, "not both"),
        ({"y": [1, 2, 3]}, {"times": [0, 2, 1]}, "sample 2.*out of order"),
        ({"y": [1, 2, 3]}, {"times": [0, 1, 1]}, "sample 2 repeats"),
        ({"y": [1, 2, 3]}, {"times": [0, 1]}, "2 times for 3 samples"),
        ({"y": [1]}, {"dt": 0}, "dt must be"),
        ({"Y": [1]}, {}, "'Y'.*choices are: 'y'"),
        ([1, 2], {}, "dict"),
        ({"y": [1]}, {"rule": "flow"}, "must be a rule"),
    ],
)
def test_bad_calls_are_refused(data, options, words):
    with pytest.raises(mp.InputError, match=words):
        mp.run(static(), data, **options)


def test_leaving_the_domain_of_a_function_stops_the_run():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: np.log(v), v=[1.0])], orders=1)
    with pytest.raises(mp.DivergenceError, match="'e_y' at sample 2") as caught:
        mp.run(circuit, {"y": [0.0, 0.0, -50.0, 0.0]}, rule=mp.Flow(gain=1))
    assert np.isfinite(caught.value.trace.mean("v0")).all()


def test_the_summary_names_the_unit_whose_errors_are_far_beyond_the_stated_noise():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])])
    assert "Errors in 'e_y' are far beyond the stated noise" in mp.run(circuit, {"y": 1000 + wave(50, 1)}).summary()
    assert "far beyond" not in mp.run(circuit, {"y": wave(50, 1)}).summary()


def test_importing_changes_no_global_state_and_loads_no_heavy_library():
    script = (
        "import sys, jax.numpy, graphs, msgpass, viz\n"
        "assert jax.numpy.zeros(1).dtype == 'float32'\n"
        "assert not {'matplotlib', 'pandas', 'pygraphviz'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_all_fields_records_in_one_run_what_later_reads_would_compute(compilations):
    data = {"y": wave(20)}
    trace, expected = mp.run(linear(), data, all_fields=True), mp.run(linear(), data).all_fields()
    before, found = compilations(), trace.all_fields()
    assert compilations() == before
    assert {name: set(fields) for name, fields in found.items()} == {name: set(own) for name, own in expected.items()}
    for name, fields in expected.items():
        for field, values in fields.items():
            assert_allclose(found[name][field], values, rtol=1e-9, atol=1e-12)


def test_ctrl_c_keeps_the_samples_that_are_done(monkeypatch):
    def interrupt(self, done):
        raise KeyboardInterrupt

    y = np.sin(np.arange(100_000.0))
    expected = mp.run(static(), {"y": y}).mean("v")
    monkeypatch.setattr("msgpass.core.progress.Progress.reach", interrupt)
    with pytest.raises(mp.Interrupted) as caught:
        mp.run(static(), {"y": y})
    assert 0 < len(caught.value.trace) < len(y)
    assert_array_equal(caught.value.trace.mean("v"), expected[: len(caught.value.trace)])


def test_a_prediction_that_leaves_its_domain_is_named_as_the_cause():
    circuit = static()
    circuit.add("u", mp.Input())
    circuit.add("e_u", mp.Error("v", lambda u: np.log(u)))
    with pytest.raises(mp.DivergenceError, match="'e_u' at sample 2 .* prediction is not a finite number") as caught:
        mp.run(circuit, {"y": np.zeros(4), "u": [1.0, 2.0, -1.0, 1.0]})
    assert len(caught.value.trace) == 2
