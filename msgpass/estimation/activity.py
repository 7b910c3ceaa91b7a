"""Fitting a circuit's own activity to recordings of it. Here the circuit stands for a subject's brain."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import DivergenceError, InputError, about, listing
from msgpass.core.normal import Normal
from msgpass.core.progress import Progress
from msgpass.data.batch import Batch
from msgpass.estimation.laplace import Search, Term
from msgpass.estimation.places import placed
from msgpass.estimation.unknowns import Unknowns
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.tracing.function import arguments_of

NOISE = "log_precision"  # the name of the recordings' own noise
_NUDGE = 1e-6  # in prior standard deviations, for differences
_NOISE_STD = 10.0  # of the default prior, which is centred on the recordings' own spread


@dataclass(frozen=True)
class EdgeWeight:
    """The unknown weight of the edges from `source` to `target`, or of a matrix's largest entry. 0 is a lesion."""

    source: str
    target: str
    prior: Normal
    port: str | None = None


@dataclass(frozen=True)
class UnitValue:
    """An unknown value of a unit, under the name that the summary shows, such as "log_precision" or "time_constant".

    With `log=True`, the prior and the fit are of its logarithm, which suits a value that must be positive.
    """

    unit: str
    value: str
    prior: Normal
    log: bool = False


def fit_recordings(
    run: Callable[[Circuit, Any, Any], Trace],
    circuit: Circuit,
    data: Any,
    times: Any,
    recordings: Any,
    readout: Callable[..., Any],
    unknowns: Mapping[str, EdgeWeight | UnitValue | Normal],
    per_record: Iterable[str],
    log_precision: Any,
    iterations: int,
) -> Fit:
    """Laplace's approximation, with slopes by differences. `run` takes a circuit, one record and its times."""
    many = isinstance(data, Batch)
    stimuli = list(data.with_times(times)) if many else [(data, times)]
    if many and (not isinstance(recordings, Sequence | np.ndarray) or len(recordings) != len(stimuli)):
        raise InputError(f"The Batch has {len(stimuli)} records, so recordings must be a list of as many.")
    measured = [_recording(one) for one in (recordings if many else [recordings])]
    priors, noise = _priors(unknowns, readout, log_precision, measured)
    layout = Unknowns({name: prior.mean for name, prior in priors.items()}, per_record, len(stimuli))
    centre, spread = (
        layout.spread_out(layout.starts),
        layout.spread_out({name: prior.std for name, prior in priors.items()}),
    )
    targets = {name: unknown for name, unknown in unknowns.items() if not isinstance(unknown, Normal)}
    places = {
        name: {key: part for key, part in vars(target).items() if key != "prior"} for name, target in targets.items()
    }

    def trace_of(record: int, values: Mapping[str, np.ndarray]) -> Trace:
        return run(placed(circuit, places, values), *stimuli[record])

    terms = [Term(np.array([column]), _prior_errors(centre[column], spread[column])) for column in range(layout.size)]
    prior_terms = list(terms)
    for record, recording in enumerate(measured):
        subject = _Recording(functools.partial(trace_of, record), readout, targets, priors, recording, noise)
        with about(f"Record {record}" if many else "At the priors' means"):
            subject.check(layout.starts)
        terms.append(Term(layout.of_record(record), subject.evaluate))
    with Progress(None, "iterations") as progress, np.errstate(all="ignore"):
        counter = itertools.count(1)
        search = Search(
            spread, checks.whole(iterations, "iterations"), lambda: progress.reach(next(counter)), hessian=False
        )
        mode = search.mode(terms, centre)
    removable = [name for name, target in targets.items() if isinstance(target, EdgeWeight)]
    return layout.report(circuit, places, mode, prior_terms, measured, removable)


