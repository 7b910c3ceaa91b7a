"""The calls that only categorical circuits have."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Mapping
from typing import overload

import numpy as np

from msgpass.api.scheduler import Scheduler
from msgpass.circuit import Circuit
from msgpass.core import Seed, checks
from msgpass.core.errors import InputError, OrderError, require_known
from msgpass.data import Record, records
from msgpass.data.batch import Batch
from msgpass.data.joined import Joined
from msgpass.data.records import Records
from msgpass.data.rows import side_by_side
from msgpass.engine.blueprint import Blueprint
from msgpass.results.path import BestPath
from msgpass.results.trace import Recorded, Trace
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.em import with_all
from msgpass.solvers.discrete.kernels.backward import BACKWARD
from msgpass.solvers.discrete.kernels.common import InLogs
from msgpass.solvers.discrete.paths import best_paths, draw_paths
from msgpass.solvers.discrete.sweeps import BACKWARDS, Pair, Samples, Swept, with_setting
from msgpass.units.categorical.node import Propagation
from msgpass.units.categorical.outcome import Discrete, labelled
from msgpass.units.categorical.tables import Dirichlet
from msgpass.units.categorical.tabular import COUNTS, Tabular


@overload
def decode(circuit: Circuit, data: Batch) -> list[BestPath]: ...
@overload
def decode(circuit: Circuit, data: Record) -> BestPath: ...
def decode(circuit: Circuit, data: Record | Batch) -> BestPath | list[BestPath]:
    """Find the jointly most probable values of all hidden states at all samples, by the Viterbi algorithm.

    Parameters
    ----------
    circuit : Circuit
        A categorical circuit.
    data : dict, DataFrame or Batch
        As for `run`.

    Returns
    -------
    BestPath
        Or a list of them, for a `Batch`.

    Raises
    ------
    InputError
        If the data do not fit, or the circuit is not categorical or needs loopy propagation.
    ImpossibleObservationError
        If an observation has probability 0.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> mp.decode(weather, {"o": [0, 0, 1]})["s"].tolist()
    ['wet', 'wet', 'dry']
    """
    takers = takers_of(circuit, "decode")
    if isinstance(data, Batch):
        return best_paths(circuit, Joined(takers, data, None, None))
    return best_paths(circuit, Records(takers, data, None, None))[0]


def sample_paths(circuit: Circuit, data: Record, draws: int = 1, *, seed: Seed = None) -> dict[str, np.ndarray]:
    """Draw paths of the hidden states from their posterior, by forward filtering and backward sampling.

    Parameters
    ----------
    circuit : Circuit
        A categorical circuit.
    data : dict or DataFrame
        One record, as for `run`.
    draws : int, default 1
        How many paths.
    seed : int or numpy.random.Generator, optional
        Fixes the draw.

    Returns
    -------
    dict of str to ndarray
        For each hidden state, its labels in an array of shape (draws, samples).

    Raises
    ------
    InputError
        If the data do not fit, or the circuit is not categorical or needs loopy propagation.
    ImpossibleObservationError
        If an observation has probability 0.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> paths = mp.sample_paths(weather, {"o": [0, 0]}, 2000, seed=0)["s"]
    >>> paths.shape, round(float((paths[:, 0] == "wet").mean()), 1)
    ((2000, 2), 0.9)
    """
    samples = Samples.of(Records(takers_of(circuit, "sample_paths"), data, None, None))
    drawn = draw_paths(circuit, samples, checks.whole(draws, "draws"), checks.generator(seed))
    return {name: labelled(indices, circuit[name].labels) for name, indices in drawn.items()}


def rewind(circuit: Circuit, data: Record) -> tuple[Circuit, dict[str, np.ndarray]]:
    """Give the backward half of `smooth` as a circuit and its data, to step, draw or run.

    Parameters
    ----------
    circuit : Circuit
        A categorical circuit.
    data : dict or DataFrame
        One record, as for `run`.

    Returns
    -------
    circuit : Circuit
        With the same units and edges.
    data : dict
        The record, last sample first, with the messages that the forward filter left.

    Raises
    ------
    InputError
        If the data do not fit, or the circuit is not categorical.
    ImpossibleObservationError
        If an observation has probability 0.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> back, record = mp.rewind(weather, {"o": [0, 0, 1]})
    >>> mp.run(back, record).mean("s")[::-1, 0].round(2)
    array([0.86, 0.8 , 0.19])
    """
    takers = takers_of(circuit, "rewind")
    # The forward messages α reach the backward circuit as logs, so it cannot use the probability-space path.
    given, pair = Records(takers, data, None, None), Pair(circuit, back=(InLogs, *BACKWARD))
    samples = Samples.of(given)
    taken, forward = pair.rewound(samples, pair.settled(samples, pair.filtered(samples, careful=True)), BACKWARDS)
    streams = {name: (takers[name], taken.streams[name]) for name in given.given}
    own = {name: side_by_side(blocks, given.count) for name, blocks in forward.items()}
    return pair.back.circuit.copy(), own | {
        name: unit.decode(stream) if isinstance(unit, Discrete) else stream for name, (unit, stream) in streams.items()
    }


def learned(circuit: Circuit, run: Trace | Scheduler) -> Circuit:
    """Put the Dirichlet counts that a run has reached into its circuit.

    Parameters
    ----------
    circuit : Circuit
        A circuit with tables given as `Dirichlet`.
    run : Trace or Scheduler
        A run of that circuit.

    Returns
    -------
    Circuit
        A copy that starts from those counts.

    Raises
    ------
    InputError
        If the circuit has no such table, or `run` is not a run of it.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> chain = graphs.hmm([[1, 0], [0, 1]], mp.Dirichlet([[1, 1], [1, 1]]))
    >>> wiser = mp.learned(chain, mp.run(chain, {"o": [0, 0, 0, 1]}))
    >>> wiser["e_s"].counts["B"].tolist()
    [[3.0, 1.0], [2.0, 1.0]]
    """
    counted = {name: unit.counts for name, unit in circuit.units.items() if isinstance(unit, Tabular) and unit.counts}
    if not counted:
        raise InputError("The circuit has no table to learn. Give one as mp.Dirichlet(counts).")
    if not isinstance(run, Trace | Scheduler):
        raise InputError(f"Expected the Trace of mp.run, or a Scheduler, not {type(run).__name__}.")
    if isinstance(run, Trace) and not len(run):
        return circuit.copy()
    last = -1 if isinstance(run, Trace) else ...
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
    """Choose between exact inference and loopy belief propagation, for a categorical circuit with loops.

    Parameters
    ----------
    circuit : Circuit
        A categorical circuit.
    exact : bool, optional
        True for exact inference, and False for loopy. By default it is exact while that is cheap.
    damping : float, default 0.3
        The share of each old log message that loopy propagation keeps, from 0 to below 1.
    tolerance : float, default 1e-8
        It stops when no message changes by more than this.
    rounds : int, default 300
        Or after this many rounds. `trace.notes["converged"]` says which.

    Returns
    -------
    Circuit
        A changed copy.

    Raises
    ------
    InputError
        If a setting is out of range, or exact inference would need too large a table.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> exact = mp.with_propagation(weather, exact=True)
    >>> mp.run(exact, {"o": [0, 0, 1]}).notes["approximate"]
    False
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


