import numpy as np
import pytest
from scipy import stats

from tests.support.command import WEATHER, msgpass, refusal, table_of, write

OFFSET = "from tests.support.resumable import offset\ncircuit = offset()\n"
RANDOM_WALK = """\
import graphs, msgpass as mp
level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], variance=1.0))
circuit = graphs.hierarchy([level], orders=1, smoothness=0)
"""
DAYS = "o\n" + "".join(["sun\n"] * 6 + ["light rain\n"] * 5) * 3


def test_kalman_and_smooth_on_a_random_walk(tmp_path):
    files = write(tmp_path, "model.py", RANDOM_WALK), write(tmp_path, "data.csv", "t,y\n0,1\n2,2\n")
    filtered = table_of(msgpass("run", *files, "--time", "t", "--rule", "kalman"))
    np.testing.assert_allclose(filtered["x0"], [1 / 2, 11 / 7])
    smoothed = table_of(msgpass("smooth", *files, "--time", "t"))
    np.testing.assert_allclose(smoothed["x0"], [5 / 7, 11 / 7])
    np.testing.assert_allclose(smoothed["x0_std"] ** 2, [3 / 7, 5 / 7])


def test_smooth_on_a_chain(tmp_path):
    files = write(tmp_path, "model.py", WEATHER), write(tmp_path, "data.csv", "o\nsun\nlight rain\nlight rain\n")
    np.testing.assert_allclose(table_of(msgpass("smooth", *files))["s[dry]"], [0.401384, 0.224913, 0.213610], atol=1e-6)


def test_fit_gives_the_conjugate_posterior_for_one_table_or_many(tmp_path):
    model = write(tmp_path, "model.py", OFFSET)
    first, second = write(tmp_path, "a.csv", "y\n1\n2\n3\n"), write(tmp_path, "b.csv", "y\n-1\n")
    table = table_of(msgpass("fit", model, first)).set_index("name")
    np.testing.assert_allclose(table.loc["k[0]"], [6 / 3.25, 3.25**-0.5], rtol=1e-4)
    evidence = stats.multivariate_normal(np.zeros(3), np.eye(3) + 4).logpdf([1, 2, 3])
    assert table.loc["log_evidence", "mean"] == pytest.approx(evidence, rel=1e-6)
    assert table_of(msgpass("fit", model, first, second))["mean"][0] == pytest.approx(5 / 4.25, rel=1e-4)
    apart = table_of(msgpass("fit", model, first, second, "--per-record", "k"))
    np.testing.assert_allclose(apart["mean"][:2], [6 / 3.25, -1 / 1.25], rtol=1e-4)
    assert "is the input" in refusal(msgpass("fit", model, first, second, "--out", second))
    assert "only for categorical" in refusal(msgpass("fit", model, first, "--learn", "B"))


def test_a_saved_fit_is_used_by_run(tmp_path):
    files, saved = (write(tmp_path, "model.py", WEATHER), write(tmp_path, "data.csv", DAYS)), tmp_path / "fit.msgpass"
    table = table_of(msgpass("fit", *files, "--learn", "B", "--save", saved))
    assert list(table["name"]) == ["B[0,0]", "B[0,1]", "B[1,0]", "B[1,1]", "log_evidence"]
    before, after = (-table_of(msgpass("run", *files, *more))["free_energy"].sum() for more in ([], ["--fit", saved]))
    assert before < after == pytest.approx(table["mean"].iloc[-1])


def test_an_unconverged_fit_is_an_error_and_writes_nothing(tmp_path):
    files = write(tmp_path, "model.py", WEATHER), write(tmp_path, "data.csv", DAYS)
    assert "converge" in refusal(msgpass("fit", *files, "--learn", "B", "--iterations", 1, "--out", tmp_path / "B.csv"))
    assert not (tmp_path / "B.csv").exists()
