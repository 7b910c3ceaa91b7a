"""The factor that joins one sample to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from msgpass import checks
from msgpass.categorical.algebra import (
    MOST_FOR_XLA,
    SMALLEST_SAFE,
    STRAINED,
    Axis,
    Scope,
    Table,
    shape_of,
    size_of,
    union,
)
from msgpass.categorical.factor import SENT, Case, ports_for
from msgpass.categorical.node import indices_of
from msgpass.categorical.tables import numbers_of
from msgpass.categorical.tabular import Tabular
from msgpass.errors import listing
from msgpass.ports import Inbox
from msgpass.unit import Context, Fields, Request, Sample

if TYPE_CHECKING:
    from msgpass.circuit import Circuit

# These begin the names of three fields for each memory.
_PAST = "past:"  # α: the belief at the sample before, from the samples up to it
_FUTURE = "future:"  # β: the likelihood of the later samples
_BACK = "back:"  # β for the sample before


class Transition(Tabular):
    """B[s', s] = P(next state s' | state s), and D = P(state at the first sample), flat by default. Sends ln Bs on.

    B has one more axis for each other state in `previous`, read at the sample before, and then one for each state or
    control in `given`, read at the sample that the move leads into. D may have the axes of `given` too.

    With `every=n` the state is slow: it moves at samples n, 2n, ... and holds in between. With `restart=n` it is
    drawn afresh from D at those samples.
    """

    kind = "transition"
    child = "belief"
    learnable = ("B", "D")
    stored = ("memory",)
    B: np.ndarray
    D: np.ndarray

    def __init__(
        self,
        state: str,
        B: Any,
        D: Any = None,
        *,
        given: str | Sequence[str] | None = None,
        previous: str | Sequence[str] | None = None,
        every: int = 1,
        restart: int | None = None,
    ) -> None:
        self.request = Request(units=ports_for(belief=[state], previous=previous, given=given), B=B, D=D)
        self.past_ports = tuple(ports_for(belief=state, previous=previous))
        self.every = checks.whole(every, "every")
        self.restart = None if restart is None else checks.whole(restart, "restart")

    def bind(self, circuit: Circuit) -> None:
        self.attach(circuit)
        self.set("B", self.request.B)
        self.set("D", np.full(self.sizes[0], 1 / self.sizes[0]) if self.request.D is None else self.request.D)

    def set(self, name: str, value: Any) -> None:
        if name == "D":
            self.starts_given = len(self.variables) > len(self.past_ports) and numbers_of(value, name).ndim > 1
        super().set(name, value)

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        state, *parents = self.request.units.values()
        meaning = f" for the states of {state!r}" + (f", then the values of {listing(parents)}" if parents else "")
        given = self.sizes[len(self.past_ports) :] if vars(self).get("starts_given") else ()
        return {"B": ((self.sizes[0], *self.sizes), meaning), "D": ((self.sizes[0], *given), f" for {state!r}")}

    def settings(self) -> dict[str, Any]:
        slow = {"every": self.every} if self.every > 1 else {}
        return super().settings() | slow | ({"restart": self.restart} if self.restart else {})

    def scope(self, axes: Any) -> Scope:
        parents = (axes[port].before if port in self.past_ports else axes[port] for port in self.variables)
        return (axes["belief"], *parents)

    def phases(self, position: Any) -> tuple[Any, Any]:
        """Whether a sample starts from D, and whether it holds the state still."""
        starts = position == 0 if self.restart is None else position % self.restart == 0
        return starts, ~starts & (position % self.every != 0) if self.every > 1 else False

    # Running

    @property
    def goes_back(self) -> bool:
        return self.place.task.sweep == "backward"

    @property
    def hears_future(self) -> bool:
        task = self.place.task
        return not task.choosing and (self.goes_back or bool(task.sweep and self.place.loopy))

    @property
    def closes_sample(self) -> bool:
        return super().closes_sample or (self.goes_back and self.hears_future)

    def columns(self) -> dict[str, int]:
        """Going back it is given α. Going forward again, which only loopy propagation does, it is given β."""
        if not self.place.task.sweep:
            return {}
        stem = _PAST if self.goes_back else _FUTURE if self.hears_future else None
        memories = {stem + port: size_of(scope) for port, scope in self.place.memories.items() if stem}
        last = {"last": 1} if self.place.task.choosing and memories else {}
        return {"position": 1} | memories | last | super().columns()

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        # Adding rows needs B both ways round on the way back: to predict, and to send the future on.
        both = self.goes_back and not self.place.task.choosing and self.sizes[0] > MOST_FOR_XLA
        self.onward = jnp.swapaxes(self.tables["B"], 0, 1) if both else None
        self.is_fine = jnp.any((self.B > 0) & (self.B < SMALLEST_SAFE))

    def start(self, context: Context) -> Fields:
        arithmetic = self.arithmetic(context)
        state = super().start(context) | {"position": jnp.array(-1), "lossy": jnp.array(False)}
        for port, scope in self.place.memories.items():
            state[_PAST + port] = arithmetic.normalised(arithmetic.ones(scope))
            if self.hears_future:
                state |= {_FUTURE + port: arithmetic.ones(scope), _BACK + port: arithmetic.ones(scope)}
            if self.place.task.choosing:
                state["present"] = jnp.zeros(len(scope), int)
        return state

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        arithmetic, given = self.arithmetic(context), self.given(sample)
        position = given["position"][0].astype(int) if given else context.tick.sample
        new = super().observe(state, sample, inbox, context) | {"position": position}
        follows = position == state["position"] - 1  # going back, and still within one record
        for port, scope in self.place.memories.items():
            new |= {s + port: given[s + port].reshape(shape_of(scope)) for s in (_PAST, _FUTURE) if s + port in given}
            if not self.goes_back:
                new[_PAST + port] = self._remembered(port, state, inbox, context)
                new["lossy"] = inbox.notes(port, "lossy")[0][1]
            elif self.hears_future:
                new[_FUTURE + port] = jnp.where(follows, state[_BACK + port], arithmetic.one)
            else:
                chosen, last = (
                    dict(zip(self.chosen_axes, state["choice"])),
                    indices_of(given["last"][0].astype(int), scope),
                )
                new["present"] = jnp.array([jnp.where(follows, chosen[axis.before], last[axis]) for axis in scope])
        return new

    def _remembered(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        """The present belief, less what this unit itself has said of the future."""
        arithmetic = self.arithmetic(context)
        belief = arithmetic.contract(self.heard(port, "joint", inbox, context), self.place.memories[port])
        if self.hears_future:
            belief = arithmetic.ratio(belief, state[_FUTURE + port])
        return arithmetic.normalised(belief) if self.place.loopy else belief

    def cases(
        self, state: Fields, inbox: Inbox, context: Context, without: str | None = None, *, counted: bool = False
    ) -> list[Case]:
        """Starting, holding if it is slow, and moving."""
        arithmetic, place, scope = self.arithmetic(context), self.place, self.scope(self.place.axes)
        past = [
            Table(tuple(axis.before for axis in axes), state[_PAST + port])
            for port, axes in place.memories.items()
            if port != without
        ]
        past += [arithmetic.flat((place.axes[port].before,)) for port in self.past_ports if port in place.deaf]
        future = [
            Table(axes, state[_FUTURE + port])
            for port, axes in place.memories.items()
            if self.hears_future and port in self.linked
        ]
        starts, holds = self.phases(state["position"])
        # At the first sample the past only sums to 1, unless messages carry its axes.
        matters = self.restart is not None or any(axis.past for axis in union(place.links.values()))
        first = Table(self._first_axes(), self.table("D", state, context))
        cases = [Case([first, *future, *(past if matters else [])], starts)]
        if self.every > 1:
            cases.append(
                Case([Table(scope[:2], arithmetic.of_probability(jnp.eye(self.sizes[0]))), *future, *past], holds)
            )
        moves = ~(starts | holds)
        swapped = (scope[1], scope[0], *scope[2:])
        table = Table(swapped if self._is_transposed else scope, self.table("B", state, context))
        if self.onward is not None and without is None and not counted:
            table = Table(swapped, self.onward)
        return [*cases, Case([table, *future, *past], moves)]

    @property
    def _is_transposed(self) -> bool:
        """A message is fastest to total over the first axis. On the way back, counts and choices read B by rows."""
        return not self.goes_back

    def ready(self, name: str, table: Any, context: Context) -> Any:
        return super().ready(name, jnp.swapaxes(table, 0, 1) if name == "B" and self._is_transposed else table, context)

    def _first_axes(self) -> Scope:
        return tuple(self.place.axes[port] for port in ["belief", *self.present_parents][: self.D.ndim])

    def tallied(self, state: Fields, inbox: Inbox, context: Context) -> dict[str, tuple[Scope, Case]]:
        starting, *_, moving = self.cases(state, inbox, context, counted=True)
        return {"B": (self.scope(self.place.axes), moving), "D": (self._first_axes(), starting)}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        state = super().update(state, inbox, context)
        for port, axes in self.place.memories.items() if self.goes_back and self.hears_future else ():
            cases, before = self.cases(state, inbox, context, without=port), tuple(axis.before for axis in axes)
            if self.restart is None:  # nothing comes before the first sample
                cases = cases[1:]
            back = self.contract(cases, self.around(inbox, context), before, self.known(inbox), context)
            state[_BACK + port] = self.arithmetic(context).normalised(back) if self.place.loopy else back
        return state

    @property
    def chosen_axes(self) -> Scope:
        return union([super().chosen_axes, (axis.before for axis in union(self.place.memories.values()))])

    def decided(self, state: Fields, inbox: Inbox) -> dict[Axis, Any]:
        present = {axis: i for scope in self.place.memories.values() for axis, i in zip(scope, state["present"])}
        return super().decided(state, inbox) | present

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        if port not in self.linked and _FUTURE + port in state:
            return state[_FUTURE + port]
        return super().send(port, state, inbox, context)

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report, arithmetic = super().report(state, inbox, context), self.arithmetic(context)
        if self.place.memories and self.place.task.sweep and not self.place.task.choosing:
            kept = [
                state[_FUTURE + port] if self.goes_back else self._remembered(port, state, inbox, context)
                for port in self.place.memories
            ]
            if self.place.loopy or not self.goes_back:  # what the next sweep, the other way, is given
                report["memory"] = jnp.concatenate([memory.ravel() for memory in kept])
        if self.linked == ("belief",) and len(self.place.links["belief"]) == 1 and not self.goes_back:
            report["prediction"] = arithmetic.to_probability(state[SENT + "belief"])
        return report

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        if context.mode.careful or self.goes_back or not self.linked:
            return super().fault(state, inbox, context)
        # Rounding can matter only to a state that is predicted to be all but impossible.
        exposed = state[SENT + self.linked[0]].min() < SMALLEST_SAFE
        return (exposed & (state["lossy"] | self.is_fine) & ~self.phases(state["position"])[0]) * STRAINED
