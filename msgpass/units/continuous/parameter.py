"""Units that are learned: parameters θ and log precisions ζ."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Context, Edge, Inbox, Normal, Port, Writer, checks
from msgpass.core.errors import InputError, unknown_name
from msgpass.core.unit import Builder, Fields, Request, like
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.state import Estimate

# How far above its start a log precision may go. A signal with no noise would push it up for ever.
_HEADROOM = 25.0


def is_prior(edge: Edge) -> bool:
    """Whether an edge into a learned unit comes from an error that compares that unit itself with a prediction."""
    return edge.source_port == "value"


class Parameter(Estimate):
    """A learned number, vector or matrix θ. Adding it also adds its prior's error unit, `e_<name>`.

    Its messages are the terms of -∂F/∂θ. `Euler` follows the damped flow

        τ dμ/dt = μ',   τ dμ'/dt = -∂F/∂θ - γμ'

    `Flow` and `Kalman` have no rate to tune. They take a Newton step on the prior and the evidence so far, which comes
    from a Kalman filter of the model (the ideal learner) or from the messages (`learning="local"`).

    Parameters
    ----------
    prior : Normal
        Its prior, whose mean is also its start and gives its shape.
    forgetting : float, optional
        The time over which evidence fades. By default it never does.
    every : int, default 1
        Update on every n-th sample.
    frozen : bool, default False
        Keep it where it starts.
    damping : float, optional
        γ, for `Euler` only. By default 1 / dt.
    time_scale : float, default 1.0
        τ, for `Euler` only.

    Raises
    ------
    InputError
        If `prior` is not a `Normal`, or a setting is out of range.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("level", mp.Parameter(mp.Normal(0.0, std=2.0)))
    >>> _ = circuit.add("e_y", mp.Error("y", lambda level: level))
    >>> list(circuit)
    ['y', 'level', 'e_level', 'e_y']
    >>> circuit["e_level"].settings()["log_precision"].round(3)
    array([-1.386])
    """

    identified_by = ["initial", "forgetting", "frozen", "damping", "time_scale"]
    kind = "parameter"
    letter = "θ"
    moving = ("mean", "velocity")
    parameter_like = True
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
        self.set("forgetting", forgetting)
        self.set("frozen", frozen)
        self.set("damping", damping)
        self.set("time_scale", time_scale)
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

    def settings(self) -> dict[str, object]:
        return {
            "start": self.initial,
            "forgetting": None if np.isinf(self.forgetting) else self.forgetting,
            "frozen": bool(self.frozen),
            "damping": f"{self.damping_per_sample:g} / dt" if self.damping is None else self.damping,
            "time_scale": self.time_scale,
        }

    def set(self, name: str, value: object) -> None:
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

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        return state | {"input": inbox["input"]}

    def rates(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        damping = self.damping_per_sample / context.dt if self.damping is None else self.damping
        speed = 0.0 if context.mode.settling else ~self.frozen / self.time_scale
        return {"mean": speed * state["velocity"], "velocity": speed * (inbox["input"] - damping * state["velocity"])}

    def lesson(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """For a learner: the score -∂F/∂μ and the Fisher information in its messages, and its prior's apart."""
        zero = jnp.zeros_like(state["mean"])
        lesson = dict.fromkeys(("score", "information", "prior_score", "prior_information"), zero)
        for edge, value in zip(inbox.edges("input"), inbox.each("input")):
            lesson["prior_score" if is_prior(edge) else "score"] += edge.sign * value
        for edge, information in inbox.notes("input", "information"):
            lesson["prior_information" if is_prior(edge) else "information"] += edge.weight * information
        return lesson | {"free": (zero == 0) & ~self.frozen, "forgetting": zero + self.forgetting}

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        std = jnp.where(self.frozen, 0.0, jnp.sqrt(state["variance"]))
        fields = super().report(state, inbox, context) | {"std": std, "velocity": state["velocity"]}
        return {name: value.reshape(1, *(self.initial.shape or (1,))) for name, value in fields.items()}


class LogPrecision(Parameter):
    """A learned log precision ζ: one for a whole error unit, or with a vector as its mean, one for each channel.

    An error unit that names it in `log_precision` sends it

        -∂F/∂ζ = ½ (n - εᵀΠ~ε)

    where n counts the error's terms, so it rises while the errors are smaller than it says. It moves as a `Parameter`
    does, and stays within 25 above its start.

    Parameters
    ----------
    prior : Normal
        Its prior, whose mean is also its start and gives its shape.
    forgetting : float, optional
        The time over which evidence fades. By default it never does.
    every : int, default 1
        Update on every n-th sample.
    frozen : bool, default False
        Keep it where it starts.
    damping : float, optional
        γ, for `Euler` only. By default 0.25 / dt.
    time_scale : float, default 1.0
        τ, for `Euler` only.

    Raises
    ------
    InputError
        If `prior` is not a `Normal`, or a setting is out of range.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit(orders=1)
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("zeta", mp.LogPrecision(mp.Normal(0.0, std=2.0)))
    >>> _ = circuit.add("e_y", mp.Error("y", 0.0, log_precision="zeta"))
    >>> sorted(edge.source for edge in circuit.edges(target="zeta"))
    ['e_y', 'e_zeta']
    """

    kind = "precision"
    letter = "ζ"
    is_precision = True
    damping_per_sample = 0.25

    def limit(self, state: Fields, context: Context) -> Fields:
        return state | {"mean": jnp.minimum(state["mean"], self.initial.reshape(1, -1) + _HEADROOM)}
