"""The scheduler inside someone else's loop."""

import copy
import gc
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import graphs
import msgpass as mp
from tests.support.resumable import leak, weather


def two_sensors():
    circuit = mp.Circuit(orders=2)
    circuit.add("x", mp.Hidden([0.0]))
    circuit.add("e_x", mp.Error("x", lambda x: -x, motion=True))
    circuit.add("fast", mp.Observation(2, labels=["left", "right"]))
    circuit.add("slow", mp.Observation())
    circuit.add("e_fast", mp.Error("fast", lambda x: np.array([x[0], -x[0]])))
    circuit.add("e_slow", mp.Error("slow", "x", log_precision=3.0))
    return circuit


def agent():
    return graphs.hierarchy([graphs.Level(f=lambda x: 3 - x, g=lambda x: x, x=[0.0])], orders=2, action=mp.Action(1.0))


@pytest.mark.slow
def test_sensors_at_different_rates_with_jittered_stamps_equal_a_run():
    random = np.random.default_rng(0)
    times = 50 + 0.01 * np.arange(41) + 0.002 * random.uniform(size=41)
    fast, slow = random.normal(size=(41, 2)), np.where(np.arange(41) % 10, np.nan, np.sin(times))
    times[0] = times[1] - np.median(np.diff(times[1:]))  # the first sample is held for the first interval
    scheduler, means = mp.Scheduler(two_sensors(), dt=np.median(np.diff(times))), []
    for index, time in enumerate(times):
        scheduler.step(fast=fast[index], time=time, **({} if index % 10 else {"slow": slow[index]}))
        means.append(scheduler.belief("x").mean)
    np.testing.assert_allclose(means, mp.run(two_sensors(), {"fast": fast, "slow": slow}, times=times).mean("x"), 1e-8)
    assert scheduler.time == times[-1]


def test_a_sensor_left_out_is_missing_and_not_held():
    scheduler = mp.Scheduler(two_sensors())
    scheduler.step(fast=[0.0, 0.0], slow=5.0)
    assert scheduler.weighted_error("e_slow") != 0
    scheduler.step(fast=[0.0, 0.0])
    assert scheduler.weighted_error("e_slow") == 0
    assert np.isnan(scheduler.get("slow", "mean")).all()


@pytest.mark.parametrize(
    "sample",
    [
        {"fast": (1, 2.0), "slow": 3},
        {"fast": np.array([1, 2], np.float32), "slow": np.array(3.0)},
        {"fast": jnp.array([1.0, 2.0]), "slow": [np.int8(3)]},
        {"fast": pd.Series({"right": 2.0, "left": 1.0}), "slow": np.float64(3)},
        pd.Series({"slow": 3.0, "right": 2.0, "left": 1.0, "note": "unused"}),
    ],
)
def test_every_spelling_of_a_sample(sample):
    scheduler = mp.Scheduler(two_sensors())
    scheduler.step(sample)
    assert (scheduler.get("fast", "mean").tolist(), scheduler.get("slow", "mean").tolist()) == ([1, 2], [3])


