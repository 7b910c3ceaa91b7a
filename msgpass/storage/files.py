"""`save` and `load`."""

from __future__ import annotations

import functools
import os
from typing import Any

from msgpass.api.scheduler import Scheduler
from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, about
from msgpass.engine.rule import Rule
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.results.traces import Traces
from msgpass.storage import archive, checkpoint, fits, migration, traces
from msgpass.storage.archive import StorageError


def save(thing: Trace | Traces | Fit | Scheduler, path: str | os.PathLike[str]) -> None:
    """Write a trace, a fit, or a scheduler at any point of a pass. The file is replaced whole or not at all."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"mp.save takes the thing and then the path, but the path is a {type(path).__name__}.")
    if isinstance(thing, Trace):
        archive.write(path, "trace", traces.describe(thing))
    elif isinstance(thing, Traces):
        archive.write(path, "traces", [traces.describe(trace) for trace in thing])
    elif isinstance(thing, Fit):
        archive.write(path, "fit", fits.describe(thing))
    elif isinstance(thing, Scheduler):
        archive.write(path, "scheduler", checkpoint.describe(thing))
    else:
        raise StorageError(
            f"mp.save takes a trace, a fit or a scheduler, not a {type(thing).__name__}. A circuit holds functions, "
            "so keep the Python file that builds it."
        )


def load(path: str | os.PathLike[str], circuit: Circuit | None = None, *, rule: Rule | None = None) -> Any:
    """Read what `save` wrote. Files hold no code, so a scheduler needs its `circuit` again, and so does `fit.circuit`.

    A scheduler keeps its rule, times and seed. Only a kind of rule that you wrote has to be given again.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(circuit, Circuit | None):
        raise InputError("mp.load takes a path and then, for a scheduler or a fit, the circuit.")
    with about(f"Cannot load {os.fspath(path)}"):
        kind, saved = archive.read(path, functools.partial(migration.upgrade, circuit))
        if kind == "trace":
            return traces.rebuild(saved)
        if kind == "traces":
            return Traces(map(traces.rebuild, saved))
        if kind in ("fit", "scheduler") and circuit is not None:
            circuit = migration.with_saved_smoothness(saved["circuit"], circuit)
        if kind == "fit":
            return fits.rebuild(saved, circuit)
        if kind != "scheduler":
            raise StorageError(f"It holds a {kind}, which this msgpass cannot read. Upgrade msgpass.")
        if circuit is None:
            raise StorageError("It holds a scheduler, which needs its circuit: mp.load(path, circuit).")
        return checkpoint.rebuild(saved, circuit, rule)
