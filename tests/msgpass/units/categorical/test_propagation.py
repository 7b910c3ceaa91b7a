import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support import networks
from tests.support.networks import Network


def many_chains(count, size):
    """Chains in a row, each pair of neighbours seen through one outcome."""
    network = Network(0, zeros=0, **{f"s{index}": size for index in range(count)})
    for index in range(count):
        network.transition(f"s{index}")
    for index in range(1, count):
        network.seen(f"o{index}", f"s{index - 1}", f"s{index}")
    return network


def loopy_beliefs(sizes, factors):
    """Plain loopy propagation on a static graph, given as (variables, table) pairs."""
    sent = {(f, v): np.ones(sizes[v]) for f, (scope, _) in enumerate(factors) for v in scope}

    def product(variable, without=None):
        return np.prod([message for (f, v), message in sent.items() if v == variable and f != without], axis=0)

    for _ in range(100):
        for f, v in sent:
            scope, table = factors[f]
            others = [part for i, u in enumerate(scope) if u != v for part in (product(u, f), [i])]
            message = np.einsum(table, range(len(scope)), *others, [scope.index(v)])
            sent[f, v] = message / message.sum()
    return {v: product(v) / product(v).sum() for v in sizes}


def test_on_a_tree_it_converges_to_the_exact_answer():
    network = networks.tree(2)
    data, loopy = network.record(3), mp.with_propagation(network.circuit, exact=False, tolerance=1e-12)
    weights, smoothed = network.weights(data, 3), mp.smooth(loopy, data)
    for name in network.states:
        assert_allclose(smoothed.mean(name), network.marginals(weights, name), atol=1e-9)
    assert smoothed.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-9)
    assert smoothed.notes == {"approximate": True, "converged": True}


def test_it_reaches_the_fixed_point_of_the_unrolled_graph():
    network = Network(4, zeros=0, a=2, b=3).transition("a", previous=["b"]).transition("b").seen("o", "a", "b")
    circuit, data = network.circuit, [0, 2, 1, 1]
    factors = [([("a", 0)], circuit["e_a"].D), ([("b", 0)], circuit["e_b"].D)]
    factors += [([("a", t), ("b", t)], circuit["e_o"].A[o]) for t, o in enumerate(data)]
    factors += [([("a", t), ("a", t - 1), ("b", t - 1)], circuit["e_a"].B) for t in (1, 2, 3)]
    factors += [([("b", t), ("b", t - 1)], circuit["e_b"].B) for t in (1, 2, 3)]
    expected = loopy_beliefs({(name, t): network.sizes[name] for name in "ab" for t in range(4)}, factors)
    smoothed = mp.smooth(mp.with_propagation(circuit, exact=False), {"o": data})
    for name in "ab":
        assert_allclose(smoothed.mean(name), [expected[name, t] for t in range(4)], atol=1e-6)


def test_a_large_joint_is_approximated_and_says_so():
    network = many_chains(4, 10)
    data = {f"o{index}": [0, 1, 2] for index in (1, 2, 3)}
    trace, scheduler = mp.run(network.circuit, data), mp.Scheduler(network.circuit)
    assert trace.notes == {"approximate": True, "converged": True}
    for t in range(3):
        scheduler.step({name: record[t] for name, record in data.items()})
    assert_allclose(scheduler.belief("s3").mean, trace.mean("s3")[-1], atol=1e-12)
    with pytest.raises(mp.InputError, match="exact=True"):
        mp.decode(network.circuit, data)


def test_it_says_when_it_has_not_converged():
    network = networks.ring(0)
    trace = mp.run(mp.with_propagation(network.circuit, exact=False, rounds=2), {"o": [0], "p": [None]})
    assert trace.notes == {"approximate": True, "converged": False}
    assert "converged: False" in trace.summary()


def test_a_joint_too_large_to_hold_is_refused():
    circuit = many_chains(30, 10).circuit
    with pytest.raises(mp.InputError, match=r"joint table.*about 1e\d+ entries, past the limit"):
        mp.with_propagation(circuit, exact=True)
    with pytest.raises(mp.InputError, match=r"'all'.*about 1e30 entries"):
        circuit.add("all", mp.Potential([f"s{index}" for index in range(30)]))


@pytest.mark.parametrize(
    "setting", [{"damping": 1}, {"damping": -1}, {"rounds": 0}, {"tolerance": 0}, {"exact": "yes"}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(mp.InputError, match=next(iter(setting))):
        mp.with_propagation(networks.chain(0).circuit, **setting)
