"""Real Chromium, found on PATH or named by MSGPASS_BROWSER."""

import os
import shutil
from contextlib import contextmanager

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = [
    "--no-first-run",
    *(f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")),
]


def is_wanted():
    """A browser that is named must be there; otherwise one is used if it is found."""
    return "MSGPASS_BROWSER" in os.environ or any(map(shutil.which, _NAMES))


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    name = os.environ.get("MSGPASS_BROWSER") or next(filter(shutil.which, _NAMES))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(name) or name, args=_QUIET)
