"""When a unit updates, if not at every sample."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Builder, Structured, Tick, checks
from msgpass.core.errors import InputError
from msgpass.tracing.function import TracedFunction, arguments_of

_CLOCK = ("time", "sample")


class Pace(Structured):
    """A unit is due on every n-th sample, counting from the first, if its condition holds there."""

    def __init__(
        self, circuit: Builder, every: int, when: Callable[..., object] | None, inputs: Mapping[str, str]
    ) -> None:
        self.every = np.array(checks.whole(every, "every"))
        self.reads: dict[str, str] = {}  # argument: unit
        self.when = None
        if when is None:
            return
        arguments = arguments_of(when)
        self.reads = {name: inputs.get(name, name) for name in arguments if name in inputs or name not in _CLOCK}
        examples = {
            name: circuit[self.reads[name]].example() if name in self.reads else np.zeros(()) for name in arguments
        }
        self.when = TracedFunction(when, examples)
        if np.prod(self.when.shape) != 1:
            raise InputError(f"The condition returns shape {self.when.shape}. Reduce it with np.any or np.all.")

    def renamed(self, names: Mapping[str, str]) -> Pace:
        """The same pace in a circuit whose units have other names."""
        twin = self.copy()
        twin.reads = {argument: names[unit] for argument, unit in self.reads.items()}
        return twin

    def is_due(self, tick: Tick, value_of: Callable[[str], jax.Array]) -> jax.Array:
        due = tick.sample % self.every == 0
        if self.when is None:
            return due
        clock = {"time": tick.time, "sample": tick.sample.astype(float)}
        values = clock | {argument: value_of(unit) for argument, unit in self.reads.items()}
        return due & jnp.all(self.when(**values) != 0)

    def __str__(self) -> str:
        return ", ".join([f"every {self.every}"] + ([f"when {self.when}"] if self.when else []))
