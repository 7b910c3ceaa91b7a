import functools
import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import graphs
import msgpass as mp
import viz
from tests.support import pictures


@pytest.fixture
def ax():
    return Figure().subplots()


@functools.cache
def closed_loop():
    circuit = pictures.circuit("learner")
    return mp.run(circuit, {"world": np.zeros((30, circuit["world"].width))}, dt=0.01, rule=mp.Euler())


def lines(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


@pytest.mark.slow
def test_beliefs_come_with_their_interval_the_data_and_the_truth(ax):
    trace = closed_loop()
    assert viz.plot_beliefs(trace, "x0", ax, data=trace.mean("y"), truth={"x0": trace.mean("world"), "k": 1}) is ax
    drawn = lines(ax)
    assert list(drawn) == ["x0", "data", "truth"]
    for label, name in zip(drawn, ["x0", "y", "world"]):
        assert np.array_equal(drawn[label], trace.mean(name)[:, 0])
    band = ax.collections[0].get_paths()[0].vertices
    at_end = band[band[:, 0] == trace.times[-1], 1]
    assert np.ptp(at_end) == pytest.approx(2 * 1.644854 * trace.std("x0")[-1, 0], rel=1e-6)


def test_by_default_the_states_are_plotted(ax):
    assert list(lines(viz.plot_beliefs(closed_loop(), ax=ax, order=1))) == ["x0", "v0"]
    assert np.array_equal(lines(ax)["x0"], closed_loop().mean("x0", 1)[:, 0])


@pytest.mark.parametrize(("weighted", "field"), [(False, "error"), (True, "weighted_error")])
def test_errors(weighted, field, ax):
    drawn = lines(viz.plot_errors(closed_loop(), ax=ax, weighted=weighted))
    assert np.array_equal(drawn["e_x0"], closed_loop().get("e_x0", field)[:, 0])


def test_the_terms_of_the_free_energy_add_up_to_the_total(ax):
    drawn = lines(viz.plot_free_energy(closed_loop(), ax=ax))
    assert np.allclose(drawn.pop("total"), sum(drawn.values()))


def test_learning_and_action(ax):
    drawn = lines(viz.plot_learning(closed_loop(), ax=ax, truth={"k": 2.0}))
    assert list(drawn) == ["k", "zeta_g0", "truth"]
    assert (drawn["truth"] == 2).all()
    (action,) = viz.plot_action(closed_loop(), ax=Figure().subplots()).lines
    assert np.array_equal(action.get_ydata(), closed_loop().mean("a")[:, 0])


@pytest.mark.parametrize("outcomes", [["wet"], ["wet", None, "dry"]])
def test_a_categorical_belief_is_a_heat_map(outcomes, ax):
    trace = mp.run(pictures.circuit("weather"), {"o": outcomes})
    viz.plot_beliefs(trace, ax=ax, truth=["sun"] * len(outcomes))
    assert np.array_equal(ax.collections[0].get_array(), trace.mean("s").T)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["rain", "cloud", "sun"]
    assert list(ax.lines[0].get_ydata()) == [2] * len(outcomes)


@pytest.mark.slow
def test_names_stay_text(tmp_path):
    import matplotlib

    trace = mp.run(pictures.circuit("awkward"), {pictures.AWKWARD[0]: np.ones((5, 2))})
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax = viz.plot_errors(trace, ax=Figure().subplots())
        ax.figure.savefig(buffer := io.StringIO(), format="svg")
        whole = viz.plot_trace(trace, tmp_path / "trace.svg").read_text()
    assert {pictures.AWKWARD[2] + "[0]", r" _x\x00\n[1]"} <= set(pictures.texts(buffer.getvalue()))
    assert set(pictures.AWKWARD[:2]) <= set(pictures.texts(whole))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda trace, ax: viz.plot_beliefs(trace, "x9", ax), "no recorded unit 'x9'"),
        (lambda trace, ax: viz.plot_beliefs(trace, "x0", ax, truth=[1, 2]), "a row for each of 30 samples"),
        (lambda trace, ax: viz.plot_beliefs(trace, "x0", ax, interval=95), "between 0 and 1"),
        (lambda trace, ax: viz.plot_probabilities(trace, ax=ax), "no categorical unit"),
        (lambda trace, ax: viz.plot_trace(trace, "trace.gif"), "must end in"),
        (lambda trace, ax: viz.plot_errors(graphs.figure("8.7"), ax=ax), "Expected a Trace"),
    ],
)
def test_mistakes_are_named(call, message, ax):
    with pytest.raises(mp.InputError, match=message):
        call(closed_loop(), ax)
