import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from graphs import Level


def test_static_levels_settle_on_the_joint_posterior():
    circuit = graphs.hierarchy([Level(g=lambda v: 2 * v, v=[0.0], precision_g=3.0)] * 3, prior=1.0, orders=1)
    slopes = np.array([[2.0, 0, 0], [1, -2, 0], [0, 1, -2], [0, 0, 1]]) * np.sqrt([[3], [3], [3], [1]])
    expected = np.linalg.lstsq(slopes, [5 * np.sqrt(3), 0, 0, 1])[0]
    trace = mp.run(circuit, {"y": [5.0]}, dt=100)
    assert_allclose([trace.mean(f"v{level}")[0, 0] for level in range(3)], expected)


def test_unit_names_and_shared_parameters():
    k = mp.Normal(1.0, std=2.0)
    lower = Level(f=lambda x, v, k: v - k * x, g=lambda x: x, x=0.0, v=0.0, params={"k": k}, log_precision_g=k)
    upper = Level(g=lambda v, k: k * v, v=0.0, params={"k": k})
    circuit = graphs.hierarchy([lower, upper], action=mp.Action(forward=[[1.0]], gain=0.5))
    assert set(circuit) == {
        *("y", "prior", "a", "x0", "v0", "v1", "k", "zeta_g0"),
        *("e_y", "e_x0", "e_v0", "e_v1", "e_k", "e_zeta_g0"),
    }
    assert {edge.target for edge in circuit.edges("k")} == {"e_k", "e_x0", "e_v0"}


def with_k(k):
    return Level(g=lambda v, k: k * v, v=0.0, params={"k": k})


@pytest.mark.parametrize(
    ("levels", "words"),
    [
        ([], "one or more Levels"),
        ([Level(f=lambda x: -x, g=lambda v: v, v=0.0)], "Level 0.*f but no hidden states"),
        ([Level(g=lambda x: x, x=0.0), Level(g=lambda v: v, v=0.0)], "Level 1.*level 0, which has none"),
        ([Level(g=lambda v, k: v, v=0.0)], "'k'.*matches no parameter"),
        ([Level(g=lambda v: v, v=0.0, params={"k": 1.0})], "Neither f nor g uses the parameter 'k'"),
        ([Level(g=lambda v: v, v=0.0, params={"k": mp.Normal(0, std=1)})], "Neither f nor g uses"),
        ([Level(g=lambda v, x0: v, v=0.0, params={"x0": mp.Normal(0, std=1)})], "'x0' has the name of a unit"),
        ([Level(f=lambda x: x[:1], g=lambda x: x, x=[0.0, 0.0])], "f.*'x0' has size 2.*size 1"),
        ([with_k(mp.Normal(0, std=1)), with_k(mp.Normal(0, std=2))], "'k' is shared"),
        ([with_k(mp.Normal(0, std=1)), with_k(1.0)], "'k' is shared"),
    ],
)
def test_mistakes_are_refused_when_building(levels, words):
    with pytest.raises(mp.InputError, match=words):
        graphs.hierarchy(levels)
