"""Running the msgpass command on small files."""

import io

import pandas as pd
from click.testing import CliRunner

from msgpass.cli.main import main

WALK = """\
import graphs
circuit = graphs.hierarchy([graphs.Level(f=lambda x, v: v - x, g=lambda x: x, x=[0.0], v=[0.0])], orders=2)
"""
WEATHER = """\
import graphs
circuit = graphs.hmm(
    [[0.8, 0.3], [0.2, 0.7]], [[0.9, 0.2], [0.1, 0.8]], states=["dry", "wet"], outcomes=["sun", "light rain"]
)
"""


def msgpass(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], "", catch_exceptions=False)


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def table_of(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def refusal(result):
    """The error, which must be one line with a non-zero exit."""
    assert result.exit_code != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line
