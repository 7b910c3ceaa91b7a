"""The calls that read a circuit as a generative model. Each hands over to the solver for its family."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from msgpass.circuit import Circuit
from msgpass.core import Seed, checks
from msgpass.core.errors import InputError, about, listing, require_known
from msgpass.data import Record, Times
from msgpass.data.batch import Batch
from msgpass.data.joined import records_in
from msgpass.data.records import Records
from msgpass.engine.blueprint import Blueprint
from msgpass.estimation import averaging
from msgpass.estimation.fitting import fit_records
from msgpass.estimation.reduction import ranked
from msgpass.results.comparison import Comparison
from msgpass.results.fit import Draw, Fit
from msgpass.results.trace import Trace
from msgpass.results.traces import Traces, each_record, trace_per_record
from msgpass.solvers.discrete import forecasting
from msgpass.solvers.discrete import sampling as discrete_sampling
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.em import fit_by_em
from msgpass.solvers.discrete.smoothing import ForwardBackward
from msgpass.solvers.gaussian import sampling as gaussian_sampling
from msgpass.solvers.gaussian.evidence import pure_log_evidence
from msgpass.solvers.gaussian.offline import Offline
from msgpass.xla import is_traced, own_settings

# The options that only one family of circuit takes, and what the other does instead.
_CATEGORICAL_ONLY = {
    "lag": "For a fixed lag, use mp.run with rule=mp.Flow(lookahead=n)",
    "learn": "A continuous fit learns every value that is given as a Normal and is not frozen",
    "restarts": "A continuous fit screens draws from its priors for a second start",
    "tolerance": "A continuous fit stops within a hundredth of a posterior standard deviation",
}
_CONTINUOUS_ONLY = {
    "draws": "A categorical forecast is exact",
    "per_record": "The records of a categorical fit share every table, so fit each record alone",
}


@trace_per_record
def smooth(
    circuit: Circuit,
    data: Record | Batch,
    dt: float | None = None,
    *,
    times: Times = None,
    lag: int | None = None,
    record: Iterable[str] | None = None,
) -> Trace | Traces:
    """Smooth a record (postdiction): the belief at each sample uses the whole record.

    A continuous circuit is solved by the Rauch-Tung-Striebel smoother, iterated by Gauss-Newton steps if it is
    nonlinear. Its learned values that are not frozen are fitted first, and their uncertainty widens the intervals. A
    categorical circuit is solved by the forward-backward algorithm.

    Parameters
    ----------
    circuit : Circuit
        The model.
    data : dict, DataFrame or Batch
        Maps the name of each observation, outcome or known input to its values, with samples down the rows. None or
        NaN marks a missing value. A frame's columns are matched to units by name. A `Batch` holds many such records.
    dt : float, optional
        The interval between samples, 1 by default.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.
    lag : int, optional
        Categorical only: use just this many later samples for each belief.
    record : iterable of str, optional
        The units to keep, to save memory. By default all.

    Returns
    -------
    Trace
        Or `Traces`, for a `Batch`.

    Raises
    ------
    InputError
        If the data or an option do not fit the circuit, or the solver cannot account for one of its units or edits.
    ConvergenceError
        If a nonlinear smoother, or the fit before it, does not converge.
    DivergenceError, ImpossibleObservationError
        If the beliefs stop being finite, or an observation has probability 0.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> mp.smooth(weather, {"o": [0, 0]}).mean("s")[:, 0].round(3)
    array([0.883, 0.883])
    """
    blueprint = Blueprint.of(circuit)
    kept = blueprint.kept(record)
    if _is_categorical(circuit, lag=lag):
        takers = takers_of(circuit, "smooth")
        return ForwardBackward(circuit, lag, kept).over(takers, data, dt, times)
    return each_record(functools.partial(averaging.smoothed, circuit, kept=kept), blueprint.takers, data, dt, times)


@trace_per_record
def forecast(
    circuit: Circuit,
    data: Record | Batch,
    horizon: int,
    dt: float | None = None,
    *,
    times: Times = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    draws: int | None = None,
) -> Trace | Traces:
    """Predict the samples after a record, for hidden and for observed units.

    The filter is carried on with nothing observed. An observation's `std` includes its noise. Continuous learned values
    that are not frozen are fitted first, as in `smooth`.

    Parameters
    ----------
    circuit : Circuit
        The model.
    data : dict, DataFrame or Batch
        Maps the name of each observation, outcome or known input to its values, with samples down the rows. None or
        NaN marks a missing value. A frame's columns are matched to units by name. A `Batch` holds many such records.
    horizon : int
        How many samples to predict, at the usual interval.
    dt : float, optional
        The interval between samples, 1 by default.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.
    inputs : dict, optional
        `horizon` further values for each known input or control that has a record.
    draws : int, optional
        Continuous only: the Monte Carlo paths on which a nonlinear circuit is followed, 1000 by default.

    Returns
    -------
    Trace
        Of `horizon` samples. Or `Traces`, for a `Batch`.

    Raises
    ------
    InputError
        If the data or an option do not fit the circuit, or the solver cannot account for one of its units or edits.
    DivergenceError, ImpossibleObservationError
        If the beliefs stop being finite, or an observation has probability 0.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> mp.forecast(weather, {"o": [0, 0]}, 3).mean("s")[:, 0].round(3)
    array([0.653, 0.561, 0.525])
    """

    def ahead(records: Records) -> Trace:
        if _is_categorical(circuit, draws=draws):
            return forecasting.forecast_of(circuit, records, horizon, inputs)
        return averaging.forecast_of(circuit, records, horizon, inputs or {}, 1000 if draws is None else draws)

    return each_record(ahead, Blueprint.of(circuit).takers, data, dt, times)


def fit(
    circuit: Circuit,
    data: Record | Batch,
    dt: float | None = None,
    *,
    times: Times = None,
    per_record: Iterable[str] | None = None,
    learn: str | Iterable[str] | None = None,
    restarts: int | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    seed: Seed = 0,
) -> Fit:
    """Learn a circuit's values from whole records.

    For a continuous circuit, every parameter and log precision that is given as a `Normal` and is not frozen is
    learned. A Kalman filter integrates the states out, Fisher scoring climbs to a mode of the posterior, and the
    standard deviations and the evidence are Laplace's approximation. For a categorical circuit, tables are learned by
    expectation-maximisation (Baum-Welch), starting from the circuit's own. Either way the optimum is a local one.

    Parameters
    ----------
    circuit : Circuit
        The model.
    data : dict, DataFrame or Batch
        Maps the name of each observation, outcome or known input to its values, with samples down the rows. None or
        NaN marks a missing value. A frame's columns are matched to units by name. A `Batch` holds many such records.
    dt : float, optional
        The interval between samples, 1 by default.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.
    per_record : iterable of str, optional
        Continuous only: the values that each record of a `Batch` has for itself. All others are shared.
    learn : str or iterable of str, optional
        Categorical only: the values to learn, such as "B", "means" or "e_o.A". By default the `Dirichlet` tables, or if
        there are none, all but the `params` of a `CustomLikelihood`.
    restarts : int, optional
        Categorical only: random starts beside the given one. By default 0, or 8 if two states have the same likelihood.
    iterations : int, optional
        The most steps from each start: by default 200 if continuous, and 2000 if categorical.
    tolerance : float, optional
        Categorical only: stop when a step gains less log evidence than this, 1e-7 by default.
    seed : int or numpy.random.Generator, default 0
        Fixes the random starts.

    Returns
    -------
    Fit
        With `mean(name)`, `std(name)`, `log_evidence`, and the `circuit` that holds the learned values.

    Raises
    ------
    InputError
        If the data or an option do not fit the circuit, or the solver cannot account for one of its units or edits.
    ConvergenceError
        If a continuous fit does not converge. A categorical one says so in `details["converged"]`.

    Examples
    --------
    The mean of noisy data, under a standard normal prior:

    >>> import graphs, msgpass as mp
    >>> level = graphs.Level(g=lambda m: m, params={"m": mp.Normal([0.0], std=1.0)})
    >>> circuit = graphs.hierarchy([level], orders=1)
    >>> fit = mp.fit(circuit, {"y": [1.0, 2.0, 3.0]})
    >>> fit.mean("m").round(2), fit.std("m").round(2)
    (array([1.5]), array([0.5]))

    The transitions of a chain whose states are seen:

    >>> chain = graphs.hmm([[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.5]])
    >>> mp.fit(chain, {"o": [0, 0, 0, 0, 1, 1, 0]}, learn="B").mean("B").round(2).tolist()
    [[0.75, 0.5], [0.25, 0.5]]
    """
    asked = {"per_record": per_record, "learn": learn, "restarts": restarts, "iterations": iterations}
    options: dict[str, Any] = {key: one for key, one in (asked | {"tolerance": tolerance}).items() if one is not None}
    if _is_categorical(circuit, **options):
        return fit_by_em(circuit, data, dt, times, seed=seed, **options)
    return fit_records(circuit, records_in(Blueprint.of(circuit).takers, data, dt, times), seed=seed, **options)


def compare(
    models: Mapping[str, Circuit | Fit],
    data: Record | Batch | None = None,
    dt: float | None = None,
    *,
    prior: Mapping[str, float] | None = None,
    times: Times = None,
    per_record: Iterable[str] | None = None,
    learn: str | Iterable[str] | None = None,
    restarts: int | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    seed: Seed = 0,
) -> Comparison:
    """Rank models by their evidence for the same data (Bayesian model comparison).

    The log evidence of a categorical fit has no penalty for the number of its learned values: see `Fit`.

    Parameters
    ----------
    models : mapping of str to Circuit or Fit
        Each circuit is fitted to `data`. A fit is taken as it is.
    data : dict, DataFrame or Batch, optional
        As for `fit`. Needed unless every model is a fit.
    prior : mapping of str to float, optional
        A weight above 0 for each model. By default they are equal.
    dt, times, per_record, learn, restarts, iterations, tolerance, seed
        Passed to `fit`.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the models, the prior or the data are invalid, or continuous fits were made to different data.
    ConvergenceError
        If a continuous fit does not converge.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> def mean_near(guess):
    ...     level = graphs.Level(g=lambda m: m, params={"m": mp.Normal([guess], std=1.0)})
    ...     return graphs.hierarchy([level], orders=1)
    >>> mp.compare({"zero": mean_near(0.0), "two": mean_near(2.0)}, {"y": [1.0, 2.0, 3.0]})
    model  log evidence  against the best  probability
    two    -4.45         0.00              0.818
    zero   -5.95         -1.50             0.182
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('Give the models as a dict from name to circuit or fit, such as {"damped": circuit}.')
    if prior is not None and set(prior) != set(models):
        raise InputError(f"prior needs one weight for each model: {', '.join(map(repr, models))}.")
    weights = {name: checks.number(weight, f"The prior weight of {name!r}") for name, weight in (prior or {}).items()}
    search: dict[str, Any] = {"restarts": restarts, "iterations": iterations, "tolerance": tolerance, "seed": seed}
    search |= {"times": times, "per_record": per_record, "learn": learn}
    fits = {}
    for name, model in models.items():
        with about(f"Model {name!r}"):
            if isinstance(model, Fit):
                fits[name] = model
            elif data is None:
                raise InputError("It is not a Fit, so give the data to fit it to.")
            else:
                fits[name] = fit(model, data, dt, **search)
    return ranked(fits, weights)


