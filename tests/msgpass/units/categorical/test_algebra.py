import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.chains import in_logs, random_table


def extreme(random, *shape):
    """Columns with hard zeros, and with entries all the way down to the smallest floats."""
    table = random_table(random, *shape, zeros=random.choice([0, 0.4]))
    table *= 10.0 ** -(random.uniform(0, random.choice([5, 90, 280]), shape) * (table < table.max(axis=0)))
    return table / table.sum(axis=0)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.integers(0, 2**32))
def test_probabilities_are_used_only_where_they_equal_logs(seed):
    random = np.random.default_rng(seed)
    B, D = extreme(random, 3, 3), extreme(random, 3)
    logs = -random.exponential(random.choice([1, 60, 500]), (8, 3))
    circuit = mp.Circuit()
    circuit.add("o", mp.SoftOutcome(3, log=True))
    circuit.add("s", mp.Categorical(3))
    circuit.add("e_o", mp.Likelihood("o", "s", np.eye(3)))
    circuit.add("e_s", mp.Transition("s", B, D))
    filtered, smoothed, log_evidence = in_logs(logs, B, D)
    trace = mp.smooth(circuit, {"o": logs})
    assert_allclose(mp.run(circuit, {"o": logs}).mean("s"), filtered, rtol=1e-10, atol=1e-100)
    assert_allclose(trace.mean("s"), smoothed, rtol=1e-10, atol=1e-100)
    assert trace.log_evidence == pytest.approx(log_evidence, rel=1e-12)


def test_max_product_over_many_states_equals_the_plain_recursion():
    random, states = np.random.default_rng(0), 19  # blocks of rows that overlap at the end
    A, B = random_table(random, 4, states), random_table(random, states, states, zeros=0.5)
    data = random.integers(4, size=30)
    best = A[data[0]] / states
    for outcome in data[1:]:
        best = A[outcome] * (B * best).max(axis=1)
    path = mp.decode(graphs.hmm(A, B), {"o": data})
    found = A[data, path["s"]].prod() * B[path["s"][1:], path["s"][:-1]].prod() / states
    assert_allclose([found, np.exp(path.log_probability)], best.max(), rtol=1e-10)


def test_adding_rows_gives_what_hmmlearn_does(monkeypatch):
    for module in ("units.categorical.algebra", "solvers.discrete.kernels.backward"):
        monkeypatch.setattr(f"msgpass.{module}.MOST_FOR_XLA", 8)
    random, states = np.random.default_rng(0), 19  # no other test compiles a chain of this size
    emissions, moves = random.dirichlet(np.ones(5), states), random.dirichlet(np.ones(states), states)
    first, seen = random.dirichlet(np.ones(states)), random.integers(5, size=(60, 1))
    peer = CategoricalHMM(states, n_features=5, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = first, moves, emissions
    circuit = graphs.hmm(emissions.T, moves.T, first)
    assert_allclose(mp.smooth(circuit, {"o": seen}).mean("s"), peer.predict_proba(seen), rtol=1e-9)
    assert mp.decode(circuit, {"o": seen}).log_probability == pytest.approx(peer.decode(seen)[0])
    assert_allclose(mp.fit(circuit, {"o": seen}, iterations=1).mean("B"), peer.fit(seen).transmat_.T, rtol=1e-9)
