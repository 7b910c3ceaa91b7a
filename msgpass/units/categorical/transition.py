"""The factor that joins one sample to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Builder, Context, Fields, Inbox, Request, Sample, checks
from msgpass.core.errors import listing
from msgpass.units.categorical.algebra import SMALLEST_SAFE, UNDERFLOW, Axis, Scope, Table, union
from msgpass.units.categorical.factor import SENT, Case, ports_for
from msgpass.units.categorical.tables import Dirichlet, numbers_of
from msgpass.units.categorical.tabular import Tabular

PAST = "past:"  # begins the name of the field for α: the belief at the sample before, from the samples up to it


class Transition(Tabular):
    """The table B[s', s] = P(next state s' | state s), which joins one sample to the next.

    It keeps the last belief, and sends ln B sₜ₋₁, or ln D at the first sample. With a `Likelihood`, that is the
    forward algorithm of a hidden Markov model.

    Parameters
    ----------
    state : str
        The state that moves.
    B : array_like or Dirichlet, shape (states, states, ...)
        Its columns sum to 1. It has one more axis for each of `previous`, and then for each of `given`. A `Dirichlet`
        is learned as the samples arrive. A subclass may leave it out, and declare `B` as a property.
    D : array_like or Dirichlet, optional
        P(state at the first sample); flat by default. It may have the axes of `given` too.
    given : str or sequence of str, optional
        States and controls that are read at the sample that the move leads into.
    previous : str or sequence of str, optional
        Other states that are read at the sample before.
    every : int, default 1
        The state moves only at samples n, 2n, ..., and holds in between.
    restart : int, optional
        The state is drawn afresh from D at samples n, 2n, ...

    Raises
    ------
    WiringError
        When it is added to a circuit, if a unit is of the wrong kind, or the state already has a prior.
    InputError
        Then too, if a table has the wrong shape, or a column does not sum to 1.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("o", mp.Outcome(2))
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_o", mp.Likelihood("o", "s", [[1, 0], [0, 1]]))
    >>> _ = circuit.add("e_s", mp.Transition("s", [[0.9, 0.2], [0.1, 0.8]]))
    >>> mp.run(circuit, {"o": [0, None, None]}).mean("s")[:, 0].round(3)
    array([1.  , 0.9 , 0.83])
    """

    kind = "transition"
    child = "belief"
    table_names = ("B", "D")
    identified_by = ["B", "D", "every", "restart", "past_ports", "starts_given"]
    starts_given = False  # D has axes for the states and controls that are `given`
    is_transposed = True  # it keeps B with the earlier state first, since a message is fastest to total over that axis
    B: np.ndarray
    D: np.ndarray

    def __init__(
        self,
        state: str,
        B: ArrayLike | Dirichlet | None = None,
        D: ArrayLike | Dirichlet | None = None,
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

    def set(self, name: str, value: object) -> None:
        if name == "D":
            self.starts_given = len(self.variables) > len(self.past_ports) and numbers_of(value, name).ndim > 1
        super().set(name, value)

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        state, *parents = self.request.units.values()
        meaning = f" for the states of {state!r}" + (f", then the values of {listing(parents)}" if parents else "")
        given = self.sizes[len(self.past_ports) :] if self.starts_given else ()
        return {"B": ((self.sizes[0], *self.sizes), meaning), "D": ((self.sizes[0], *given), f" for {state!r}")}

    def settings(self) -> dict[str, object]:
        slow = {"every": self.every} if self.every > 1 else {}
        return super().settings() | slow | ({"restart": self.restart} if self.restart else {})

    def scope(self, axes: Mapping[str, Axis]) -> Scope:
        parents = (axes[port].before if port in self.past_ports else axes[port] for port in self.variables)
        return (axes["belief"], *parents)

    def phases(self, position: Any) -> tuple[Array, Array | bool]:
        """Whether a sample starts from D, and whether it holds the state still."""
        starts = position == 0 if self.restart is None else position % self.restart == 0
        return starts, ~starts & (position % self.every != 0) if self.every > 1 else False

    # Running

    def ready(self, name: str, table: Array, context: Context) -> jax.Array:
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
            kept[PAST + port] = self.remembered(port, state, inbox, context)
            kept["lossy"] = inbox.notes(port, "lossy")[0][1]
        return kept

    def remembered(self, port: str, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        """α: the present belief, with the backward message β divided out."""
        arithmetic = self.arithmetic(context)
        belief = arithmetic.contract(self.heard(port, "joint", inbox, context), self.place.memories[port])
        if (future := self.future(port, state)) is not None:
            belief = arithmetic.ratio(belief, future)
        return arithmetic.normalised(belief) if self.place.loopy else belief

    def future(self, port: str, state: Fields) -> jax.Array | None:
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
        past += [arithmetic.flat((place.axes[port].before,)) for port in self.past_ports if port in place.cut]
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

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        if context.mode.careful or not self.linked:
            return 0
        # Rounding can matter only to a state that is predicted to be all but impossible.
        exposed = state[SENT + self.linked[0]].min() < SMALLEST_SAFE
        return (exposed & (state["lossy"] | self.has_tiny_entries) & ~self.phases(state["position"])[0]) * UNDERFLOW
