"""draw, figures, replay and step."""

import re

import networkx as nx
import pytest
from click.testing import CliRunner

import graphs
import msgpass as mp
from docs.images.regenerate import draw_gallery
from msgpass.cli.main import main
from msgpass.cli.model import load_model
from tests.support import pictures
from tests.support.command import WALK, WEATHER, msgpass, refusal, write


@pytest.fixture
def walk(tmp_path):
    return write(tmp_path, "walk.py", WALK), write(tmp_path, "walk.csv", "y\n1\n2\n4\n")


def test_draw_takes_a_view_and_its_options(walk, tmp_path):
    out = tmp_path / "c.svg"
    assert msgpass("draw", walk[0], "--out", out, "--view", "inputs", "--unit", "x0").exit_code == 0
    assert "The inputs of x0" in pictures.texts(out.read_text("utf-8"))
    assert msgpass("draw", walk[0], "--out", out, "--fold", "0").exit_code == 0
    assert "level 0: 5 units" in pictures.texts(out.read_text("utf-8"))
    assert msgpass("draw", walk[0], "--out", tmp_path / "c.graphml").exit_code == 0
    assert len(nx.read_graphml(tmp_path / "c.graphml")) == 7


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("c.gif", [], "'c.gif'"),
        ("c.svg", ["--unit", "x0"], "no option"),
        ("c.graphml", ["--fold", "0"], "whole circuit"),
    ],
)
def test_a_refused_drawing_leaves_no_file(name, more, message, walk, tmp_path):
    assert message in refusal(msgpass("draw", walk[0], "--out", tmp_path / name, *more))
    assert not (tmp_path / name).exists()


@pytest.mark.slow
def test_figures_writes_all_nine_as_the_gallery_does(tmp_path):
    assert msgpass("figures", "--out", tmp_path / "figures").exit_code == 0
    written = {path.name: path.read_text("utf-8") for path in (tmp_path / "figures").iterdir()}
    assert set(written) == {f"figure-8.{number}.svg" for number in range(7, 16)}
    assert len(pictures.groups(written["figure-8.14.svg"], "edge")) == 2 * len(graphs.figure("8.14").edges())
    draw_gallery(tmp_path)
    assert written == {name: (tmp_path / name).read_text("utf-8") for name in written}


@pytest.mark.slow
def test_replay_writes_a_page(walk, tmp_path):
    assert msgpass("replay", *walk, "--dt", "0.5", "--samples", "1:", "--out", tmp_path / "run.html").exit_code == 0
    assert '"times":[0.5,1.0]' in (tmp_path / "run.html").read_text("utf-8")
    assert "FIRST:END" in refusal(msgpass("replay", *walk, "--samples", "all", "--out", tmp_path / "run.html"))


def stepped(files, *commands):
    """What each command printed."""
    result = CliRunner().invoke(main, ["step", *map(str, files)], "\n".join(commands) + "\n", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return re.split(r"^(?:sample \d+ \w+|end)> .*\n", result.stdout, flags=re.MULTILINE)[1:]


@pytest.mark.slow
def test_step_shows_the_schedulers_messages(walk):
    scheduler = mp.Scheduler(load_model(walk[0]).circuit)
    scheduler.observe(y=1.0)
    forward, backward = scheduler.forward(), scheduler.backward()
    scheduler.step(y=2.0)
    replies = stepped(walk, "m", "", "p", "p", "s", "u x0", "g 0", "m 2", "s 9", "m", "q")
    expected = [forward[:1], forward[1:2], forward[2:], backward]
    for reply, messages in zip(replies[:4] + replies[7:8], [*expected, forward[:2]]):
        assert [line.split(maxsplit=2)[2] for line in reply.splitlines()] == list(map(str, messages))
    assert f"{scheduler.belief('x0').mean[0]:.6g}" in replies[4]
    assert f"free energy {scheduler.free_energy:.6g} at time 1" in replies[4]
    assert "dμ̃_x/dt" in replies[5] and "from e_y" in replies[5]
    assert "at time 2" in replies[8]
    assert "has ended" in replies[9]


def test_step_survives_mistakes_and_ends_with_its_input(tmp_path):
    files = write(tmp_path, "w.py", WEATHER), write(tmp_path, "w.csv", "o\nsun\nlight rain\n")
    replies = stepped(files, "b", "jump", "u nobody", "g 7", "m x", "s", "u s")
    for reply, words in zip(replies, ["0.5", "no command", "no unit", "0 to 1", "count", "0.727273", "softmax"]):
        assert words in reply
