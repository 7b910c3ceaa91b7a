"""An agent and its world in one closed loop."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from msgpass.api.running import run
from msgpass.circuit import Circuit
from msgpass.core import checks
from msgpass.core.errors import InputError
from msgpass.core.schedule import Step
from msgpass.data import frames
from msgpass.engine.rule import Rule
from msgpass.results.trace import Trace
from msgpass.units.continuous.world import World

WORLD = "world"


def couple(circuit: Circuit, world: World) -> Circuit:
    """The circuit with the world as one more unit, which its sensors read and its actions push."""
    return _coupled(circuit, world).copy()


def _coupled(circuit: Circuit, world: World) -> Circuit:
    """Shared by all simulations of one agent in one world, so it is never handed out."""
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
    seed: Any = None,
    rule: Rule | None = None,
    data: Mapping[str, Any] | None = None,
    force: Any = None,
    sensor_noise: Any = None,
    record: Iterable[str] | None = None,
) -> Trace:
    """Run agent and world together in one compiled loop. `trace.mean("world")` is the world's true state.

    The action after each sample is held until the next. `data` holds records for known inputs. `force` is added to
    the world's dx/dt: a function of time, or one row for the interval after each sample. `sensor_noise` is added to
    y, one row for each sample, with sensors in alphabetical order. Both come on top of the world's own noise.
    """
    coupled = _coupled(circuit, world)
    if getattr(rule or circuit.rule, "lookahead", 0):
        raise InputError("A closed loop cannot look ahead: later samples depend on the action that is being chosen.")
    bound = coupled[WORLD]
    assert isinstance(bound, World)
    data = (
        {} if data is None else frames.by_unit({name: unit for name, unit in circuit.units.items() if unit.width}, data)
    )
    if taken := [name for name in data if name == WORLD or name in bound.outputs]:
        raise InputError(f"The world makes the samples of {taken[0]!r}, so the data cannot also give them.")
    samples, dt = (
        checks.whole(samples, "samples", least=0, most=checks.MOST_VALUES // bound.width),
        float(checks.number(dt, "dt")),
    )
    disturbances = bound.disturbances(samples, dt, checks.generator(seed), force, sensor_noise)
    return run(coupled, {**data, WORLD: disturbances}, dt, rule=rule, record=record)
