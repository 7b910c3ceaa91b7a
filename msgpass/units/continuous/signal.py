"""Units that turn samples into a value and its derivatives: observations and known inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Context, Inbox, Port, Sample, checks
from msgpass.core.errors import InputError, unknown_name
from msgpass.core.generalized import MOST_ORDERS, embed, shift_down, spaced, with_orders
from msgpass.core.unit import Builder, Fields, Sent, Unit, keeps_numbers

# A straight line through two samples. Longer one-sided windows amplify noise more than they reduce bias.
_CAUSAL_WINDOW = 2
# Two samples of a centred window are at least this far apart, as a share of dt, or of the step if that is longer.
_CLOSEST = 0.75


class WorldPort(Port):
    """Between a world and a sensor. No belief can be wired to it."""

    family = "sensation"

    def mismatch(self, source: Port, weight: np.ndarray) -> str | None:
        if source.family != self.family:
            return "an observation takes only data. To predict it, add an error unit"
        return super().mismatch(source, weight)


class Signal(Unit):
    """Fits a polynomial through a window of each channel's own samples, whenever those were taken."""

    identified_by = ["width", "orders", "window", "required"]
    role = "source"
    runs_in_populations = True
    moving = ("mean",)
    linear = True

    def __init__(self, size: int, orders: int | None, window: int | None) -> None:
        self.width = checks.whole(size, "size", most=checks.MOST_SIZE)
        self.orders = 0 if orders is None else checks.whole(orders, "orders", most=MOST_ORDERS)
        self.window = None if window is None else checks.whole(window, "window", most=MOST_ORDERS)

    def bind(self, circuit: Builder) -> None:
        self.orders = self.orders or circuit.orders
        port = Port((self.orders, self.width))
        self.outputs = {"mean": port, "motion": port}

    def settings(self) -> dict[str, object]:
        return {"size": self.width, "orders": self.orders, "window": self.window or min(self.orders, _CAUSAL_WINDOW)}

    @keeps_numbers
    def encode(self, record: object, first: int) -> np.ndarray:
        if isinstance(record, list | tuple) and any(sample is None for sample in record):
            shape = next((np.shape(sample) for sample in record if sample is not None), (self.width,))
            record = [np.full(shape, np.nan) if sample is None else sample for sample in record]
        samples = checks.floats(record, "The data")
        if samples.ndim == 1 and (self.width == 1 or samples.size == 0):
            samples = samples.reshape(-1, self.width)
        if samples.ndim != 2 or samples.shape[1] != self.width:
            swapped = samples.ndim == 2 and len(samples) == self.width
            raise InputError(
                f"The data have shape {samples.shape}, but the unit has {self.width} channel(s), so they need shape "
                f"(samples, {self.width}). "
                + ("Transpose them: samples go down the rows." if swapped else "Check the data, and the size of g.")
            )
        if np.isinf(samples).any():
            sample = first + np.isinf(samples).any(axis=1).argmax()
            raise InputError(f"Sample {sample} is infinite. Mark a missing value with NaN or None.")
        return samples

    def reach(self, context: Context) -> tuple[int, int]:
        """How many samples the window takes before and after the present one. With lookahead it is centred."""
        lookahead = context.rule.lookahead if context.rule.centres_windows else 0
        window = self.window or min(self.orders, 2 * lookahead + 1 if lookahead else _CAUSAL_WINDOW)
        after = min(lookahead, (window - 1) // 2)
        return window - 1 - after, after

    def start(self, context: Context) -> Fields:
        before, after = self.reach(context)
        kept = max(before, 1)
        return {
            "mean": with_orders(self.example()[None], min(self.orders, before + 1 + after)),
            "seen": jnp.ones(self.width),
            "history": jnp.tile(self.example(), (kept, 1)),  # the last samples seen, newest first
            "ages": jnp.zeros((kept, self.width)) + context.dt * np.arange(kept)[:, None],
            "begun": jnp.zeros(self.width, bool),
        } | ({"longest": jnp.zeros(())} if after else {})  # of the intervals so far

    def take(self, state: Fields, sample: Sample, seen: Any, context: Context) -> Fields:
        """Fit the window. A channel that is not seen stands still at its last value."""
        before, after = self.reach(context)
        value = jnp.where(seen, sample.now, state["history"][0])
        # Until a channel is first seen it has no past: that first sample is held.
        history = jnp.where(state["begun"], state["history"], value)
        ages = state["ages"] + context.tick.interval
        past, coming = [seen] * before, [seen & ~jnp.isnan(later) for later in sample.later[:after]]
        if after and not context.mode.steady:
            # A polynomial through two close samples takes their noise for a steep slope, and swings far over the step.
            interval = jnp.where(context.tick.sample > 0, context.tick.interval, 0.0)
            longest = jnp.diff(sample.later_times, prepend=0.0).max(initial=jnp.maximum(state["longest"], interval))
            state = state | {"longest": longest}  # so that samples which all come faster than dt all count
            least = _CLOSEST * jnp.minimum(longest, jnp.maximum(context.dt, interval))
            past, coming = spaced(ages[:before], past, least), spaced(sample.later_times[:after], coming, least)
        mean = embed(
            [value, *history[:before], *sample.later[:after]],
            [0.0, *-ages[:before], *sample.later_times[:after]],
            [seen, *past, *coming],
        )
        return state | {
            "mean": mean[: self.orders],
            "seen": seen.astype(float),
            "history": jnp.where(seen, jnp.concatenate([value[None], history[:-1]]), history),
            "ages": jnp.where(seen, jnp.concatenate([jnp.zeros((1, self.width)), ages[:-1]]), ages),
            "begun": state["begun"] | seen,
        }

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        return state["mean"] if port == "mean" else shift_down(state["mean"])

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": shift_down(state["mean"])}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        return 0  # samples were checked when they were encoded


class Observation(Signal):
    """A sensor, which sends y~ = (y, y', y'', ...): each sample, with the derivatives of a polynomial through it.

    NaN or None marks a missing value, whose error then has no precision. On uneven times, a centred window leaves out
    each sample that lies close to another.

    Parameters
    ----------
    size : int, default 1
        The number of channels.
    window : int, optional
        How many samples give the derivatives: by default 2, or a centred window under `lookahead`.
    orders : int, optional
        How many orders of motion it keeps, the value included. By default the circuit's.
    labels : sequence of str, optional
        A name for each channel, which also picks a table's columns.

    Raises
    ------
    InputError
        If a count is out of range, or the labels are not one for each channel.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=2)
    >>> _ = circuit.add("y", mp.Observation())
    >>> mp.run(circuit, {"y": [1.0, 2.0]}, dt=0.5).mean("y", order=1)[-1]
    array([2.])
    """

    identified_by = ["simulated"]
    kind = "observation"
    letter = "y"
    sensory = required = True
    simulated = False  # its samples come from a world

    def __init__(
        self,
        size: int = 1,
        *,
        window: int | None = None,
        orders: int | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        super().__init__(size, orders, window)
        self.labels = checks.labels(labels, self.width)

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        self.inputs = {"world": WorldPort((1, self.width), sign=+1)}

    def set(self, name: str, value: object) -> None:
        if name != "simulated":
            raise unknown_name("value", name, [])
        self.simulated, self.required = bool(value), not value

    def gaps(self, encoded: np.ndarray) -> np.ndarray | None:
        missing = np.isnan(encoded)
        return missing.any(axis=1) if not self.simulated and missing.any() else None

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        if self.simulated:
            sample = sample._replace(now=inbox["world"][0])
        seen = np.ones(self.width, bool) if context.mode.steady else ~jnp.isnan(sample.now)
        return self.take(state, sample, seen, context)

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Sent:
        return {"value": super().send(port, state, inbox, context), "seen": state["seen"]}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": jnp.where(state["seen"] > 0, with_orders(state["mean"], self.orders), jnp.nan)}


class Input(Signal):
    """A known signal η, such as a prior mean or a stimulus. It sends η~ = (η, η', ...), and takes no messages.

    Left out of a step, it keeps its last value.

    Parameters
    ----------
    value : array_like, optional
        Its value unless the data hold a record under its name. With no `value`, they must.
    size : int, optional
        The number of components. By default that of `value`, or 1.
    window : int, optional
        How many samples give the derivatives: by default 2, or a centred window under `lookahead`.
    orders : int, optional
        How many orders of motion it keeps, the value included. By default the circuit's.

    Raises
    ------
    InputError
        If a value is not finite, or has the wrong shape.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("goal", mp.Input(3.0))
    >>> _ = circuit.add("v", mp.Cause())
    >>> _ = circuit.add("e_v", mp.Error("v", "goal"))
    >>> circuit.with_values("goal", value=5.0)["goal"].value
    array([5.])
    """

    identified_by = ["value"]
    kind = "input"
    letter = "η"

    def __init__(
        self,
        value: ArrayLike | None = None,
        *,
        size: int | None = None,
        window: int | None = None,
        orders: int | None = None,
    ) -> None:
        size = None if size is None else checks.whole(size, "size", most=checks.MOST_SIZE)
        self.value = checks.vector(0.0 if value is None else value, "The value", size)
        self.required = value is None
        super().__init__(self.value.size, orders, window)

    def example(self) -> np.ndarray:
        return self.value

    def settings(self) -> dict[str, object]:
        return {"value": "from the data" if self.required else self.value} | super().settings()

    def set(self, name: str, value: object) -> None:
        super().set(name, value)
        self.required = False

    @keeps_numbers
    def encode(self, record: object, first: int) -> np.ndarray:
        samples = super().encode(record, first)
        if np.isnan(samples).any():
            raise InputError(
                f"Sample {first + np.isnan(samples).any(axis=1).argmax()} is missing, but a known input needs a value "
                "at every sample. Fill it in, or make the unit an observation of a cause."
            )
        return samples

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        assert sample is not None
        held = sample._replace(now=jnp.where(jnp.isnan(sample.now), state["history"][0], sample.now))
        return self.take(state, held, np.ones(self.width, bool), context)

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return {"mean": with_orders(state["mean"], self.orders)}
