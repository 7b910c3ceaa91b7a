"""Step through a circuit by message, by pass or by sample."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msgpass.api.moment import Moment, Readout
from msgpass.api.running import rule_for
from msgpass.circuit import Circuit
from msgpass.core import Array, Step, checks
from msgpass.core.errors import DivergenceError, InputError, OrderError, StoppedError
from msgpass.data import Times, frames
from msgpass.data.feed import Feed, Row
from msgpass.data.records import CLOCK
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.network import RunState
from msgpass.engine.rule import Rule
from msgpass.engine.runner import launch
from msgpass.results.message import Belief, Message, Messages
from msgpass.results.trace import as_matrices
from msgpass.rules.instability import Climb, Watch
from msgpass.xla import own_settings


class Position(NamedTuple):
    """All that changes as a scheduler runs."""

    state: RunState
    order: tuple[str, ...]  # of the units in the rule's memory
    sample: int
    time: float
    next_pass: str | None
    steps_done: int  # of the schedule, in this sample
    unsent: int  # messages of the last step that `advance` has yet to return
    idle: bool  # the open sample only fills the lookahead window
    observed: int
    last_observed_at: float
    waiting: list[Row]


class Scheduler:
    """Step through a circuit by sample, by pass or by message, as data arrive.

    It holds the run state, and performs the same schedule that `run` compiles, so the two agree. Each sample is
    `observe`, `forward`, `backward`; `step` does all three, and `advance` sends one message. In between, read `belief`,
    `error`, `action`, `messages` and `free_energy`. A call that fails leaves the scheduler as it was. `save` stores it
    at any point. Under a rule with `lookahead=n`, the passes work on the sample that was observed n calls earlier.

    Parameters
    ----------
    circuit : Circuit
        The model.
    dt : float, optional
        The usual interval between samples, 1 by default.
    times : array_like, optional
        The time of every sample, if known in advance. Or give `time=` with each.
    rule : Rule, optional
        How continuous beliefs move: `Flow`, `Euler` or `Kalman`. By default the circuit's own rule, or else `Flow()`.
    seed : int, optional
        Fixes the noise of a world joined by `couple`, as it does in `simulate`.

    Attributes
    ----------
    circuit : Circuit
        A copy of the circuit.
    sample : int
        The number of the present sample, or -1 before the first.
    time : float
        Its time.

    Raises
    ------
    InputError
        If the times are invalid, or the rule cannot run the circuit.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> scheduler = mp.Scheduler(weather)
    >>> scheduler.step(o=0)
    >>> scheduler.belief("s").mean.round(3)
    array([0.818, 0.182])

    The next sample, a message and then a pass at a time:

    >>> scheduler.observe(o=0)
    >>> print(scheduler.advance())
    o -(+)-> e_o: [1, 0]
    >>> messages = scheduler.forward() + scheduler.backward()
    >>> scheduler.belief("s").mean.round(3)
    array([0.883, 0.117])
    """

    def __init__(
        self,
        circuit: Circuit,
        dt: float | None = None,
        *,
        times: Times = None,
        rule: Rule | None = None,
        seed: int | None = None,
    ) -> None:
        self._blueprint = Blueprint.of(circuit)
        self.circuit = circuit.copy()
        rule = rule_for(circuit, rule)
        self.feed = Feed(self._blueprint.takers, dt, times, getattr(rule, "lookahead", 0), seed)
        self._launch = launch(self._blueprint, rule, self.feed.dt, careful=True)
        self._rule: Rule = rule.copy()
        self._reader = Readout(self._blueprint, self._launch)
        self._step: Callable[..., Any] | None = None
        self._steps = self._blueprint.wiring.schedule
        self._forward_steps = sum(step.pass_name == "forward" for step in self._steps)
        self._advice = self._launch.rule.advice()
        self._energy_place = 0  # in the outcome of a step
        self.reset()

    def reset(self) -> None:
        """Go back to before the first sample, forgetting what was learned. Nothing is compiled again."""
        self.feed.reset()
        self._now = Moment(self._reader, self._launch.state)
        self._pass: str | None = None  # the one that comes next, while a sample is open
        self._cursor = len(self._steps)
        self._unshown: deque[Message] = deque()
        self._idle = False  # the open sample only fills the lookahead window
        self._before_sample: tuple[Any, ...] | None = None
        self._climb, self._window = Climb(), self.feed.blank()
        self.sample, self.time = -1, float("nan")

    def warm_up(self, *, step_only: bool = False) -> None:
        """Compile now, without advancing, so that no later step, pass or reading has to wait for the compiler.

        Parameters
        ----------
        step_only : bool, default False
            Compile only `step`, and reading the means, the action and the free energy.
        """
        window, program, constants = self.feed.warm_up(), self._launch.program, self._launch.constants
        with own_settings():
            trial = Moment(self._reader, self._compiled_step()(constants, self._now.state, window)[0])
            trial.record("beliefs")
            if not step_only:
                self._call(0, 0, window)
                for first, last in ((0, self._forward_steps), (self._forward_steps, len(self._steps))):
                    program.segment(first, last)(constants, trial.state, None)
                program.messages()(constants, trial.state)
                trial.record("std"), trial.record("details")

    @property
    def rule(self) -> Rule:
        """A copy of the rule in force."""
        rule = self._rule.copy()
        for name in ("is_resumed", "learner") if rule.is_resumed else ():  # `load` set these for this circuit alone
            delattr(rule, name)
        return rule

    @property
    def method(self) -> str:
        """The rule and the learner in force, as `Trace.method` names them."""
        return self._launch.method

    @property
    def explanation(self) -> str:
        """What moves a continuous belief under the rule in force."""
        return self._launch.rule.explanation

    @property
    def schedule(self) -> list[Step]:
        """The steps of one sample."""
        return list(self._steps)

    @property
    def next_pass(self) -> str | None:
        """The pass that comes next, or None once the sample is finished."""
        return self._pass

    # Stepping

    def observe(
        self, data: Mapping[str, object] | None = None, /, *, time: float | None = None, **named: object
    ) -> None:
        """Take one sample, and advance time. A sensor left out is missing; a known input left out keeps its value.

        Parameters
        ----------
        data : mapping or pandas.Series, optional
            The sample by unit name, or a row of a frame.
        time : float, optional
            When it was taken. By default `dt` after the last.
        **named
            The sample by keyword, as in `y=0.3`.

        Raises
        ------
        InputError
            If the sample or its time is invalid.
        OrderError
            If the last sample is not finished.
        """
        self._begin(named if data is None else self._merged(data, named), time, False)

    def forward(self) -> Messages:
        """Perform the forward pass, or what is left of it: errors go up.

        Returns
        -------
        Messages
            Those that were sent.

        Raises
        ------
        OrderError
            Unless it follows `observe`.
        """
        return self._finish_pass("forward")

    def backward(self) -> Messages:
        """Perform the backward pass, or what is left of it: beliefs move, and predictions come down.

        Returns
        -------
        Messages
            Those that were sent.

        Raises
        ------
        OrderError
            Unless it follows the forward pass.
        """
        return self._finish_pass("backward")

    def step(self, data: Mapping[str, object] | None = None, /, *, time: float | None = None, **named: object) -> None:
        """`observe`, `forward` and `backward` in one compiled call. `messages` then holds what was sent.

        Parameters
        ----------
        data : mapping or pandas.Series, optional
            The sample by unit name, or a row of a frame.
        time : float, optional
            When it was taken. By default `dt` after the last.
        **named
            The sample by keyword, as in `y=0.3`.

        Raises
        ------
        InputError
            If the sample or its time is invalid.
        OrderError
            If the last sample is not finished.
        StoppedError
            If the beliefs diverge, or the sample has probability 0.
        """
        self._begin(named if data is None else self._merged(data, named), time, True)

    def advance(self) -> Message | None:
        """Send one message, with any updates that come before it.

        Returns
        -------
        Message or None
            None once the sample is finished.
        """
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
        if not self.feed.waiting:
            raise OrderError("No sample is waiting: every one observed has been stepped.")
        self._open(self.feed.window(), True)
        self.feed.waiting.popleft()

    def settle(self, tolerance: float = 1e-10, most: int = 10_000) -> int:
        """Repeat both passes on the present sample, with time standing still, until no belief moves.

        Passes that are still open are finished first, so that the sample is learned from once. Beliefs then sit at a
        minimum of this sample's free energy.

        Parameters
        ----------
        tolerance : float, default 1e-10
            The largest change in a mean, relative to 1 + its size, that counts as none.
        most : int, default 10000
            The most repeats.

        Returns
        -------
        int
            The number of repeats.

        Raises
        ------
        OrderError
            Before the first sample.
        DivergenceError
            If the beliefs still move after `most` repeats.
        """
        if self.sample < 0:
            raise OrderError("There is no sample to settle on. Call observe() first.")
        while self._pass:
            self._finish_pass(self._pass)
        before = self._now.means()
        for repeats in range(1, checks.whole(most, "most") + 1):
            self._now = self._call(0, len(self._steps), settling=True)
            after = self._now.means()
            before, change = after, after - before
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
        """The free energy of the present sample."""
        return float(self._now.read(CLOCK, "free_energy", 0))

    def belief(self, name: str) -> Belief:
        """A unit's present belief.

        Parameters
        ----------
        name : str
            The unit.

        Returns
        -------
        Belief
            With `mean`, `std` and `generalized`.
        """
        return Belief(name, self._now.read)

    def action(self, name: str = "a") -> np.ndarray:
        """What to apply to the world until the next sample.

        Parameters
        ----------
        name : str, default "a"
            An `Action` unit.

        Returns
        -------
        ndarray
            Of shape (size,).
        """
        return self._now.read(name, "mean", 0)

    def get(self, name: str, field: str, order: int | None = 0) -> np.ndarray:
        """The present value of any field that a trace records.

        Parameters
        ----------
        name : str
            The unit.
        field : str
            The field, as for `Trace.get`.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray

        Raises
        ------
        InputError
            If there is no such unit, field or order.
        """
        return self._now.read(name, field, order)

    def error(self, name: str, order: int | None = 0) -> np.ndarray:
        """The error ε, as the unit computed it in the last forward pass.

        Parameters
        ----------
        name : str
            An error unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (size,), or (orders, size) for all orders.
        """
        return self.get(name, "error", order)

    def weighted_error(self, name: str, order: int | None = 0) -> np.ndarray:
        """The precision-weighted error ξ = Πε of the last forward pass.

        Parameters
        ----------
        name : str
            An error unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (size,), or (orders, size) for all orders.
        """
        return self.get(name, "weighted_error", order)

    def input(self, name: str, order: int | None = 0) -> np.ndarray:
        """The signed sum of a state unit's messages in the last backward pass.

        Parameters
        ----------
        name : str
            A state unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (size,), or (orders, size) for all orders.
        """
        return self.get(name, "input", order)

    def gain(self, name: str) -> np.ndarray:
        """The gain in force at a state unit, from its messages to its value at order 0.

        Parameters
        ----------
        name : str
            A state unit.

        Returns
        -------
        ndarray
            Of shape (size, size).
        """
        return as_matrices(self.get(name, "gain"), axes=2)

    def last_step(self, name: str, order: int | None = 0) -> np.ndarray:
        """How far a state unit has moved in this sample.

        Parameters
        ----------
        name : str
            A state unit.
        order : int or None, default 0
            The order of time derivative, or None for all.

        Returns
        -------
        ndarray
            Of shape (size,), or (orders, size) for all orders.
        """
        return self.get(name, "step", order)

    # Saving and resuming

    @property
    def position(self) -> Position:
        """Where the run stands. Assigning a position of this scheduler, or of an equal one, goes there."""
        state = self._launch.program.unpack(self._now.state)
        passes = self._pass, self._cursor, len(self._unshown), self._idle
        fed = self.feed.count, self.feed.last_time, [list(row) for row in self.feed.waiting]
        return Position(state, self._launch.program.order, self.sample, self.time, *passes, *fed)

    @position.setter
    def position(self, position: Position) -> None:
        state = [np.array(part) for part in self._launch.program.pack(position.state)]
        self.reset()
        self._now, self.sample, self.time = Moment(self._reader, state), position.sample, position.time
        self._pass, self._cursor, self._idle = position.next_pass, position.steps_done, position.idle
        self.feed.count, self.feed.last_time = position.observed, position.last_observed_at
        self.feed.waiting.extend(position.waiting)
        if position.unsent:
            self._unshown.extend(self._sent(0, self._cursor)[-position.unsent :])

    def copy(self) -> Scheduler:
        """Branch the run, to try another future from here.

        Returns
        -------
        Scheduler
            An independent one, at the same position.
        """
        feed = self.feed
        twin = Scheduler(self.circuit, feed.stated_dt, times=feed.times, rule=self._rule, seed=feed.seed)
        twin.position = self.position
        twin._climb, twin._window = self._climb, self._window
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Scheduler:
        return self.copy()

    # The work. A call that fails leaves the scheduler as it was.

    def _merged(self, data: object, named: dict[str, object]) -> Mapping[str, object]:
        if frames.is_pandas(data) and data.ndim == 1:  # a row of a frame
            found: Mapping[str, Any] = frames.by_unit(self.feed.takers, data.to_frame().T)
            data = {name: record.iloc[0] for name, record in found.items()}
        if not isinstance(data, Mapping):
            raise InputError(f"Name the unit that takes the sample, as in {next(iter(self.feed.takers), 'y')}=value.")
        if not named:
            return data
        if twice := data.keys() & named.keys():
            raise InputError(f"The sample for {twice.pop()!r} is given twice.")
        return {**data, **named}

    def _begin(self, data: Mapping[str, object], time: float | None, whole: bool) -> None:
        if self._pass:
            self._require_finished("step" if whole else "observe")
        self._blueprint.check_functions()
        feed = self.feed
        row = feed.encode(data, time)
        if not whole:
            self._before_sample = self._now, self.sample, self.time, feed.count, feed.last_time, deque(feed.waiting)
        if not feed.lookahead:
            self._open(row, whole)
        elif len(feed.waiting) < feed.lookahead:
            self._pass, self._idle = None if whole else "forward", True
            feed.waiting.append(row)
        else:
            self._open(feed.window(row), whole)
            feed.waiting.append(row)
            feed.waiting.popleft()
        feed.count, feed.last_time = feed.count + 1, row[feed.time_column]

    def _open(self, window: Row, whole: bool) -> None:
        time = window[self.feed.time_column]
        if whole:
            state, outcome = (self._step or self._compiled_step())(self._launch.constants, self._now.state, window)
            if outcome.item(0):
                faults = outcome[-len(self._blueprint.units) :]
                raise self._blueprint.failure(faults, self.sample + 1, time, self._advice)
            if self._advice:
                self._watch(state, outcome.item(self._energy_place), window, self.sample + 1, time)
            self._now, self._cursor = Moment(self._reader, state, outcome), len(self._steps)
        else:
            self._now, self._cursor, self._pass = self._call(0, 0, window), 0, "forward"
            self._window = window
        self.sample, self.time, self._idle = self.sample + 1, time, False

    def _compiled_step(self) -> Callable[..., Any]:
        with own_settings():
            self._step, self._reader.places = self._launch.program.whole_sample()
        self._energy_place = int(self._reader.places[CLOCK]["free_energy"])
        return self._step

    def _watch(self, state: Sequence[Array], energy: float, window: Row, sample: int, time: float) -> None:
        """Raise if the sample that led to `state` shows the circuit to be unstable."""
        climb = self._climb.after(sample, energy)
        if climb.rise != self._climb.rise and climb.is_suspect:
            watch = Watch(self._blueprint, self._launch, self.feed.dt)
            if error := watch.in_step(climb, state, window, time):
                raise error
        self._climb = climb

    def _call(self, first: int, last: int, window: Row | None = None, *, settling: bool = False) -> Moment:
        rows = None if window is None else np.array(window, float).reshape(1 + self.feed.lookahead, -1)
        with own_settings():
            segment = self._launch.program.segment(first, last, observing=window is not None, settling=settling)
            state, faults = segment(self._launch.constants, self._now.state, rows)
        if (faults := np.asarray(faults)).any():
            raise self._blueprint.failure(faults, self.sample, self.time, self._advice)
        return Moment(self._reader, state)

    def _perform(self, last: int) -> Messages:
        first = self._cursor
        if first < last:
            try:
                now = self._call(first, last)
                if self._advice and last == len(self._steps):
                    energy = float(now.read(CLOCK, "free_energy", 0))
                    self._watch(now.state, energy, self._window, self.sample, self.time)
                self._now, self._cursor = now, last
            except StoppedError:
                self._drop_sample()
                raise
        return self._sent(first, last)

    def _drop_sample(self) -> None:
        """Go back to before `observe`, so that the next sample can be taken."""
        if self._before_sample is not None:
            feed = self.feed
            self._now, self.sample, self.time, feed.count, feed.last_time, feed.waiting = self._before_sample
            self._pass, self._cursor = None, len(self._steps)
            self._unshown.clear()

    def _end_of(self, pass_name: str) -> int:
        return self._forward_steps if pass_name == "forward" and not self._idle else len(self._steps)

    def _close_pass(self) -> None:
        self._pass = "backward" if self._pass == "forward" else None

    def _finish_pass(self, pass_name: str) -> Messages:
        if self._pass != pass_name:
            expected = f"{self._pass}()" if self._pass else "observe()"
            raise OrderError(
                f"{pass_name}() is out of order: {expected} comes next. Each sample is observe(), forward(), "
                "backward(). To repeat the passes on one sample, call settle()."
            )
        messages = Messages(self._unshown)
        for last in self._pauses(self._end_of(pass_name)):
            messages += self._perform(last)
        self._unshown.clear()
        self._close_pass()
        return messages

    def _pauses(self, last: int) -> Iterator[int]:
        """Where to pause on the way to step `last`: before an edge is used again, since it holds only one message."""
        sent: set[int] = set()
        for index in range(self._cursor, last):
            if not sent.isdisjoint(edges := self._blueprint.edges_by_step[index]):
                yield index
                sent.clear()
            if self._steps[index].verb == "send":
                sent.update(edges)
        yield last

    def _require_finished(self, call: str) -> None:
        if self._pass:
            raise OrderError(f"{call}() is out of order: the last sample still needs {self._pass}().")

    def _sent(self, first: int, last: int) -> Messages:
        edges = self._blueprint.wiring.edges
        steps = zip(self._steps[first:last], self._blueprint.edges_by_step[first:last])
        sent = [(step, index) for step, indices in steps if step.verb == "send" for index in indices]
        if not sent:
            return Messages()
        with own_settings():
            values = self._launch.program.messages()(self._launch.constants, self._now.state)
        return Messages(Message(*edges[i][:3], np.array(values[i]), step.pass_name, self.sample, i) for step, i in sent)