def sample(
    circuit: Circuit,
    samples: int,
    dt: float | None = None,
    *,
    seed: Seed = None,
    times: Times = None,
    data: Mapping[str, ArrayLike] | None = None,
) -> Draw:
    """Draw a record from the circuit's own model, by ancestral sampling.

    Continuous starts given as a `Normal`, and learned values that are not frozen, are drawn from their priors.

    Parameters
    ----------
    circuit : Circuit
        The model.
    samples : int
        The length of the record.
    dt : float, optional
        The interval between samples, 1 by default.
    seed : int or numpy.random.Generator, optional
        Fixes the draw.
    times : array_like, optional
        A time for each sample, in place of `dt`.
    data : dict, optional
        The records of known inputs and controls.

    Returns
    -------
    Draw
        With the `data`, and the hidden `truth` that made them.

    Raises
    ------
    InputError
        If a known input has no record, or the circuit cannot be drawn from, as with a flat prior or an edited edge.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> alternating = graphs.hmm([[1, 0], [0, 1]], [[0, 1], [1, 0]], D=[1, 0], outcomes=["tick", "tock"])
    >>> mp.sample(alternating, 3, seed=0).data["o"].tolist()
    ['tick', 'tock', 'tick']
    """
    sampler = discrete_sampling if _is_categorical(circuit) else gaussian_sampling
    return sampler.draw(circuit, samples, dt, seed, times, data)


