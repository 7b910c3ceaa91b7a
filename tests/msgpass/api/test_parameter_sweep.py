import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import msgpass as mp
from tests.support.circuits import static


def test_a_grid_of_values_and_records_shares_one_compilation(compilations):
    mp.run(static(), {"y": [0.0]}, dt=100)
    before = compilations()
    circuits = [static().with_values("e_y", precision=precision) for precision in (1.0, 3.0)]
    traces = mp.sweep(mp.run, {"circuit": circuits, "data": [{"y": [2.0]}, {"y": [0.0, 4.0]}]}, grid=True, dt=100)
    assert_allclose([trace.mean("v")[-1, 0] for trace in traces], [1.0, 2.0, 1.5, 3.0])
    assert compilations() == before


def test_a_failing_case_is_named_and_earlier_results_are_kept():
    with pytest.raises(mp.InputError, match="Case 1.*infinite") as caught:
        mp.sweep(mp.run, {"data": [{"y": [1.0]}, {"y": [np.inf]}]}, circuit=static())
    assert len(caught.value.finished) == 1
    with pytest.raises(mp.InputError, match="grid=True"):
        mp.sweep(mp.run, {"dt": [1, 2], "circuit": [static()]})


@pytest.mark.slow
def test_dask_gives_the_same_results_even_when_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    scale, marker = np.array([2.0]), tmp_path / "died"
    circuit = graphs.hierarchy([graphs.Level(g=lambda v: np.tanh(scale * v), v=[0.0])], orders=1)
    world = mp.World(f=lambda x: -x, g=lambda x: x, x=[1.0], log_precision_g=2.0)

    def dying_once(seed, **arguments):
        if seed == 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return mp.simulate(seed=seed, **arguments)

    arguments = {"circuit": circuit, "world": world, "samples": 20}
    local = mp.sweep(mp.simulate, {"seed": range(4)}, **arguments)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        remote = mp.sweep(dying_once, {"seed": range(4)}, executor=client.get_executor(), **arguments)
    assert marker.exists()
    for here, there in zip(local, remote, strict=True):
        assert_array_equal(here.mean("v0"), there.mean("v0"))
        assert_array_equal(here.std("v0"), there.std("v0"))
