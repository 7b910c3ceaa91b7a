"""Fitting a circuit's own activity to recordings of it. Here the circuit stands for a subject's brain."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msgpass.circuit import Circuit
from msgpass.core import Normal, checks
from msgpass.core.errors import DivergenceError, InputError, about, listing
from msgpass.core.progress import Progress
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.estimation.laplace import Search, Term
from msgpass.estimation.unknowns import Unknowns, fingerprint, placed
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace
from msgpass.tracing.function import arguments_of

_Named = dict[str, np.ndarray]  # of the unknowns, for one record

NOISE = "log_precision"  # the name of the recordings' own noise
_NUDGE = 1e-6  # in prior standard deviations, for differences
_NOISE_STD = 10.0  # of the default prior, which is centred on the recordings' own spread


@dataclass(frozen=True)
class EdgeWeight:
    """An unknown for `fit_activity`: the weight of the edges from one unit to another.

    Several edges, or the entries of a matrix, are scaled together, and the unknown is the size of the largest. A weight
    of 0 is a lesion, which `reductions` tests for. An estimate may fall a little below 0.

    Parameters
    ----------
    source, target : str
        The units at the two ends.
    prior : Normal
        The prior of the weight, which is one number.
    port : str, optional
        Only the edges that leave or enter through this port. By default, all between the two units.

    Examples
    --------
    >>> import msgpass as mp
    >>> top_down = mp.EdgeWeight("e_v0", "v0", mp.Normal(1.0, std=0.5))
    >>> top_down.target, float(top_down.prior.std)
    ('v0', 0.5)
    """

    source: str
    target: str
    prior: Normal
    port: str | None = None


@dataclass(frozen=True)
class UnitValue:
    """An unknown for `fit_activity`: one value of a unit, such as its log precision or its time constant.

    Parameters
    ----------
    unit : str
        The unit's name.
    value : str
        Any name that `Circuit.with_values` takes for that unit, such as "log_precision", "time_constant" or "gain".
    prior : Normal
        The prior of the value, or with `log` that of its logarithm.
    log : bool, default False
        Fit and report the logarithm, which suits a value that must be positive.

    Examples
    --------
    >>> import numpy as np
    >>> import msgpass as mp
    >>> log_tau = mp.UnitValue("e_y", "time_constant", mp.Normal(np.log(0.2), std=1.0), log=True)
    >>> round(float(np.exp(log_tau.prior.mean)), 2)  # the prior's median time constant
    0.2
    """

    unit: str
    value: str
    prior: Normal
    log: bool = False


def fit_recordings(
    run: Callable[..., Trace],
    circuit: Circuit,
    data: Record | Batch,
    times: Times,
    recordings: Any,
    readout: Callable[..., ArrayLike],
    unknowns: Mapping[str, EdgeWeight | UnitValue | Normal],
    per_record: Iterable[str],
    log_precision: Normal | ArrayLike | None,
    iterations: int,
) -> Fit:
    """Laplace's approximation, with slopes by differences. `run` takes a circuit, one record and its times."""
    many = isinstance(data, Batch)
    stimuli = list(data.with_times(times)) if isinstance(data, Batch) else [(data, times)]
    if many and (not isinstance(recordings, Sequence | np.ndarray) or len(recordings) != len(stimuli)):
        raise InputError(f"The Batch has {len(stimuli)} records, so recordings must be a list of as many.")
    measured = [_recording(one) for one in (recordings if many else [recordings])]
    priors, noise = _priors(unknowns, readout, log_precision, measured)
    layout = Unknowns({name: prior.mean for name, prior in priors.items()}, per_record, len(stimuli))
    centre = layout.spread_out(layout.starts)
    spread = layout.spread_out({name: prior.std for name, prior in priors.items()})
    targets = {name: vars(unknown) for name, unknown in unknowns.items() if not isinstance(unknown, Normal)}
    places = {name: {key: target[key] for key in target if key != "prior"} for name, target in targets.items()}
    weights = [name for name, unknown in unknowns.items() if isinstance(unknown, EdgeWeight)]

    def trace_of(record: int, values: _Named) -> Trace:
        return run(placed(circuit, places, values), *stimuli[record])

    prior_terms = [_prior_term(column, centre[column], spread[column]) for column in range(layout.size)]
    terms = list(prior_terms)
    for record, recording in enumerate(measured):
        columns, own = layout.of_record(record), Unknowns(layout.starts, (), 1)
        subject = _Recording(functools.partial(trace_of, record), readout, unknowns, own, recording, noise)
        with about(f"Record {record}" if many else "At the priors' means"):
            subject.check(layout.starts)
        terms.append(Term(columns, functools.partial(subject.evaluate, _NUDGE * spread[columns])))
    with Progress(None, "iterations") as progress, np.errstate(all="ignore"):
        search = Search(spread, checks.whole(iterations, "iterations"), progress, hessian=False)
        mode = search.mode(terms, centre)
    details = {"removable": weights, "iterations": search.iterations, "data": fingerprint(measured)}
    return layout.report(circuit, places, mode, prior_terms, **details)


