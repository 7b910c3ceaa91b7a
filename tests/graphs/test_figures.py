import numpy as np
import pytest

import graphs
import msgpass as mp

T = np.arange(300) * 0.05


@pytest.mark.slow
@pytest.mark.parametrize("number", [number for number in graphs.FIGURES if number != "8.13"])
def test_each_circuit_comes_to_predict_its_data(number):
    circuit = graphs.figure(number)
    y = np.column_stack([np.sin(T / 2), np.cos(T / 2) / 2])[:, : circuit["y"].width]
    error = mp.run(circuit, {"y": y}, dt=0.05).error("e_y")
    assert np.abs(error[50:]).max() < 0.1


def test_the_agent_brings_its_world_to_the_goal():
    trace = mp.simulate(graphs.figure("8.13"), graphs.figure_world(), 6000, dt=0.05)
    assert trace.mean("world")[-1, 0] == pytest.approx(1.5, abs=0.02)  # g(x, v) at x = v = 1


def test_a_number_is_not_a_figure():
    with pytest.raises(mp.UnknownNameError, match="'8.10'"):
        graphs.figure(8.10)
