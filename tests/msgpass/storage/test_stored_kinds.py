"""These files were written by earlier versions, with the numbers that each went on to. Never write them again."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.stored import RUNS, RUNS_OF_FORMAT_2, SAMPLES, SAVED_AFTER, go_on

HERE = Path(__file__).parent
FILES = [HERE / "format_1" / "kinds" / name for name in RUNS] + [HERE / "format_2" / name for name in RUNS_OF_FORMAT_2]


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(HERE)))
def test_a_scheduler_goes_on_as_it_was_saved_and_so_does_its_next_save(file, tmp_path):
    (build, rule), again = RUNS_OF_FORMAT_2[file.name], tmp_path / "run.msgpass"
    mp.save(mp.load(file.with_suffix(".msgpass"), build(), rule=rule), again)
    seen = go_on(mp.load(again, build(), rule=rule), SAVED_AFTER, SAMPLES)
    assert_allclose(seen, json.loads((file.parent / "continued.json").read_text())[file.name], rtol=1e-7, atol=1e-10)