def log_evidence_function(
    circuit: Circuit, data: Record | Batch, dt: float | None = None, *, times: Times = None
) -> Callable[..., jax.Array]:
    """Make ln p(data | parameters) a pure JAX function, for other libraries' samplers and optimisers.

    A Kalman filter integrates the states out. The parameters' priors are left out. `jit`, `grad` and `vmap` pass
    through the function, under `jax.enable_x64(True)`.

    Parameters
    ----------
    circuit : Circuit
        A continuous circuit.
    data : dict, DataFrame or Batch
        Maps the name of each observation, outcome or known input to its values, with samples down the rows. None or
        NaN marks a missing value. A frame's columns are matched to units by name. A `Batch` holds many such records.
    dt : float, optional
        The interval between samples, 1 by default.
    times : array_like, optional
        Increasing sample times, as numbers or dates. By default a pandas index gives them, or else `dt`.

    Returns
    -------
    callable
        Takes parameters as a dict or by keyword; those left out keep their starting values. It returns -inf where the
        filter diverges.

    Raises
    ------
    InputError
        If the data or an option do not fit the circuit, or the solver cannot account for one of its units or edits.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> level = graphs.Level(g=lambda m: m, params={"m": mp.Normal([0.0], std=1.0)})
    >>> circuit = graphs.hierarchy([level], orders=1)
    >>> log_evidence = mp.log_evidence_function(circuit, {"y": [1.0, 2.0, 3.0]})
    >>> round(float(log_evidence(m=2.0)) - float(log_evidence(m=0.0)), 2)
    6.0
    """
    with own_settings():
        parts = []
        for records in records_in(Blueprint.of(circuit).takers, data, dt, times):
            offline = Offline(circuit, records.clock.dt, "log_evidence_function")
            parts.append(pure_log_evidence(offline, records, offline.prepare({})[2]))
    shapes = {name: unit.initial for name, unit in offline.model.layout.parameters.items()}

    def log_evidence(values: Mapping[str, Any] | None = None, /, **named: ArrayLike) -> jax.Array:
        values = {**(values or {}), **named}
        for name, value in values.items():
            require_known("parameter", name, shapes)
            if np.size(value) != shapes[name].size:
                raise InputError(f"{name!r} has shape {shapes[name].shape}, but the value has shape {np.shape(value)}.")
        traced = [name for name, value in values.items() if is_traced(value)]
        if traced and jax.dtypes.canonicalize_dtype(float) != np.float64:
            raise InputError(
                f"JAX is tracing {listing(traced)} in 32 bits, which are too few for the evidence. Work inside "
                "`with jax.enable_x64(True):`, or call numpyro.enable_x64()."
            )
        with own_settings():
            return sum((part(values) for part in parts[1:]), parts[0](values))

    return log_evidence


def _is_categorical(circuit: Circuit, **options: object) -> bool:
    """Whether the categorical solvers take this circuit. An option meant for the other family is refused."""
    units = Blueprint.of(circuit).units.values()
    is_categorical = any(port.family == "categorical" for unit in units for port in unit.outputs.values())
    own, other = ("categorical", "continuous") if is_categorical else ("continuous", "categorical")
    for name, instead in (_CONTINUOUS_ONLY if is_categorical else _CATEGORICAL_ONLY).items():
        if options.get(name) is not None:
            raise InputError(f"{name}= is for {other} circuits, and this one is {own}. {instead}.")
    return is_categorical
