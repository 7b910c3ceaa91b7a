"""The gain that each unit finds alone, where a circuit is too large or has timings of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from msgpass.engine.blueprint import Blueprint
from msgpass.rules.gain.joint import topology
from msgpass.rules.gain.local.curvature import WIDEST
from tests.support.circuits import static
from tests.support.hierarchies import coverage, draw_levels, in_units, paced_like_any_other, rms, simulate, states, wire


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [((3, 2),), ((2, 2), (2, 1), (1, 2))])
def test_random_hierarchies_are_stable_near_kalman_and_free_of_units(shapes):
    ratios, covered = [], []
    for seed in range(15):
        random = np.random.default_rng(seed)
        levels = draw_levels(random, shapes)
        x, y = simulate(levels, 600, random)
        trace = mp.run(paced_like_any_other(wire(levels)), {"y": y}, all_fields=True)
        mean, std = states(trace, levels), states(trace, levels, "std")
        ideal = states(mp.run(wire(levels), {"y": y}, rule=mp.Kalman()), levels)
        ratios.append(np.exp(np.log(rms((mean - x)[200:]) / rms((ideal - x)[200:])).mean()))
        covered.append(coverage((mean - x)[200:], std[200:]))
        of_states, of_outputs = ([10 ** random.uniform(-3, 3, shape[side]) for shape in shapes] for side in (0, 1))
        other = paced_like_any_other(wire(in_units(levels, of_states, of_outputs, 50.0)))
        moved = states(mp.run(other, {"y": y * of_outputs[0]}, 50.0, all_fields=True), levels) / np.hstack(of_states)
        assert (np.abs(moved - mean) < 1e-3 * std)[20:].all(), seed
    assert np.median(ratios) < 1.25 and max(ratios) < 4
    assert 0.8 < np.median(covered) < 0.95


def method_of(circuit):
    return repr(mp.Flow().suited_to(Blueprint.of(circuit).wiring))


def walks(size, channels=None):
    g = (lambda x: x) if channels is None else (lambda x: np.ones(channels) * x[0])
    return graphs.hierarchy([graphs.Level(f=lambda x: 0 * x, g=g, x=np.zeros(size), precision_f=100.0)])


def test_each_limit_of_the_joint_gain_from_both_sides():
    def senses(count):
        circuit = static()
        for index in range(count - 3):
            circuit.add(f"e{index}", mp.Error("y", "v"))
        return circuit

    for build, most, what in [
        (senses, topology.MOST_UNITS, "units"),
        (walks, topology.MOST_VALUES, "state values"),
        (lambda count: walks(1, count - 1), topology.MOST_CHANNELS, "error channels"),
    ]:
        assert "joint covariance)" in method_of(build(most)) and "own" not in method_of(build(most))
        assert f"own covariance, as its {most + 1} {what}" in method_of(build(most + 1))


@pytest.mark.slow
@pytest.mark.parametrize("size", [topology.MOST_VALUES, topology.MOST_VALUES + 1, WIDEST + 1])
def test_wide_units_track_as_well_on_each_side_of_the_limits(size):
    random = np.random.default_rng(0)
    x = 1000 + np.cumsum(0.1 * random.normal(size=(150, size)), axis=0)
    trace = mp.run(walks(size), {"y": x + random.normal(size=x.shape)}, all_fields=True)
    errors = (trace.mean("x0") - x)[50:]
    assert rms(errors.ravel()) < 1.12 * 0.3084  # the ideal observer's
    assert 0.83 < coverage(errors, trace.std("x0")[50:]) < 0.94
    assert trace.gain("x0").shape == (150, size, size)


def trends(count, scale):
    column = mp.Circuit()
    column.add("input", mp.Observation())
    column.add("x", mp.Hidden([0.0, 0.0]))
    column.add("v", mp.Cause([0.0]))
    column.add("e_input", mp.Error("input", lambda x: x[:1], precision=scale**-2))
    column.add("e_x", mp.Error("x", lambda x, v: np.array([x[1], v[0]]), motion=True, precision=1e6 / scale**2))
    column.add("e_v", mp.Error("v", 0.0, precision=1e4 / scale**2))
    return graphs.sheet(column, count, agreement=1 / scale**2)


@pytest.mark.slow
def test_a_sheet_finds_each_columns_slope_in_any_units():
    random, found = np.random.default_rng(0), []
    slopes = random.normal(size=200)
    y = 1000 + np.arange(150)[:, None] * slopes + random.normal(size=(150, 200))
    for scale in (1.0, 1e-6):
        sheet = trends(200, scale)
        trace = mp.run(sheet, graphs.spread(sheet, scale * y))
        found.append([trace.mean(f"c{index}.x")[-1, 1] / scale for index in range(200)])
    assert "own covariance" in trace.method
    assert rms(found[0] - slopes) < 0.04
    assert_allclose(found[1], found[0], atol=1e-5)


@pytest.mark.slow
def test_populations_have_the_gains_of_units_compiled_one_by_one():
    sheet = trends(3, 1.0)
    for index in range(25):
        sheet.add(f"spare{index}", mp.Input(0.0))
    sheet.pace("c0.x", every=1)
    data = graphs.spread(sheet, np.random.default_rng(0).normal(size=(10, 3)))
    assert Blueprint.of(sheet).partition
    grouped, single = (mp.run(c, data, all_fields=True) for c in (sheet, sheet.with_schedule(sheet.schedule)))
    for name in ("c0.x", "c1.v", "c2.x"):
        for field in ("mean", "std", "gain"):
            assert_allclose(grouped.get(name, field), single.get(name, field), rtol=1e-6, atol=1e-9)


def test_a_slow_error_unit_does_not_make_the_belief_overshoot():
    circuit = static(1e4)
    circuit.pace("e_y", every=5)
    beliefs = mp.run(circuit, {"y": np.full(150, 2.0)}).mean("v")
    assert beliefs.max() < 2.05
    assert_allclose(beliefs[-1], 2e4 / 10_001, rtol=1e-4)


def test_a_nonlinear_step_is_cut_until_its_linearisation_holds():
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: np.exp(v), v=[0.0], precision_g=100.0)])
    circuit.pace("v0", every=1)
    assert_allclose(mp.run(circuit, {"y": [3000.0] * 3}).mean("v0")[-1], np.log(3000), atol=1e-3)


def test_a_wide_static_unit_has_the_exact_standard_deviations():
    weights = np.random.default_rng(0).normal(size=(32, WIDEST + 1))
    trace = mp.run(graphs.column(weights, orders=1), {"input": np.ones((1, 32))}, all_fields=True)
    assert_allclose(trace.std("v")[0], np.diag(np.linalg.inv(weights.T @ weights + np.eye(WIDEST + 1))) ** 0.5)


@pytest.mark.slow
def test_a_circuit_that_is_unstable_under_it_stops_early():
    """The lower level first answers the upper with the wrong sign, and the upper is hardly damped."""
    random = np.random.default_rng(78)
    lower, upper = draw_levels(random, ((2, 1), (1, 1)))
    levels = [lower, upper._replace(a=0.02 * upper.a)]
    x, y = simulate(levels, 5000, random)
    with pytest.raises(mp.DivergenceError, match="unstable.*Each unit found its gain alone") as caught:
        mp.run(paced_like_any_other(wire(levels)), {"y": y})
    assert np.abs(states(caught.value.trace, levels)).max() < 1e3 * np.abs(x).max()
