import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphs
import msgpass as mp
from msgpass.storage import archive
from tests.support.resumable import agent_in_world, carry_on, leak, weather

RESUME = """
import sys, numpy as np, msgpass as mp
from tests.support.resumable import *
chain = mp.load(sys.argv[1], weather())
chain.step(o=1)
print(chain.belief("s").mean[0])
np.save(sys.argv[3], carry_on(mp.load(sys.argv[2], mp.couple(*agent_in_world())), 300))
"""
Y = [0.3, 0.5, None, 0.4, 0.9, 1.1, 0.7]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.msgpass"


def stepped(circuit, samples, **options):
    scheduler = mp.Scheduler(circuit, **options)
    for y in samples:
        scheduler.step(y=y)
    return scheduler


@pytest.mark.slow
def test_a_new_process_goes_on_exactly(tmp_path):
    chain = mp.Scheduler(weather())
    chain.step(o=0)
    chain.step(o=1)
    agent = mp.Scheduler(mp.couple(*agent_in_world()), dt=0.1)  # unseeded, so only the file knows the noise
    carry_on(agent, 300)
    agent.observe()
    agent.advance()
    paths = [tmp_path / name for name in ("chain", "agent", "seen.npy")]
    mp.save(chain, paths[0])
    mp.save(agent, paths[1])
    root = Path(__file__).parents[3]
    printed = subprocess.run([sys.executable, "-c", RESUME, *paths], cwd=root, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    assert float(printed.stdout) == pytest.approx(0.213610, abs=1e-6)
    np.testing.assert_array_equal(np.load(paths[2]), carry_on(agent, 300))


def test_resuming_after_any_message(path):
    scheduler = mp.Scheduler(weather())
    scheduler.step(o=0)
    scheduler.observe(o=1)
    copies, sent = [], []
    while scheduler.next_pass:
        mp.save(scheduler, path)
        copies.append(mp.load(path, weather()))
        assert copies[-1].next_pass == scheduler.next_pass
        assert repr(copies[-1].messages) == repr(scheduler.messages)
        sent.append(scheduler.advance())
    assert len(sent) > 3
    for done, copy in enumerate(copies):
        np.testing.assert_equal(list(iter(copy.advance, None)), [message for message in sent[done:] if message])
        np.testing.assert_array_equal(copy.belief("s").mean, scheduler.belief("s").mean)


@pytest.mark.slow
@pytest.mark.parametrize("cut", [0, 1, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"dt": 0.5, "rule": mp.Flow(gain=2, lookahead=2)},
        {"times": [1, 2, 2.5, 4, 5, 5.1, 9]},
        {"rule": mp.Kalman()},
    ],
    ids=["lookahead", "times", "kalman"],
)
def test_the_rule_and_the_clock_come_back(path, options, cut):
    mp.save(stepped(leak(), Y[:cut], **options), path)
    resumed, unbroken = mp.load(path, leak()), stepped(leak(), Y, **options)
    for y in Y[cut:]:
        resumed.step(y=y)
    assert (resumed.sample, resumed.time) == (unbroken.sample, unbroken.time)
    np.testing.assert_array_equal(resumed.belief("x0").generalized, unbroken.belief("x0").generalized)


