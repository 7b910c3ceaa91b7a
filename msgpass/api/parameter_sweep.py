"""One call over many circuits, records, seeds or settings, here or on a cluster."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import TypeVar

from msgpass.core.errors import InputError, Interrupted, MsgpassError, about
from msgpass.core.progress import Progress

Result = TypeVar("Result")


def sweep(
    call: Callable[..., Result],
    over: Mapping[str, Iterable[object]],
    /,
    *,
    grid: bool = False,
    executor: Executor | None = None,
    **fixed: object,
) -> list[Result]:
    """Repeat one call over many circuits, records, seeds or settings, here or on a cluster.

    Cases that differ only in values share compiled code.

    Parameters
    ----------
    call : callable
        Called as `call(**fixed, **case)`: `mp.run`, `mp.simulate`, or any other function.
    over : mapping of str to iterable
        The values of each swept argument. The cases take the first of each, then the second, and so on.
    grid : bool, default False
        Take every combination instead, with the last argument changing fastest.
    executor : concurrent.futures.Executor, optional
        Where to run the cases, such as Dask's `client.get_executor()`. By default they run here, in turn.
    **fixed
        The arguments that all cases share.

    Returns
    -------
    list
        The results, in the order of the cases.

    Raises
    ------
    InputError
        If the arguments have unequal numbers of values without `grid`, or one is both swept and fixed.
    MsgpassError, Interrupted
        From a case, or on Ctrl-C. Its `finished` holds the results of the cases before.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> traces = mp.sweep(mp.run, {"data": [{"o": [0, 0, 1]}, {"o": [0, 1, 0]}]}, circuit=weather)
    >>> [round(trace.log_evidence, 2) for trace in traces]
    [-2.12, -2.4]
    """
    values = {name: list(options) for name, options in over.items()}
    lengths = {name: len(options) for name, options in values.items()}
    if not values or (not grid and len(set(lengths.values())) > 1):
        raise InputError(f"A sweep needs as many values for each argument, or grid=True, but has {lengths}.")
    if both := values.keys() & fixed.keys():
        raise InputError(f"{both.pop()!r} is both swept and fixed.")
    rows = itertools.product(*values.values()) if grid else zip(*values.values())
    cases = [fixed | dict(zip(values, row)) for row in rows]
    finished: list[Result] = []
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


def _one_case(call: Callable[..., Result], case: Mapping[str, object]) -> Result:
    return call(**case)
