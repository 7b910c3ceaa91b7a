"""The factor that joins one sample to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.context import Context, Sample
from msgpass.core.errors import listing
from msgpass.core.ports import Inbox
from msgpass.core.unit import Builder, Fields, Request
from msgpass.units.categorical.algebra import (
    SMALLEST_SAFE,
    STRAINED,
    Scope,
    Table,
    union,
)
from msgpass.units.categorical.factor import SENT, Case, ports_for
from msgpass.units.categorical.tables import numbers_of
from msgpass.units.categorical.tabular import Tabular

PAST = "past:"  # begins the name of the field for α: the belief at the sample before, from the samples up to it


class Transition(Tabular):
    """B[s', s] = P(next state s' | state s), and D = P(state at the first sample), flat by default. Sends ln Bs on.

    B has one more axis for each other state in `previous`, read at the sample before, and then one for each state or
    control in `given`, read at the sample that the move leads into. D may have the axes of `given` too.

    With `every=n` the state is slow: it moves at samples n, 2n, ... and holds in between. With `restart=n` it is
    drawn afresh from D at those samples.
    """

    kind = "transition"
    child = "belief"
    table_names = ("B", "D")
    identified_by = ["B", "D", "every", "restart", "past_ports", "starts_given"]
    is_transposed = True  # it keeps B with the earlier state first, since a message is fastest to total over that axis
    B: np.ndarray
    D: np.ndarray

    def __init__(
        self,
        state: str,
        B: Any = None,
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

    def bind(self, circuit: Builder) -> None:
        self.attach(circuit)
        flat = np.full(self.sizes[0], 1 / self.sizes[0])
        self.take_tables(B=self.request.B, D=flat if self.request.D is None else self.request.D)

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

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self.is_fine = jnp.any((self.B > 0) & (self.B < SMALLEST_SAFE))

    def ready(self, name: str, table: Any, context: Context) -> Any:
        return super().ready(name, jnp.swapaxes(table, 0, 1) if name == "B" and self.is_transposed else table, context)

    def start(self, context: Context) -> Fields:
        arithmetic, memories = self.arithmetic(context), self.place.memories
        past = {PAST + port: arithmetic.normalised(arithmetic.ones(scope)) for port, scope in memories.items()}
        return super().start(context) | past | {"position": jnp.array(-1), "lossy": jnp.array(False)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        new = super().observe(state, sample, inbox, context) | {"position": context.tick.sample}
        return new | self.carried_over(state, inbox, context)

    def carried_over(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """What it keeps of the last sample."""
        kept: Fields = {}
        for port in self.place.memories:
            kept |= {
                PAST + port: self.remembered(port, state, inbox, context),
                "lossy": inbox.notes(port, "lossy")[0][1],
            }
        return kept

    def remembered(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        """The present belief, less what this unit itself has said of the future."""
        arithmetic = self.arithmetic(context)
        belief = arithmetic.contract(self.heard(port, "joint", inbox, context), self.place.memories[port])
        if (future := self.future(port, state)) is not None:
            belief = arithmetic.ratio(belief, future)
        return arithmetic.normalised(belief) if self.place.loopy else belief

    def future(self, port: str, state: Fields) -> Any:
        """β, the likelihood of the later samples. A filter has none."""
        return None

    def moving_table(self, state: Fields, context: Context, *, predicting: bool) -> Table:
        scope = self.scope(self.place.axes)
        return Table((scope[1], scope[0], *scope[2:]) if self.is_transposed else scope, self.table("B", state, context))

    def cases(
        self, state: Fields, inbox: Inbox, context: Context, without: str | None = None, *, predicting: bool = True
    ) -> list[Case]:
        """Starting, holding if it is slow, and moving. `without` leaves out the past at one port."""
        arithmetic, place, scope = self.arithmetic(context), self.place, self.scope(self.place.axes)
        past = [
            Table(tuple(axis.before for axis in axes), state[PAST + port])
            for port, axes in place.memories.items()
            if port != without
        ]
        past += [arithmetic.flat((place.axes[port].before,)) for port in self.past_ports if port in place.deaf]
        heard = {port: self.future(port, state) for port in place.memories if port in self.linked}
        future = [Table(place.memories[port], values) for port, values in heard.items() if values is not None]
        starts, holds = self.phases(state["position"])
        # At the first sample the past only sums to 1, unless messages carry its axes.
        matters = self.restart is not None or any(axis.past for axis in union(place.links.values()))
        first = Table(self._first_axes(), self.table("D", state, context))
        cases = [Case([first, *future, *(past if matters else [])], starts)]
        if self.every > 1:
            still = Table(scope[:2], arithmetic.of_probability(jnp.eye(self.sizes[0])))
            cases.append(Case([still, *future, *past], holds))
        moving = self.moving_table(state, context, predicting=predicting)
        return [*cases, Case([moving, *future, *past], ~(starts | holds))]

    def _first_axes(self) -> Scope:
        return tuple(self.place.axes[port] for port in ["belief", *self.present_parents][: self.D.ndim])

    def tallied(self, state: Fields, inbox: Inbox, context: Context) -> dict[str, tuple[Scope, Case]]:
        starting, *_, moving = self.cases(state, inbox, context, predicting=False)
        return {"B": (self.scope(self.place.axes), moving), "D": (self._first_axes(), starting)}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report = super().report(state, inbox, context)
        if self.linked == ("belief",) and len(self.place.links["belief"]) == 1:
            report["prediction"] = self.arithmetic(context).to_probability(state[SENT + "belief"])
        return report

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        if context.mode.careful or not self.linked:
            return 0
        # Rounding can matter only to a state that is predicted to be all but impossible.
        exposed = state[SENT + self.linked[0]].min() < SMALLEST_SAFE
        return (exposed & (state["lossy"] | self.is_fine) & ~self.phases(state["position"])[0]) * STRAINED
