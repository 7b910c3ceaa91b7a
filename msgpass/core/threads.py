"""Independent calls of compiled code, run in parallel threads. Compiled code releases the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgpass.xla import own_settings

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORTH_THREADS = 2e-3  # seconds of work, which is several times what starting them takes


def on_cores(function: Callable[[Item], Result], items: Sequence[Item], *, worth: bool) -> Iterator[Result]:
    """`map`, in threads if the work is `worth` them. Closing the iterator cancels the calls that have not begun."""
    if not worth or min(CORES, len(items)) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(min(CORES, len(items)))
    try:
        yield from pool.map(own_settings()(function), items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
