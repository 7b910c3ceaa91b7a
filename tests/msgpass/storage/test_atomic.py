import subprocess
import sys

import pytest

import msgpass as mp
from msgpass.storage import archive
from msgpass.storage.atomic import whole_file

STALLED_SAVE = """
import sys, numpy as np
from msgpass.storage import archive
class Stalls(list):
    def __iter__(self):
        yield np.ones(100_000)
        print("half way", flush=True)
        sys.stdin.read()
archive.write(sys.argv[1], "trace", Stalls())
"""


@pytest.mark.slow
def test_a_kill_during_a_save_leaves_the_previous_file(tmp_path):
    archive.write(tmp_path / "run", "trace", "earlier")
    command = [sys.executable, "-c", STALLED_SAVE, tmp_path / "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as saver:
        assert saver.stdout.readline() == "half way\n"
        saver.kill()
    assert archive.read(tmp_path / "run") == ("trace", "earlier")


def test_a_link_and_the_permissions_are_kept(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to(target)
    with whole_file(link) as draft:
        draft.write_text("new")
        assert target.read_text() == "old"
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(("name", "reason"), [("absent/file", "no folder"), (".", "is a folder")])
def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path, name, reason):
    with pytest.raises(mp.InputError, match=reason), whole_file(tmp_path / name):
        pytest.fail("the work began")