@pytest.mark.parametrize(
    ("sample", "reason"),
    [
        ({"fast": [1.0]}, "'fast'.*shape"),
        ({"fast": 1.0}, "'fast'.*shape"),
        ({"slow": np.inf}, "Sample 1 is infinite"),
        ({"fast": [np.inf, -np.inf]}, "Sample 1 is infinite"),
        ({"slow": 1j}, "real numbers"),
        ({"slo": 1.0}, "Did you mean 'slow'"),
        ({"time": 4.0}, "sample 1 repeats the time 4"),
        ({"time": np.nan}, "finite"),
        ({"time": np.datetime64("2024-01-01")}, "one number"),
        ({"time": 4.01}, r"dt was left at 1.*dt=0\.01"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(sample, reason):
    scheduler, clean = mp.Scheduler(two_sensors()), mp.Scheduler(two_sensors())
    for each in (scheduler, clean):
        each.step(slow=1.0, time=4.0)
    with pytest.raises(mp.InputError, match=reason):
        scheduler.step(**sample)
    for each in (scheduler, clean):
        each.step(slow=2.0)
    assert (scheduler.time, scheduler.free_energy) == (5.0, clean.free_energy)


def test_a_step_that_fails_changes_nothing():
    scheduler = mp.Scheduler(graphs.hmm(np.eye(2), np.eye(2), [1, 0]))
    scheduler.step(o=0)
    with pytest.raises(mp.ImpossibleObservationError, match="sample 1"):
        scheduler.step(o=1)
    scheduler.step(o=0)
    assert (scheduler.sample, scheduler.belief("s").mean.tolist()) == (1, [1, 0])


@pytest.mark.slow
def test_readings_keep_their_moment_and_schedulers_share_nothing():
    first, second = mp.Scheduler(leak()), mp.Scheduler(leak(log_precision_g=2.0))
    beliefs = []
    for y in (1.0, 2.0, 3.0):
        first.step(y=y)
        second.step(y=-y)
        first.belief("x0").mean[:] = 99
        beliefs.append(first.belief("x0"))
    trace = mp.run(leak(), {"y": [1.0, 2.0, 3.0]})
    np.testing.assert_allclose([belief.generalized for belief in beliefs], trace.mean("x0", None), 1e-10)
    np.testing.assert_allclose([belief.std for belief in beliefs], trace.std("x0"), 1e-10)


def test_a_copy_goes_its_own_way():
    scheduler = mp.Scheduler(weather())
    scheduler.step(o=0)
    twin = copy.deepcopy(scheduler)
    scheduler.step(o=1)
    twin.step(o=None)
    assert [each.belief("s").mean[0] for each in (scheduler, twin)] == pytest.approx([0.410526, 0.709091], abs=1e-6)


@pytest.mark.slow
def test_after_warming_up_nothing_compiles_and_nothing_has_advanced(compilations):
    scheduler = mp.Scheduler(agent(), dt=0.1)
    scheduler.warm_up()
    compiled = compilations()
    assert scheduler.sample == -1
    scheduler.step(y=1.0, time=0.0)
    scheduler.observe(y=1.5, time=0.1)
    assert scheduler.forward() + scheduler.backward()
    seen = scheduler.action(), scheduler.belief("x0").std, scheduler.error("e_y")
    scheduler.reset()
    for y in (1.0, 1.5):
        scheduler.step(y=y)
    assert compilations() == compiled
    np.testing.assert_allclose((scheduler.action(), scheduler.belief("x0").std, scheduler.error("e_y")), seen, 1e-10)


def test_an_outside_loop_reaches_the_goal():
    scheduler, position = mp.Scheduler(agent(), dt=0.1), 0.0
    for _ in range(600):
        scheduler.step(y=position)
        position += 0.1 * (scheduler.action().item() - position)
    assert position == pytest.approx(3, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("smoothness", [None, 0])
def test_a_seeded_world_steps_as_it_simulates_also_after_a_reset(smoothness):
    noise = {"log_precision_f": 2.0, "log_precision_g": 3.0, "smoothness": smoothness}
    circuit, world = agent(), mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[0.0], **noise)
    expected = mp.simulate(circuit, world, 600, dt=0.1, seed=7).mean("world")
    scheduler = mp.Scheduler(mp.couple(circuit, world), dt=0.1, seed=7)
    for _ in range(2):
        places = [scheduler.step() or scheduler.belief("world").mean for _ in range(600)]
        np.testing.assert_allclose(places, expected, atol=1e-8)
        scheduler.reset()


@pytest.mark.slow
def test_memory_is_flat_over_100_000_steps():
    scheduler = mp.Scheduler(weather())

    def held_after(steps):
        for index in range(steps):
            scheduler.step(o=index % 2)
            scheduler.belief("s")
        gc.collect()
        return len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    objects, _ = held_after(100)
    assert held_after(90_000)[0] < objects + 100
    tracemalloc.start()  # which is slow, so it watches only the last tenth
    try:
        assert held_after(10_000)[1] < 50_000
    finally:
        tracemalloc.stop()
    assert scheduler.sample == 100_099
