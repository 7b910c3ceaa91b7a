"""Learning parameters and log precisions from whole records, by the likelihood that the Kalman filter gives."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.random import Generator

from msgpass.circuit import Circuit
from msgpass.core import Seed, checks
from msgpass.core.errors import ConvergenceError, DivergenceError, InputError
from msgpass.core.progress import Progress
from msgpass.core.threads import on_cores
from msgpass.data.records import Records
from msgpass.estimation.laplace import Peak, Search, Term, energy_at, inverse, score, skew
from msgpass.estimation.unknowns import Unknowns, fingerprint
from msgpass.results.fit import Fit
from msgpass.solvers.gaussian.evidence import RecordErrors, first_thinning, prior_errors
from msgpass.solvers.gaussian.layout import Layout
from msgpass.solvers.gaussian.offline import Offline, Parameters
from msgpass.solvers.gaussian.thinning import Thinning, may_thin
from msgpass.units.continuous.parameter import LogPrecision
from msgpass.xla import own_settings

_Errors = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (all parameters, a direction) -> r, s, and their changes

# A long record is fitted by stages, from its first samples to all of them, so that a frequency cannot slip a cycle.
_OPENING, _LENGTHENING = 50, 4
_SCREENED = 24  # draws from the prior, the best of which is a second start if it beats the prior's mean
_ROUNDS = 5  # of choosing the hypothesis about the starting guess, and fitting under it
_PRECISION_REACH, _HIGHEST_LOG_PRECISION = 3.0, 200.0
_SHIFTS = (0, *range(3, 25, 3), *range(-3, -100, -3))  # tried on all log precisions together
_PLATEAU, _PLATEAU_STEPS = 1.5, 80  # a log precision with a larger standard deviation may lie where the energy is flat
_SLACK_PENALTY = 2.0  # in nats: about how much less prior weight a hypothesis with slack has


@own_settings()
def fit_records(
    circuit: Circuit, records: Sequence[Records], per_record: Iterable[str] = (), iterations: int = 200, seed: Seed = 0
) -> Fit:
    """Laplace's approximation to the posterior of every learned value that is not frozen."""
    problem, random = _Problem(circuit, records, per_record), checks.generator(seed)
    with Progress(None, "iterations") as progress, np.errstate(all="ignore"):
        whole, mode, taken = problem.search(checks.whole(iterations, "iterations"), progress, random)
    whole = whole._replace(energy=energy_at(problem.priors, whole.point) + problem.free_energy(whole.point))
    data = fingerprint(part for record in records for name, part in record.given.items() if circuit[name].sensory)
    unknowns = problem.unknowns
    places = {name: {"parameter": name} for name in unknowns.starts}
    removable = [name for name in unknowns.starts if not isinstance(circuit[name], LogPrecision)]
    fit = unknowns.report(circuit, places, mode, problem.priors, removable=removable, iterations=taken, data=data)
    return dataclasses.replace(fit, log_evidence=whole.log_evidence)


def learned_in(layout: Layout) -> dict[str, np.ndarray]:
    return {name: unit.initial for name, unit in layout.parameters.items() if not unit.frozen}


class _Found(NamedTuple):
    energy: float  # with any penalty for slack
    mode: Peak
    terms: list[Term]


