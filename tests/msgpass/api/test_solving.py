import pytest

import graphs
import msgpass as mp
from tests.support.chains import small_hmm

LEVEL = graphs.hierarchy([graphs.Level(f=lambda x: -x, g=lambda x: x, x=mp.Normal([0.0], std=1.0))])


def test_an_option_of_the_other_family_is_explained():
    with pytest.raises(mp.InputError, match="lag= is for categorical circuits, and this one is continuous"):
        mp.smooth(LEVEL, {"y": [1.0]}, lag=2)
    with pytest.raises(mp.InputError, match="per_record= is for continuous circuits, and this one is categorical"):
        mp.fit(small_hmm(), {"o": [0, 1]}, per_record=["B"])


@pytest.mark.parametrize("term", ["accuracy", "complexity"])
def test_a_smoothed_trace_refuses_the_terms_that_it_lacks(term):
    with pytest.raises(mp.InputError):
        getattr(mp.smooth(LEVEL, {"y": [1.0, 2.0]}), term)
