import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.chains import A, B, messages_of


def pair(factor):
    circuit = mp.Circuit()
    for name, unit in {"o": mp.Outcome(2), "child": mp.Categorical(2), "parent": mp.Categorical(2)}.items():
        circuit.add(name, unit)
    circuit.add("e_o", mp.Likelihood("o", "child", A))
    circuit.add("e_parent", mp.Conditional("parent", [0.25, 0.75]))
    circuit.add("f", factor)
    return circuit


def test_a_conditional_sends_a_prior_down_and_a_likelihood_up():
    sent = messages_of(pair(mp.Conditional("child", B, given="parent")), {"o": 0})
    assert_allclose(np.exp(sent["f", "child"]), [0.375, 0.625])
    up = np.exp(sent["f", "parent"])
    assert_allclose(up / up.sum(), np.array([0.75, 0.4]) / 1.15)
    assert_allclose(sent["child", "e_o"], np.array([0.3, 0.1875]) / 0.4875)


def test_a_potential_weighs_joint_values_and_reports_their_belief():
    trace = mp.run(pair(mp.Potential(["child", "parent"], [[2, 0], [1, 1]])), {"o": [0]})
    joint = np.array([[2 * 0.8 * 0.25, 0], [0.3 * 0.25, 0.3 * 0.75]]) / 2
    assert_allclose(trace.get("f", "joint")[0], joint / joint.sum())
    assert trace.log_evidence == pytest.approx(np.log(joint.sum()))


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (mp.Conditional("child", [0.5, 0.5], given="parent"), r"shape \(2, 2\).*'child', 'parent'"),
        (mp.Conditional("child", B, given="o"), "'o' is of kind outcome"),
        (mp.Potential(["child", "child"]), "twice"),
        (mp.Potential(["child", "parent"], np.log(B)), "logs"),
        (mp.Potential(["child", "parent"], [1, 2]), r"shape \(2, 2\)"),
    ],
)
def test_bad_factors_are_refused(factor, words):
    with pytest.raises(mp.InputError, match=words):
        pair(factor)
