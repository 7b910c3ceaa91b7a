from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.circuits import linear, passes, static, two_levels, wave

UNEVEN = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.3, 20))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "options", "gaps"),
    [
        (linear, {"dt": 0.5}, False),
        (linear, {"times": UNEVEN}, True),
        (two_levels, {"dt": 0.2}, True),
        (two_levels, {"dt": 0.01, "rule": mp.Euler()}, False),
    ],
)
def test_stepping_equals_running(build, options, gaps):
    circuit, y, prior = build(), wave(), np.linspace(0, 1, 20)
    if gaps:
        y[[0, 4, 5]] = y[9, 0] = np.nan
    trace, scheduler = mp.run(circuit, {"y": y, "prior": prior}, **options), mp.Scheduler(circuit, **options)
    for k in range(20):
        if k % 2:
            scheduler.step(y=y[k], prior=prior[k])
        else:
            scheduler.observe(y=y[k], prior=prior[k])
            scheduler.forward(), scheduler.backward()
        assert_allclose(scheduler.belief("x0").generalized, trace.mean("x0", None)[k], rtol=0, atol=1e-8)
        assert_allclose(scheduler.free_energy, trace.free_energy[k], rtol=0, atol=1e-8)


@pytest.mark.slow
def test_stepping_lags_by_the_lookahead():
    y, rule = wave(8), mp.Flow(lookahead=2)
    scheduler, beliefs = mp.Scheduler(linear(), rule=rule), []
    for sample in y:
        scheduler.step(y=sample)
        beliefs.append(scheduler.belief("x0").mean)
    for _ in range(2):
        scheduler.finish()
        beliefs.append(scheduler.belief("x0").mean)
    assert_allclose(beliefs[2:], mp.run(linear(), {"y": y}, rule=rule).mean("x0"), atol=1e-8)


@pytest.mark.slow
def test_the_messages_of_a_sample_are_the_edges_of_the_graph():
    circuit = two_levels()
    _, forward, backward = passes(circuit, dt=0.2, y=[0.3, 0.1])
    drawn = Counter((source, target, sign) for source, target, sign in circuit.to_networkx().edges(data="sign"))
    assert Counter((m.source, m.target, m.sign) for m in forward + backward) == drawn
    rising = list(dict.fromkeys(m.source for m in forward if m.source.startswith("e_")))
    assert rising == ["e_y", "e_x0", "e_v0", "e_x1", "e_v1"]
    assert list(dict.fromkeys(m.source for m in backward)) == ["v1", "x1", "v0", "x0"]


def test_message_by_message_equals_pass_by_pass():
    whole, forward, backward = passes(static(), y=2.0)
    scheduler = mp.Scheduler(static())
    scheduler.observe(y=2.0)
    first = [scheduler.advance(), scheduler.advance()]
    assert scheduler.belief("v").mean == 0
    singly = first + scheduler.forward() + list(iter(scheduler.advance, None))
    assert [str(message) for message in singly] == [str(message) for message in forward + backward]
    assert_array_equal(scheduler.belief("v").mean, whole.belief("v").mean)


def test_passes_out_of_order_raise():
    scheduler = mp.Scheduler(static())
    with pytest.raises(mp.OrderError, match=r"observe\(\) comes next"):
        scheduler.forward()
    scheduler.observe(y=1.0)
    with pytest.raises(mp.OrderError, match=r"forward\(\) comes next"):
        scheduler.backward()
    with pytest.raises(mp.OrderError, match="still needs forward"):
        scheduler.observe(y=1.0)


@pytest.mark.parametrize("rule", [mp.Flow(gain=1), mp.Euler()])
def test_settling_reaches_the_posterior_without_advancing_time(rule):
    scheduler = mp.Scheduler(static(), dt=0.1, rule=rule)
    scheduler.observe(y=2.0)
    assert scheduler.settle() > 1
    assert_allclose([scheduler.belief("v").mean, scheduler.belief("v").std], [[1.6], [5**-0.5]])
    assert (scheduler.sample, scheduler.time) == (0, 0.0)


@pytest.mark.slow
def test_a_reused_buffer_has_no_effect():
    y, buffer, scheduler = wave(4), np.empty(2), mp.Scheduler(linear(), dt=0.5)
    for sample in y:
        buffer[:] = sample
        scheduler.observe(y=buffer)
        buffer[:] = 99
        scheduler.forward(), scheduler.backward()
    assert_allclose(scheduler.belief("x0").mean, mp.run(linear(), {"y": y}, dt=0.5).mean("x0")[-1])


def test_settling_an_open_sample_learns_from_it_once():
    level = graphs.Level(g=lambda v, k: v + k, v=[0.0], params={"k": mp.Normal(0.0, std=1.0)})
    scheduler = mp.Scheduler(graphs.hierarchy([level], orders=1, smoothness=0))
    scheduler.observe(y=3.0)
    scheduler.settle()
    assert_allclose([scheduler.belief("k").mean, scheduler.belief("v0").mean], 1.0)


def test_a_pass_that_fails_drops_its_sample_and_stepping_goes_on():
    scheduler = mp.Scheduler(static(), dt=100)
    scheduler.observe(y=1e200)
    scheduler.forward()
    with pytest.raises(mp.DivergenceError, match="sample 0"):
        scheduler.backward()
    scheduler.step(y=2.0)
    assert scheduler.sample == 0
    assert_allclose(scheduler.belief("v").mean, [1.6])


@pytest.mark.plain_jit
def test_a_loopy_pass_shows_each_message_as_it_was_sent():
    circuit = mp.Circuit()
    circuit.add("o", mp.Outcome(2))
    for name in "pqr":
        circuit.add(name, mp.Categorical(2))
    circuit.add("e_o", mp.Likelihood("o", "p", [[0.9, 0.4], [0.1, 0.6]]))
    for pair in ("pq", "qr", "rp"):
        circuit.add(f"e_{pair}", mp.Potential(list(pair), [[4, 1], [2, 3]]))
    by_pass, by_message = (mp.Scheduler(mp.with_propagation(circuit, exact=False)) for _ in range(2))
    by_pass.observe(o=0)
    by_message.observe(o=0)
    for message in by_pass.forward() + by_pass.backward():
        assert_allclose(message.value, by_message.advance().value)
