"""Recursive Gauss-Newton estimation: no rate to tune, the prior counted once, and a posterior variance.

The log likelihood of all samples so far is kept as a quadratic about the present values θ, with slope s and information
I. Each sample adds its own, and θ moves to the maximum of that plus the prior: Δθ = (I + I₀)⁻¹ (s + s₀). For a linear
Gaussian problem this is the exact posterior.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Learner
from msgpass.numerics.gaussians import solve
from msgpass.rules.coordinates import Coordinates

_LARGEST_PRECISION_STEP = 1.0  # the log likelihood of a log precision is quadratic over about this range
# While the estimates still move far, each new sample displaces up to this much of an old one. Below 1, memory grows.
_STALE_LOSS = 0.9


class Evidence(NamedTuple):
    """One sample's log likelihood, to second order about the present values."""

    score: jax.Array
    information: jax.Array  # a matrix, or only its diagonal
    # With only the diagonal: the true curvature along a direction, which stops correlated steps from overshooting.
    curvature_along: Callable[[jax.Array], jax.Array] | None = None


class Learned(Coordinates):
    """The means of all learned units, as one vector."""

    def __init__(self, network: Network, state: RunState) -> None:
        self.network = network
        super().__init__(state, [(name, "mean") for name in network.slow_movers])
        flags = [network.units[name].is_precision for name in self.names]
        self.is_precision = np.repeat(flags, [np.prod(shape) for shape in self.shapes.values()])

    def lesson(self, state: RunState, field: str) -> jax.Array:
        """One field of every unit's `Parameter.lesson`."""
        units: dict[str, Any] = self.network.units
        return self.gathered(lambda name: units[name].lesson(*self.network.view(state, name))[field])

    def gathered(self, of_unit: Callable[[str], jax.Array | bool]) -> jax.Array:
        """A vector over the learned values, from each unit's part of it."""
        return self.read({name: {"mean": of_unit(name)} for name in self.names})

    def remembered(self, state: RunState) -> jax.Array:
        """The share of the earlier evidence that outlasts this interval, by each unit's forgetting time."""
        return jnp.exp(-state.tick.interval / self.lesson(state, "forgetting"))

    def with_variance(self, state: RunState, variance: jax.Array) -> RunState:
        return state.with_fields({name: {"variance": part["mean"]} for name, part in self.split(variance).items()})


class Accumulated(NamedTuple):
    """The learner's memory. Checkpoints store it by these names."""

    slope: jax.Array  # of the log likelihood of all samples so far, at the present values
    information: jax.Array  # minus its curvature: a matrix, or a diagonal
    centre: jax.Array  # the average of the values at which that evidence was weighed
    weight: jax.Array  # the number of samples that it is worth, for each component
    observer: Any  # see `first_observer`


class NewtonLearner(Learner):
    """Recursive Gauss-Newton. Its subclasses say where each sample's evidence comes from."""

    def first_observer(self, learned: Learned, state: RunState) -> object:
        """Whatever `evidence` carries from sample to sample."""
        return None

    def evidence(self, learned: Learned, state: RunState, observer: Any) -> tuple[Evidence, object]:
        raise NotImplementedError

    def start(self, network: Network, state: RunState) -> RunState:
        learned = Learned(network, state)
        zero, observer = jnp.zeros(learned.size), self.first_observer(learned, state)
        information = zero if observer is None else jnp.diag(zero)
        so_far = Accumulated(zero, information, learned.read(state.units), zero, observer)
        return learned.with_variance(state._replace(learning=so_far), 1 / learned.lesson(state, "prior_information"))

    def learn(self, network: Network, state: RunState) -> RunState:
        learned, so_far = Learned(network, state), state.learning
        evidence, observer = self.evidence(learned, state, so_far.observer)
        means, free = learned.read(state.units), learned.lesson(state, "free")
        kept = learned.remembered(state) * _still_fresh(so_far, means, any(learned.is_precision))
        weight = kept * so_far.weight + 1
        slope = kept * so_far.slope + free * evidence.score
        information = _scaled(so_far.information, kept**0.5) + _scaled(evidence.information, free)
        prior, score = learned.lesson(state, "prior_information"), slope + learned.lesson(state, "prior_score")
        due = learned.gathered(lambda name: state.due.get(name, True))
        step, variance = _newton_step(information, prior, score, free & due, evidence)
        step = jnp.where(learned.is_precision, step.clip(-_LARGEST_PRECISION_STEP, _LARGEST_PRECISION_STEP), step)
        state = network.limit(learned.write(state, means + step))
        moved = learned.read(state.units)
        slope -= _times(information, moved - means)
        so_far = Accumulated(slope, information, so_far.centre + (moved - so_far.centre) / weight, weight, observer)
        return learned.with_variance(state._replace(learning=so_far), variance)


def _still_fresh(so_far: Accumulated, means: jax.Array, has_precisions: bool) -> jax.Array:
    """An adaptive forgetting factor: evidence that was linearised far from the present values is discounted."""
    travelled = means - so_far.centre
    distance = travelled @ _times(so_far.information, travelled)  # about chi-squared, once beliefs have arrived
    # The likelihood of a precision is far from quadratic, so old evidence about one goes stale sooner.
    usual = means.size + (2 if has_precisions else 8) * means.size**0.5
    stale = _STALE_LOSS * (1 - (usual / jnp.maximum(distance, usual)) ** 2)
    return 1 - stale / jnp.maximum(so_far.weight, 1)


def _scaled(information: jax.Array, factor: jax.Array) -> jax.Array:
    return information * factor * (factor[:, None] if information.ndim == 2 else factor)


def _times(information: jax.Array, vector: jax.Array) -> jax.Array:
    return (information * vector).sum(axis=1) if information.ndim == 2 else information * vector


def _newton_step(
    information: jax.Array, prior: jax.Array, score: jax.Array, active: jax.Array, evidence: Evidence
) -> tuple[jax.Array, jax.Array]:
    """The step to the maximum over the active components, and the posterior variances."""
    if information.ndim == 2:
        posterior = information + jnp.diag(prior)
        posterior += jnp.diag(jnp.diag(posterior) == 0) * 1e-300  # no prior, and no evidence yet
        among_active = jnp.where(active & active[:, None], posterior, jnp.eye(len(score)))
        step = solve(among_active, (active * score)[:, None])[0][:, 0]
        return step, jnp.diag(solve(posterior, jnp.eye(len(score)))[0])
    posterior = information + prior
    step = jnp.where(active & (posterior > 0), score / posterior, 0.0)
    assert evidence.curvature_along is not None
    expected = step @ score
    actual = expected - step @ (evidence.information * step) + evidence.curvature_along(step)
    return step * jnp.where(actual > expected, expected / actual, 1.0), 1 / posterior
