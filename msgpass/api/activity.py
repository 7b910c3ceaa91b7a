"""Fitting a circuit's own activity to recordings of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from numpy.typing import ArrayLike

from msgpass.api.running import run
from msgpass.circuit import Circuit
from msgpass.core import Normal
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.engine.rule import Rule
from msgpass.estimation.activity import EdgeWeight, UnitValue, fit_recordings
from msgpass.results.fit import Fit
from msgpass.results.trace import Trace


def fit_activity(
    circuit: Circuit,
    data: Record | Batch,
    recordings: ArrayLike,
    dt: float | None = None,
    *,
    readout: Callable[..., ArrayLike],
    unknowns: Mapping[str, EdgeWeight | UnitValue | Normal],
    per_record: Iterable[str] = (),
    log_precision: ArrayLike | Normal | None = None,
    times: Times = None,
    rule: Rule | None = None,
    iterations: int = 200,
) -> Fit:
    """Estimate a circuit's values from recordings of its activity while it ran on `data`.

    The circuit stands for a subject's brain, as in dynamic causal modelling. Each trial value is put through `run`, so
    any circuit that runs will do, lesioned or not. The posterior and the evidence are Laplace's approximation.

    Parameters
    ----------
    circuit : Circuit
        The circuit that was recorded from.
    data : dict, DataFrame or Batch
        The stimulus, as for `run`.
    recordings : array_like
        What was measured, shaped like the readout, with NaN where it is missing. With a `Batch`, a list of them.
    dt : float, optional
        The interval between samples, 1 by default.
    readout : callable
        `readout(trace, ...)` gives the measured signal, in NumPy. Its further arguments are the unknowns that are plain
        `Normal`s.
    unknowns : mapping of str to EdgeWeight, UnitValue or Normal
        What to estimate, each with its prior.
    per_record : iterable of str, optional
        The unknowns that each record of a `Batch` has for itself.
    log_precision : array_like or Normal, optional
        Of the recordings' white noise: known, or a prior to learn it under. By default it is learned for each channel.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.
    rule : Rule, optional
        How continuous beliefs move: `Flow`, `Euler` or `Kalman`. By default the circuit's own rule, or else `Flow()`.
    iterations : int, default 200
        The most steps of the search.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If an unknown names nothing in the circuit, or the readout does not match the recordings.
    ConvergenceError
        If the search does not converge.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> stimulus = {"o": [0, 0, 1, 0, 1, 1]}
    >>> def readout(trace, volts):
    ...     return volts * trace.mean("s")
    >>> recording = readout(mp.run(weather, stimulus), volts=3.0)
    >>> unknowns = {"volts": mp.Normal(1.0, std=5.0)}
    >>> fit = mp.fit_activity(weather, stimulus, recording, readout=readout, unknowns=unknowns, log_precision=6.0)
    >>> round(float(fit.mean("volts")), 2)
    3.0
    """

    def run_one(trial: Circuit, record: Record, at: Times) -> Trace:
        return run(trial, record, dt, times=at, rule=rule)

    return fit_recordings(
        run_one, circuit, data, times, recordings, readout, unknowns, per_record, log_precision, iterations
    )
