"""Ranking fits by their evidence, and Bayesian model reduction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from msgpass.core import checks
from msgpass.core.errors import InputError, unknown_name
from msgpass.core.normal import Normal
from msgpass.estimation.laplace import inverse
from msgpass.estimation.places import placed
from msgpass.results.comparison import Comparison
from msgpass.results.fit import Fit


def ranked(fits: Mapping[str, Fit], weights: Mapping[str, Any] | None = None) -> Comparison:
    """By posterior probability, under these prior weights or equal ones."""
    sources = {fit.details["data"]: name for name, fit in fits.items() if "data" in fit.details}
    if len(sources) > 1:
        first, second, *_ = sources.values()
        raise InputError(
            f"{first!r} and {second!r} were fitted to different data, so their evidence cannot be compared."
        )
    scores = {name: fit.log_evidence + np.log(weights[name] if weights else 1) for name, fit in fits.items()}
    order, total = sorted(scores, key=lambda name: -scores[name]), np.logaddexp.reduce(list(scores.values()))
    return Comparison(
        {name: fits[name].log_evidence for name in order},
        {name: float(np.exp(scores[name] - total)) for name in order},
        {name: fits[name] for name in order},
    )


def reduce(fit: Fit, values: Mapping[str, Any]) -> Fit:
    """Bayesian model reduction: the fit that other priors would have given, without fitting again.

    Each value is a number or an array at which a parameter is fixed, with NaN for entries that stay free, or a narrower
    `Normal`. It is exact where the posterior is Gaussian.
    """
    columns = _columns(fit)
    mean, fixed = np.zeros(len(fit.details["covariance"])), np.full(len(fit.details["covariance"]), np.nan)
    for name, places in columns.items():
        mean[places] = fit.means[name]
    old = fit.details["prior_mean"], fit.details["prior_precision"]
    centre, precision = np.array(old[0]), np.array(old[1])
    for name, value in values.items():
        if name not in columns:
            raise unknown_name("fitted value", name, columns)
        places = columns[name].ravel()
        if isinstance(value, Normal):
            centre[places], precision[places], precision[:, places] = _shaped(value.mean, columns, name), 0, 0
            precision[places, places] = 1 / _shaped(value.variance, columns, name)
        else:
            fixed[places] = _shaped(value, columns, name)
    free, posterior = np.isnan(fixed), inverse(fit.details["covariance"])
    among = np.ix_(free, free)
    kept = np.zeros_like(precision)
    kept[among] = inverse(inverse(precision)[among])  # the new prior of the values that stay free
    # The likelihood is the posterior over the old prior. Under the new prior, integrate it over the free values.
    curvature, point = (posterior - old[1] + kept)[among], np.where(free, mean, fixed)
    scale = 1 / np.sqrt(np.abs(np.diag(curvature)))
    if (np.linalg.eigvalsh(curvature * scale * scale[:, None]) <= 0).any():
        raise InputError("The new priors are too broad for this fit to say what they would give. Fit again with them.")
    covariance = np.zeros_like(precision)
    covariance[among] = inverse(curvature)
    point = point - covariance @ (posterior @ (point - mean) - old[1] @ (point - old[0]) + kept @ (point - centre))
    change = _log_density(point - mean, posterior) - _log_density(point - old[0], old[1])
    change += _log_density((point - centre)[free], kept[among]) - _log_density(np.zeros(free.sum()), curvature)
    means, stds = (
        {name: np.asarray(of[places]) for name, places in columns.items()}
        for of in (point, np.sqrt(np.diag(covariance)))
    )
    details = {"data": fit.details["data"], "covariance": covariance, "columns": columns}
    return Fit(placed(fit.circuit, fit.details["places"], means), fit.log_evidence + change, means, stds, details)


def reductions(fit: Fit, names: Iterable[str] | None = None, value: float = 0.0) -> Comparison:
    """The full model beside each in which one entry of a parameter is fixed at `value`. Those above "full" can go.

    `names` are by default all parameters, or all edge weights.
    """
    columns = _columns(fit)
    if names is None:
        names = [name for name in columns if name in fit.details["removable"]]
    models = {"full": fit}
    for name in [names] if isinstance(names, str) else names:
        if name not in columns:
            raise unknown_name("fitted value", name, columns)
        for index in np.ndindex(columns[name].shape):
            fixed = np.full(columns[name].shape, np.nan)
            fixed[index] = value
            models[f"{name}{list(index) if index else ''} = {value:g}"] = reduce(fit, {name: fixed})
    return ranked(models)


def _columns(fit: Fit) -> dict[str, np.ndarray]:
    if not isinstance(fit, Fit) or "prior_precision" not in fit.details:
        raise InputError("Reduction starts from the full fit of a continuous circuit. Give all changes in one call.")
    return {name: np.asarray(places, int) for name, places in fit.details["columns"].items()}


def _shaped(value: Any, columns: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    array, shape = checks.floats(value, f"The value for {name!r}"), columns[name].shape
    if np.isinf(array).any() or (array.size > 1 and array.shape != shape[-array.ndim :]):
        raise InputError(f"The value for {name!r} must be finite, and one number or of shape {shape}.")
    return np.broadcast_to(array.reshape(()) if array.size == 1 else array, shape).ravel()


def _log_density(offset: np.ndarray, precision: np.ndarray) -> float:
    return float(np.linalg.slogdet(precision / (2 * np.pi))[1] - offset @ precision @ offset) / 2
