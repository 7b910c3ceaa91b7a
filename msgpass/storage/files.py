"""`save` and `load`."""

import functools
import os

from msgpass.api.scheduler import Scheduler
from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, StorageError, about
from msgpass.engine.rule import Rule
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.results.traces import Traces
from msgpass.storage import archive, checkpoint, migration, results


def save(thing: Trace | Traces | Fit | Scheduler, path: str | os.PathLike[str]) -> None:
    """Write a result or a running scheduler to a file, which holds numbers and text, and never code.

    Parameters
    ----------
    thing : Trace, Traces, Fit or Scheduler
        A scheduler may be at any point of a pass. A circuit cannot be saved: keep the Python file that builds it.
    path : str or path-like
        The file. An existing one is replaced whole or not at all.

    Raises
    ------
    StorageError
        If the thing cannot be saved.
    InputError
        If the path cannot be written.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> mp.save(mp.run(weather, {"o": [0, 0]}), "trace.msgpass")
    >>> mp.load("trace.msgpass").mean("s")[:, 0].round(3)
    array([0.818, 0.883])
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"mp.save takes the thing and then the path, but the path is a {type(path).__name__}.")
    if isinstance(thing, Trace):
        archive.write(path, "trace", results.describe_trace(thing))
    elif isinstance(thing, Traces):
        archive.write(path, "traces", [results.describe_trace(trace) for trace in thing])
    elif isinstance(thing, Fit):
        archive.write(path, "fit", results.describe_fit(thing))
    elif isinstance(thing, Scheduler):
        archive.write(path, "scheduler", checkpoint.describe(thing))
    else:
        raise StorageError(
            f"mp.save takes a trace, a fit or a scheduler, not a {type(thing).__name__}. A circuit holds functions, "
            "so keep the Python file that builds it."
        )


def load(
    path: str | os.PathLike[str], circuit: Circuit | None = None, *, rule: Rule | None = None
) -> Trace | Traces | Fit | Scheduler:
    """Read what `save` wrote. A scheduler goes on exactly where it stood, with its rule, times and seed.

    Parameters
    ----------
    path : str or path-like
        The file.
    circuit : Circuit, optional
        The circuit, built as it was then. Files hold no code, so a scheduler needs it, and so does `fit.circuit`.
    rule : Rule, optional
        Needed only for a scheduler that ran under a kind of rule that you wrote, unless the circuit names it.

    Returns
    -------
    Trace, Traces, Fit or Scheduler
        Whichever was saved.

    Raises
    ------
    StorageError
        If the file is absent, damaged or of a newer format, or was saved for a different circuit or rule.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> scheduler = mp.Scheduler(weather)
    >>> scheduler.step(o=0)
    >>> mp.save(scheduler, "run.msgpass")
    >>> resumed = mp.load("run.msgpass", weather)
    >>> resumed.step(o=0)
    >>> resumed.belief("s").mean.round(3)
    array([0.883, 0.117])
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(circuit, Circuit | None):
        raise InputError("mp.load takes a path and then, for a scheduler or a fit, the circuit.")
    with about(f"Cannot load {os.fspath(path)}"):
        kind, saved = archive.read(path, functools.partial(migration.upgrade, circuit))
        if kind == "trace":
            return results.rebuild_trace(saved)
        if kind == "traces":
            return Traces(map(results.rebuild_trace, saved))
        if kind in ("fit", "scheduler") and circuit is not None:
            circuit = migration.with_saved_smoothness(saved["circuit"], circuit)
        if kind == "fit":
            return results.rebuild_fit(saved, circuit)
        if kind != "scheduler":
            raise StorageError(f"It holds a {kind}, which this msgpass cannot read. Upgrade msgpass.")
        if circuit is None:
            raise StorageError("It holds a scheduler, which needs its circuit: mp.load(path, circuit).")
        return checkpoint.rebuild(saved, circuit, rule)
