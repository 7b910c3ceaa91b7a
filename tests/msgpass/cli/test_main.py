import subprocess
import sys

import pandas as pd
import pytest

import msgpass as mp
from msgpass.cli import output
from msgpass.cli.main import main
from tests.support.command import WALK, WEATHER, msgpass, refusal, write


@pytest.fixture
def data(tmp_path):
    return write(tmp_path, "data.csv", "y\n" + "1000\n" * 20)


@pytest.mark.slow
def test_the_module_is_the_command():
    printed = subprocess.run([sys.executable, "-m", "msgpass", "--version"], capture_output=True, text=True, check=True)
    assert printed.stdout == f"msgpass {mp.__version__}\n"


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_is_listed_and_has_examples(name):
    assert f"\n  {name} " in msgpass("--help").stdout
    assert f"msgpass {name} " in msgpass(name, "-h").stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import graphs\n\ncircuit = (\n", "model.py, line 3: SyntaxError"),
        ("x = 1\ndef build():\n    return np.ones(2)\ncircuit = build()\n", "model.py, line 3: NameError"),
        ("import graphs\n\ncircuit = graphs.hmm([[0.5], [0.6]], [[1.0]])\n", "model.py, line 3: Unit 'e_o': In A"),
        (
            "import graphs\ndef g(v):\n    return v if v[0] > 0 else -v\n"
            "circuit = graphs.hierarchy([graphs.Level(g=g, v=[0])])",
            "line 3 of model.py",
        ),
        ("import sys\nsys.exit(0)\n", "model.py, line 2: SystemExit"),
        (
            WALK + "import msgpass as mp\nclass Odd(mp.Euler):\n    def advice(self): 1 / 0\nrule = Odd()\n",
            "model.py, line 5: ZeroDivisionError",
        ),
        ("model = 1\n", "defines no `circuit`"),
        ("circuit = 1\n", "makes `circuit` a"),
        (WALK + "rule = 'flow'\n", "makes `rule` 'flow'"),
    ],
)
def test_a_mistake_in_the_model_file(tmp_path, data, source, reason):
    assert reason in refusal(msgpass("run", write(tmp_path, "model.py", source), data))


def test_a_model_file_is_a_script_whose_main_block_and_prints_stay_out_of_the_table(tmp_path, data):
    write(tmp_path, "neighbouring_model.py", WALK)
    source = "from neighbouring_model import circuit\nprint('built')\nif __name__ == '__main__':\n    1 / 0\n"
    result = msgpass("run", write(tmp_path, "model.py", source), data)
    assert result.stdout.startswith("time,x0,")
    assert result.stderr.startswith("built\n")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--colum", "y"], "--column"),
        (["--dt", "fast"], "not a valid float"),
        (["--dt", "-1"], "dt must be one number, above 0"),
        (["--rule", "kalman", "--gain", "2"], "--gain is for flow and euler"),
        (["--plot", "beliefs.xyz"], "must end in one of .png"),
        (["--out", "beliefs.xlsx"], "must end in one of .csv"),
        (["--out", "absent/beliefs.csv"], "no folder absent"),
        (["--encoding", "klingon"], "no text encoding"),
        (["--column", "prio=y"], "no unit that takes data named 'prio'"),
        (["--column", "a\nb\x1b[2J"], "no column"),
    ],
)
def test_a_mistake_in_the_options(tmp_path, data, options, reason):
    assert reason in refusal(msgpass("run", write(tmp_path, "model.py", WALK), data, *options))


def test_files_that_are_absent_or_swapped(tmp_path, data):
    model = write(tmp_path, "model.py", WALK)
    assert "does not exist" in refusal(msgpass("run", model, tmp_path / "absent.csv"))
    assert "comes first" in refusal(msgpass("run", data, model))
    assert "No such option" in refusal(msgpass("--verbose"))
    assert "Commands:" in msgpass().output
    assert "No such command" in refusal(msgpass("table"))


def test_a_plot_is_written_beside_the_table(tmp_path):
    files = write(tmp_path, "model.py", WEATHER), write(tmp_path, "data.csv", "o\nsun\nsun\n")
    assert msgpass("run", *files, "--out", tmp_path / "s.tsv", "--plot", tmp_path / "s.png").exit_code == 0
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "s.tsv").read_text().startswith("time\ts[dry]\ts[wet]\t")


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    frame = pd.DataFrame({"=1+1": [-1.5, 2.0], "a;@b": ["+x", " -y"]}, pd.Index(["@z", "w"], name="name"))
    output.write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "name,'=1+1,a;'@b\n'@z,-1.5,'+x\nw,2.0,' -y\n"
