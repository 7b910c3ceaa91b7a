"""An agent and its world in one closed loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from msgpass.api.running import run
from msgpass.circuit import Circuit
from msgpass.core import Seed, Step, checks
from msgpass.core.errors import InputError
from msgpass.data import Record, frames
from msgpass.engine.rule import Rule
from msgpass.results.trace import Trace
from msgpass.units.continuous.world import World

WORLD = "world"


def couple(circuit: Circuit, world: World) -> Circuit:
    """Join an agent to its world, to draw the closed loop or to step it with a `Scheduler`.

    Parameters
    ----------
    circuit : Circuit
        The agent.
    world : World
        The process that its sensors read and its actions push.

    Returns
    -------
    Circuit
        A copy, with the world as the unit "world".

    Raises
    ------
    InputError
        If the world does not fit the circuit's sensors and actions.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> agent = graphs.hierarchy([graphs.Level(f=lambda x: 2 - x, g=lambda x: x, x=[0.0])], action=mp.Action(1.0))
    >>> world = mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[0.0])
    >>> [edge.target for edge in mp.couple(agent, world).edges("world")]
    ['y']
    """
    return _coupled(circuit, world).copy()


def _coupled(circuit: Circuit, world: World) -> Circuit:
    """Cached, so that simulations of one agent in one world share their set-up. Users get only copies of it."""
    if not isinstance(world, World):
        raise InputError(f"Expected an mp.World, not {world!r}.")
    key = ("coupled", id(world))
    if key not in circuit.cache:
        coupled = circuit.with_schedule(None)
        coupled.add(WORLD, world)
        for sensor in coupled[WORLD].outputs:
            coupled = coupled.with_values(sensor, simulated=True)
        if circuit.has_own_schedule:
            coupled = coupled.with_schedule([Step("forward", "send", (WORLD,)), *circuit.schedule])
        circuit.cache[key] = coupled, world  # holding the world keeps its id from being used again
    return circuit.cache[key][0]


def simulate(
    circuit: Circuit,
    world: World,
    samples: int,
    dt: float = 1.0,
    *,
    seed: Seed = None,
    rule: Rule | None = None,
    data: Record | None = None,
    force: Callable[[float], ArrayLike] | ArrayLike | None = None,
    sensor_noise: ArrayLike | None = None,
    record: Iterable[str] | None = None,
) -> Trace:
    """Run an agent and its world together in one compiled loop: active inference.

    The action after each sample is held until the next.

    Parameters
    ----------
    circuit : Circuit
        The agent.
    world : World
        The process that its sensors read and its actions push.
    samples : int
        How many samples to run.
    dt : float, default 1.0
        The interval between samples.
    seed : int or numpy.random.Generator, optional
        Fixes the world's noise.
    rule : Rule, optional
        How continuous beliefs move: `Flow`, `Euler` or `Kalman`. By default the circuit's own rule, or else `Flow()`.
    data : dict or DataFrame, optional
        The records of known inputs.
    force : callable or array_like, optional
        Added to the world's dx/dt, on top of its noise: a function of time, or a row for the time after each sample.
    sensor_noise : array_like, optional
        Added to the observations, on top of their noise: a row for each sample, with sensors in alphabetical order.
    record : iterable of str, optional
        The units to keep, to save memory. By default all.

    Returns
    -------
    Trace
        In which `mean("world")` is the world's true state.

    Raises
    ------
    InputError
        If the world does not fit the circuit, the data give one of its sensors, or the rule has a `lookahead`.
    DivergenceError
        If the loop is unstable.

    Examples
    --------
    The agent expects x to go to 2, and acts to make that so:

    >>> import graphs, msgpass as mp
    >>> agent = graphs.hierarchy([graphs.Level(f=lambda x: 2 - x, g=lambda x: x, x=[0.0])], action=mp.Action(1.0))
    >>> world = mp.World(f=lambda x, a: a - x, g=lambda x: x, x=[0.0])
    >>> mp.simulate(agent, world, 1000, dt=0.1).mean("world")[-1].round(1)
    array([2.])
    """
    coupled = _coupled(circuit, world)
    if getattr(rule or circuit.rule, "lookahead", 0):
        raise InputError("A closed loop cannot look ahead: later samples depend on the action that is being chosen.")
    bound = coupled[WORLD]
    assert isinstance(bound, World)
    takers = {name: unit for name, unit in circuit.units.items() if unit.width}
    data = {} if data is None else frames.by_unit(takers, data)
    if taken := [name for name in data if name == WORLD or name in bound.outputs]:
        raise InputError(f"The world makes the samples of {taken[0]!r}, so the data cannot also give them.")
    samples = checks.whole(samples, "samples", least=0, most=checks.MOST_VALUES // bound.width)
    dt = float(checks.number(dt, "dt"))
    disturbances = bound.disturbances(samples, dt, checks.generator(seed), force, sensor_noise)
    return run(coupled, {**data, WORLD: disturbances}, dt, rule=rule, record=record)
