"""Steps scaled by accumulated curvature: no rate to tune, the prior counted once, and a posterior variance.

The evidence so far is kept as a quadratic about the present values. Each update moves to the maximum of that
quadratic plus the prior. For a linear Gaussian problem this is the exact posterior.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp

from msgpass.learning.evidence import Evidence, Learned
from msgpass.learning.local import local_evidence

if TYPE_CHECKING:
    from msgpass.engine.network import Network, RunState

_LARGEST_PRECISION_STEP = 1.0  # the log likelihood of a log precision is quadratic over about this range
# While beliefs still travel, each new sample pushes out up to this much of an old one. Below 1, memory grows.
_STALE_LOSS = 0.9


class Memory(NamedTuple):
    slope: Any  # of the log likelihood of all samples so far, at the present values
    information: Any  # minus its curvature: a matrix, or a diagonal
    centre: Any  # the average of the values at which that evidence was weighed
    weight: Any  # the number of samples that it is worth, for each component
    observer: Any


class Learner:
    """`method` is "ideal" or "local", for where the evidence comes from, or "flow" to keep only the variance."""

    def __init__(self, network: Network, state: RunState, method: str) -> None:
        self._learned, self._method = Learned(network, state), method

    def start(self, state: RunState) -> RunState:
        learned = self._learned
        if not learned.size:
            return state
        zero, observer = jnp.zeros(learned.size), None
        if self._method == "ideal":
            from msgpass.learning.ideal import start_observer

            observer = start_observer(learned, state)
        memory = Memory(zero, zero if observer is None else jnp.diag(zero), learned.read(state.units), zero, observer)
        precision = learned.lesson(state, "prior_information")
        return self._with_variance(state._replace(learning=memory), 1 / precision)

    def learn(self, state: RunState) -> RunState:
        """After the states have moved."""
        learned, memory = self._learned, state.learning
        if not learned.size:
            return state
        if self._method == "ideal":
            from msgpass.learning.ideal import ideal_evidence

            evidence, observer = ideal_evidence(learned, state, memory.observer)
        else:
            evidence, observer = local_evidence(learned, state, with_score=self._method == "local"), None
        means = learned.read(state.units)
        free = learned.lesson(state, "free")
        kept = self._share_kept(state, means)
        weight = kept * memory.weight + 1
        slope = kept * memory.slope + free * evidence.score
        information = _scaled(memory.information, kept**0.5) + _scaled(evidence.information, free)
        prior = learned.lesson(state, "prior_information")
        if self._method == "flow":
            state = state._replace(learning=memory._replace(information=information))
            return self._with_variance(state, 1 / (information + prior))
        pull = slope + learned.lesson(state, "prior_score")
        active = free & learned.due(state)
        step, variance = _newton_step(information, prior, pull, active, evidence)
        step = jnp.where(learned.is_precision, step.clip(-_LARGEST_PRECISION_STEP, _LARGEST_PRECISION_STEP), step)
        state = learned.network.limit(learned.write(state, means + step))
        moved = learned.read(state.units)
        slope -= _times(information, moved - means)
        memory = Memory(slope, information, memory.centre + (moved - memory.centre) / weight, weight, observer)
        return self._with_variance(state._replace(learning=memory), variance)

    def _share_kept(self, state: RunState, means: Any) -> Any:
        """Evidence fades over each unit's forgetting time, and faster if it was weighed far from the present values."""
        memory = state.learning
        kept = jnp.exp(-state.tick.interval / self._learned.lesson(state, "forgetting"))
        if self._method == "flow":
            return kept
        travelled = means - memory.centre
        distance = travelled @ _times(memory.information, travelled)  # about chi-squared, once beliefs have arrived
        # The likelihood of a precision is far from quadratic, so old evidence about one goes stale sooner.
        usual = means.size + (2 if self._learned.is_precision.any() else 8) * means.size**0.5
        stale = _STALE_LOSS * (1 - (usual / jnp.maximum(distance, usual)) ** 2)
        return kept * (1 - stale / jnp.maximum(memory.weight, 1))

    def _with_variance(self, state: RunState, variance: Any) -> RunState:
        fields = self._learned.split(variance)
        return state._replace(
            units=state.units | {name: state.units[name] | {"variance": fields[name]["mean"]} for name in fields}
        )


def _scaled(information: Any, factor: Any) -> Any:
    return information * factor * (factor[:, None] if information.ndim == 2 else factor)


def _times(information: Any, vector: Any) -> Any:
    return (information * vector).sum(axis=1) if information.ndim == 2 else information * vector


def _newton_step(information: Any, prior: Any, pull: Any, active: Any, evidence: Evidence) -> tuple[Any, Any]:
    """The step to the maximum over the active components, and the posterior variances."""
    if information.ndim == 2:
        posterior = information + jnp.diag(prior)
        posterior += jnp.diag(jnp.diag(posterior) == 0) * 1e-300  # no prior, and no evidence yet
        among_active = jnp.where(active & active[:, None], posterior, jnp.eye(len(pull)))
        return _times(_inverse(among_active), active * pull), jnp.diag(_inverse(posterior))
    posterior = information + prior
    step = jnp.where(active & (posterior > 0), pull / posterior, 0.0)
    assert evidence.curvature_along is not None
    expected = step @ pull
    actual = expected - step @ (evidence.information * step) + evidence.curvature_along(step)
    return step * jnp.where(actual > expected, expected / actual, 1.0), 1 / posterior


def _inverse(matrix: Any) -> Any:
    """Of a positive definite matrix, by Gauss-Jordan sweeps, which compile into the surrounding loop."""
    index = jnp.arange(len(matrix))

    def sweep(k: Any, a: Any) -> Any:
        row = jax.lax.dynamic_index_in_dim(a, k, keepdims=False)
        pivot, at = jax.lax.dynamic_index_in_dim(row, k, keepdims=False), index == k
        edge = jnp.where(at, -1.0, row) / pivot
        return jnp.where(at[:, None], edge, jnp.where(at, edge[:, None], a - row[:, None] * row / pivot))

    return -jax.lax.fori_loop(0, len(matrix), sweep, matrix)
