"""The calls that read a circuit as a generative model. Each hands over to the solver for its family."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import InputError, about
from msgpass.data.joined import records_in
from msgpass.data.records import Records
from msgpass.engine.blueprint import Blueprint
from msgpass.estimation import averaging
from msgpass.estimation.fitting import fit_records
from msgpass.estimation.reduction import ranked
from msgpass.results.comparison import Comparison
from msgpass.results.fit import Draw, Fit
from msgpass.results.trace import Trace
from msgpass.results.traces import each_record
from msgpass.solvers.discrete import forecasting
from msgpass.solvers.discrete import sampling as discrete_sampling
from msgpass.solvers.discrete.claims import takers_of
from msgpass.solvers.discrete.em import fit_by_em
from msgpass.solvers.discrete.smoothing import ForwardBackward
from msgpass.solvers.gaussian import sampling as gaussian_sampling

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


def smooth(
    circuit: Circuit,
    data: Any,
    dt: float | None = None,
    *,
    times: Any = None,
    lag: int | None = None,
    record: Iterable[str] | None = None,
) -> Any:
    """Postdiction: a `Trace` in which the belief at each sample uses the whole record."""
    blueprint = Blueprint.of(circuit)
    kept = blueprint.kept(record)
    if _is_categorical(circuit, lag=lag):
        takers = takers_of(circuit, "smooth")
        return ForwardBackward(circuit, lag, kept).over(takers, data, dt, times)
    return each_record(functools.partial(averaging.smoothed, circuit, kept=kept), blueprint.takers, data, dt, times)


def forecast(
    circuit: Circuit,
    data: Any,
    horizon: int,
    dt: float | None = None,
    *,
    times: Any = None,
    inputs: Mapping[str, Any] | None = None,
    draws: int | None = None,
) -> Any:
    """Prediction: a `Trace` of the `horizon` samples after the record, for hidden and for observed units."""

    def ahead(records: Records) -> Trace:
        if _is_categorical(circuit, draws=draws):
            return forecasting.forecast_of(circuit, records, horizon, inputs)
        return averaging.forecast_of(circuit, records, horizon, inputs or {}, 1000 if draws is None else draws)

    return each_record(ahead, Blueprint.of(circuit).takers, data, dt, times)


def fit(
    circuit: Circuit,
    data: Any,
    dt: float | None = None,
    *,
    times: Any = None,
    per_record: Iterable[str] | None = None,
    learn: str | Iterable[str] | None = None,
    restarts: int | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    seed: Any = 0,
) -> Fit:
    """Learn from one whole record, or from a `Batch` of them."""
    options: dict[str, Any] = {"per_record": per_record, "learn": learn, "restarts": restarts, "iterations": iterations}
    options = {name: value for name, value in (options | {"tolerance": tolerance}).items() if value is not None}
    if _is_categorical(circuit, **options):
        return fit_by_em(circuit, data, dt, times, seed=seed, **options)
    return fit_records(circuit, records_in(Blueprint.of(circuit).takers, data, dt, times), seed=seed, **options)


def sample(
    circuit: Circuit,
    samples: int,
    dt: float | None = None,
    *,
    seed: Any = None,
    times: Any = None,
    data: Mapping[str, Any] | None = None,
) -> Draw:
    """Draw a record from the circuit's own model, with the hidden values that made it."""
    sampler = discrete_sampling if _is_categorical(circuit) else gaussian_sampling
    return sampler.draw(circuit, samples, dt, seed, times, data)


def compare(
    models: Mapping[str, Circuit | Fit],
    data: Any = None,
    dt: float | None = None,
    *,
    prior: Mapping[str, float] | None = None,
    times: Any = None,
    per_record: Iterable[str] | None = None,
    learn: str | Iterable[str] | None = None,
    restarts: int | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    seed: Any = 0,
) -> Comparison:
    """Fit each circuit to the data, and rank it beside any finished fits. `prior` weighs the models."""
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
            if not isinstance(model, Fit) and data is None:
                raise InputError("It is not a Fit, so give the data to fit it to.")
            fits[name] = model if isinstance(model, Fit) else fit(model, data, dt, **search)
    return ranked(fits, weights)


def _is_categorical(circuit: Circuit, **options: object) -> bool:
    """It refuses any of the options that is given, and belongs to the other family."""
    units = Blueprint.of(circuit).units.values()
    is_categorical = any(port.family == "categorical" for unit in units for port in unit.outputs.values())
    own, other = ("categorical", "continuous") if is_categorical else ("continuous", "categorical")
    for name, instead in (_CONTINUOUS_ONLY if is_categorical else _CATEGORICAL_ONLY).items():
        if options.get(name) is not None:
            raise InputError(f"{name}= is for {other} circuits, and this one is {own}. {instead}.")
    return is_categorical
