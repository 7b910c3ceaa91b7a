"""What a unit is told beyond its own state and inbox."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import jax

from msgpass.core.types import Array


@runtime_checkable
class RuleTraits(Protocol):
    """What a unit may know of the rule that runs it."""

    gain: Array
    lookahead: int
    values_only: bool  # F has terms for order 0 of each error, and none for its derivatives
    # For noise with no stated smoothness: if true, derivatives are weighed as for a smoothness of half a sample.
    weighs_derivatives: bool
    centres_windows: bool  # under `lookahead`, the data's derivatives come from later samples too

    def arguments(self) -> dict[str, object]: ...


class Mode(NamedTuple):
    """What compiled code may assume."""

    careful: bool = True  # use no faster arithmetic that could lose accuracy, such as probabilities for their logs
    steady: bool = False  # every interval is `dt`, and no sample has gaps
    settled: bool = False  # the rule's gains have reached their steady state
    settling: bool = False  # inside `Scheduler.settle`: time stands still while the passes repeat
    values_only: bool = False  # only order 0 of each error will be read
    resting: bool = False  # factors with dynamics of their own are taken at rest
    explaining: bool = True  # spend time on finding the cause of a value that is not finite


class Tick(NamedTuple):
    """Where a run stands in time."""

    sample: jax.Array  # counts from 0
    time: jax.Array
    interval: jax.Array  # since the sample before
    regular: jax.Array  # this interval is `dt`, and this sample has no gaps


class Sample(NamedTuple):
    """One unit's data: the newest sample, and those that the rule's `lookahead` lets it read."""

    now: jax.Array  # (width,)
    later: jax.Array  # (lookahead, width)
    later_times: jax.Array  # (lookahead,), counted from now


@dataclass(frozen=True)
class Context:
    """All that a unit may know beyond its own state and inbox. The engine passes one to each of its run methods.

    Attributes
    ----------
    rule : Rule
        The rule that runs the circuit. A unit may read its `gain` and `lookahead`.
    dt : jax.Array
        The usual interval between samples.
    mode : Mode
        Flags that are fixed when the run is compiled, such as `settling` inside `Scheduler.settle`.
    tick : Tick
        The `sample` number, its `time`, and the `interval` since the sample before.
    posterior : callable
        Given a state unit's name, returns the step from its flattened mean to the minimum of this sample's free
        energy, and the covariance there.

    Examples
    --------
    >>> import jax.numpy as jnp, msgpass as mp
    >>> class Stopwatch(mp.Unit):
    ...     def start(self, context):
    ...         return {"mean": jnp.zeros(1)}
    ...     def update(self, state, inbox, context):
    ...         return {"mean": context.tick.time[None]}
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation()), circuit.add("watch", Stopwatch())
    >>> mp.run(circuit, {"y": [0, 0, 0]}, dt=0.5).mean("watch").ravel().tolist()
    [0.0, 0.5, 1.0]
    """

    rule: RuleTraits
    dt: jax.Array
    mode: Mode
    tick: Tick
    posterior: Callable[[str], tuple[jax.Array, jax.Array]]
