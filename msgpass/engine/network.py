"""The schedule's verbs as pure functions of the run state. Stepping and compiled runs both call these."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from msgpass.core import Fields, Inbox, Step, Unit
from msgpass.core.context import Context, Mode, RuleTraits, Sample, Tick
from msgpass.engine.wiring import Routes, Wiring
from msgpass.numerics.arrays import joined


class RunState(NamedTuple):
    units: dict[str, Fields]
    messages: list[Any]  # the last one on each edge: `Fields`, or None before any was sent
    due: dict[str, jax.Array]  # for each paced unit, whether it updates in this sample
    memory: Any  # the rule's own
    tick: Tick
    learning: Any = None  # the learner's memory of the evidence about learned units

    def with_fields(self, changed: Mapping[str, Fields]) -> RunState:
        """The state in which some fields of some units have new values."""
        return self._replace(units=self.units | {name: self.units[name] | fields for name, fields in changed.items()})


class Mover(RuleTraits, Protocol):
    """What the verbs ask of a `Rule`."""

    def begin(self, network: Network, state: RunState) -> RunState: ...
    def advance(self, network: Network, state: RunState) -> RunState: ...
    def posterior(self, network: Network, state: RunState, name: str) -> tuple[jax.Array, jax.Array]: ...


SomeRule = TypeVar("SomeRule", bound=Mover)


class Network(Generic[SomeRule]):
    """A circuit's wiring, its rule and the usual interval between samples, inside traced code."""

    def __init__(self, constants: tuple[Wiring, SomeRule, Any], mode: Mode) -> None:
        wiring, self.rule, self.dt = constants
        self.units = wiring.by_name
        self.edges, self.paces, self.schedule = wiring.edges, wiring.paces, wiring.schedule
        self.routes, self.mode = Routes(self.edges), mode
        self.movers = next((step.units for step in self.schedule if step.verb == "move"), ())
        self.slow_movers = [name for name in self.movers if self.units[name].parameter_like]
        self.fast_movers = [name for name in self.movers if not self.units[name].parameter_like]

    def assuming(self, **changes: bool) -> Network:
        twin = copy.copy(self)
        twin.mode = self.mode._replace(**changes)
        return twin

    def of_kind(self, kind: type[Unit]) -> list[str]:
        """The units of a class, and the populations of such units."""
        return [name for name, unit in self.units.items() if isinstance(getattr(unit, "member", unit), kind)]

    def of_role(self, role: str) -> list[str]:
        return [name for name, unit in self.units.items() if unit.role == role]

    def context(self, state: RunState) -> Context:
        return Context(self.rule, self.dt, self.mode, state.tick, functools.partial(self.rule.posterior, self, state))

    def view(self, state: RunState, name: str) -> tuple[Fields, Inbox, Context]:
        """The arguments of a unit's run methods."""
        context = self.context(state)
        indices = (index for index in self.routes.incoming[name] if state.messages[index] is not None)
        arrivals = [(self.edges[index], state.messages[index]) for index in indices]
        return state.units[name], Inbox(self.units[name].inputs, arrivals, context), context

    def start(self) -> RunState:
        """Prepare the units and the rule, and put a first message on every edge."""
        tick = Tick(jnp.array(-1), jnp.array(0.0), jnp.asarray(self.dt), jnp.array(True))
        state = RunState({}, [None] * len(self.edges), {name: jnp.array(True) for name in self.paces}, None, tick)
        context = self.context(state)
        for unit in self.units.values():
            unit.prepare(context)
        state = state._replace(units={name: unit.start(context) for name, unit in self.units.items()})
        for role in ("source", "belief", "factor"):
            state = self.send(state, self.of_role(role))
        return self.rule.begin(self, state)

    def observe(self, state: RunState, tick: Tick, samples: Mapping[str, Sample]) -> RunState:
        def begin(state: RunState, names: Iterable[str]) -> RunState:
            units = dict(state.units)
            for name in names:
                fields, inbox, context = self.view(state, name)
                units[name] = self.units[name].observe(fields, samples.get(name), inbox, context)
            return state._replace(units=units)

        # A source that feeds other sources makes their samples, so it goes first.
        sources = set(self.of_role("source"))
        feeders = dict.fromkeys(edge.source for edge in self.edges if {edge.source, edge.target} <= sources)
        state = self.send(begin(state._replace(tick=tick), feeders), feeders)
        return begin(state, [name for name in self.units if name not in feeders])

    def perform(self, state: RunState, steps: Iterable[Step], *, replaying: bool = False) -> RunState:
        for step in steps:
            if step.verb == "send":
                state = self.send(state, step.units, step.ports, step.to)
            elif step.verb == "repeat":
                state = self.repeat(state, step.units)
            else:
                state = state if replaying else self._decide_due(state, step.units)
                state = self.update(state, step.units) if step.verb == "update" else self.rule.advance(self, state)
        return state

    def send(
        self, state: RunState, names: Iterable[str], ports: Sequence[str] | None = None, to: Sequence[str] | None = None
    ) -> RunState:
        messages = list(state.messages)
        sent: dict[int | tuple[str, str], Fields] = {}
        for index in self.routes.sent_by(names, ports, to):
            edge = self.edges[index]
            unit = self.units[edge.source]
            key = index if unit.addresses_edges else (edge.source, edge.source_port)
            if key not in sent:
                message = unit.send_along(edge, *self.view(state, edge.source))
                message = message if isinstance(message, dict) else {"value": message}
                sent[key] = {note: jnp.asarray(value) for note, value in message.items()}
            messages[index] = sent[key]
        return state._replace(messages=messages)

    def repeat(self, state: RunState, names: Sequence[str]) -> RunState:
        """Each unit in turn updates and sends, over and over, until all have converged: loopy belief propagation."""

        def goes_on(state: RunState) -> jax.Array:
            return jnp.array([self.units[name].is_restless(state.units[name]) for name in names]).any()

        def once(state: RunState) -> RunState:
            return functools.reduce(lambda state, name: self.send(self.update(state, [name]), [name]), names, state)

        return jax.lax.while_loop(goes_on, once, state)

    def update(self, state: RunState, names: Iterable[str]) -> RunState:
        units = dict(state.units)
        for name in names:
            new = self.units[name].update(*self.view(state, name))
            if name in state.due:
                new = {field: jnp.where(state.due[name], new[field], old) for field, old in units[name].items()}
            units[name] = new
        return state._replace(units=units)

    def limit(self, state: RunState) -> RunState:
        limited = {name: self.units[name].limit(state.units[name], self.context(state)) for name in self.movers}
        return state._replace(units=state.units | limited)

    def replay(self, state: RunState) -> RunState:
        """The messages that would arrive at the move if the units stood as in `state`."""
        verbs = [step.verb for step in self.schedule]
        move = verbs.index("move") if "move" in verbs else len(verbs)
        predictions = [step for step in self.schedule[move:] if step.verb == "send"]
        errors = [step for step in self.schedule[:move] if step.pass_name == "forward" or step.verb == "send"]
        return self.perform(state, predictions + errors, replaying=True)

    def rates(self, state: RunState, names: Iterable[str]) -> dict[str, Fields]:
        """From the messages now on the edges. A unit on a slower clock makes up for the samples that it sat out."""
        rates = {name: self.units[name].rates(*self.view(state, name)) for name in names}
        for name in rates.keys() & state.due.keys():
            pace = state.due[name] * self.paces[name].every
            rates[name] = {field: pace * rate for field, rate in rates[name].items()}
        return rates

    def delivered(self, state: RunState, index: int) -> jax.Array:
        """The message on one edge as users see it: weighted, and without its sign."""
        edge, context = self.edges[index], self.context(state)
        port = self.units[edge.target].inputs[edge.target_port]
        return port.display(port.receive(state.messages[index]["value"], edge.weight, context), context)

    def whitened_errors(self, state: RunState, left_out: Collection[str] = ()) -> jax.Array:
        """One vector r, such that ½ rᵀr is the part of the free energy that depends on the beliefs in `state`."""
        state = self.send(state, self.of_role("belief"))
        names = (name for name in self.units if name not in left_out)
        errors = (self.units[name].whitened_error(*self.view(state, name)) for name in names)
        return joined(error for error in errors if error is not None)

    def report(self, state: RunState, name: str) -> Fields:
        return self.units[name].report(*self.view(state, name))

    def faults(self, state: RunState) -> list[jax.Array]:
        return [jnp.asarray(unit.fault(*self.view(state, name)), int) for name, unit in self.units.items()]

    def _decide_due(self, state: RunState, names: Iterable[str]) -> RunState:
        def value_of(name: str) -> jax.Array:
            report = self.report(state, name)
            value = report["mean"] if "mean" in report else report["error"]
            return (value[0] if value.ndim > 1 else value).reshape(self.units[name].example().shape)

        due = {name: self.paces[name].is_due(state.tick, value_of) for name in names if name in self.paces}
        return state._replace(due=state.due | due)
