"""The Baum-Welch algorithm: expectation-maximisation over whole records."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Seed, checks
from msgpass.core.errors import InputError, StoppedError, listing, unknown_name
from msgpass.core.progress import Progress
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.data.joined import Joined
from msgpass.data.records import Records
from msgpass.results.fit import Fit
from msgpass.results.trace import Recorded
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.kernels.counting import COUNTING
from msgpass.solvers.discrete.sampling import factors_of
from msgpass.solvers.discrete.sweeps import BACKWARDS, Pair, Samples
from msgpass.units.categorical.factor import Factor
from msgpass.units.categorical.potential import Potential
from msgpass.units.categorical.tables import Dirichlet, numbers_of
from msgpass.units.categorical.tabular import Tabular
from msgpass.xla import own_settings

_RESTARTS_FOR_TWINS = 8  # where two values of a state start alike
UnitValues = dict[str, dict[str, np.ndarray | Dirichlet]]  # unit: name: value


class _Ascent(NamedTuple):
    values: UnitValues
    history: list[float]  # the log evidence before each step, and after the last
    score: float  # the last log evidence, plus the log prior of any Dirichlet counts
    converged: bool
    collapsed: bool  # a state has shrunk onto a few samples


@own_settings()
def fit_by_em(
    circuit: Circuit,
    data: Record | Batch,
    dt: float | None,
    times: Times,
    *,
    learn: str | Iterable[str] | None = None,
    restarts: int | None = None,
    iterations: int = 2000,
    tolerance: float = 1e-7,
    seed: Seed = 0,
) -> Fit:
    """Baum-Welch from the circuit's own values, and from `restarts` random ones.

    EM cannot part states that start with the same likelihood, so only then does it restart unasked.
    """
    takers = takers_of(circuit, "fit", whole=True)
    given = Joined(takers, data, dt, times) if isinstance(data, Batch) else Records(takers, data, dt, times)
    if all(np.isnan(given.streams[name]).all() for name, unit in takers.items() if unit.sensory):
        raise InputError("There is nothing to learn from: the data hold no observed sample.")
    titles = _titles(circuit)
    em = _BaumWelch(circuit, Samples.of(given), _chosen(circuit, titles, learn))
    limits = checks.whole(iterations, "iterations"), float(checks.number(tolerance, "tolerance", zero_allowed=True))
    if restarts is None:
        restarts = _RESTARTS_FOR_TWINS if em.has_twins() else 0
    random, restarts = checks.generator(seed), checks.whole(restarts, "restarts", least=0)
    with Progress(None if restarts else iterations, "EM steps") as progress:
        climbs = [em.climb({}, *limits, progress)]
        for _ in range(restarts):
            with contextlib.suppress(StoppedError):  # a random start may rule the data out
                climbs.append(em.climb(em.random_start(random), *limits, progress))
    best = max(climbs, key=lambda climb: (not climb.collapsed, round(climb.score, 4)))  # a tie goes to the earlier
    details = {
        "history": np.array(best.history),
        "iterations": len(best.history) - 1,
        "converged": best.converged,
        "collapsed": best.collapsed,
        "approximate": bool(em.pair.loopy),
        "starts": np.array([climb.history[-1] for climb in climbs]),
    }
    found = {titles[unit, name]: value for unit, own in best.values.items() for name, value in own.items()}
    means = {title: numbers_of(value, title) for title, value in found.items()}
    stds = {title: value.std for title, value in found.items() if isinstance(value, Dirichlet)}
    return Fit(with_all(circuit, best.values), best.history[-1], means, stds, details)


def with_all(circuit: Circuit, values: UnitValues) -> Circuit:
    for name, own in values.items():
        circuit = circuit.with_values(name, **own)
    return circuit


def _titles(circuit: Circuit) -> dict[tuple[str, str], str]:
    """A value goes by its own name, unless another unit has one of that name."""
    pairs = [(unit, name) for unit, one in circuit.units.items() if isinstance(one, Factor) for name in one.learnable]
    uses = Counter(name for _, name in pairs)
    return {(unit, name): name if uses[name] == 1 else f"{unit}.{name}" for unit, name in pairs}


def _chosen(circuit: Circuit, titles: dict[tuple[str, str], str], learn: Iterable[str] | None) -> dict[str, list[str]]:
    """By unit, the values to learn: those that are named, or else those with Dirichlet counts, or else the defaults."""
    if learn is None:
        marked = [(unit, name) for unit, name in titles if name in getattr(circuit[unit], "counts", ())]
        pairs = marked or [(unit, name) for unit, name in titles if getattr(circuit[unit], "learns_by_default", False)]
    else:
        pairs = []
        for asked in [learn] if isinstance(learn, str) else learn:
            if not (found := [(unit, name) for unit, name in titles if asked in (name, f"{unit}.{name}")]):
                raise unknown_name("value to learn named", asked, titles.values())
            pairs += found
    if not pairs:
        raise InputError(f"There is nothing to learn. Name values in learn=, from: {list(titles.values())}.")
    weighing = [name for name, unit in circuit.units.items() if isinstance(unit, Potential) and np.ptp(unit.table)]
    if weighing and (priors := [titles[pair] for pair in pairs if getattr(circuit[pair[0]], "child", None)]):
        raise InputError(
            f"{listing(priors)} cannot be learned beside the potential {weighing[0]!r}, whose weights would be counted "
            "as data. Name only the likelihoods' values in learn=."
        )
    return {unit: [name for other, name in dict.fromkeys(pairs) if other == unit] for unit, _ in pairs}


class _BaumWelch:
    def __init__(self, circuit: Circuit, samples: Samples, names: dict[str, list[str]]) -> None:
        self._units, self._reads = factors_of(circuit)
        self._samples, self._names, self._steps = samples, names, 0
        self._at_first: Recorded = {}  # the statistics of the first E step, from which emissions draw random starts
        self.pair = Pair(circuit, back=COUNTING)

    def has_twins(self) -> bool:
        """Whether two values of a state look alike to every likelihood that is learned or reads it."""
        looks: dict[str, list[np.ndarray]] = {}
        learning = set()
        for name, unit in self._units.items():
            for axis, port in enumerate(unit.variables if unit.data_port else ()):
                state, offset = self._reads[name][port], int(isinstance(unit, Tabular))
                tables = [np.asarray(unit.settings()[key]) for key in unit.learnable]
                shaped = [table for table in tables if table.shape[offset : offset + len(unit.sizes)] == unit.sizes]
                rows = [np.moveaxis(table, axis + offset, 0).reshape(unit.sizes[axis], -1) for table in shaped]
                looks.setdefault(state, []).extend(rows)
                learning |= {state} if name in self._names and port in unit.outputs else set()
        return any(len(set(map(tuple, np.hstack(looks[s]).tolist()))) < len(looks[s][0]) for s in learning if looks[s])

    def random_start(self, random: np.random.Generator) -> UnitValues:
        """Once the circuit's own values have been tried."""
        found = self._at_first
        return {unit: self._units[unit].scrambled(own, found[unit], random) for unit, own in self._names.items()}

    def climb(self, values: UnitValues, iterations: int, tolerance: float, progress: Progress) -> _Ascent:
        """EM steps from some values. The first climb is given none, and starts from the circuit's own."""
        history, scores, found = [], [-np.inf], Recorded()
        while True:
            self.pair.forth.set(values)
            self.pair.converged = True
            filtered = self.pair.filtered(self._samples)
            history.append(-float(filtered.free_energy.sum()))
            scores.append(history[-1] + self._log_prior())
            converged = len(history) > 1 and abs(scores[-1] - scores[-2]) <= tolerance + 1e-14 * abs(scores[-1])
            if (converged and tolerance) or len(history) > iterations:
                collapsed = any(self.pair.forth.units[name].has_collapsed(found[name]) for name in self._names)
                return _Ascent(values, history, scores[-1], converged and self.pair.converged, collapsed)
            self.pair.back.set(values)
            swept = self.pair.revised(self._samples, self.pair.settled(self._samples, filtered), BACKWARDS, self._names)
            state = swept.state()
            found = {name: state[name] | swept.record[name] for name in self._names}
            self._at_first = self._at_first or found
            values = {name: self._with_counts(name).refit(own, found[name]) for name, own in self._names.items()}
            self._steps += 1
            progress.reach(self._steps)

    def _with_counts(self, name: str) -> Factor:
        """The unit at its present values, with the counts that it was given."""
        unit, counts = self.pair.back.units[name], getattr(self._units[name], "counts", None)
        return unit.holding({"counts": counts}) if counts else unit

    def _log_prior(self) -> float:
        """Σ counts · ln table: with it, what EM climbs when a table is the mean of its counts."""
        total = 0.0
        for unit, own in self._names.items():
            for name, counts in getattr(self._units[unit], "counts", {}).items():
                if name in own:
                    total += counts[counts > 0] @ np.log(getattr(self.pair.forth.units[unit], name)[counts > 0])
        return total
