import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.circuits import linear, passes, sent, wave


@pytest.mark.slow
def test_it_sends_its_value_then_its_record_and_holds_the_last_value():
    scheduler, forward, _ = passes(linear(), y=[0.0, 0.0])
    assert_allclose(sent(forward, "prior", "e_v0", -1).value, [[0.5], [0], [0]])
    scheduler.step(y=[0.0, 0.0], prior=2.0)
    assert_allclose(scheduler.belief("prior").generalized, [[2.0], [1.5]])
    scheduler.step(y=[0.0, 0.0])
    assert_allclose(scheduler.belief("prior").generalized, [[2.0], [0.0]])


@pytest.mark.slow
def test_a_clamped_cause_is_the_limit_of_a_very_precise_prior():
    y, known = wave(), np.full(20, 0.7)
    clamped = mp.run(linear().clamp("v0"), {"y": y, "v0": known})
    tight = linear().with_values("e_v0", log_precision=20.0).with_values("v0", start=0.7)
    assert_allclose(clamped.mean("x0"), mp.run(tight, {"y": y, "prior": known}).mean("x0"), atol=1e-6)
    assert_allclose(clamped.mean("x0"), mp.run(linear().clamp("v0", 0.7), {"y": y}).mean("x0"))


def test_a_known_input_must_be_known():
    with pytest.raises(mp.InputError, match="no record for 'v0'"):
        mp.run(linear().clamp("v0"), {"y": wave()})
    with pytest.raises(mp.InputError, match="'prior'.*Sample 1 is missing"):
        mp.run(linear(), {"y": wave(2), "prior": [0.0, np.nan]})
