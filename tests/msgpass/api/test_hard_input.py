"""Random circuits and records give finite results, or an error of ours."""

import functools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphs
import msgpass as mp

SHAPES = {
    "static": lambda: [graphs.Level(g=lambda v: np.array([v[0], v[0]]), v=[0.0])],
    "linear": lambda: [graphs.Level(f=lambda x, v: v - x, g=lambda x: np.array([x[0], -x[0]]), x=[0.0], v=[0.0])],
    "nonlinear": lambda: [
        graphs.Level(f=lambda x, v: np.array([x[1], v[0] - np.sin(x[0])]), g=lambda x: np.exp(x), x=[0, 0], v=[0]),
        graphs.Level(g=lambda v: v**3, v=[0.5]),
    ],
    "learning": lambda: [
        graphs.Level(
            f=lambda x, k: -k * x,
            g=lambda x: x,
            x=[0.0, 0.0],
            params={"k": mp.Normal(1.0, std=2.0)},
            log_precision_g=mp.Normal(0.0, std=3.0),
        )
    ],
}
RULES = {"flow": mp.Flow(gain=1), "euler": mp.Euler(gain=1), "kalman": mp.Kalman()}


@functools.cache
def built(shape):
    return graphs.hierarchy(SHAPES[shape](), orders=2)


@st.composite
def records(draw):
    random, length = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from([0, 1, 2, 40]))
    y = 10.0 ** draw(st.integers(-8, 8)) * (
        np.ones((length, 2)) if draw(st.booleans()) else random.normal(size=(length, 2))
    )
    y[random.random(y.shape) < draw(st.sampled_from([0.1, 0.5, 1.0]))] = np.nan
    return y, np.cumsum(10.0 ** draw(st.integers(-3, 2)) * random.uniform(0.1, 1, length))


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    record=records(), logs=st.lists(st.floats(-20, 20), min_size=5, max_size=5), weight=st.sampled_from([1, 1, 0, 3])
)
def test_results_are_finite_or_the_error_names_the_cause(shape, rule, record, logs, weight):
    circuit, (y, times) = built(shape), record
    for name, log_precision in zip([name for name, unit in circuit.units.items() if unit.kind == "error"], logs):
        circuit = circuit.with_values(name, log_precision=log_precision)
    if rule != "kalman" and shape != "learning":
        circuit = circuit.scale("e_y", "x0" if "x0" in circuit else "v0", weight)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            trace = mp.run(circuit, {"y": y}, times=times, rule=RULES[rule])
    except mp.DivergenceError as error:
        assert error.unit in circuit and f"sample {error.sample}" in str(error)
        assert shape in ("nonlinear", "learning") or rule != "kalman"
        trace = error.trace
    else:
        assert len(trace) == len(y)
    assert np.isfinite(trace.free_energy).all()
    for name in (name for name, unit in circuit.units.items() if unit.role == "belief"):
        assert np.isfinite(trace.mean(name)).all()
        assert (trace.std(name) >= 0).all()
