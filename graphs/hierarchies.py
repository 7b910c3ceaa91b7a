"""Hierarchical generalized filtering: dx/dt = f(x, v) + w at each level, whose g(x, v) + z is the v below."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import msgpass as mp
from msgpass.core.errors import about, listing
from msgpass.tracing.function import arguments_of, title_of


@dataclass(kw_only=True)
class Level:
    """One level. The arguments of `f` and `g` are matched by name to `x`, `v` and the keys of `params`.

    `x` and `v` are starting guesses, or `Normal`s that also state how sure those are. Leave out what the level does
    not have. Each noise takes a log precision (0 by default) or a precision, which may be a matrix. A parameter or
    log precision given as a `Normal` is learned; `mp.Parameter` and `mp.LogPrecision` also say how. A log precision
    may be a function of `x` and `v`.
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
    gain_x: float | None = None
    gain_v: float | None = None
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
    action: mp.Action | None = None,
) -> mp.Circuit:
    """Stack levels, with level 0 nearest the data `y`.

    Level l has the units `x{l}` and `v{l}`, and each error unit is named after what it compares: `e_y`, `e_x0`,
    `e_v0`. The top cause has the mean `prior` (0 by default), which a record named "prior" makes vary in time.
    `orders` counts the value and its derivatives; `cause_orders` follows it. `smoothness` is in time units; without
    it, noise is white. `action` becomes the unit `a`; its forward model may read `x` and `v` of level 0. Learned
    values keep their names, and log precisions are `zeta_f0`, `zeta_g0`.
    """
    if isinstance(levels, Level) or not levels or not all(isinstance(level, Level) for level in levels):
        raise mp.InputError("hierarchy takes a list of one or more Levels, such as [graphs.Level(g=..., v=[0.0])].")
    circuit = mp.Circuit(orders, smoothness)
    learned = _learned_parameters(levels)
    for name, parameter in learned.items():
        circuit.add(name, parameter)
    for index, level in enumerate(levels):
        with about(f"Level {index}"):
            _add_states(circuit, level, index, cause_orders)
            _add_errors(circuit, level, index, learned)
    if action is not None:
        if not isinstance(action, mp.Action):
            raise mp.InputError(f"action must be an mp.Action, not {action!r}.")
        circuit.add("a", action.reading(x="x0", v="v0"))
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
    precision = {
        "log_precision": _log_precision(circuit, "zeta_prior", log_precision_prior),
        "precision": precision_prior,
    }
    circuit.add(f"e_{top}", mp.Error(top, "prior", time_constant=levels[-1].time_constant, **precision))
    return circuit


def _learned_parameters(levels: Sequence[Level]) -> dict[str, mp.Parameter]:
    """One unit for each learned name, wherever that name appears."""
    taken = {"y", "prior", "zeta_prior"}
    taken |= {f"{stem}{index}" for index in range(len(levels)) for stem in ("x", "v", "zeta_f", "zeta_g")}
    taken |= {f"e_{name}" for name in taken}
    given: dict[str, list[Any]] = {}
    for level in levels:
        for name, value in level.params.items():
            given.setdefault(name, []).append(mp.Parameter(value) if isinstance(value, mp.Normal) else value)
    learned = {name: values for name, values in given.items() if any(isinstance(v, mp.Parameter) for v in values)}
    for name, (first, *others) in learned.items():
        if name in taken or name in ("x", "v"):
            raise mp.WiringError(f"The parameter {name!r} has the name of a unit. Rename it.")
        if not all(isinstance(first, mp.Parameter) and first.is_like(other) for other in others):
            raise mp.WiringError(
                f"The parameter {name!r} is shared by its name, but the levels describe it differently."
            )
    return {name: values[0] for name, values in learned.items()}


def _log_precision(circuit: mp.Circuit, name: str, given: Any) -> Any:
    given = mp.LogPrecision(given) if isinstance(given, mp.Normal) else given
    return circuit.add(name, given) if isinstance(given, mp.Parameter) else given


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


def _add_errors(circuit: mp.Circuit, level: Level, index: int, learned: Collection[str]) -> None:
    units = {name: f"{name}{index}" for name in ("x", "v") if f"{name}{index}" in circuit}
    units |= {name: name for name in learned}
    fixed = {name: value for name, value in level.params.items() if name not in learned}
    if taken := [name for name in fixed if name in ("x", "v")]:
        raise mp.WiringError(f"A parameter cannot be named {listing(taken)}, which stands for the level's states.")
    unused = dict(level.params)

    def wiring(*functions: Any) -> dict[str, Any]:
        arguments = []
        for function in filter(callable, functions):
            for name in arguments_of(function, [*units, *fixed]):
                if name not in units and name not in fixed:
                    mend = f"Give a starting guess, such as {name}=[0.0]" if name in ("x", "v") else "Add it to params"
                    raise mp.WiringError(f"Argument {name!r} of {title_of(function)} matches no parameter. {mend}.")
                unused.pop(name, None)
                arguments.append(name)
        return {
            "inputs": {name: units[name] for name in arguments if name in units},
            "params": {name: fixed[name] for name in arguments if name in fixed},
        }

    def add_error(role: str, of: str, function: Any, log_precision: Any, precision: Any) -> None:
        with about(role):
            if not callable(function):
                raise mp.WiringError(f"It must be a function, such as lambda x: -x, not {function!r}.")
            if of == "y":
                circuit.add("y", mp.Observation(mp.output_size(circuit, function, **wiring(function))))
            noise = {
                "log_precision": _log_precision(circuit, f"zeta_{role}{index}", log_precision),
                "precision": precision,
            }
            arguments = wiring(function, log_precision)
            error = mp.Error(of, function, motion=role == "f", time_constant=level.time_constant, **arguments, **noise)
            circuit.add(f"e_{of}", error)

    add_error("g", f"v{index - 1}" if index else "y", level.g, level.log_precision_g, level.precision_g)
    if level.f is not None:
        add_error("f", units["x"], level.f, level.log_precision_f, level.precision_f)
    if unused:
        raise mp.WiringError(f"Neither f nor g uses the parameter {listing(unused)}. Use it, or leave it out.")
