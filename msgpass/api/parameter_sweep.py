"""One call over many circuits, records, seeds or settings, here or on a cluster."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from msgpass.core.errors import InputError, Interrupted, MsgpassError, about
from msgpass.core.progress import Progress


def sweep(
    call: Callable[..., Any],
    over: Mapping[str, Iterable[Any]],
    /,
    *,
    grid: bool = False,
    executor: Executor | None = None,
    **fixed: Any,
) -> list[Any]:
    """`call(**fixed, **case)` for each case, in order: `mp.sweep(mp.simulate, {"seed": range(20)}, circuit=...)`.

    `over` maps arguments to their values. Cases take the first of each, then the second, and so on; with `grid`, every
    combination, the last argument changing fastest. Cases that differ only in values share compiled code. `executor` is
    any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`.

    An error of msgpass's, or Ctrl-C, carries the results of the cases before it as `finished`.
    """
    values = {name: list(options) for name, options in over.items()}
    lengths = {name: len(options) for name, options in values.items()}
    if not values or (not grid and len(set(lengths.values())) > 1):
        raise InputError(f"A sweep needs as many values for each argument, or grid=True, but has {lengths}.")
    if both := values.keys() & fixed.keys():
        raise InputError(f"{both.pop()!r} is both swept and fixed.")
    rows = itertools.product(*values.values()) if grid else zip(*values.values())
    cases = [fixed | dict(zip(values, row)) for row in rows]
    finished: list[Any] = []
    results = (map if executor is None else executor.map)(functools.partial(_one_case, call), cases)
    with Progress(len(cases), "cases") as progress:
        try:
            for index in range(len(cases)):
                with about(f"Case {index}"):
                    finished.append(next(results))
                progress.reach(index + 1)
        except MsgpassError as error:
            error.finished = finished
            raise
        except KeyboardInterrupt:
            interruption = Interrupted()
            interruption.finished = finished
            raise interruption from None
    return finished


def _one_case(call: Callable[..., Any], case: Mapping[str, Any]) -> Any:
    return call(**case)
