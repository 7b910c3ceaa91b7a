"""Units that are learned: parameters θ and log precisions ζ."""

from __future__ import annotations

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import checks
from msgpass.core.context import Context, Sample
from msgpass.core.errors import InputError, unknown_name
from msgpass.core.normal import Normal
from msgpass.core.ports import Edge, Inbox, Port
from msgpass.core.unit import NOT_FINITE, Builder, Fields, Request, Unit, like
from msgpass.core.writer import Writer
from msgpass.units.continuous.error import Error

# How far above its start a log precision may go. A signal with no noise would push it up for ever.
_HEADROOM = 25.0


def is_prior(edge: Edge) -> bool:
    """Whether an edge into a learned unit comes from an error that compares that unit itself with a prediction."""
    return edge.source_port == "value"


class Parameter(Unit):
    """A learned number, vector or matrix. Adding it also adds its prior's error unit, `e_<name>`.

    `Flow` and `Kalman` learn it with no rate to tune. Evidence then fades over `forgetting` time units, or never.
    `Euler` follows dμ/dt = μ', dμ'/dt = -∂F/∂μ - damping · μ', slowed by `time_scale`.
    `every=n` updates it on every n-th sample, and `frozen=True` keeps it where it starts.
    """

    identified_by = ["initial", "forgetting", "frozen", "damping", "time_scale"]
    kind = "parameter"
    letter = "θ"
    moving = ("mean", "velocity")
    parameter_like = True
    runs_in_populations = True
    damping_per_sample: ClassVar[float] = 1.0  # the default, in 1 / dt

    def __init__(
        self,
        prior: Normal,
        *,
        forgetting: float | None = None,
        every: int = 1,
        frozen: bool = False,
        damping: float | None = None,
        time_scale: float = 1.0,
    ) -> None:
        if not isinstance(prior, Normal):
            raise InputError(f"A learned value needs a prior, such as mp.Normal(1.0, std=2.0), not {prior!r}.")
        self.initial = np.array(prior.mean)
        self.request = Request(variance=prior.variance, every=checks.whole(every, "every"))
        for name, value in {
            "forgetting": forgetting,
            "frozen": frozen,
            "damping": damping,
            "time_scale": time_scale,
        }.items():
            self.set(name, value)
        port = Port((1, self.initial.size))
        self.inputs, self.outputs = {"input": port}, {"mean": port}

    def wire(self, name: str, circuit: Builder) -> None:
        prior = Error(name, self.initial.ravel(), precision=1 / self.request.variance.ravel(), orders=1, smoothness=0)
        circuit.add(f"e_{name}", prior)
        if self.request.every > 1:
            circuit.pace(name, every=self.request.every)

    def is_like(self, other: object) -> bool:
        """Whether another parameter, not yet in a circuit, has the same prior and settings."""
        if not isinstance(other, Parameter):
            return False
        ours, theirs = ([*jax.tree.leaves(unit), *vars(unit.request).values()] for unit in (self, other))
        return len(ours) == len(theirs) and all(
            np.array_equal(a, b) for a, b in zip(ours, theirs) if isinstance(a, np.ndarray | int)
        )

    def example(self) -> np.ndarray:
        return self.initial

    def settings(self) -> dict[str, Any]:
        return {
            "start": self.initial,
            "forgetting": None if np.isinf(self.forgetting) else self.forgetting,
            "frozen": bool(self.frozen),
            "damping": f"{self.damping_per_sample:g} / dt" if self.damping is None else self.damping,
            "time_scale": self.time_scale,
        }

    def set(self, name: str, value: Any) -> None:
        if name == "start":
            self.initial = like(self.initial, value, name)
        elif name == "forgetting":
            self.forgetting = np.array(np.inf) if value is None else checks.number(value, name)
        elif name == "frozen":
            self.frozen = np.array(bool(value))
        elif name == "damping":
            self.damping = None if value is None else checks.number(value, name, zero_allowed=True)
        elif name == "time_scale":
            self.time_scale = checks.number(value, name)
        else:
            raise unknown_name("value", name, self.settings())

    def equation(self, write: Writer) -> str:
        mean, velocity = write.symbol, f"{{μ′}}_{{{write.letter}}}"
        newton = rf"Δ{mean} = \mathrm{{Newton\;step\;on}}\;"
        if self.frozen:
            return rf"{mean}\;\mathrm{{is\;frozen}}"
        if write.moved_by == "flow":
            return rf"τ\,d{mean}/dt = {velocity},\;\;τ\,d{velocity}/dt = {write.sum()} -\,γ\,{velocity}"
        if write.moved_by == "model":
            return rf"{newton}\ln\,p(\mathrm{{data}},{write.letter});\;\mathrm{{shown\;only}}\;({write.each()})"
        return f"{newton if write.moved_by == 'newton' else ''}-∂F/∂{mean} = {write.sum()}"

    def start(self, context: Context) -> Fields:
        mean = jnp.reshape(self.initial, (1, -1))
        zero = jnp.zeros_like(mean)
        return {"mean": mean, "velocity": zero, "variance": zero + jnp.inf, "before": mean, "input": zero}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | {"before": state["mean"]}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return state | {"input": inbox["input"]}

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        return state["mean"]

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        damping = self.damping_per_sample / context.dt if self.damping is None else self.damping
        speed = 0.0 if context.mode.settling else ~self.frozen / self.time_scale
        return {"mean": speed * state["velocity"], "velocity": speed * (inbox["input"] - damping * state["velocity"])}

    def lesson(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """What its messages say, with those from its prior kept apart, and how it is set to learn."""
        zero = jnp.zeros_like(state["mean"])
        lesson = dict.fromkeys(("score", "information", "prior_score", "prior_information"), zero)
        for edge, value in zip(inbox.edges("input"), inbox.each("input")):
            lesson["prior_score" if is_prior(edge) else "score"] += edge.sign * value
        for edge, information in inbox.notes("input", "information"):
            lesson["prior_information" if is_prior(edge) else "information"] += edge.weight * information
        return lesson | {"free": (zero == 0) & ~self.frozen, "forgetting": zero + self.forgetting}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        fields = {
            "mean": state["mean"],
            "std": jnp.where(self.frozen, 0.0, jnp.sqrt(state["variance"])),
            "velocity": state["velocity"],
            "input": state["input"],
            "step": state["mean"] - state["before"],
        }
        return {name: value.reshape(1, *(self.initial.shape or (1,))) for name, value in fields.items()}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        return jnp.where(jnp.abs(state["mean"]).sum() < 1e150, 0, NOT_FINITE)


class LogPrecision(Parameter):
    """A learned log precision: one for a whole error unit, or with a vector as its mean, one for each channel."""

    kind = "precision"
    letter = "ζ"
    is_precision = True
    damping_per_sample = 0.25

    def limit(self, state: Fields, context: Context) -> Fields:
        return state | {"mean": jnp.minimum(state["mean"], self.initial.reshape(1, -1) + _HEADROOM)}
