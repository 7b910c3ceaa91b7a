"""What categorical states and factors share: a place in the graph, which the planner gives them before a run."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.categorical.algebra import MAXIMA, Arithmetic, Axis, Scope, arithmetic_of, shape_of
from msgpass.errors import InputError
from msgpass.ports import Edge
from msgpass.schedule import Plan, Planner
from msgpass.unit import Context, Fields, Sample, Unit

LARGEST_TABLE = 2**26  # entries: half a gigabyte


@dataclass(frozen=True)
class Task:
    """What one run over the samples is for. The default is filtering."""

    # A sweep is told each sample's number, so that it can take records end to end and in either order.
    sweep: Literal["forward", "backward"] | None = None
    best: bool = False  # maximise where sum-product sums
    choosing: bool = False  # pick one value for each state, in place of a belief
    counting: bool = False  # gather what learning needs
    predicting: bool = False  # store what the likelihoods predict


@dataclass(frozen=True)
class Propagation:
    exact: bool | None = None
    damping: float = 0.3
    tolerance: float = 1e-8
    rounds: int = 300


@dataclass(frozen=True)
class Place:
    """A unit's links are named by port in a factor, and by (factor, port) in a state."""

    task: Task
    loopy: Propagation | None  # None where inference is exact
    axes: dict[str, Axis]  # what each port stands for
    links: dict[Hashable, Scope]  # the axes of the messages on each link; none where the link closes a loop
    parent: Hashable | None = None  # the link towards the root
    deaf: tuple[str, ...] = ()  # ports whose incoming edge is cut
    weighted: bool = False  # an incoming edge has a weight other than 1
    has_prior: bool = True
    memories: dict[str, Scope] = field(default_factory=dict)  # by port, the states whose last belief is kept here

    def __hash__(self) -> int:
        return hash((self.task, self.parent, len(self.links)))


class Node(Planner):
    place: Place

    @staticmethod
    def plan(units: Mapping[str, Unit], edges: Sequence[Edge]) -> Plan:
        from msgpass.categorical.planning import plan

        return plan(units, edges)

    def twin(self) -> Self:
        """A copy that may be changed, and that shares the arrays."""
        return jax.tree.map(lambda leaf: leaf, self)

    def placed(self, place: Place, *, has_shortcut: bool) -> Self:
        """The form in which the unit runs."""
        unit = self.twin()
        unit.place, unit.has_shortcut = place, has_shortcut
        unit.width = sum(unit.columns().values())
        unit.required = unit.width > 0
        return unit

    def arithmetic(self, context: Context) -> Arithmetic:
        return MAXIMA if self.place.task.best else arithmetic_of(context)

    def weigh(self, values: Any, edge: Edge, context: Context) -> Any:
        return self.arithmetic(context).power(values, edge.weight) if self.place.weighted else values

    # In a sweep, a unit takes data of its own.

    def columns(self) -> dict[str, int]:
        """The parts of each sample, with their widths."""
        return {"luck": 1} if self.place.task.choosing and not self.place.task.best else {}

    def encode(self, record: Any, first: int) -> np.ndarray:
        rows = checks.floats(record, "The data")
        if rows.shape[1:] != (self.width,):
            raise InputError(f"The data have shape {rows.shape}, but need shape (samples, {self.width}).")
        return rows

    def given(self, sample: Sample | None) -> Fields:
        widths = self.columns()
        row = jnp.zeros(self.width) if sample is None else sample.now
        ends = itertools.accumulate(widths.values())
        return {name: row[end - widths[name] : end] for name, end in zip(widths, ends)}

    def luck(self, sample: Sample | None) -> Fields:
        """A uniform random number, where the unit draws a value."""
        return {name: part[0] for name, part in self.given(sample).items() if name == "luck"}

    def choose(self, logs: Any, scope: Scope, state: Fields) -> dict[Axis, Any]:
        """The most probable entry of a table, or one drawn with `state["luck"]`."""
        if self.place.task.best:
            flat = logs.argmax()
        else:
            running = jnp.exp(logs - logs.max()).ravel().cumsum()
            flat = (running > state["luck"] * running[-1]).argmax()
        return indices_of(flat, scope)


def indices_of(flat: Any, scope: Scope) -> dict[Axis, Any]:
    return dict(zip(scope, jnp.unravel_index(flat, shape_of(scope)) if len(scope) != 1 else [flat]))


def as_vector(indices: Mapping[Axis, Any], scope: Scope) -> Any:
    return jnp.array([indices[axis] for axis in scope], int)


def refuse_large(entries: int, what: str, mend: str) -> None:
    if entries > LARGEST_TABLE:
        amount = f"{entries:,}" if entries < 1e15 else f"about 1e{len(str(entries)) - 1}"
        raise InputError(f"{what} would have {amount} entries, past the limit of {LARGEST_TABLE:,}. {mend}")
