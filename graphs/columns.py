"""The cortical column: a small circuit that runs alone, or is included many times in a larger one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.core import checks


def column(
    weights: Any,
    *,
    activation: Callable[[Any], Any] | None = None,
    f: Callable[..., Any] | None = None,
    prior: Any = 0.0,
    log_precision: Any = 0.0,
    log_precision_f: Any = 0.0,
    log_precision_prior: Any = 0.0,
    gain: float | None = None,
    time_constant: float | None = None,
    orders: int = 3,
    smoothness: float | None = None,
) -> mp.Circuit:
    """Causes `v` that predict an `input` as activation(W v), through the error unit `e_input`.

    `weights` is W, of shape (inputs, causes); a `Normal` or a `Parameter` is learned, as the unit `W`. With `f(x, v)`
    the causes drive as many hidden states `x`, and those make the prediction. `prior` is the mean of the causes; None
    leaves them to the column above.

    Its ports, for `Circuit.include`, are `input` and `prior`; what it passes up is `v`.
    """
    weights = mp.Parameter(weights) if isinstance(weights, mp.Normal) else weights
    learned = isinstance(weights, mp.Parameter)
    matrix = weights.example() if learned else checks.finite(weights, "weights")
    if matrix.ndim != 2 or not matrix.size:
        raise mp.InputError(f"weights has shape {matrix.shape}, but must be a matrix of inputs by causes.")
    inputs, causes = matrix.shape
    start = checks.vector(0.0 if prior is None else prior, "prior", causes)

    def predict(W: Any, state: Any) -> Any:
        return W @ state if activation is None else activation(W @ state)

    part = mp.Circuit(orders, smoothness)
    part.add("input", mp.Observation(inputs))
    if f is not None:
        part.add("x", mp.Hidden(np.zeros(causes), gain=gain))
    part.add("v", mp.Cause(start, gain=gain))
    if learned:
        part.add("W", weights)
    wiring: dict[str, Any] = {
        "inputs": {"state": "v" if f is None else "x"},
        "params": {} if learned else {"W": matrix},
    }
    part.add("e_input", mp.Error("input", predict, log_precision=log_precision, time_constant=time_constant, **wiring))
    if f is not None:
        part.add("e_x", mp.Error("x", f, motion=True, log_precision=log_precision_f, time_constant=time_constant))
    if prior is not None:
        part.add("prior", mp.Input(start))
        part.add("e_v", mp.Error("v", "prior", log_precision=log_precision_prior, time_constant=time_constant))
    return part
