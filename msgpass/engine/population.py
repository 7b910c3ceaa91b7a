"""Alike units as one unit, whose methods are the member's own, mapped over a leading axis."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Context, Edge, Fields, Inbox, Sample, Skeleton, Unit

SUMMED = -1  # the slot of edges that are added up before they reach a member, so that their number may vary
SHARED_SIZE = 64  # arrays this large are kept once where all members hold the same one
_TRAITS = ("role", "moving", "linear", "sensory", "inferred", "parameter_like", "stored", "is_precision", "inputs")

Result = TypeVar("Result")


class Bundle(NamedTuple):
    """Parallel edges between two populations. It stands as the weight of the one edge that joins them."""

    slot: int  # which of a member's incoming edges these are
    sources: np.ndarray | None  # member numbers; None for 0, 1, 2, ...
    targets: np.ndarray | None
    weights: np.ndarray
    broadcast: bool = False  # every member gets the same message with the same weight, which `weights` then is


class Population(Unit):
    """`member` is one unit whose arrays have the members down their first axis, but for those that are `shared`."""

    def __init__(self, members: Sequence[Unit]) -> None:
        distinct = list({id(member): member for member in members}.values())
        position = {id(member): index for index, member in enumerate(distinct)}
        which = np.array([position[id(member)] for member in members])
        skeleton = Skeleton(members[0])
        columns = list(zip(*map(skeleton.arrays, distinct)))
        self.shared = tuple(len(distinct) == 1 and column[0].size >= SHARED_SIZE for column in columns)
        self.member = skeleton.fill([c[0] if shared else np.stack(c)[which] for c, shared in zip(columns, self.shared)])
        self.count, self.width = len(members), len(members) * members[0].width
        vars(self).update({name: getattr(members[0], name) for name in _TRAITS})

    def each(self, function: Callable[..., Result], arguments: object = (), axes: Any = 0) -> Result:
        """`function(member, arguments)` for every member."""
        skeleton = Skeleton(self.member)
        own_axes = [None if shared else 0 for shared in self.shared]
        mapped = jax.vmap(lambda own, rest: function(skeleton.fill(own), rest), (own_axes, axes), axis_size=self.count)
        return mapped(skeleton.arrays(self.member), arguments)

    def _ask(self, method: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return self.apply(lambda unit, *view: getattr(unit, method)(*view), state, inbox, context)

    update = functools.partialmethod(_ask, "update")
    rates = functools.partialmethod(_ask, "rates")
    whitened_error = functools.partialmethod(_ask, "whitened_error")
    lesson = functools.partialmethod(_ask, "lesson")
    report = functools.partialmethod(_ask, "report")
    fault = functools.partialmethod(_ask, "fault")

    def arriving(self, function: Callable[..., Any], weight: Any, sent: Any) -> Any:
        """`weight` is a `Bundle`. Each member gets the sum over its edges."""
        return self._total(weight, jax.vmap(function)(weight.weights, _rows(sent, weight.sources)))

    def prepare(self, context: Context) -> None:
        """Shared arrays that the members leave as they are stay shared. All others are stacked."""
        kept = [array for array, shared in zip(Skeleton(self.member).arrays(self.member), self.shared) if shared]
        found: list[Any] = []

        def prepared(member: Unit, _: object) -> list[Array]:
            member.prepare(context)
            skeleton = Skeleton(member)
            arrays = skeleton.arrays(member)
            found[:] = skeleton, [next((array for array in kept if array is own), None) for own in arrays]
            return [own for own, same in zip(arrays, found[1]) if same is None]

        stacked = iter(self.each(prepared))
        skeleton, unchanged = found
        self.member = skeleton.fill([next(stacked) if same is None else same for same in unchanged])
        self.shared = tuple(same is not None for same in unchanged)

    def start(self, context: Context) -> Fields:
        return self.each(lambda member, _: member.start(context))

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        if sample is None:
            return self.apply(lambda unit, own, *view: unit.observe(own, None, *view), state, inbox, context)
        later = sample.later.reshape(len(sample.later), self.count, self.member.width).swapaxes(0, 1)

        def observe(member: Unit, own: tuple[Fields, jax.Array, jax.Array], box: Inbox, context: Context) -> Fields:
            return member.observe(own[0], Sample(own[1], own[2], sample.later_times), box, context)

        return self.apply(observe, (state, sample.now.reshape(self.count, -1), later), inbox, context)

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return self.apply(lambda unit, *view: unit.send(port, *view), state, inbox, context)

    def limit(self, state: Fields, context: Context) -> Fields:
        return self.each(lambda member, own: member.limit(own, context), state)

    def apply(self, function: Callable[..., Result], state: object, inbox: Inbox, context: Context) -> Result:
        """`function(member, state, inbox, context)` for every member, each with an inbox of its own."""
        slots: dict[int, list[tuple[Edge, Mapping[str, jax.Array]]]] = defaultdict(list)
        for edge, message in inbox.arrivals:
            slots[edge.weight.slot].append((edge, message))
        summed = slots.pop(SUMMED, [])
        edges = [parts[0][0] for parts in slots.values()] + [edge for edge, _ in summed]
        arrivals = [*map(self._gathered, slots.values()), *(self._summed(*part, context) for part in summed)]

        def call(member: Unit, arguments: tuple[object, list[tuple[Array, Fields]]]) -> Result:
            mine = [(edge._replace(weight=weight), message) for edge, (weight, message) in zip(edges, arguments[1])]
            return function(member, arguments[0], Inbox(member.inputs, mine, context), context)

        return self.each(call, (state, arrivals), (0, [None if edge.weight.broadcast else 0 for edge in edges]))

    def _gathered(self, parts: Sequence[tuple[Edge, Mapping[str, jax.Array]]]) -> tuple[Array, Fields]:
        """One weight and message for each member, from edges that may start in several populations."""
        bundle, message = parts[0][0].weight, parts[0][1]
        if bundle.broadcast:
            return bundle.weights, {note: value[0] for note, value in message.items()}
        notes = [note for note in message if all(note in other for _, other in parts)]
        rows = [(e.weight.weights, {note: _rows(sent[note], e.weight.sources) for note in notes}) for e, sent in parts]
        if len(parts) == 1:
            return rows[0]
        order = jnp.concatenate([edge.weight.targets for edge, _ in parts])  # the row in which each member is
        return jax.tree.map(lambda *pieces: _rows(jnp.concatenate(pieces), order), *rows)

    def _summed(self, edge: Edge, message: Mapping[str, jax.Array], context: Context) -> tuple[Array, Fields]:
        bundle = edge.weight
        terms = {"value": deliver(self, edge, message["value"], context)}
        if bundle.weights.ndim == 1:
            notes = {note: _rows(value, bundle.sources) for note, value in message.items() if note != "value"}
            terms |= {note: jax.vmap(jnp.multiply)(value, bundle.weights) for note, value in notes.items()}
        return jnp.ones(self.count), {note: self._total(bundle, rows) for note, rows in terms.items()}

    def _total(self, bundle: Bundle, rows: jax.Array) -> jax.Array:
        """For each member, the sum over its edges."""
        if self.count == 1:
            return rows.sum(axis=0, keepdims=True)
        if bundle.targets is None:
            return rows
        return jax.ops.segment_sum(rows, bundle.targets, self.count, indices_are_sorted=True, mode="promise_in_bounds")


def deliver(target: Unit, edge: Edge, sent: jax.Array, context: Context) -> jax.Array:
    """What arrives through each edge of a bundle; for a broadcast, the one message that arrives through all."""
    bundle, port = edge.weight, target.inputs[edge.target_port]
    weights = bundle.weights[None] if bundle.broadcast else bundle.weights
    return jax.vmap(lambda value, weight: port.receive(value, weight, context))(_rows(sent, bundle.sources), weights)


def _rows(array: jax.Array, numbers: Array | None) -> jax.Array:
    return array if numbers is None else array.at[numbers].get(mode="promise_in_bounds", wrap_negative_indices=False)
