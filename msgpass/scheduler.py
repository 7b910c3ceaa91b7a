"""Step through a circuit by message, by pass or by sample."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from msgpass import checks
from msgpass.circuit import Circuit
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.program import CLOCK, Selection, group_of, launch
from msgpass.errors import DivergenceError, OrderError, unknown_name
from msgpass.feed import Feed
from msgpass.message import Belief, Message, Messages
from msgpass.rules import frozen
from msgpass.rules.base import Rule
from msgpass.rules.flow import Flow
from msgpass.schedule import Step
from msgpass.trace import of_order


class Scheduler:
    """Holds the run state of a circuit, and performs the same schedule that `run` compiles.

    Each sample is `observe`, `forward`, `backward`; `step` does all three, and `advance` sends one message. Only
    `observe` advances time. With `lookahead=n`, the passes work on the sample observed n calls earlier.
    """

    def __init__(
        self, circuit: Circuit, dt: float | None = None, *, times: Any = None, rule: Rule | None = None
    ) -> None:
        self._blueprint = Blueprint.of(circuit)
        self.circuit = circuit.copy()
        self._rule = Flow() if rule is None else rule
        self._feed = Feed(self._blueprint.takers, dt, times, getattr(self._rule, "lookahead", 0))
        with jax.enable_x64(True):
            self._launch = launch(self._blueprint, self._rule, self._feed.dt, careful=True)
        self._rule = self._rule.copy()
        self._steps = self._blueprint.wiring.schedule
        self._turn = sum(step.pass_name == "forward" for step in self._steps)  # where the backward pass begins
        if frozen.is_frozen(self._launch.response, self._feed.dt, None):
            frozen.object_to(self._launch.response, self._feed.dt, None, self._rule)
        self.reset()

    def reset(self) -> None:
        """Go back to before the first sample."""
        self._feed.reset()
        self._state = self._launch.state
        self._records: dict[str, Any] = {}  # of the present state, by group
        self._pass: str | None = None  # the one that comes next, while a sample is open
        self._cursor = len(self._steps)
        self._unshown: deque[Message] = deque()
        self._idle = False  # the open sample only fills the lookahead window
        self.sample, self.time = -1, float("nan")

    @property
    def schedule(self) -> list[Step]:
        return list(self._steps)

    @property
    def next_pass(self) -> str | None:
        """The pass that comes next, or None once the sample is finished."""
        return self._pass

    # Stepping

    def observe(self, data: Mapping[str, Any] | None = None, /, *, time: float | None = None, **named: Any) -> None:
        """Take one sample, by unit name. A sensor left out is missing; a known input left out keeps its value."""
        self._begin({**(data or {}), **named}, time, through=0)

    def forward(self) -> Messages:
        """Carry errors up. Returns the messages sent."""
        return self._finish_pass("forward")

    def backward(self) -> Messages:
        """Move the beliefs and carry predictions down. Returns the messages sent."""
        return self._finish_pass("backward")

    def step(self, data: Mapping[str, Any] | None = None, /, *, time: float | None = None, **named: Any) -> None:
        """`observe`, `forward` and `backward` in one compiled call. `messages` then holds what was sent."""
        self._begin({**(data or {}), **named}, time, through=len(self._steps))

    def advance(self) -> Message | None:
        """Send one message, with any updates that come before it. Returns None when the sample is finished."""
        while self._pass and not self._unshown:
            if self._cursor == self._end_of(self._pass):
                self._close_pass()
            else:
                self._unshown.extend(self._perform(self._cursor + 1))
        message = self._unshown.popleft() if self._unshown else None
        if self._pass and not self._unshown and self._cursor == self._end_of(self._pass):
            self._close_pass()
        return message

    def finish(self) -> None:
        """With `lookahead`, step one sample that is still waiting for later ones, as `run` does at the record's end."""
        self._require_finished("finish")
        if not self._feed.waiting:
            raise OrderError("No sample is waiting: every one observed has been stepped.")
        self._open(self._feed.window(), len(self._steps))
        self._feed.consume()

    def settle(self, tolerance: float = 1e-10, most: int = 10_000) -> int:
        """Repeat both passes on the present sample, with time standing still, until no belief moves.

        Returns the number of repeats. Beliefs then sit at a minimum of this sample's free energy.
        """
        if self.sample < 0:
            raise OrderError("There is no sample to settle on. Call observe() first.")
        before = self._beliefs()
        for repeats in range(1, checks.whole(most, "most") + 1):
            self._state = self._call(0, len(self._steps), settling=True)
            self._records, self._pass, self._cursor = {}, None, len(self._steps)
            self._unshown.clear()
            before, change = self._beliefs(), self._beliefs() - before
            if (np.abs(change) <= tolerance * (1 + np.abs(before))).all():
                return repeats
        raise DivergenceError(
            f"Sample {self.sample} has not settled after {most} repeats: beliefs still move by "
            f"{np.abs(change).max():.3g}. Raise the gain or `most`, or look for an oscillation."
        )

    # Looking

    @property
    def messages(self) -> Messages:
        """The messages of the present sample so far, as their edges now hold them."""
        sent = self._sent(0, self._cursor) if self.sample >= 0 else Messages()
        return sent[: len(sent) - len(self._unshown)]

    @property
    def free_energy(self) -> float:
        return float(self._record("beliefs", self._state, self._records)[CLOCK]["free_energy"])

    def belief(self, name: str) -> Belief:
        return Belief(name, functools.partial(self._read, self._state, self._records, name))

    def get(self, name: str, field: str, order: int | None = 0) -> np.ndarray:
        """The present value of any field that a trace records."""
        return self._read(self._state, self._records, name, field, order)

    def error(self, name: str, order: int | None = 0) -> np.ndarray:
        """ε, as the unit computed it in the last forward pass."""
        return self.get(name, "error", order)

    def weighted_error(self, name: str, order: int | None = 0) -> np.ndarray:
        return self.get(name, "weighted_error", order)

    def input(self, name: str, order: int | None = 0) -> np.ndarray:
        """The signed sum of a state unit's messages in the last backward pass."""
        return self.get(name, "input", order)

    def last_step(self, name: str, order: int | None = 0) -> np.ndarray:
        """How far a state unit has moved in this sample."""
        return self.get(name, "step", order)

    # The work. A call that fails leaves the scheduler as it was.

    def _begin(self, data: dict[str, Any], time: float | None, through: int) -> None:
        self._require_finished("observe")
        self._blueprint.check_functions()
        row = self._feed.encode(data, time)
        window = self._feed.window(row)
        self._idle = len(self._feed.waiting) < self._launch.program.lookahead
        if self._idle:
            self._pass = None if through else "forward"
        else:
            self._open(window, through)
        self._feed.accept(row, consumed=not self._idle)

    def _open(self, window: np.ndarray, through: int) -> None:
        self._state = self._call(0, through, window)
        self._records, self._cursor, self._pass = {}, through, None if through else "forward"
        self.sample, self.time = self.sample + 1, float(window[0, -4])

    def _call(self, first: int, last: int, window: np.ndarray | None = None, *, settling: bool = False) -> list[Any]:
        with jax.enable_x64(True):
            segment = self._launch.program.segment(first, last, observing=window is not None, settling=settling)
            state, faults = segment(self._launch.constants, self._state, window)
        if (faults := np.asarray(faults)).any():
            where = (self.sample, self.time) if window is None else (self.sample + 1, window[0, -4])
            raise self._blueprint.failure(faults, *where)
        return state

    def _perform(self, last: int) -> Messages:
        first = self._cursor
        if first < last:
            self._state, self._records, self._cursor = self._call(first, last), {}, last
        return self._sent(first, last)

    def _end_of(self, pass_name: str) -> int:
        return self._turn if pass_name == "forward" and not self._idle else len(self._steps)

    def _close_pass(self) -> None:
        self._pass = "backward" if self._pass == "forward" else None

    def _finish_pass(self, pass_name: str) -> Messages:
        if self._pass != pass_name:
            expected = f"{self._pass}()" if self._pass else "observe()"
            raise OrderError(
                f"{pass_name}() is out of order: {expected} comes next. Each sample is observe(), forward(), "
                "backward(). To repeat the passes on one sample, call settle()."
            )
        messages = Messages(self._unshown) + self._perform(self._end_of(pass_name))
        self._unshown.clear()
        self._close_pass()
        return messages

    def _require_finished(self, call: str) -> None:
        if self._pass:
            raise OrderError(f"{call}() is out of order: the last sample still needs {self._pass}().")

    def _sent(self, first: int, last: int) -> Messages:
        edges = self._blueprint.wiring.edges
        sends = [step for step in self._steps[first:last] if step.verb == "send"]
        sent = [(step, i) for step in sends for i in self._blueprint.routes.sent_by(*step[2:])]
        if not sent:
            return Messages()
        with jax.enable_x64(True):
            values = self._launch.program.messages()(self._launch.constants, self._state)
        return Messages(
            Message(
                edges[i].source, edges[i].target, edges[i].sign, np.array(values[i]), step.pass_name, self.sample, i
            )
            for step, i in sent
        )

    def _record(self, group: str, state: list[Any], records: dict[str, Any]) -> Any:
        if group not in records:
            with jax.enable_x64(True):
                records[group] = self._launch.program.record(Selection(group))(self._launch.constants, state)
        return records[group]

    def _read(self, state: list[Any], records: dict[str, Any], name: str, field: str, order: int | None) -> np.ndarray:
        if name not in self._blueprint.units:
            raise unknown_name("unit", name, self._blueprint.units)
        unit = self._blueprint.units[name]
        fields = self._record(group_of(field, unit, self._rule), state, records)[name]
        if field not in fields:
            known = [key for group in ("beliefs", "details") for key in self._record(group, state, records)[name]]
            raise unknown_name(f"field of {name!r} ({unit.kind}) named", field, known)
        return of_order(np.asarray(fields[field])[None], order, name)[0]

    def _beliefs(self) -> np.ndarray:
        record = self._record("beliefs", self._state, self._records)
        return np.concatenate(
            [np.zeros(0), *(np.ravel(fields["mean"]) for fields in record.values() if "mean" in fields)]
        )
