"""Hierarchical generalized filtering: dx/dt = f(x, v) + w at each level, whose g(x, v) + z is the v below."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import msgpass as mp
from msgpass.core.errors import about, listing
from msgpass.tracing.function import arguments_of, title_of

Function = Callable[..., ArrayLike]
Noise = ArrayLike | mp.Normal | mp.Parameter | Function | None  # a log precision: known, learned, or a function


@dataclass(kw_only=True)
class Level:
    """One level of a `hierarchy`: dx/dt = f(x, v) + w, and g(x, v) + z is the data or the causes of the level below.

    Leave out what the level does not have.

    Parameters
    ----------
    g, f : callable
        In NumPy. Their arguments are matched by name to `x`, `v` and the keys of `params`. `f` is optional.
    x, v : array_like or Normal, optional
        Starting guesses for the hidden states and the causes. A `Normal` also states how sure the guess is.
    params : mapping, optional
        Further arguments by name. One given as a `Normal` is learned; a `Parameter` also says how.
    log_precision_f, log_precision_g : array_like, Normal, LogPrecision or callable, optional
        Of the noises w and z, 0 by default. A `Normal` or a `LogPrecision` is learned; a function reads `x` and `v`.
    precision_f, precision_g : array_like, optional
        In place of the log precision. It may be a matrix.
    gain_x, gain_v : float, optional
        Of the state units, as for `Hidden` and `Cause`.
    time_constant : float, optional
        Of the level's error units. By default they respond at once.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> rate = mp.Normal(1.0, std=0.5)
    >>> level = graphs.Level(f=lambda x, k: -k * x, g=lambda x: x, x=[1.0], params={"k": rate})
    >>> list(graphs.hierarchy([level]))
    ['k', 'e_k', 'x0', 'y', 'e_y', 'e_x0']
    """

    g: Function
    f: Function | None = None
    x: ArrayLike | mp.Normal | None = None
    v: ArrayLike | mp.Normal | None = None
    params: Mapping[str, ArrayLike | mp.Normal | mp.Parameter] = field(default_factory=dict)
    log_precision_f: Noise = None
    log_precision_g: Noise = None
    precision_f: ArrayLike | None = None
    precision_g: ArrayLike | None = None
    gain_x: float | None = None
    gain_v: float | None = None
    time_constant: float | None = None


def hierarchy(
    levels: Sequence[Level],
    *,
    prior: ArrayLike | mp.Normal | None = None,
    log_precision_prior: Noise = None,
    precision_prior: ArrayLike | None = None,
    orders: int = 3,
    cause_orders: int | None = None,
    smoothness: float | None = None,
    action: mp.Action | None = None,
) -> mp.Circuit:
    """Build the predictive coding circuit for a hierarchical dynamic model, to run by generalized filtering.

    Level l has the units `x{l}` and `v{l}`, and each error unit is named after what it compares: `e_y`, `e_x0`, `e_v0`.
    Learned parameters keep their names, and learned log precisions are `zeta_f0`, `zeta_g0` and `zeta_prior`.

    Parameters
    ----------
    levels : sequence of Level
        Level 0 is nearest the data `y`.
    prior : array_like or Normal, optional
        The mean of the top causes, 0 by default. A `Normal` also gives their spread. A record named "prior" in the data
        makes it vary in time.
    log_precision_prior, precision_prior : optional
        Of the top causes about that mean, in the forms that `Level` takes.
    orders : int, default 3
        The orders of generalized coordinates: the value and `orders - 1` derivatives.
    cause_orders : int, optional
        The same for the causes, by default `orders`.
    smoothness : float, optional
        The width of the noise's autocorrelation, in time units. By default noise is white.
    action : Action, optional
        Becomes the unit `a`. Its forward model may read `x` and `v` of level 0.

    Returns
    -------
    Circuit

    Raises
    ------
    InputError
        If an argument of a function matches nothing, a parameter is unused, or sizes do not fit between levels.

    Examples
    --------
    >>> import graphs
    >>> level = graphs.Level(f=lambda x, v: v - x, g=lambda x: x, x=[0.0], v=[0.0])
    >>> list(graphs.hierarchy([level]))
    ['x0', 'v0', 'y', 'e_y', 'e_x0', 'prior', 'e_v0']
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
        if prior is not None and (isinstance(prior, mp.Normal) or np.any(prior)):
            raise mp.WiringError("A prior is given, but the top level has no cause v for it to apply to.")
        return circuit
    if isinstance(prior, mp.Normal):
        if log_precision_prior is not None or precision_prior is not None:
            raise mp.InputError("The prior's spread is given twice: in its Normal, and as a precision.")
        precision_prior, prior = 1 / prior.variance, prior.mean
    with about("The prior"):
        size = circuit[top].example().size
        circuit.add("prior", mp.Input(0.0 if prior is None else prior, size=size, orders=cause_orders))
    zeta, tau = _log_precision(circuit, "zeta_prior", log_precision_prior), levels[-1].time_constant
    circuit.add(f"e_{top}", mp.Error(top, "prior", log_precision=zeta, precision=precision_prior, time_constant=tau))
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


def _log_precision(circuit: mp.Circuit, name: str, given: Noise) -> ArrayLike | Function | None:
    """What `Error` takes as its log precision. One that is learned is added as a unit, and given by name."""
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

    def wiring(*functions: object) -> dict[str, Any]:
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

    def add_error(role: str, of: str, function: object, log_precision: Noise, precision: ArrayLike | None) -> None:
        with about(role):
            if not callable(function):
                raise mp.WiringError(f"It must be a function, such as lambda x: -x, not {function!r}.")
            if of == "y":
                circuit.add("y", mp.Observation(mp.output_size(circuit, function, **wiring(function))))
            zeta = _log_precision(circuit, f"zeta_{role}{index}", log_precision)
            settings = wiring(function, log_precision)
            settings.update(motion=role == "f", time_constant=level.time_constant)
            circuit.add(f"e_{of}", mp.Error(of, function, log_precision=zeta, precision=precision, **settings))

    add_error("g", f"v{index - 1}" if index else "y", level.g, level.log_precision_g, level.precision_g)
    if level.f is not None:
        add_error("f", units["x"], level.f, level.log_precision_f, level.precision_f)
    if unused:
        raise mp.WiringError(f"Neither f nor g uses the parameter {listing(unused)}. Use it, or leave it out.")
