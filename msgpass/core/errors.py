"""Every error that msgpass raises on purpose."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class MsgpassError(Exception):
    """The base of all msgpass errors. Each also derives from the built-in exception that fits.

    Attributes
    ----------
    finished : sequence
        In a sweep or a batch, the results of the cases before the one that failed.

    Examples
    --------
    >>> import msgpass as mp
    >>> try:
    ...     mp.sweep(mp.Circuit, {"orders": [1, 2, 0]})
    ... except mp.MsgpassError as error:
    ...     print(len(error.finished), error)
    2 Case 2: orders must be a whole number, 1 or more, not 0.
    """

    finished: Sequence[Any] = ()


class InputError(MsgpassError, ValueError):
    """A value, a table or a record that cannot be used.

    Examples
    --------
    >>> import msgpass as mp
    >>> mp.Normal(0.0, std=-1.0)
    Traceback (most recent call last):
    msgpass.core.errors.InputError: A Normal's std must be above 0. ...
    """


class WiringError(InputError):
    """Units or edges that do not fit together.

    Examples
    --------
    >>> import graphs
    >>> graphs.figure("8.7").lesion("y", "x0")
    Traceback (most recent call last):
    msgpass.core.errors.WiringError: There is no edge from 'y' to 'x0'. 'y' sends to: 'e_y'.
    """


class UnknownNameError(InputError, KeyError):
    """A name that is not among the choices. The message lists them.

    Examples
    --------
    >>> import graphs
    >>> graphs.figure("8.7")["e_x"]
    Traceback (most recent call last):
    msgpass.core.errors.UnknownNameError: There is no unit 'e_x'. Did you mean 'e_x0'? ...
    """

    __str__ = Exception.__str__  # KeyError would put the whole message in quotes


class FunctionError(InputError, TypeError):
    """A user's function that fails, cannot be traced, or does not always give the same answer.

    Examples
    --------
    >>> import graphs
    >>> graphs.hierarchy([graphs.Level(g=lambda v: v.no_such_method(), v=[0.0])])
    Traceback (most recent call last):
    msgpass.core.errors.FunctionError: Level 0: g: ...
    """


class StorageError(InputError):
    """A file that cannot be loaded, or a value that cannot be saved.

    Examples
    --------
    >>> import msgpass as mp
    >>> mp.load("absent.msgpass")
    Traceback (most recent call last):
    msgpass.core.errors.StorageError: Cannot load absent.msgpass: It cannot be opened: ...
    """


class OrderError(MsgpassError, RuntimeError):
    """Scheduler calls made out of order.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> mp.Scheduler(graphs.hmm([[1, 0], [0, 1]], [[1, 0], [0, 1]])).forward()
    Traceback (most recent call last):
    msgpass.core.errors.OrderError: forward() is out of order: observe() comes next. ...
    """


class StoppedError(MsgpassError):
    """A run that could not get past a sample.

    Attributes
    ----------
    unit : str or None
        The unit at which it stopped.
    sample : int or None
        The sample at which it stopped, counted from 0.
    trace : Trace or None
        From `run`, the samples before that one.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> never_changes = graphs.hmm([[1, 0], [0, 1]], [[1, 0], [0, 1]])
    >>> try:
    ...     mp.run(never_changes, {"o": [0, 0, 1]})
    ... except mp.StoppedError as error:
    ...     print(error.sample, len(error.trace))
    2 2
    """

    unit: str | None = None
    sample: int | None = None
    trace: Any = None  # a `Trace`, which a later layer defines


class DivergenceError(StoppedError, FloatingPointError):
    """Beliefs or errors that grew without bound, or became NaN.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> circuit = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0])], orders=1)
    >>> mp.run(circuit, {"y": [1.0] * 100}, rule=mp.Euler(gain=10))
    Traceback (most recent call last):
    msgpass.core.errors.DivergenceError: ...
    """


class ImpossibleObservationError(StoppedError, ValueError):
    """An observation to which the model gives probability zero.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> never_changes = graphs.hmm([[1, 0], [0, 1]], [[1, 0], [0, 1]])
    >>> mp.run(never_changes, {"o": [0, 0, 1]})
    Traceback (most recent call last):
    msgpass.core.errors.ImpossibleObservationError: ...sample 2...
    """


class ConvergenceError(MsgpassError, RuntimeError):
    """A fit or a smoother that did not converge within its limit of iterations.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> level = graphs.Level(g=lambda v: v, v=[0.0], log_precision_g=mp.Normal(0.0, std=3.0))
    >>> mp.fit(graphs.hierarchy([level], orders=1), {"y": [90.0, -70.0, 40.0]}, iterations=1)
    Traceback (most recent call last):
    msgpass.core.errors.ConvergenceError: ...
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run or a sweep. It carries the work that was finished.

    Attributes
    ----------
    trace : Trace or None
        From `run`, the samples that were finished.
    finished : sequence
        In a sweep or a batch, the results of the cases that were finished.

    Examples
    --------
    >>> import msgpass as mp
    >>> def square(n):
    ...     if n == 3:
    ...         raise KeyboardInterrupt
    ...     return n * n
    >>> try:
    ...     mp.sweep(square, {"n": range(5)})
    ... except mp.Interrupted as interruption:
    ...     print(interruption.finished)
    [0, 1, 4]
    """

    trace: Any = None  # a `Trace`, which a later layer defines
    finished: Sequence[Any] = ()


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Prefix `subject` to the message of any msgpass error raised inside."""
    try:
        yield
    except MsgpassError as error:
        error.args = (f"{subject}: {error}",)
        raise


def listing(names: Iterable[object], most: int = 20) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest if shown else "none"


def unknown_name(what: str, name: object, known: Iterable[object]) -> UnknownNameError:
    choices = list(known)
    close = difflib.get_close_matches(str(name), [str(choice) for choice in choices], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UnknownNameError(f"There is no {what} {name!r}.{hint} The choices are: {listing(choices)}.")


def require_known(what: str, name: object, known: Collection[object]) -> None:
    """Raise `unknown_name` unless `name` is in `known`."""
    if name not in known:
        raise unknown_name(what, name, known)
