import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import graphs
import msgpass as mp
from msgpass.rules.instability import Climb, _suspect_climbs
from tests.support.circuits import static

NOISE = np.random.default_rng(0).normal(size=20_000)
LEVEL = 1000 + 4 * NOISE[:1000]
FLOW = mp.Flow(gain=1)


def walk(g=lambda x: x, start=1000.0, precision=1 / 16, **options):
    """With three orders and a gain of 1, its flow has a growing mode."""
    level = graphs.Level(f=lambda x: 0 * x, g=g, x=[start], precision_f=precision, precision_g=precision, **options)
    return graphs.hierarchy([level])


def growth_rate(gain):
    """Of the worst mode of D - gain · H for `walk`, where the noise is weighed as for half a sample."""
    shift, weights = np.eye(3, k=1), np.linalg.inv([[1, 0, -2], [0, 2, 0], [-2, 0, 12]]) / 16
    return np.linalg.eigvals(shift - gain * (weights + shift.T @ weights @ shift)).real.max()


def stopped(circuit, data, rule=FLOW, **options):
    with pytest.raises(mp.DivergenceError, match="unstable at this gain") as caught:
        mp.run(circuit, data, rule=rule, **options)
    return caught.value


def test_the_run_stops_while_the_belief_is_still_near_the_data_and_says_what_to_do():
    error = stopped(walk(), {"y": LEVEL})
    assert len(error.trace) == error.sample < 200
    assert np.abs(error.trace.mean("x0") - 1000).max() < 300
    assert np.isfinite(error.trace.error("e_y")).all()
    assert "leave every gain out, or raise it" in str(error)
    assert "Euler" not in str(error)


@pytest.mark.parametrize("gain", [0.3, 1, 1.5, 2, 2.2, 2.6, 3, 10])
def test_exactly_the_gains_with_a_growing_mode_are_stopped(gain):
    data, rate = {"y": 1000 + 4 * NOISE}, growth_rate(gain)
    if rate > 0:
        assert stopped(walk(), data, mp.Flow(gain=gain)).sample < 8 / rate
    else:
        assert len(mp.run(walk(), data, rule=mp.Flow(gain=gain))) == len(NOISE)


def test_a_gain_on_a_unit_counts_as_stated():
    stopped(walk(gain_x=1.0), {"y": LEVEL}, mp.Flow())


@pytest.mark.parametrize("by_pass", [False, True])
def test_stepping_stops_at_the_same_sample_and_stays_before_it(by_pass):
    expected, scheduler = stopped(walk(), {"y": LEVEL}), mp.Scheduler(walk(), rule=FLOW)

    def step(y):
        if not by_pass:
            return scheduler.step(y=y)
        scheduler.observe(y=y)
        return scheduler.forward(), scheduler.backward()

    for y in LEVEL[: expected.sample]:
        step(y)
    for _ in range(2):
        with pytest.raises(mp.DivergenceError) as caught:
            step(LEVEL[expected.sample])
        assert str(caught.value) == str(expected)
    assert_allclose(scheduler.belief("x0").mean, expected.trace.mean("x0")[-1])


@pytest.mark.parametrize("g", [lambda x: x + 0.1 * np.sin(x), lambda x: x / 2 + 10 * np.tanh(x / 20)])
def test_a_nonlinear_circuit_is_stopped(g):
    assert stopped(walk(g, 0.0), {"y": 4 * NOISE[:1000]}).sample < 300


def test_gaps_uneven_times_and_lookahead_do_not_hide_it():
    y, times = np.where(NOISE[:1000] > 1, np.nan, LEVEL), np.arange(1000) + 0.1 * np.sin(np.arange(1000))
    assert stopped(walk(), {"y": y}, mp.Flow(gain=1, lookahead=1), times=times).sample < 300


def test_the_record_of_a_batch_is_named():
    with pytest.raises(mp.DivergenceError, match=r"Record 1.*unstable at this gain"):
        mp.run(walk(), mp.Batch([{"y": LEVEL[:10]}, {"y": LEVEL}]), rule=FLOW)


def test_one_unstable_part_of_a_large_circuit_is_named():
    circuit = mp.Circuit()
    for k in range(10):
        circuit.include(f"p{k}", walk(precision=1 / 16 if k == 7 else 1.0))
    assert stopped(circuit, {f"p{k}.y": 1000 + NOISE[k : k + 1000] for k in range(10)}).unit.startswith("p7.")


