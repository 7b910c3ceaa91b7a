"""Ranking fits by their evidence, and Bayesian model reduction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Normal, checks
from msgpass.core.errors import InputError, require_known
from msgpass.estimation.laplace import inverse
from msgpass.estimation.unknowns import marginals, placed
from msgpass.results.comparison import Comparison
from msgpass.results.fit import Fit


def ranked(fits: Mapping[str, Fit], weights: Mapping[str, ArrayLike] | None = None) -> Comparison:
    """By posterior probability, under these prior weights or equal ones."""
    sources = {fit.details["data"]: name for name, fit in fits.items() if "data" in fit.details}
    if len(sources) > 1:
        first, second, *_ = sources.values()
        raise InputError(
            f"{first!r} and {second!r} were fitted to different data, so their evidence cannot be compared."
        )
    scores = {name: fit.log_evidence + np.log(weights[name] if weights else 1) for name, fit in fits.items()}
    order, total = sorted(scores, key=lambda name: -scores[name]), np.logaddexp.reduce(list(scores.values()))
    probability = {name: float(np.exp(scores[name] - total)) for name in order}
    fits = {name: fits[name] for name in order}
    return Comparison({name: fit.log_evidence for name, fit in fits.items()}, probability, fits)


def reduce(fit: Fit, values: Mapping[str, ArrayLike | Normal]) -> Fit:
    """Bayesian model reduction: the fit that other priors would have given, without fitting again.

    It is exact where the posterior is Gaussian. Fixing a value is then the Savage-Dickey density ratio.

    Parameters
    ----------
    fit : Fit
        From `fit` on a continuous circuit, or from `fit_activity`. It cannot itself be a reduction.
    values : mapping of str to array_like or Normal
        For some fitted values, a number or an array at which to fix it, with NaN for entries that stay free, or a
        narrower prior.

    Returns
    -------
    Fit
        The means, standard deviations, log evidence and circuit under the new priors.

    Raises
    ------
    InputError
        If `fit` is not a full continuous fit, a name is not one of its values, a value is infinite or has the wrong
        shape, or the new priors are too broad for this fit to say what they would give.

    Examples
    --------
    Three samples of unit variance that average 0 are twice as probable without a bias:

    >>> import numpy as np
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("bias", mp.Parameter(mp.Normal(0.0, std=1.0)))
    >>> _ = circuit.add("e_y", mp.Error("y", "bias"))
    >>> fit = mp.fit(circuit, {"y": np.array([0.5, -0.4, -0.1])})
    >>> simpler = mp.reduce(fit, {"bias": 0.0})
    >>> round(float(np.exp(simpler.log_evidence - fit.log_evidence)), 2)
    2.0
    """
    columns = _columns(fit)
    old_mean, old_precision = fit.details["prior_mean"], fit.details["prior_precision"]
    centre, precision = np.array(old_mean), np.array(old_precision)
    mean, fixed = np.zeros(len(centre)), np.full(len(centre), np.nan)
    for name, places in columns.items():
        mean[places] = fit.means[name]
    for name, value in values.items():
        require_known("fitted value", name, columns)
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
    curvature, point = (posterior - old_precision + kept)[among], np.where(free, mean, fixed)
    scale = 1 / np.sqrt(np.abs(np.diag(curvature)))
    if (np.linalg.eigvalsh(curvature * scale * scale[:, None]) <= 0).any():
        raise InputError("The new priors are too broad for this fit to say what they would give. Fit again with them.")
    covariance = np.zeros_like(precision)
    covariance[among] = inverse(curvature)
    point -= covariance @ (posterior @ (point - mean) - old_precision @ (point - old_mean) + kept @ (point - centre))
    change = _log_density(point - mean, posterior) - _log_density(point - old_mean, old_precision)
    change += _log_density((point - centre)[free], kept[among]) - _log_density(np.zeros(free.sum()), curvature)
    means, stds = marginals(columns, point, covariance)
    details = {"data": fit.details["data"], "covariance": covariance, "columns": columns}
    return Fit(placed(fit.circuit, fit.details["places"], means), fit.log_evidence + change, means, stds, details)


def reductions(fit: Fit, names: Iterable[str] | None = None, value: float = 0.0) -> Comparison:
    """Rank the full model beside each one in which a single entry of a parameter is fixed, by `reduce`.

    An entry whose model ranks above "full" is not needed to explain the data.

    Parameters
    ----------
    fit : Fit
        From `fit` on a continuous circuit, or from `fit_activity`.
    names : str or iterable of str, optional
        The fitted values to test. By default, all parameters but log precisions, or all `EdgeWeight` unknowns.
    value : float, default 0.0
        The value at which each entry in turn is fixed.

    Returns
    -------
    Comparison
        Of "full" and models named like "rate = 0" or "weights[0, 1] = 0", best first, under equal prior weights.

    Raises
    ------
    InputError
        If `fit` is not a full continuous fit, a name is not one of its values, or `value` is infinite.

    Examples
    --------
    >>> import numpy as np
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("bias", mp.Parameter(mp.Normal(0.0, std=1.0)))
    >>> _ = circuit.add("e_y", mp.Error("y", "bias"))
    >>> fit = mp.fit(circuit, {"y": np.array([0.5, -0.4, -0.1])})
    >>> {name: round(share, 2) for name, share in mp.reductions(fit).probability.items()}
    {'bias = 0': 0.67, 'full': 0.33}
    """
    columns = _columns(fit)
    if names is None:
        names = [name for name in columns if name in fit.details["removable"]]
    models = {"full": fit}
    for name in [names] if isinstance(names, str) else names:
        require_known("fitted value", name, columns)
        for index in np.ndindex(columns[name].shape):
            fixed = np.full(columns[name].shape, np.nan)
            fixed[index] = value
            models[f"{name}{list(index) if index else ''} = {value:g}"] = reduce(fit, {name: fixed})
    return ranked(models)


def _columns(fit: Fit) -> dict[str, np.ndarray]:
    if not isinstance(fit, Fit) or "prior_precision" not in fit.details:
        raise InputError("Reduction starts from the full fit of a continuous circuit. Give all changes in one call.")
    return {name: np.asarray(places, int) for name, places in fit.details["columns"].items()}


def _shaped(value: ArrayLike, columns: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    array, shape = checks.floats(value, f"The value for {name!r}"), columns[name].shape
    if np.isinf(array).any() or (array.size > 1 and array.shape != shape[-array.ndim :]):
        raise InputError(f"The value for {name!r} must be finite, and one number or of shape {shape}.")
    return np.broadcast_to(array.reshape(()) if array.size == 1 else array, shape).ravel()


def _log_density(offset: np.ndarray, precision: np.ndarray) -> float:
    return float(np.linalg.slogdet(precision / (2 * np.pi))[1] - offset @ precision @ offset) / 2
