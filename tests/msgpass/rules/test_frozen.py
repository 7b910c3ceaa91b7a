import re

import numpy as np
import pytest
from statsmodels.datasets import nile

import graphs
import msgpass as mp
from tests.support.circuits import static

FLOW = nile.load_pandas().data["volume"].to_numpy()


def river(**options):
    level = graphs.Level(
        f=lambda x: 0 * x, g=lambda x: x, x=[500.0], precision_f=1 / 1469, precision_g=1 / 15099, **options
    )
    return graphs.hierarchy([level])


@pytest.mark.parametrize("options", [{}, {"time_constant": 1e-5}])
def test_a_frozen_circuit_is_refused_with_a_gain_that_works(options):
    with pytest.raises(mp.InputError, match="frozen") as caught:
        mp.run(river(**options), {"y": FLOW})
    gain = float(re.search(r"gain=([\d.e+]+)\) to", str(caught.value))[1])
    beliefs = mp.run(river(**options), {"y": FLOW}, rule=mp.Flow(gain=gain)).mean("x0")[:, 0]
    assert np.corrcoef(beliefs[5:], FLOW[5:])[0, 1] > 0.8


def test_a_stated_gain_and_a_short_trial_are_not_refused():
    assert len(mp.run(river(), {"y": FLOW}, rule=mp.Flow(gain=1))) == 100
    with pytest.warns(mp.SlowResponseWarning):
        assert len(mp.run(river(), {"y": FLOW[:3]})) == 3


def test_a_response_within_a_thousand_samples_or_within_the_record_is_accepted():
    assert len(mp.run(static(), {"y": np.ones(20)}, dt=1 / 4000)) == 20
    assert len(mp.run(static(), {"y": np.ones(3000)}, dt=1e-4)) == 3000
    with pytest.raises(mp.InputError, match="2,000 samples"):
        mp.run(static(), {"y": np.ones(1500)}, dt=1e-4)
