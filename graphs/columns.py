"""The cortical column: a small circuit that runs alone, or is included many times in a larger one."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

import msgpass as mp
from msgpass.core import checks


def column(
    weights: ArrayLike | mp.Normal | mp.Parameter,
    *,
    activation: Callable[[np.ndarray], ArrayLike] | None = None,
    f: Callable[..., ArrayLike] | None = None,
    prior: ArrayLike | None = 0.0,
    log_precision: ArrayLike = 0.0,
    log_precision_f: ArrayLike = 0.0,
    log_precision_prior: ArrayLike = 0.0,
    gain: float | None = None,
    time_constant: float | None = None,
    orders: int = 3,
    smoothness: float | None = None,
) -> mp.Circuit:
    """Build a cortical column: causes `v` that predict an `input` as activation(W v), through the error unit `e_input`.

    It runs alone, or as a part of `stack`, `tree` and `sheet`. Its ports, for `Circuit.include`, are `input` and
    `prior`; what it passes up is `v`.

    Parameters
    ----------
    weights : array_like, Normal or Parameter
        W, of shape (inputs, causes). A `Normal` or a `Parameter` is learned, as the unit `W`.
    activation : callable, optional
        Applied to W v, in NumPy. By default the prediction is linear.
    f : callable, optional
        With `f(x, v)`, the causes drive as many hidden states `x`, and those make the prediction.
    prior : array_like or None, default 0.0
        The mean of the causes. None leaves them to the column above.
    log_precision, log_precision_f, log_precision_prior : array_like, default 0.0
        Of the input, of the motion of `x`, and of the causes about their prior.
    gain : float, optional
        Of the state units, as for `Cause`.
    time_constant : float, optional
        Of the error units. By default they respond at once.
    orders, smoothness
        As for `Circuit`.

    Returns
    -------
    Circuit

    Raises
    ------
    InputError
        If `weights` is not a matrix, or the prior or a precision does not fit it.

    Examples
    --------
    >>> import graphs
    >>> list(graphs.column([[1.0], [2.0]]))
    ['input', 'v', 'e_input', 'prior', 'e_v']
    """
    weights = mp.Parameter(weights) if isinstance(weights, mp.Normal) else weights
    matrix = weights.example() if isinstance(weights, mp.Parameter) else checks.finite(weights, "weights")
    if matrix.ndim != 2 or not matrix.size:
        raise mp.InputError(f"weights has shape {matrix.shape}, but must be a matrix of inputs by causes.")
    inputs, causes = matrix.shape
    start = checks.vector(0.0 if prior is None else prior, "prior", causes)

    def predict(W: np.ndarray, state: np.ndarray) -> ArrayLike:
        return W @ state if activation is None else activation(W @ state)

    part = mp.Circuit(orders, smoothness)
    part.add("input", mp.Observation(inputs))
    if f is not None:
        part.add("x", mp.Hidden(np.zeros(causes), gain=gain))
    part.add("v", mp.Cause(start, gain=gain))
    if isinstance(weights, mp.Parameter):
        part.add("W", weights)
    error = functools.partial(mp.Error, time_constant=time_constant)
    reads, fixed = {"state": "v" if f is None else "x"}, {} if "W" in part else {"W": matrix}
    part.add("e_input", error("input", predict, inputs=reads, params=fixed, log_precision=log_precision))
    if f is not None:
        part.add("e_x", error("x", f, motion=True, log_precision=log_precision_f))
    if prior is not None:
        part.add("prior", mp.Input(start))
        part.add("e_v", error("v", "prior", log_precision=log_precision_prior))
    return part
