"""Every Python block of the manual runs, top to bottom, in one namespace for each page."""

import re
from pathlib import Path

import pytest

import graphs
import msgpass
import viz

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = text_of(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), namespace)


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#\s]+)", BLOCK.sub("", text_of(page)))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_api_page_lists_exactly_the_public_names():
    packages = {"mp": msgpass, "graphs": graphs, "viz": viz}
    listed = set(re.findall(r"`((?:mp|graphs|viz)\.\w+)`", text_of(ROOT / "docs" / "api.md")))
    assert listed == {f"{alias}.{name}" for alias, package in packages.items() for name in package.__all__}