class FixedLag:
    """Fixed-lag smoothing: filters samples as they arrive, and revises the beliefs about the last few.

    Parameters
    ----------
    circuit : Circuit
        A categorical circuit.
    lag : int
        How many samples before the newest are revised.

    Attributes
    ----------
    scheduler : Scheduler
        The forward filter, to read its beliefs and messages.

    Raises
    ------
    InputError
        If the circuit is not categorical, or `lag` is not a whole number, 0 or more.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> online = mp.FixedLag(weather, lag=1)
    >>> for outcome in (0, 0, 1):
    ...     online.step(o=outcome)
    >>> online.samples, online.mean("s")[:, 0].round(2)
    (range(1, 3), array([0.8 , 0.19]))
    """

    def __init__(self, circuit: Circuit, lag: int) -> None:
        self._takers = takers_of(circuit, "FixedLag")
        self.lag = checks.whole(lag, "lag", least=0)
        self._pair = Pair(circuit)
        self.scheduler = Scheduler(self._pair.forth.circuit)
        self._rows: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 1)
        self._memories: deque[dict[str, np.ndarray]] = deque(maxlen=self.lag + 2)
        self._converged: deque[bool] = deque(maxlen=self.lag + 1)
        # A sensor that is left out of a step is missing, and a known input keeps its value.
        self._defaults = {
            name: np.full((1, unit.width), np.nan if unit.required else unit.example())
            for name, unit in self._takers.items()
        }

    def step(self, data: Mapping[str, object] | None = None, /, **named: object) -> None:
        """Take one sample. A sensor that is left out is missing, and a known input keeps its value.

        Parameters
        ----------
        data : mapping, optional
            The sample by unit name.
        **named
            The sample by keyword, as in `o=1`.
        """
        data, position, forth = {**(data or {}), **named}, self.scheduler.sample + 1, self._pair.forth
        present = {name: [value] for name, value in data.items() if value is not None or name not in self._takers}
        row = self._defaults | records.encode(self._takers, present, position)
        own = forth.own_data(Samples({}, np.array([position]), np.zeros(1), True), self._pair.no_future(1))
        self.scheduler.step(data | {name: side_by_side(blocks, 1)[0] for name, blocks in own.items()})
        self._rows.append(row)
        self._defaults |= {name: row[name] for name, unit in self._takers.items() if not unit.sensory}
        self._memories.append({name: self.scheduler.get(name, "memory") for name in forth.keepers})
        watched = (name for name, unit in forth.units.items() if getattr(unit, "iterates", False))
        self._converged.append(all(self.scheduler.get(name, "converged") for name in watched))
        vars(self).pop("_revised", None)

    @property
    def samples(self) -> range:
        """The numbers of the samples that are still being revised."""
        return range(self.scheduler.sample + 1 - len(self._rows), self.scheduler.sample + 1)

    def mean(self, name: str) -> np.ndarray:
        """A state's probabilities at each of `samples`, given everything so far.

        Parameters
        ----------
        name : str
            A categorical state.

        Returns
        -------
        ndarray
            Of shape (samples, size), oldest first.

        Raises
        ------
        OrderError
            Before the first step.
        """
        require_known("categorical state", name, self._pair.back.states)
        return np.array(self._revised[0][name]["mean"][::-1])

    @property
    def notes(self) -> dict[str, object]:
        """Whether the revised beliefs are approximate and have converged, as in `Trace.notes`."""
        return self._revised[1]

    @functools.cached_property
    def _revised(self) -> tuple[Recorded, dict[str, object]]:
        if not self._rows:
            raise OrderError("There is no sample to revise. Call step() first.")
        # One more row stands in front, for the belief that the oldest sample started from.
        rows, memories = [self._rows[0], *self._rows], [self._memories[0], *self._memories][-len(self._rows) - 1 :]
        positions = np.arange(self.samples.start - 1.0, self.samples.stop)
        samples = Samples(
            {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}, positions, positions, False
        )
        filtered = Swept(
            {name: {"memory": np.array([one[name] for one in memories])} for name in memories[0]}, True, None
        )
        self._pair.converged = all(self._converged)
        swept = self._pair.revised(samples, filtered, np.arange(len(self._rows), 0, -1), self._pair.back.states)
        return swept.record, self._pair.notes()