def test_euler_just_past_its_limit_is_stopped_with_its_own_advice():
    data = {"y": np.full(300, 2.0)}  # the curvature is 5, so the limit is a dt of 0.4
    assert "lower the gain or dt" in str(stopped(static(), data, mp.Euler(), dt=0.405))
    assert_allclose(mp.run(static(), data, dt=0.39, rule=mp.Euler()).mean("v")[-1], 1.6, atol=1e-5)
    assert stopped(static(), {"y": data["y"][:12]}, mp.Euler()).sample < 10


@pytest.mark.parametrize(("rule", "advice"), [(mp.Euler(), "Under Euler"), (FLOW, "Under Flow")])
def test_any_divergence_gets_the_advice_of_its_own_rule(rule, advice):
    with pytest.raises(mp.DivergenceError) as caught:
        mp.run(static(), {"y": [1e30]}, rule=rule)
    assert advice in str(caught.value)
    assert str(caught.value).count("Under") == 1


def growing(x=(1.0,), g=lambda x: x, rates=0.05):
    return graphs.hierarchy([graphs.Level(f=lambda x: np.array(rates) * x, g=g, x=x, precision_g=4.0)])


def goes_through(circuit, y, rule=FLOW, dt=1.0):
    trace, scheduler = mp.run(circuit, {"y": y}, dt, rule=rule), mp.Scheduler(circuit, dt, rule=rule)
    for value in y:
        scheduler.step(y=value)
    assert_allclose(scheduler.belief("x0").mean, trace.mean("x0")[-1], rtol=1e-6)
    return trace


def test_a_belief_may_follow_data_that_grow():
    y = np.exp(0.05 * np.arange(500))
    assert_allclose(goes_through(growing(), y).mean("x0")[-1], y[-1], rtol=0.01)
    assert_allclose(goes_through(walk(start=1.0, precision=4.0), y).mean("x0")[-1], y[-1], rtol=0.01)


@pytest.mark.slow
def test_a_state_may_grow_as_its_model_says_where_no_data_hold_it():
    y = np.exp(0.05 * np.arange(500))
    assert goes_through(growing().lesion("e_y", "x0"), np.ones(500)).mean("x0")[-1] > 1e6
    assert goes_through(growing(), np.where(abs(np.arange(500) - 250) < 200, np.nan, y)).mean("x0")[449] > 1e6
    unseen = growing((1.0, 1.0), lambda x: x[:1], (-0.5, 0.05))
    assert goes_through(unseen, NOISE[:500]).mean("x0")[-1, 1] > 1e6


def test_a_lesioned_circuit_may_drift():
    circuit = walk(start=0.0, precision=1.0).lesion("e_y", "x0").lesion("e_x0", "x0")
    circuit.add("push", mp.Input(1.0))
    circuit.connect("push", "x0")
    assert_allclose(goes_through(circuit, np.zeros(3000)).mean("x0")[-1], 3000)


def test_a_belief_may_follow_a_world_that_runs_away():
    world = mp.World(f=lambda x: 0.05 * x, g=lambda x: x, x=[1.0])
    trace = mp.simulate(walk(start=1.0, precision=4.0), world, 500, rule=FLOW)
    assert_allclose(trace.mean("x0")[-1], np.exp(0.05 * 499), rtol=0.01)


@pytest.mark.parametrize("rule", [FLOW, mp.Flow(gain=0.01), mp.Euler(gain=0.01)], ids=repr)
def test_a_chaotic_model_may_leave_an_unstable_point_and_lose_its_data(rule):
    def lorenz(x):
        return np.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])

    times = np.arange(3000) / 200
    y = solve_ivp(lambda t, x: lorenz(x), (0, 15), [1e-6, 0, 0], t_eval=times, rtol=1e-8, atol=1e-12).y[0]
    y[1500:2000] = np.nan
    circuit = graphs.hierarchy([graphs.Level(f=lorenz, g=lambda x: x[:1], x=[1e-3, 0.0, 0.0])])
    assert len(mp.run(circuit, {"y": y}, dt=1 / 200, rule=rule)) == 3000


def test_the_scan_of_a_record_finds_what_stepping_finds():
    energies = np.exp(np.arange(20_000) / 400) * NOISE**2 - np.arange(20_000) % 7
    climb, found = Climb(), []
    for sample, energy in enumerate(energies.tolist()):
        climb, before = climb.after(sample, energy), climb
        found += [climb] * (climb.rise != before.rise and climb.is_suspect)
    assert found
    assert_array_equal([one.doublings for one in _suspect_climbs(energies)], [one.doublings for one in found])
