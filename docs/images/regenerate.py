"""Write the pictures in this folder again: `python -m docs.images.regenerate`. The screenshot needs Chromium."""

import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import graphs
import viz
from examples import rao_ballard
from tests.support.browser import chromium

HERE = Path(__file__).parent.resolve()


def draw_gallery(folder: Path) -> None:
    page = (HERE.parent / "gallery.md").read_text("utf-8")
    with contextlib.chdir(folder):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})


def photograph_replay(folder: Path) -> None:
    t = 0.1 * np.arange(300)
    page_file = viz.replay(graphs.figure("8.10"), {"y": np.sin(t) + np.sin(t / 3)}, dt=0.1).save(folder / "run.html")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        page.goto(page_file.as_uri())
        page.fill("#scrub", "140")
        page.click("#next-pass")
        page.screenshot(path=folder / "replay.png")


def main() -> None:
    draw_gallery(HERE)
    viz.draw(graphs.figure("8.10"), HERE / "circuit.svg")
    with tempfile.TemporaryDirectory() as folder:
        photograph_replay(Path(folder))
        rao_ballard.main(Path(folder))
        for name in ("replay.png", "rao_ballard.png"):
            Image.open(Path(folder, name)).convert("RGB").quantize().save(HERE / name, optimize=True)


if __name__ == "__main__":
    main()
