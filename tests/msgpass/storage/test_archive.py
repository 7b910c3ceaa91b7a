import json
import zipfile

import numpy as np
import pytest

import msgpass as mp
from msgpass.storage import archive

CONTENT = {
    "arrays": [np.arange(6.0).reshape(2, 3).T, np.array(True), np.zeros((0, 2), int), np.array([1, 2], ">i4")],
    ("a", 1): {"dict": None, "array": (float("inf"), 2**100, "é\n")},
}


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "file", "trace", CONTENT)
    return tmp_path / "file"


def test_values_come_back_as_they_were(path):
    kind, content = archive.read(path)
    assert kind == "trace"
    np.testing.assert_equal(content, CONTENT)
    assert [array.dtype.kind for array in content["arrays"]] == list("fbii")


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(mp.StorageError, match="Cannot load .*file: It is truncated"):
            mp.load(path)


def test_no_flipped_byte_changes_a_value_silently(path):
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(archive.read(path)[1], CONTENT)
        except mp.StorageError:
            refused += 1
    assert refused > len(whole) / 2


def rewrite(path, manifest, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("manifest.json", json.dumps(manifest))
        file.writestr("arrays.bin", bytes(8))


def test_a_newer_format_is_refused(path):
    rewrite(path, {"msgpass": archive.FORMAT + 1})
    with pytest.raises(mp.StorageError, match=f"newer format {archive.FORMAT + 1}.*Upgrade"):
        mp.load(path)


@pytest.mark.parametrize("array", [["O", [1], 0], ["<f8", [10**12], 0], ["<f8", [1], 8]])
def test_arrays_of_objects_or_past_the_end_are_refused(path, array):
    rewrite(path, {"msgpass": 1, "kind": "trace", "content": {"array": array}})
    with pytest.raises(mp.StorageError, match="damaged"):
        mp.load(path)


def test_other_files_are_refused(path, tmp_path):
    np.savez(tmp_path / "other.npz", x=[1])
    (tmp_path / "table.csv").write_text("y\n1\n")
    rewrite(path, {"msgpass": 1}, zipfile.ZIP_DEFLATED)
    for other in (tmp_path / "other.npz", tmp_path / "table.csv", path):
        with pytest.raises(mp.StorageError, match="not written by mp.save"):
            mp.load(other)
    with pytest.raises(mp.StorageError, match="No such file"):
        mp.load(tmp_path / "absent")


def test_a_value_that_cannot_be_saved_leaves_the_earlier_file(path):
    with pytest.raises(mp.StorageError, match="type function"):
        archive.write(path, "trace", [np.ones(3), lambda: 0])
    np.testing.assert_equal(archive.read(path)[1], CONTENT)
    assert list(path.parent.iterdir()) == [path]
