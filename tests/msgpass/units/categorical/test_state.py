import numpy as np
import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.chains import messages_of, small_hmm


def test_it_sends_the_softmax_of_its_log_messages():
    sent = messages_of(small_hmm(), {"o": 0})
    assert_allclose(sent["s", "e_o"], [0.4 / 0.55, 0.15 / 0.55])
    assert_allclose(sent["s", "e_s"], sent["s", "e_o"])


def test_it_reports_its_summed_input_and_the_surprise():
    trace = mp.run(small_hmm(), {"o": [0]})
    assert_allclose(trace.input("s"), np.log([[0.4, 0.15]]))
    assert_allclose(trace.free_energy, [-np.log(0.55)])
    assert_allclose(trace.complexity - trace.accuracy, trace.free_energy)


def test_labels_name_the_columns_of_a_table():
    table = mp.run(small_hmm(states=["wet", "dry"]), {"o": [0]}).to_pandas()
    assert table.loc[0.0, "s[wet]"] == pytest.approx(8 / 11)


@pytest.mark.parametrize("states", [0, 1.5, ["a", "a"], "ab", ["a", None]])
def test_bad_states_are_refused(states):
    with pytest.raises(mp.InputError, match="states"):
        mp.Categorical(states)


def test_it_cannot_be_wired_to_a_gaussian_port():
    circuit = small_hmm()
    circuit.add("x", mp.Hidden([0.0, 0.0]))
    with pytest.raises(mp.WiringError, match="'s' to 'x'.*categorical.*continuous"):
        circuit.connect("s", "x")
    with pytest.raises(mp.WiringError, match="'e_x'.*'s'.*categorical"):
        circuit.add("e_x", mp.Error("x", "s"))
    with pytest.raises(mp.WiringError, match="'e'.*'s'.*not continuous"):
        circuit.add("e", mp.Error("s"))
    assert list(circuit) == [*small_hmm(), "x"]
