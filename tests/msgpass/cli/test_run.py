import numpy as np
import pandas as pd
import pytest

import msgpass as mp
from msgpass.cli.model import load_model
from tests.support.command import WALK, WEATHER, msgpass, refusal, table_of, write

Y = [0.5, np.nan, 1.25, -2.0]
DATA = "t,level,stimulus\n0,0.5,1\n1,,2\n3,1.25,3\n4,-2,4\n"
TWO_CHANNELS = """\
import graphs, numpy as np
circuit = graphs.hierarchy([graphs.Level(g=lambda v: np.array([v[0], 2 * v[0]]), v=[0.0])], orders=1)
"""


@pytest.fixture
def files(tmp_path):
    return write(tmp_path, "model.py", WALK), write(tmp_path, "data.csv", DATA)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "call"),
    [
        ([], {}),
        (["--dt", 0.25], {"dt": 0.25}),
        (["--time", "t"], {"times": [0, 1, 3, 4]}),
        (["--gain", 3], {"rule": mp.Flow(gain=3)}),
        (["--rule", "Euler", "--gain", 0.1], {"rule": mp.Euler(gain=0.1)}),
    ],
)
def test_the_file_holds_what_python_gives(files, tmp_path, options, call):
    result = msgpass("run", *files, "--column", "level", "--out", tmp_path / "beliefs.csv", *options)
    assert (result.exit_code, result.stdout) == (0, "")
    table = pd.read_csv(tmp_path / "beliefs.csv")
    trace = mp.run(load_model(files[0]).circuit, {"y": Y}, **call)
    assert list(table) == ["time", "x0", "x0_std", "v0", "v0_std", "free_energy"]
    np.testing.assert_allclose(table["time"], trace.times, rtol=1e-12)
    np.testing.assert_allclose(table["x0"], trace.mean("x0")[:, 0], rtol=1e-12)
    np.testing.assert_allclose(table["free_energy"], trace.free_energy, rtol=1e-12)


def test_a_column_feeds_a_named_unit(files):
    table = table_of(msgpass("run", *files, "--column", "level", "--column", "prior=stimulus"))
    trace = mp.run(load_model(files[0]).circuit, {"y": Y, "prior": [1, 2, 3, 4]})
    np.testing.assert_allclose(table["v0"], trace.mean("v0")[:, 0], rtol=1e-12)


def test_columns_feed_channels_in_order(files, tmp_path):
    model = write(tmp_path, "two.py", TWO_CHANNELS)
    table = table_of(msgpass("run", model, files[1], "--column", "stimulus", "--column", "level"))
    trace = mp.run(load_model(model).circuit, {"y": np.column_stack([[1, 2, 3, 4], Y])})
    np.testing.assert_allclose(table["v0"], trace.mean("v0")[:, 0], rtol=1e-12)
    assert "2 channel(s)" in refusal(msgpass("run", model, files[1], "--column", "level"))


def test_labels_and_dates(tmp_path):
    data = write(tmp_path, "days.csv", "day,O\n2024-03-01, Sun\n2024-03-02,\n2024-03-03,LIGHT  RAIN\n")
    table = table_of(msgpass("run", write(tmp_path, "model.py", WEATHER), data, "--time", "day"))
    assert list(table["time"]) == ["2024-03-01", "2024-03-02", "2024-03-03"]
    np.testing.assert_allclose(table["s[dry]"], [0.727273, 0.709091, 0.395866], atol=1e-6)


def test_controls_are_labels_and_soft_evidence_is_numbers(tmp_path):
    source = """\
import numpy as np, msgpass as mp
circuit = mp.Circuit()
circuit.add("o", mp.SoftOutcome(["near", "far"]))
circuit.add("u", mp.Control(["stay", "swap"]))
circuit.add("s", mp.Categorical(2))
circuit.add("e_o", mp.Likelihood("o", "s", np.eye(2)))
circuit.add("e_s", mp.Transition("s", np.dstack([np.eye(2), 1 - np.eye(2)]), given="u"))
"""
    data = write(tmp_path, "data.csv", "Far;U;Near\n0,1;Stay;0,3\n;swap;\n;swap;\n")
    model = write(tmp_path, "model.py", source)
    record = {"o": [[0.3, 0.1], None, None], "u": ["stay", "swap", "swap"]}
    expected = mp.run(load_model(model).circuit, record).mean("s")[:, 0]
    np.testing.assert_allclose(table_of(msgpass("run", model, data))["s[0]"], expected)
    assert sorted(set(expected.round(9))) == [0.25, 0.75]


def test_gain_keeps_the_rest_of_the_model_files_rule(files, tmp_path):
    model = write(tmp_path, "ruled.py", WALK + "import msgpass as mp\nrule = mp.Euler(gain=0.2)\n")
    assert "Euler(gain=0.2)" in msgpass("run", model, files[1], "--column", "level").stderr
    assert "Euler(gain=0.1)" in msgpass("run", model, files[1], "--column", "level", "--gain", 0.1).stderr
    assert "Flow(" in msgpass("run", model, files[1], "--column", "level", "--rule", "flow").stderr


def test_never_over_an_input(files, tmp_path):
    (tmp_path / "link.csv").symlink_to(files[1])
    (tmp_path / "hard.csv").hardlink_to(files[1])
    for target in (files[1], tmp_path / "link.csv", tmp_path / "hard.csv"):
        assert "is the input" in refusal(msgpass("run", *files, "--column", "level", "--out", target))
    assert [path.read_text() for path in files] == [WALK, DATA]


def test_a_failed_run_leaves_the_earlier_output(files, tmp_path):
    out = write(tmp_path, "beliefs.csv", "earlier")
    result = msgpass("run", *files, "--column", "level", "--rule", "euler", "--gain", 1e300, "--out", out)
    assert "diverged" in refusal(result)
    assert out.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["beliefs.csv", "data.csv", "model.py"]