@dataclass
class _Recording:
    """The errors of one recording. Slopes are finite differences, so that any rule, unit and readout will do."""

    trace_of: Callable[[_Named], Trace]
    readout: Callable[..., ArrayLike]
    unknowns: Mapping[str, EdgeWeight | UnitValue | Normal]
    layout: Unknowns  # of this record's values alone
    recording: np.ndarray  # (samples, channels), with NaN where it is missing
    noise: np.ndarray | None  # its log precision, unless that is estimated
    recent: dict[bytes, Trace] = field(default_factory=dict)  # the last run, by the circuit's values in it

    def check(self, values: _Named) -> None:
        if not np.isfinite(self._signal(values)[~np.isnan(self.recording)]).all():
            raise InputError("The readout is not finite.")

    def evaluate(self, nudges: np.ndarray, point: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
        here = self._errors(point)
        slopes = np.zeros((len(directions), *here.shape))
        for row in reversed(range(len(directions))):  # the noise comes last, and needs no new run
            size = 1 / np.abs(directions[row] / nudges).max()
            slopes[row] = (self._errors(point + size * directions[row]) - here) / size
        return here[0], here[1], slopes[:, 0], slopes[:, 1]

    def _errors(self, point: np.ndarray) -> np.ndarray:
        """r and s, as a `Term` has them."""
        values, seen = self.layout.values(point, 0), ~np.isnan(self.recording)
        log_precision = np.broadcast_to(values[NOISE] if self.noise is None else self.noise, seen.shape)[seen]
        try:
            error = (self.recording - self._continued(values))[seen]
        except (DivergenceError, InputError):  # the search has tried values with which the circuit cannot run
            error = np.full(len(log_precision), np.inf)
        return np.stack([error * np.exp(log_precision / 2), np.log(2 * np.pi) - log_precision])

    def _continued(self, values: _Named) -> np.ndarray:
        """No weight is negative, but an estimate near a lesion must be free to be. The signal goes on by reflection."""
        weights = (name for name, unknown in self.unknowns.items() if isinstance(unknown, EdgeWeight))
        signal, negative = self._signal(values), {name: -values[name] for name in weights if values[name] < 0}
        return 2 * signal - self._signal(values | negative) if negative else signal

    def _signal(self, values: _Named) -> np.ndarray:
        arguments = {name: values[name] for name, unknown in self.unknowns.items() if isinstance(unknown, Normal)}
        key = b"".join(np.asarray(values[name]).tobytes() for name in self.unknowns if name not in arguments)
        if key not in self.recent:
            self.recent = {key: self.trace_of(values)}
        signal = checks.floats(self.readout(self.recent[key], **arguments), "The readout")
        signal = signal[:, None] if signal.ndim == 1 else signal
        if signal.shape != (shape := self.recording.shape):
            raise InputError(f"The readout has shape {signal.shape}, but the recording has shape {shape}.")
        return signal


def _recording(values: ArrayLike) -> np.ndarray:
    recording = checks.floats(values, "The recording")
    if recording.ndim not in (1, 2) or np.isinf(recording).any() or np.isnan(recording).all():
        raise InputError("A recording has samples down the rows, with finite numbers, and NaN where some are missing.")
    return recording.reshape(len(recording), -1)


def _priors(
    unknowns: Mapping[str, Any], readout: Callable[..., ArrayLike], log_precision: object, measured: list[np.ndarray]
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
    if isinstance(log_precision, Normal):
        checks.vector(log_precision.mean, NOISE, channels.pop())
        return priors | {NOISE: log_precision}, None
    if not priors:
        raise InputError("There is nothing to estimate. Name some unknowns.")
    return priors, checks.vector(log_precision, NOISE, channels.pop())


def _prior_term(column: int, mean: float, std: float) -> Term:
    spread = np.log([2 * np.pi * std**2])
    return Term(np.array([column]), lambda value, along: ((value - mean) / std, spread, along / std, 0 * along))
