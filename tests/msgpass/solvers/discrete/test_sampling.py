import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import msgpass as mp
from tests.support import networks
from tests.support.chains import A, B, small_hmm


def frequencies(child, *parents):
    counts = np.zeros([values.max() + 1 for values in (child, *parents)])
    np.add.at(counts, (child, *parents), 1)
    return counts / np.maximum(counts.sum(axis=0), 1), counts.sum(axis=0) > 2000


def test_a_chain_follows_its_tables():
    draw = mp.sample(small_hmm(), 30_000, seed=0)
    states = draw.truth["s"]
    assert_allclose(frequencies(states[1:], states[:-1])[0], B, atol=0.015)
    assert_allclose(frequencies(draw.data["o"], states)[0], A, atol=0.015)


def test_a_draw_has_labels_and_is_fixed_by_its_seed():
    circuit = small_hmm(states=["wet", "dry"], outcomes=["hot", 2])
    first, again = (mp.sample(circuit, 50, seed=1) for _ in range(2))
    assert_array_equal(first.data["o"], again.data["o"])
    assert set(first.truth["s"]) == {"wet", "dry"}
    assert set(first.data["o"]) == {"hot", 2}
    assert len(mp.run(circuit, first.data)) == 50


def test_parents_and_controls_pick_the_column():
    network = networks.coupled(2)
    controls = network.random.integers(2, size=40_000)
    a, b = mp.sample(network.circuit, len(controls), seed=0, data={"u": controls}).truth.values()
    found, often = frequencies(b[1:], b[:-1], a[:-1], controls[1:])
    assert often.sum() > 3
    assert_allclose(found[:, often], network.circuit["e_b"].B[:, often], atol=0.04)
    with pytest.raises(mp.InputError, match="'u'.*data="):
        mp.sample(network.circuit, 3)


def test_a_slow_state_holds_and_restarts_the_fast_one():
    circuit = networks.two_speeds(4).circuit
    slow, fast = mp.sample(circuit, 20_000, seed=0).truth.values()
    assert_array_equal(slow[::2], slow[1::2])
    found, often = frequencies(fast[::2], slow[::2])
    assert_allclose(found[:, often], circuit["e_fast"].D[:, often], atol=0.03)


def test_potentials_are_sampled_jointly():
    network = networks.ring(0)
    counts, weights = np.zeros([2, 3, 2, 2]), network.weights({"o": [], "p": []}, 1)
    np.add.at(counts, tuple(mp.sample(network.circuit, 20_000, seed=0).truth.values()), 1)
    assert_allclose(counts / counts.sum(), weights / weights.sum(), atol=0.01)


def test_a_lesioned_circuit_is_refused():
    with pytest.raises(mp.InputError, match="'e_o' is cut"):
        mp.sample(small_hmm().lesion("s", "e_o"), 3)