@pytest.mark.slow
def test_a_circuit_that_runs_as_populations_is_stored_by_unit(path):
    def tower():
        return graphs.hierarchy([graphs.Level(g=lambda v: 0.9 * v, v=[0.01 * i]) for i in range(21)], orders=1)

    scheduler = stepped(tower(), Y)
    scheduler.observe(y=2.0)
    scheduler.forward()
    mp.save(scheduler, path)
    stored = archive.read(path)[1]["state"]["unit", "v3"]["mean"]
    np.testing.assert_array_equal(stored, scheduler.belief("v3").generalized)
    resumed = mp.load(path, tower())
    np.testing.assert_equal(resumed.backward(), scheduler.backward())
    for each in (resumed, scheduler):
        each.step(y=1.0)
    assert resumed.free_energy == scheduler.free_energy


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (weather, "no unit 'x0'"),
        (lambda: leak().lesion("e_y", "x0"), "no edge from 'e_y' to 'x0'"),
        (lambda: leak().scale("e_y", "x0", 2.0), "edge from 'e_y' to 'x0' had sign"),
        (lambda: leak(log_precision_g=1e-6), "'e_y'.*log_precision was 0 and is now 1e-06"),
        (lambda: leak(precision_f=2.0), "'e_x0'.*log_precision"),
        (lambda: leak(time_constant=1.0), "time_constant"),
        (lambda: leak(lambda x, v: v - np.sin(x)), "'e_x0'.*other answers"),
        (lambda: leak(lambda x, v: np.clip(v, -20, 20) - np.tanh(x)), "'e_x0'.*other answers"),
        (lambda: leak().with_schedule(leak().schedule[:-1]), "schedule"),
    ],
)
def test_a_different_circuit_is_refused(path, other, reason):
    mp.save(stepped(leak(), Y), path)
    with pytest.raises(mp.StorageError, match=f"different circuit: .*{reason}"):
        mp.load(path, other())


def test_a_different_pace_table_or_rule_is_refused(path):
    paced = leak()
    paced.pace("v0", every=2)
    mp.save(mp.Scheduler(leak(), rule=mp.Flow(gain=2)), path)
    with pytest.raises(mp.StorageError, match="'v0'.*pace"):
        mp.load(path, paced)
    with pytest.raises(mp.StorageError, match=r"ran under Flow\(gain=2"):
        mp.load(path, leak(), rule=mp.Flow())
    with pytest.raises(mp.StorageError, match="needs its circuit"):
        mp.load(path)
    mp.save(mp.Scheduler(weather()), path)
    with pytest.raises(mp.StorageError, match="different circuit: in unit 'e_s'"):
        mp.load(path, weather(stay=0.9001))


def test_counts_that_were_learned_come_back_and_a_fixed_table_is_another_circuit(path):
    def chain(counts=mp.Dirichlet):
        return graphs.hmm([[0.8, 0.3], [0.2, 0.7]], counts([[0.75, 0.5], [0.25, 0.5]]))

    scheduler = mp.Scheduler(chain())
    for outcome in (0, 1, 1):
        scheduler.step(o=outcome)
    mp.save(scheduler, path)
    resumed = mp.load(path, chain())
    for each in (scheduler, resumed):
        each.step(o=0)
    np.testing.assert_array_equal(resumed.get("e_s", "B_counts"), scheduler.get("e_s", "B_counts"))
    assert resumed.get("e_s", "B_counts").sum() == pytest.approx(2 + 3)
    with pytest.raises(mp.StorageError, match="different circuit.*counts"):
        mp.load(path, chain(np.array))


def test_a_function_spelled_another_way_is_the_same(path):
    mp.save(stepped(leak(), Y), path)
    assert mp.load(path, leak(lambda v, x: np.tanh(-x) + v)).sample == len(Y) - 1


class Sluggish(mp.Euler):
    pass


def test_a_users_own_rule_is_given_again(path):
    mp.save(stepped(leak(), Y, rule=Sluggish(0.1)), path)
    with pytest.raises(mp.StorageError, match="your own rule Sluggish"):
        mp.load(path, leak())
    with pytest.raises(mp.StorageError, match="cannot go on under"):
        mp.load(path, leak(), rule=Sluggish(0.2))
    assert mp.load(path, leak(), rule=Sluggish(0.1)).sample == len(Y) - 1


def test_fields_that_another_version_adds_or_drops_are_borne_and_renamed_ones_refused(path):
    scheduler = stepped(leak(), Y)
    mp.save(scheduler, path)
    kind, saved = archive.read(path)
    del saved["state"]["unit", "x0"]["input"]
    saved["state"]["unit", "v0"]["dropped"] = np.ones(3)
    archive.write(path, kind, saved)
    np.testing.assert_array_equal(mp.load(path, leak()).belief("x0").mean, scheduler.belief("x0").mean)
    del saved["state"]["unit", "v0"]["mean"]
    archive.write(path, kind, saved)
    with pytest.raises(mp.StorageError, match="unit v0 had other fields"):
        mp.load(path, leak())