class _Problem:
    """The posterior of a circuit's learned values given some records, and the search for its best mode."""

    def __init__(self, circuit: Circuit, records: Sequence[Records], per_record: Iterable[str]) -> None:
        self._records = records
        self._offlines = [Offline(circuit, record.clock.dt, "fit") for record in records]
        self._layout = layout = self._offlines[0].model.layout
        self.unknowns = Unknowns(learned_in(layout), per_record, len(records))
        read = {edge.source for edge in layout.edges if edge.target in layout.errors}
        for name in self.unknowns.starts.keys() - read:
            raise InputError(f"fit cannot learn {name!r}: no error unit reads it. Freeze it instead.")
        self._is_precision = self.unknowns.mask([name for name in read if isinstance(circuit[name], LogPrecision)])
        # For each record, the thinnings over which its likelihood is averaged.
        self._phases: list[Sequence[Thinning | None]] = [[Thinning.none(offline.model)] for offline in self._offlines]
        self.priors = [term for name in layout.priors for term in self._prior_terms(name)]

    def search(self, most: int, progress: Progress, random: Generator) -> tuple[Peak, Peak, int]:
        """The mode given every sample, for the evidence; the Gaussian about the posterior's means; the iterations.

        Whatever sets a precision is left at its most probable value.
        """
        first = self.unknowns.spread_out(self.unknowns.starts)
        if not first.size:
            return Peak(first, 0.0, np.eye(0)), Peak(first, 0.0, np.eye(0)), 0
        spread = np.sqrt(np.diag(inverse(score(self.priors, first)[1])))
        spread = np.where(spread < 1e100, spread, 1 + np.abs(first))  # a flat prior sets no scale
        search = Search(np.where(self._is_precision, _PRECISION_REACH, spread), most, progress)
        stages = [max(record.count for record in self._records)]
        while stages[0] >= _OPENING * _LENGTHENING:
            stages.insert(0, stages[0] // _LENGTHENING)
        starts = self._starts(first, spread, stages[0], random)
        for count in stages[:-1]:
            reached = [search.mode(self._terms(start, count), start, roughly=True).point for start in starts]
            terms = self._terms(reached[0], count * _LENGTHENING)
            starts = [min([*reached, first], key=lambda point: energy_at(terms, point))]
        modes, failure = [], None
        for start in starts:
            try:
                modes.append(self._finish(search, start, stages[-1]))
            except ConvergenceError as error:
                failure = failure or error
        if failure and not modes:
            raise failure
        # Where modes are mirror images, the one that the prior's mean leads to is kept.
        best = whole = modes[-1] if modes[-1].energy < modes[0].energy - 1e-2 else modes[0]
        sets_precision = self.unknowns.mask(self._layout.modulators(self._layout.errors))
        if any(may_thin(self._offlines[0].model, record.clock.dt) for record in self._records):
            best = self._on_thinned(search, np.where(sets_precision, first, whole.mode.point), stages[-1])
        shift = 0.0 if sets_precision.all() else np.where(sets_precision, 0.0, skew(best.terms, best.mode))
        return whole.mode, best.mode._replace(point=best.mode.point + shift), search.iterations

    def free_energy(self, point: np.ndarray) -> float:
        """-ln p(all records), under the whole mixture of hypotheses about the start."""
        return sum(offline.filter(offline.prepare(at), records)[1] for offline, records, at in self._each(point))

    def _each(self, point: np.ndarray) -> Iterator[tuple[Offline, Records, Parameters]]:
        """Each record, with the values that it has at a point."""
        return zip(self._offlines, self._records, (self.unknowns.values(point, i) for i in range(len(self._records))))

    def _on_thinned(self, search: Search, point: np.ndarray, count: int) -> _Found:
        """The search goes on from `point` with one subset of each record, and ends on the average over several."""
        phases = []
        for offline, records, values in self._each(point):
            thinning = first_thinning(offline.machine)(offline.constants(offline.vector(values)))
            phases.append(jax.device_get(thinning).phases(records.clock.dt))
        self._phases = [each[:1] for each in phases]
        point = self._rescaled(point, count)
        point = search.mode(self._terms(point, count), point, roughly=True).point
        self._phases = phases
        return self._finish(search, point, count)

    def _starts(self, first: np.ndarray, spread: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
        """The priors' means, and the best of some draws about them if that is better."""
        terms = self._terms(first, count)
        widths = np.where(self._is_precision, 0.0, spread)  # the search finds log precisions from anywhere

        def draw(share: float) -> np.ndarray:
            shifts = {name: random.standard_normal(start.shape) for name, start in self.unknowns.starts.items()}
            return first + share * widths * self.unknowns.spread_out(shifts)

        points = [first, *map(draw, np.resize([1.0, 0.2, 1.0, 0.02], _SCREENED * widths.any()))]
        energies = [energy_at(terms, point) for point in points]
        if np.isinf(min(energies)):
            self.free_energy(first)  # says where it diverges
            raise ConvergenceError(
                "The evidence is not finite anywhere near the priors' means. Move them, or narrow them."
            )
        chosen = [points[index] for index in sorted({0, int(np.argmin(energies))}) if np.isfinite(energies[index])]
        return [self._rescaled(point, count) for point in chosen]

    def _rescaled(self, point: np.ndarray, count: int) -> np.ndarray:
        """Shift all log precisions together, so that no one noise grows to explain errors that all should share."""
        if not self._is_precision.any():
            return point
        terms = self._terms(point, count)
        return min((point + shift * self._is_precision for shift in _SHIFTS), key=lambda at: energy_at(terms, at))

    def _off_plateaus(self, search: Search, terms: list[Term], mode: Peak) -> Peak:
        """The evidence is flat where a noise is too small to matter, and may be higher where it is far larger."""
        for column in np.flatnonzero(self._is_precision & (np.diag(inverse(mode.precision)) > _PLATEAU**2)):
            point, best = mode.point.copy(), (mode.energy - 0.1, mode.point)
            for _ in range(_PLATEAU_STEPS):
                point[column] -= _PLATEAU
                energy = energy_at(terms, point)
                best = min(best, (energy, point.copy()), key=lambda pair: pair[0])
                if energy > mode.energy + 10:
                    break
            if best[1] is not mode.point:
                mode = search.mode(terms, best[1])
        return mode

    def _finish(self, search: Search, point: np.ndarray, count: int) -> _Found:
        """The best hypothesis about the start and its scales depend on the parameters, so the two take turns."""
        if any(self._layout.states[name].initial_variance is None for name in self._layout.carried):
            for _ in range(_ROUNDS):
                point, before = search.mode(self._terms(point, count), point, roughly=True).point, point
                if point is before:
                    break
        terms = self._terms(point, count)
        tries = [(terms, _SLACK_PENALTY * self._slack)]
        if self._slack:  # it helped the search, but must not stand in for process noise that is to be learned
            learns_noise = self._layout.modulators(self._layout.motions.values()) & self.unknowns.starts.keys()
            tries = [(self._terms(point, count, slack=False), 0.0), *([] if learns_noise else tries)]
        found = []
        for terms, penalty in tries:
            try:
                mode = self._off_plateaus(search, terms, search.mode(terms, point))
                found.append(_Found(mode.energy + penalty, mode, terms))
            except ConvergenceError:
                if terms is tries[-1][0] and not found:
                    raise
        return min(found, key=lambda one: one.energy)

    def _terms(self, point: np.ndarray, count: int, *, slack: bool = True) -> list[Term]:
        """For the first `count` samples of each record, under the hypotheses that are best at `point`.

        It leaves in `_slack` the number of records whose hypothesis has any, even if `slack=False` then takes it away.
        """
        terms, self._slack = list(self.priors), 0
        for index, (offline, records, values) in enumerate(self._each(point)):
            start, leader, used = offline.prepare(values), 0, min(count, records.count)
            with contextlib.suppress(DivergenceError):
                leader = offline.leader(start, records, used)
            memory = start.mixture.member(leader)
            self._slack += bool(memory.slack.any())
            memory = memory._replace(slack=np.asarray(memory.slack * slack))
            for phase in (phases := self._phases[index]):
                likelihood = RecordErrors(offline, records, memory._replace(thinning=phase), used)
                term = self._term(index, list(self.unknowns.starts), likelihood, likelihood.is_slow)
                terms.append(term._replace(weight=1 / len(phases)))
        return terms

    def _prior_terms(self, name: str) -> list[Term]:
        """A prior counts once, or once for each record if it reads a value that each has for itself."""
        offline = self._offlines[0]
        names = [unknown for unknown in self.unknowns.starts if unknown in self._layout.sources(name)]

        def errors(vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
            return np.asarray(prior_errors(offline.machine)(offline.constants(vector), direction)[name])

        copies = self.unknowns.records if set(names) & set(self.unknowns.per_record) else int(bool(names))
        return [self._term(index, names, errors) for index in range(copies)]

    def _term(self, record: int, names: list[str], errors: _Errors, is_slow: bool = False) -> Term:
        """As a function of some values of one record, with all other parameters at their starts."""
        columns, base = self.unknowns.of_record(record, names), self._offlines[0].vector({})
        places = np.concatenate([np.arange(len(base))[self._offlines[0].machine.places[name]] for name in names])

        def evaluate(values: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
            vector, padded = base.copy(), np.zeros((max(len(directions), 1), len(base)))
            vector[places], padded[: len(directions), places] = values, directions
            found = np.stack(list(on_cores(functools.partial(errors, vector), list(padded), worth=is_slow)), axis=1)
            # A signal with no noise would push its precision up for ever.
            beyond = np.inf if (values[self._is_precision[columns]] > _HIGHEST_LOG_PRECISION).any() else 0.0
            return found[0, 0], found[1, 0] + beyond, found[2], found[3]

        return Term(columns, evaluate, is_slow=is_slow)
