"""The calls that only categorical circuits have."""

from __future__ import annotations

from typing import Any

import numpy as np

from msgpass.api.scheduler import Scheduler
from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.data.batch import Batch
from msgpass.data.joined import Joined
from msgpass.data.records import Records
from msgpass.data.rows import side_by_side
from msgpass.engine.blueprint import Blueprint
from msgpass.results.path import BestPath
from msgpass.results.trace import Trace
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.em import with_all
from msgpass.solvers.discrete.kernels.backward import BACKWARD
from msgpass.solvers.discrete.kernels.common import InLogs
from msgpass.solvers.discrete.paths import best_paths, draw_paths
from msgpass.solvers.discrete.sweeps import BACKWARDS, Pair, Samples, with_setting
from msgpass.units.categorical.node import Propagation
from msgpass.units.categorical.outcome import Discrete, labelled
from msgpass.units.categorical.tables import Dirichlet
from msgpass.units.categorical.tabular import COUNTS, Tabular


def decode(circuit: Circuit, data: Any) -> BestPath | list[BestPath]:
    """The jointly most probable values of all hidden states at all samples. A `Batch` gives a list."""
    takers = takers_of(circuit, "decode")
    if isinstance(data, Batch):
        return best_paths(circuit, Joined(takers, data, None, None))
    return best_paths(circuit, Records(takers, data, None, None))[0]


def sample_paths(circuit: Circuit, data: Any, draws: int = 1, *, seed: Any = None) -> dict[str, np.ndarray]:
    """Paths drawn from the posterior: for each hidden state, its labels in an array of shape (draws, samples)."""
    samples = Samples.of(Records(takers_of(circuit, "sample_paths"), data, None, None))
    drawn = draw_paths(circuit, samples, checks.whole(draws, "draws"), checks.generator(seed))
    return {name: labelled(indices, circuit[name].labels) for name, indices in drawn.items()}


def rewind(circuit: Circuit, data: Any) -> tuple[Circuit, dict[str, Any]]:
    """The backward half of `smooth`, as a circuit and its data, last sample first. Step it, draw it or run it."""
    takers = takers_of(circuit, "rewind")
    # Its data hold α in logs, so it must not take the shortcut through probabilities.
    given, pair = Records(takers, data, None, None), Pair(circuit, back=(InLogs, *BACKWARD))
    samples = Samples.of(given)
    taken, own = pair.rewound(samples, pair.settled(samples, pair.filtered(samples, careful=True)), BACKWARDS)
    streams = {name: (takers[name], taken.streams[name]) for name in given.given}
    own = {name: side_by_side(blocks, given.count) for name, blocks in own.items()}
    return pair.back.circuit.copy(), own | {
        name: unit.decode(stream) if isinstance(unit, Discrete) else stream for name, (unit, stream) in streams.items()
    }


def learned(circuit: Circuit, run: Trace | Scheduler) -> Circuit:
    """The circuit with the Dirichlet counts that a run has reached."""
    counted = {name: unit.counts for name, unit in circuit.units.items() if isinstance(unit, Tabular) and unit.counts}
    if not counted:
        raise InputError("The circuit has no table to learn. Give one as mp.Dirichlet(counts).")
    if not isinstance(run, Trace | Scheduler):
        raise InputError(f"Expected the Trace of mp.run, or a Scheduler, not {type(run).__name__}.")
    if isinstance(run, Trace) and not len(run):
        return circuit.copy()
    last: Any = -1 if isinstance(run, Trace) else ...
    return with_all(
        circuit,
        {unit: {name: Dirichlet(run.get(unit, name + COUNTS)[last]) for name in own} for unit, own in counted.items()},
    )


def with_propagation(
    circuit: Circuit,
    *,
    exact: bool | None = None,
    damping: float = Propagation.damping,
    tolerance: float = Propagation.tolerance,
    rounds: int = Propagation.rounds,
) -> Circuit:
    """A copy that is solved exactly, by loopy propagation (`exact=False`), or by default exactly while that is cheap.

    Loopy propagation keeps the share `damping` of each old log message. It stops when no message changes by more than
    `tolerance`, or after `rounds`.
    """
    if not isinstance(circuit, Circuit):
        raise InputError(f"Expected a Circuit, not {type(circuit).__name__}.")
    if not isinstance(exact, bool | None):
        raise InputError(f"exact is True, False or None, not {exact!r}.")
    if (share := float(checks.number(damping, "damping", zero_allowed=True))) >= 1:
        raise InputError(f"damping is the share of the old message that is kept, so it is below 1, not {damping!r}.")
    settings = Propagation(exact, share, float(checks.number(tolerance, "tolerance")), checks.whole(rounds, "rounds"))
    changed = with_setting(circuit.copy(), propagation=settings)
    Blueprint.of(changed)  # refuses a joint that is too large
    return changed
