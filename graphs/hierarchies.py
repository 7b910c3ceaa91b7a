"""Hierarchical generalized filtering: dx/dt = f(x, v) + w at each level, whose g(x, v) + z is the v below."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.errors import about, listing
from msgpass.tracing.function import arguments_of, title_of


@dataclass(kw_only=True)
class Level:
    """One level. The arguments of `f` and `g` are matched by name to `x`, `v` and the keys of `params`.

    `x` and `v` are starting guesses, or `Normal`s that also state how sure those are. Leave out what the level does
    not have. Each noise takes a log precision (0 by default) or a precision, which may be a matrix.
    """

    g: Callable[..., Any]
    f: Callable[..., Any] | None = None
    x: Any = None
    v: Any = None
    params: Mapping[str, Any] = field(default_factory=dict)
    log_precision_f: Any = None
    log_precision_g: Any = None
    precision_f: Any = None
    precision_g: Any = None
    gain_x: float = 1.0
    gain_v: float = 1.0
    time_constant: float | None = None  # of the level's error units; None keeps them at rest


def hierarchy(
    levels: Sequence[Level],
    *,
    prior: Any = None,
    log_precision_prior: Any = None,
    precision_prior: Any = None,
    orders: int = 3,
    cause_orders: int | None = None,
    smoothness: float | None = None,
) -> mp.Circuit:
    """Stack levels, with level 0 nearest the data `y`.

    Level l has the units `x{l}` and `v{l}`, and each error unit is named after what it compares: `e_y`, `e_x0`,
    `e_v0`. The top cause has the mean `prior` (0 by default), which a record named "prior" makes vary in time.
    `orders` counts the value and its derivatives; `cause_orders` follows it. `smoothness` is in time units: 0 is
    white noise, and the default is half a sample interval.
    """
    if isinstance(levels, Level) or not levels or not all(isinstance(level, Level) for level in levels):
        raise mp.InputError("hierarchy takes a list of one or more Levels, such as [graphs.Level(g=..., v=[0.0])].")
    circuit = mp.Circuit(orders, smoothness)
    for index, level in enumerate(levels):
        with about(f"Level {index}"):
            _add_states(circuit, level, index, cause_orders)
            _add_errors(circuit, level, index)
    top = f"v{len(levels) - 1}"
    if top not in circuit:
        if prior is not None and np.any(prior):
            raise mp.WiringError("A prior is given, but the top level has no cause v for it to apply to.")
        return circuit
    if isinstance(prior, mp.Normal):
        if log_precision_prior is not None or precision_prior is not None:
            raise mp.InputError("The prior's spread is given twice: in its Normal, and as a precision.")
        prior, precision_prior = prior.mean, 1 / prior.variance
    with about("The prior"):
        size = circuit[top].example().size
        circuit.add("prior", mp.Input(0.0 if prior is None else prior, size=size, orders=cause_orders))
    precision = {"log_precision": log_precision_prior, "precision": precision_prior}
    circuit.add(f"e_{top}", mp.Error(top, "prior", time_constant=levels[-1].time_constant, **precision))
    return circuit


def _add_states(circuit: mp.Circuit, level: Level, index: int, cause_orders: int | None) -> None:
    if level.f is not None and level.x is None:
        raise mp.WiringError("It has an f but no hidden states. Give their starting guess, such as x=[0.0].")
    if index and f"v{index - 1}" not in circuit:
        raise mp.WiringError(f"It predicts the causes of level {index - 1}, which has none. Give that level a v.")
    if level.x is not None:
        with about("x"):
            circuit.add(f"x{index}", mp.Hidden(level.x, gain=level.gain_x))
    if level.v is not None:
        with about("v"):
            circuit.add(f"v{index}", mp.Cause(level.v, orders=cause_orders, gain=level.gain_v))


def _add_errors(circuit: mp.Circuit, level: Level, index: int) -> None:
    states = {name: f"{name}{index}" for name in ("x", "v") if f"{name}{index}" in circuit}
    if taken := [name for name in level.params if name in ("x", "v")]:
        raise mp.WiringError(f"A parameter cannot be named {listing(taken)}, which stands for the level's states.")
    unused = dict(level.params)

    def wiring(role: str, function: Any) -> dict[str, Any]:
        with about(role):
            arguments = arguments_of(function, [*states, *level.params])
        for name in arguments:
            if name not in states and name not in level.params:
                mend = f"Give the level a starting guess, such as {name}=[0.0]" if name in ("x", "v") else "Add it to params"
                raise mp.WiringError(f"Argument {name!r} of {role}, {title_of(function)}, matches nothing. {mend}.")
            unused.pop(name, None)
        return {
            "inputs": {name: states[name] for name in arguments if name in states},
            "params": {name: level.params[name] for name in arguments if name in level.params},
        }

    output = wiring("g", level.g)
    below = f"v{index - 1}" if index else "y"
    if not index:
        with about("g"):
            circuit.add("y", mp.Observation(mp.output_size(circuit, level.g, **output)))
    noise = {"log_precision": level.log_precision_g, "precision": level.precision_g}
    with about("g"):
        circuit.add(f"e_{below}", mp.Error(below, level.g, time_constant=level.time_constant, **output, **noise))
    if level.f is not None:
        motion = wiring("f", level.f) | {"log_precision": level.log_precision_f, "precision": level.precision_f}
        with about("f"):
            error = mp.Error(states["x"], level.f, motion=True, time_constant=level.time_constant, **motion)
            circuit.add(f"e_x{index}", error)
    if unused:
        raise mp.WiringError(f"Neither f nor g uses the parameter {listing(unused)}. Use it, or leave it out.")
