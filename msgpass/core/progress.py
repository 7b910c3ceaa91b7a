"""A progress bar that appears only once work has taken a while, and only on a terminal or in a notebook."""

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
        """Show that `done` of the total are finished. Any thread may call this."""
        if time.monotonic() - self._began < _QUIET_SECONDS:
            return
        from tqdm.auto import tqdm

        with _DRAWING:
            if self._bar is None:
                self._bar = tqdm(total=self._total, initial=done, unit=f" {self._unit}", leave=False, disable=None)
            self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._began = float("inf")  # a thread that is still at work draws nothing more
        if self._bar is not None:
            self._bar.close()
