"""Every error that msgpass raises on purpose."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class MsgpassError(Exception):
    """The base of all msgpass errors."""

    finished: Sequence[Any] = ()  # in a sweep or a batch, the results of the cases before this one


class InputError(MsgpassError, ValueError):
    """A value, a table or a record that cannot be used."""


class WiringError(InputError):
    """Units or edges that do not fit together."""


class UnknownNameError(InputError, KeyError):
    """A name that nothing answers to."""

    __str__ = Exception.__str__  # KeyError would put the whole message in quotes


class FunctionError(InputError, TypeError):
    """A user's function that fails, cannot be traced, or does not always give the same answer."""


class OrderError(MsgpassError, RuntimeError):
    """Scheduler calls made out of order."""


class StoppedError(MsgpassError):
    """A run that could not get past a sample. `trace` holds the samples before it."""

    unit: str | None = None
    sample: int | None = None
    trace: Any = None  # a `Trace`, which a later layer defines


class DivergenceError(StoppedError, FloatingPointError):
    """Beliefs or errors that grew without bound or stopped being numbers."""


class ImpossibleObservationError(StoppedError, ValueError):
    """An observation to which the model gives probability zero."""


class ConvergenceError(MsgpassError, RuntimeError):
    """An iteration that did not reach its answer."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `trace` holds the samples that were finished."""

    trace: Any = None  # a `Trace`, which a later layer defines
    finished: Sequence[Any] = ()


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what any msgpass error raised inside is about."""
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
