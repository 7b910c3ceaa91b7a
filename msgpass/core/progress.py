"""A progress bar that appears only once work has taken a while, and only on a terminal or in a notebook."""

from __future__ import annotations

import threading
import time
from typing import Any, Self

_QUIET_SECONDS = 2.0
_DRAWING = threading.Lock()


class Progress:
    def __init__(self, total: int | None, unit: str) -> None:
        self._total, self._unit = total, unit
        self._began = time.monotonic()
        self._bar: Any = None

    def reach(self, done: int) -> None:
        """From any thread."""
        if time.monotonic() - self._began < _QUIET_SECONDS:
            return
        with _DRAWING:
            self._show(done)

    def _show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        else:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, unit=f" {self._unit}", leave=False, disable=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._began = float("inf")  # a thread that is still at work draws nothing more
        if self._bar is not None:
            self._bar.close()
