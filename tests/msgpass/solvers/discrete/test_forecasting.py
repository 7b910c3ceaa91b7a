import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support import networks
from tests.support.chains import small_hmm


def test_known_answers():
    ahead = mp.forecast(small_hmm(), {"o": [0, 1, 1]}, 200, dt=0.5)
    assert_allclose([ahead.mean("s")[0, 0], ahead.mean("o")[0, 0]], [0.349527, 0.474764], atol=1e-6)
    assert_allclose(ahead.mean("s")[-1], [2 / 3, 1 / 3])
    assert_allclose(ahead.times[:2], [1.5, 2.0])
    assert_allclose(mp.forecast(small_hmm(), {"o": []}, 2).mean("s")[:, 0], [0.5, 0.55])


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "samples"), [("chain", 5), ("tree", 3), ("coupled", 4)])
@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(seed=st.integers(0, 2**32))
def test_it_equals_enumeration(shape, samples, seed):
    network = getattr(networks, shape)(seed)
    whole = network.record(samples)
    data, inputs = (
        {name: record[:-2] for name, record in whole.items()},
        {name: whole[name] for name in network.controls},
    )
    ahead = mp.forecast(network.circuit, data, 2, inputs={name: record[-2:] for name, record in inputs.items()})
    weights = network.weights(data | inputs, samples)
    for name in network.states:
        assert_allclose(ahead.mean(name), network.marginals(weights, name)[-2:], rtol=1e-10, atol=1e-15)
    outcomes = [network.weights(data | inputs | {"o": [*data["o"], None, o]}, samples).sum() for o in range(3)]
    assert_allclose(ahead.mean("o")[1], np.array(outcomes) / weights.sum(), rtol=1e-10, atol=1e-15)


def test_controls_must_be_given_over_the_horizon():
    network = networks.coupled(0)
    with pytest.raises(mp.InputError, match="'u'.*inputs="):
        mp.forecast(network.circuit, network.record(2), 3)
    with pytest.raises(mp.InputError, match="3 samples"):
        mp.forecast(network.circuit, network.record(2), 3, inputs={"u": [0]})
    with pytest.raises(mp.InputError, match="past the limit"):
        mp.forecast(small_hmm(), {"o": [0]}, 10**12)