class _Recording:
    """One recording's errors. Slopes are differences, so that any rule, unit and readout will do."""

    def __init__(
        self,
        trace_of: Callable[[Mapping[str, np.ndarray]], Trace],
        readout: Callable[..., Any],
        targets: Mapping[str, EdgeWeight | UnitValue],
        priors: Mapping[str, Normal],
        recording: np.ndarray,
        noise: Any,
    ) -> None:
        self._trace_of, self._readout, self._targets = trace_of, readout, targets
        self._recording, self._noise, self._seen = recording, noise, ~np.isnan(recording)
        self._arguments = [name for name in priors if name not in targets and name != NOISE]
        self._layout = Unknowns({name: prior.mean for name, prior in priors.items()}, (), 1)
        self._nudges = _NUDGE * self._layout.spread_out({name: prior.std for name, prior in priors.items()})
        self._recent: dict[bytes, Trace] = {}

    def check(self, values: Mapping[str, np.ndarray]) -> None:
        if not np.isfinite(self._signal(values)[self._seen]).all():
            raise InputError("The readout is not finite.")

    def evaluate(self, point: np.ndarray, directions: np.ndarray) -> Any:
        here = self._errors(point)
        sizes = [1 / np.abs(direction / self._nudges).max() for direction in directions]
        slopes = np.zeros((len(directions), *here.shape))
        for row in reversed(range(len(directions))):  # the noise comes last, and needs no new run
            slopes[row] = (self._errors(point + sizes[row] * directions[row]) - here) / sizes[row]
        return here[0], here[1], slopes[:, 0], slopes[:, 1]

    def _errors(self, point: np.ndarray) -> np.ndarray:
        values = self._layout.values(point, 0)
        log_precision = np.broadcast_to(values.get(NOISE, self._noise), self._recording.shape)[self._seen]
        try:
            error = (self._recording - self._continued(values))[self._seen]
        except (DivergenceError, InputError):  # a trial outside what the circuit can run with
            error = np.full(len(log_precision), np.inf)
        return np.stack([error * np.exp(log_precision / 2), np.log(2 * np.pi) - log_precision])

    def _continued(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """No weight is negative, but an estimate near a lesion must be free to be. The signal goes on by reflection."""
        negative = {
            name: -values[name]
            for name, target in self._targets.items()
            if isinstance(target, EdgeWeight) and values[name] < 0
        }
        signal = self._signal(values)
        return 2 * signal - self._signal({**values, **negative}) if negative else signal

    def _signal(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        key = b"".join(np.asarray(values[name]).tobytes() for name in self._targets)
        if key not in self._recent:
            self._recent = {key: self._trace_of(values)}
        signal = checks.floats(
            self._readout(self._recent[key], **{name: values[name] for name in self._arguments}), "The readout"
        )
        signal = signal[:, None] if signal.ndim == 1 else signal
        if signal.shape != self._recording.shape:
            raise InputError(
                f"The readout has shape {signal.shape}, but the recording has shape {self._recording.shape}."
            )
        return signal


def _recording(values: Any) -> np.ndarray:
    recording = checks.floats(values, "The recording")
    if recording.ndim not in (1, 2) or np.isinf(recording).any() or np.isnan(recording).all():
        raise InputError("A recording has samples down the rows, with finite numbers, and NaN where some are missing.")
    return recording.reshape(len(recording), -1)


def _priors(
    unknowns: Mapping[str, Any], readout: Callable[..., Any], log_precision: Any, measured: list[np.ndarray]
) -> tuple[dict[str, Normal], np.ndarray | None]:
    """The prior of everything that is estimated, and the recordings' log precision if that is known."""
    priors = {}
    for name, unknown in unknowns.items():
        priors[name] = unknown.prior if isinstance(unknown, EdgeWeight | UnitValue) else unknown
        if not isinstance(priors[name], Normal) or name == NOISE:
            raise InputError(f"Unknown {name!r} must be a Normal, EdgeWeight or UnitValue, and not be named {NOISE!r}.")
        if isinstance(unknown, EdgeWeight) and unknown.prior.mean.size > 1:
            raise InputError(f"Unknown {name!r} is the weight of its edges, so its prior must be of one number.")
    plain = {name for name, unknown in unknowns.items() if isinstance(unknown, Normal)}
    if odd := sorted(plain ^ set(arguments_of(readout, plain)[1:])):
        raise InputError(
            f"After the trace, the readout takes the unknowns that are plain Normals. Check {listing(odd)}."
        )
    channels = {recording.shape[1] for recording in measured}
    if len(channels) > 1:
        raise InputError(f"The recordings must have the same channels, but have {listing(sorted(channels))}.")
    if log_precision is None:
        variances = np.nanvar(np.concatenate(measured), axis=0)
        log_precision = Normal(-np.log(np.where(variances > 0, variances, 1.0)), std=_NOISE_STD)
    learned = isinstance(log_precision, Normal)
    known = checks.vector(log_precision.mean if learned else log_precision, NOISE, channels.pop())
    if not (priors or learned):
        raise InputError("There is nothing to estimate. Name some unknowns.")
    return (priors | {NOISE: log_precision}, None) if learned else (priors, known)


def _prior_errors(mean: float, std: float) -> Callable[..., Any]:
    return lambda value, directions: (
        (value - mean) / std,
        np.log([2 * np.pi * std**2]),
        directions / std,
        0 * directions,
    )
