"""One value for each state in place of a belief: Viterbi's backtrace, and backward sampling.

At each sample the choice begins at the root, given what was chosen for the sample after, and spreads outwards.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from msgpass.core import Context, Edge, Fields, Inbox, Sample
from msgpass.solvers.discrete.kernels.backward import ReversedTransition, Revised
from msgpass.solvers.discrete.kernels.common import Fed, FixedTables, InLogs
from msgpass.solvers.discrete.kernels.forward import FORWARD
from msgpass.units.categorical.algebra import MAXIMA, Arithmetic, Axis, Scope, shape_of, union
from msgpass.units.categorical.factor import Factor
from msgpass.units.categorical.node import Variant
from msgpass.units.categorical.state import Categorical


class Maximising(InLogs):
    """Max-product."""

    def arithmetic(self, context: Context) -> Arithmetic:
        return MAXIMA


class Drawing(Fed, InLogs):
    """Is fed a uniform random number at each sample, with which `_choose` draws."""

    def columns(self) -> dict[str, int]:
        return super().columns() | {"uniform": 1}

    def start(self, context: Context) -> Fields:
        return super().start(context) | {"uniform": jnp.zeros(())}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return super().observe(state, sample, inbox, context) | {"uniform": self.given(sample)["uniform"][0]}


class ChoosingState(Variant, Categorical):
    stored = ("choice",)

    def start(self, context: Context) -> Fields:
        return {"choice": jnp.zeros(len(self.cluster), int)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """The axes that the factor towards the root has not chosen are chosen from the other messages."""
        known: dict[Axis, jax.Array] = {}
        for edge, choice in inbox.notes("input", "choice"):
            known |= zip(self.place.links[edge.source, edge.source_port], choice)
        if free := tuple(axis for axis in self.cluster if axis not in known):
            arrived = self.arrived(inbox, context)
            tables = [table.at(known) for link, table in arrived if link is None or link != self.place.parent]
            known |= _choose(self.arithmetic(context).product(tables, free), free, state)
        return state | {"choice": _as_vector(known, self.cluster)}

    def send_along(self, edge: Edge, state: Fields, inbox: Inbox, context: Context) -> Any:
        link, chosen = (edge.target, edge.target_port), dict(zip(self.cluster, state["choice"]))
        if link == self.place.parent:
            return super().send_along(edge, state, inbox, context)
        certain = self.arithmetic(context).certain(self.axis, chosen[self.axis])
        return {"value": certain.values, "choice": _as_vector(chosen, self.place.links.get(link, ()))}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"choice": state["choice"][0]}


class ChoosingFactor(Variant, Factor):
    leads = True

    @property
    def chosen_axes(self) -> Scope:
        """Those of its links, and of the sample before."""
        return union([*self.place.links.values(), (axis.before for axis in union(self.place.memories.values()))])

    def start(self, context: Context) -> Fields:
        return super().start(context) | {"choice": jnp.zeros(len(self.chosen_axes), int)}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        place, known = self.place, self.known(inbox)
        inwards = [port for port in self.linked if port == place.parent]
        for port in inwards:
            known |= {a: i for _, choice in inbox.notes(port, "choice") for a, i in zip(place.links[port], choice)}
        known |= {axis: i for scope in place.memories.values() for axis, i in zip(scope, state["present"])}
        if free := tuple(axis for axis in self.chosen_axes if axis not in known):
            # A table with no open axis is the same for every choice.
            around = [table for table in self.around(inbox, context) if set(table.scope) - set(known)]
            logs = self.contract(self.cases(state, inbox, context), around, free, known, context)
            known |= _choose(logs, free, state)
        return state | self.messages(inwards, state, inbox, context) | {"choice": _as_vector(known, self.chosen_axes)}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        if port not in self.variables:  # a prediction, which nothing reads
            return jnp.zeros(self.outputs[port].shape)
        if port not in self.linked or port == self.place.parent:
            return super().send(port, state, inbox, context)
        arithmetic, axis, scope = self.arithmetic(context), self.place.axes[port], self.place.links[port]
        chosen = dict(zip(self.chosen_axes, state["choice"]))
        shown = arithmetic.certain(axis, chosen[axis]).values if axis in scope else arithmetic.ones((axis,))
        return {"value": shown, "choice": _as_vector(chosen, scope)}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {}


class ChoosingTransition(ChoosingFactor, ReversedTransition):
    """Its "present" is what was chosen for the remembered states: at the sample after, or else as the "last" ones."""

    def columns(self) -> dict[str, int]:
        return super().columns() | ({"last": 1} if self.place.memories else {})

    def start(self, context: Context) -> Fields:
        return super().start(context) | {"present": jnp.zeros(len(union(self.place.memories.values())), int)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        new, chosen = super().observe(state, sample, inbox, context), dict(zip(self.chosen_axes, state["choice"]))
        follows = new["position"] == state["position"] - 1  # still within one record
        for scope in self.place.memories.values():
            last = _indices(self.given(sample)["last"][0].astype(int), scope)
            new["present"] = jnp.array([jnp.where(follows, chosen[axis.before], last[axis]) for axis in scope])
        return new


def _choose(logs: jax.Array, scope: Scope, state: Fields) -> dict[Axis, jax.Array]:
    """The most probable entry of a table, or one drawn with the unit's uniform number."""
    if "uniform" not in state:
        return _indices(logs.argmax(), scope)
    running = jnp.exp(logs - logs.max()).ravel().cumsum()
    return _indices((running > state["uniform"] * running[-1]).argmax(), scope)


def _indices(flat: jax.Array, scope: Scope) -> dict[Axis, jax.Array]:
    return dict(zip(scope, jnp.unravel_index(flat, shape_of(scope)) if len(scope) != 1 else [flat]))


def _as_vector(indices: Mapping[Axis, jax.Array], scope: Scope) -> jax.Array:
    return jnp.array([indices[axis] for axis in scope], int)


_CHOOSING = (Revised, ChoosingState, ChoosingTransition, ChoosingFactor, FixedTables)
# Each is a sweep forward, and one back.
VITERBI = (Maximising, *FORWARD), (Maximising, *_CHOOSING)
BACKWARD_SAMPLING = FORWARD, (Drawing, *_CHOOSING)
