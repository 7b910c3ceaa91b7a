import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from tests.support.chains import A, B, D, in_logs


def test_the_units_have_their_fixed_names():
    assert list(graphs.hmm(A, B, D)) == ["o", "s", "e_o", "e_s"]
    assert list(graphs.poisson_hmm([1, 2], np.stack([B, B], axis=-1))) == ["y", "s", "e_y", "u", "e_s"]


def test_modalities_multiply_and_may_be_missing_apart():
    circuit = graphs.hmm({"sky": A, "ground": B}, B, D, outcomes={"sky": ["clear", "grey"]})
    trace = mp.run(circuit, {"sky": ["grey", None, "clear"], "ground": [0, 1, None]})
    assert_allclose(trace.mean("s"), in_logs(np.log([A[1] * B[0], B[1], A[0]]), B, D)[0])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"A": [0.5, 0.5]}, "matrix of outcomes by states"),
        ({"A": {"sky": A}, "outcomes": ["a", "b"]}, "both dicts"),
        ({"A": {"sky": A}, "outcomes": {"skies": ["a", "b"]}}, "'skies'"),
        ({"A": A, "controls": ["left", "right"]}, r"\(2, 2, 2\)"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(arguments, words):
    with pytest.raises(mp.InputError, match=words):
        graphs.hmm(B=B, **arguments)
