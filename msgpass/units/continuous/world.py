"""The generative process: the world that an agent senses and acts on. The agent's model knows nothing of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sized

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Context, Inbox, Port, Sample, checks
from msgpass.core.errors import DivergenceError, InputError, StoppedError, WiringError, about, listing, unknown_name
from msgpass.core.unit import NOT_FINITE, Builder, Fields, Request, Sent, Unit, like
from msgpass.numerics.randomness import motion_blocks, sensor_blocks
from msgpass.numerics.runge_kutta import runge_kutta_rate
from msgpass.tracing.function import TracedFunction, arguments_of, title_of
from msgpass.units.continuous.signal import WorldPort


class World(Unit):
    """The generative process that an agent senses and acts on. `simulate` and `couple` join it to a circuit.

        dx/dt = f(x, a, t) + force + w
            y = g(x, a, t) + z

    The arguments of f and g are matched by name: `x`, the time `t`, the keys of `params`, and any action unit.

    Parameters
    ----------
    f : callable
        The motion, in plain NumPy.
    g : callable, or mapping of str to callable
        What is sensed; for several sensors, by observation unit.
    x : array_like
        The first state.
    params : mapping of str to array_like, optional
        Fixed values of arguments.
    log_precision_f, log_precision_g : array_like, optional
        Of the noises w and z. None means no noise. The second may be a mapping, like `g`.
    smoothness : float, optional
        Of the noise, in time units. It is white unless the world or the circuit states one.
    substeps : int, default 1
        Steps of the integrator for each sample.
    method : {"rk4", "euler"}
        The classical Runge-Kutta method, or Euler's.

    Raises
    ------
    WiringError
        When it is joined to a circuit, if an argument matches nothing, or f or g returns the wrong size.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> world = mp.World(f=lambda x: -x, g=lambda x: 2 * x, x=[1.0])
    >>> mp.simulate(circuit, world, 3, dt=0.5).mean("y")[:, 0].round(2)
    array([2.  , 1.21, 0.74])
    """

    identified_by = [
        *("initial", "motion", "senses", "sizes", "params", "method", "substeps", "width"),
        *("motion_std", "sensor_std", "smoothness", "half_sample"),
    ]
    kind = "world"
    letter = "x"
    role = "source"
    runs_in_populations = True
    stored = ("mean",)
    linear = True  # it has no `moving` fields: it steps in `observe`

    def __init__(
        self,
        *,
        f: Callable[..., ArrayLike],
        g: Callable[..., ArrayLike] | Mapping[str, Callable[..., ArrayLike]],
        x: ArrayLike,
        params: Mapping[str, ArrayLike] | None = None,
        log_precision_f: ArrayLike | None = None,
        log_precision_g: ArrayLike | Mapping[str, ArrayLike] | None = None,
        smoothness: float | None = None,
        substeps: int = 1,
        method: str = "rk4",
    ) -> None:
        if method not in ("rk4", "euler"):
            raise unknown_name("method", method, ["rk4", "euler"])
        self.initial = checks.vector(x, "The world's x")
        self.params = {name: checks.finite(value, f"Parameter {name!r}") for name, value in (params or {}).items()}
        self.substeps, self.method = checks.whole(substeps, "substeps", most=checks.MOST_SUBSTEPS), method
        if smoothness is not None:
            smoothness = float(checks.number(smoothness, "smoothness", zero_allowed=True))
        self.request = Request(
            f=f, g=g, log_precision_f=log_precision_f, log_precision_g=log_precision_g, smoothness=smoothness
        )
        self.seal()

    def bind(self, circuit: Builder) -> None:
        request = self.request
        sensors = [name for name in circuit if circuit[name].sensory]
        if not isinstance(request.g, Mapping) and len(sensors) != 1:
            raise WiringError(f"The circuit has the sensors {listing(sensors)}, so give g as a dict from their names.")
        senses = dict(request.g) if isinstance(request.g, Mapping) else {sensors[0]: request.g}
        actions = {name: circuit[name].example() for name in circuit if circuit[name].kind == "action"}
        examples = {"a": np.zeros(1)} | actions | {"x": self.initial, "t": np.zeros(())} | self.params
        self.motion = _traced(request.f, examples, self.initial.size, "f", "the world's x")
        self.senses = {}
        for name, function in senses.items():
            if "world" not in circuit[name].inputs:
                raise WiringError(f"g names {name!r} ({circuit[name].kind}), which is not an observation.")
            self.senses[name] = _traced(function, examples, circuit[name].width, "g", f"the observation {name!r}")
        used = {argument for function in (self.motion, *self.senses.values()) for argument in function.arguments}
        if unused := [name for name in self.params if name not in used]:
            raise WiringError(f"Neither f nor g uses the parameter {listing(unused)}.")
        self.sizes = {name: circuit[name].width for name in sorted(senses)}
        noise = request.log_precision_g
        if isinstance(noise, Mapping) and (strays := noise.keys() - senses.keys()):
            raise unknown_name("sensor of the world named", strays.pop(), senses)
        by_sensor = noise if isinstance(noise, Mapping) else dict.fromkeys(senses, noise)
        each = [_std(by_sensor.get(name), size) for name, size in self.sizes.items()]
        self.sensor_std, self.motion_std = np.concatenate(each), _std(request.log_precision_f, self.initial.size)
        smoothness = circuit.smoothness if request.smoothness is None else request.smoothness
        self.smoothness = None if smoothness is None else np.array(smoothness)
        self.half_sample = False  # the smoothness of a world that states none, in a file of format 1
        # Without an action unit, `a` reads 0.
        self.inputs = {name: Port((1, examples[name].size)) for name in [*actions, "a"] if name in used}
        self.outputs = {name: WorldPort((1, size)) for name, size in self.sizes.items()}
        self.width = self.substeps * self.initial.size + self.sensor_std.size

    def wire(self, name: str, circuit: Builder) -> None:
        for action in self.inputs:
            if action in circuit:
                circuit.connect(action, name, target_port=action)
        for sensor in self.outputs:
            circuit.connect(name, sensor, source_port=sensor, target_port="world")

    def settings(self) -> dict[str, object]:
        functions = {"f": self.motion} | {f"g[{name}]": function for name, function in self.senses.items()}
        unstated = "half a sample interval" if self.half_sample else "white"
        smoothness = unstated if self.smoothness is None else self.smoothness
        noise = {"motion_std": self.motion_std, "sensor_std": self.sensor_std, "smoothness": smoothness}
        return {"x": self.initial, **functions, **self.params, **noise}

    def set(self, name: str, value: object) -> None:
        if name in self.params:
            self.params[name] = like(self.params[name], value, name)
        else:
            super().set("initial" if name == "x" else name, value)

    def draws(self, samples: int, dt: float, random: np.random.Generator) -> Iterator[np.ndarray]:
        """The world's own noise: for each sample, what is added to dx/dt over the interval after it, then to y."""
        smoothness = dt / 2 if self.half_sample else float(self.smoothness or 0.0)
        size, step, steps = self.initial.size, dt / self.substeps, samples * self.substeps
        motion_random, sensor_random = random.spawn(2)
        motion = motion_blocks(motion_random, steps, size, step, smoothness)
        for pushes, errors in zip(motion, sensor_blocks(sensor_random, samples, self.sensor_std.size, dt, smoothness)):
            by_sample = (self.motion_std * pushes).reshape(samples, self.substeps * size)
            yield np.hstack([by_sample, self.sensor_std * errors])

    def disturbances(
        self, samples: int, dt: float, random: np.random.Generator, force: object, noise: object
    ) -> np.ndarray:
        """The world's record: its own noise, with the outside force and sensor noise added."""
        size, step, steps = self.initial.size, dt / self.substeps, samples * self.substeps
        pushes, errors = np.hsplit(next(self.draws(samples, dt, random)), [self.substeps * size])
        pushes = pushes.reshape(steps, size)
        if callable(force):
            pushes += _record([force(time) for time in (np.arange(steps) + 0.5) * step], steps, size, "force")
        elif force is not None:
            pushes += np.repeat(_record(force, samples, size, "force"), self.substeps, axis=0)
        if noise is not None:
            errors += _record(noise, samples, self.sensor_std.size, "sensor_noise")
        return np.hstack([pushes.reshape(samples, self.substeps * size), errors])

    def encode(self, record: Sized, first: int) -> np.ndarray:
        return _record(record, len(record), self.width, "The world's disturbances")

    def explain(self, fault: int, name: str, where: str) -> StoppedError:
        return DivergenceError(
            f"The loop ran away at unit {name!r} at {where}: the world's state or its sensations are past 1e18 or not "
            "finite. Check the sign of the forward model and the action's gain, or give the world more substeps."
        )

    def start(self, context: Context) -> Fields:
        return {
            "x": jnp.asarray(self.initial),
            "y": jnp.zeros(self.sensor_std.size),
            "pushes": jnp.zeros((self.substeps, self.initial.size)),
        }

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        known = self.params | {name: inbox[name][0] for name in self.inputs}
        step, now = context.tick.interval / self.substeps, context.tick.time

        def substep(k: Array | int, x: jax.Array) -> jax.Array:
            push = jax.lax.dynamic_index_in_dim(state["pushes"], k, keepdims=False)

            def rate(at: jax.Array, part: float) -> jax.Array:
                return self.motion(**known, x=at, t=now + (k + part - self.substeps) * step).ravel() + push

            return x + step * (rate(x, 0.0) if self.method == "euler" else runge_kutta_rate(rate, x, step))

        x = state["x"]
        moved = substep(0, x) if self.substeps == 1 else jax.lax.fori_loop(0, self.substeps, substep, x)
        x = jnp.where(context.tick.sample == 0, x, moved)
        pushes, errors = jnp.split(jnp.nan_to_num(sample.now), [state["pushes"].size])
        y = jnp.concatenate([self.senses[name](**known, x=x, t=now).ravel() for name in self.sizes])
        return {"x": x, "y": y + errors, "pushes": pushes.reshape(self.substeps, -1)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        parts = jnp.split(state["y"], np.cumsum(list(self.sizes.values()))[:-1])
        return dict(zip(self.sizes, parts))[port][None]

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": state["x"]}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        return jnp.where(jnp.abs(state["x"]).sum() + jnp.abs(state["y"]).sum() < 1e18, 0, NOT_FINITE + 2)


def _traced(
    function: Callable[..., ArrayLike], examples: Mapping[str, np.ndarray], size: int, role: str, target: str
) -> TracedFunction:
    with about(role):
        arguments = arguments_of(function, examples)
        if strays := [name for name in arguments if name not in examples]:
            raise WiringError(f"Argument {listing(strays)} of {title_of(function)} is none of {listing(examples)}.")
        traced = TracedFunction(function, {name: examples[name] for name in arguments})
        if len(traced.shape) > 1 or np.prod(traced.shape) != size:
            raise WiringError(f"{traced.title} returns shape {traced.shape}, but {target} has size {size}.")
    return traced


def _std(log_precision: object, size: int) -> np.ndarray:
    return np.zeros(size) if log_precision is None else np.exp(-checks.vector(log_precision, "log precision", size) / 2)


def _record(values: object, samples: int, size: int, what: str) -> np.ndarray:
    record = checks.finite(values, what)
    if record.shape != (samples, size) and not (size == 1 and record.shape == (samples,)):
        raise InputError(f"{what} has shape {record.shape}, but needs shape ({samples}, {size}).")
    return record.reshape(samples, size)
