"""Steps scaled by accumulated curvature: no rate to tune, the prior counted once, and a posterior variance.

The evidence so far is kept as a quadratic about the present values. Each update moves to the maximum of that
quadratic plus the prior. For a linear Gaussian problem this is the exact posterior.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp

from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Learner
from msgpass.numerics.gaussians import solve
from msgpass.rules.learners.evidence import Evidence, Learned

_LARGEST_PRECISION_STEP = 1.0  # the log likelihood of a log precision is quadratic over about this range
# While beliefs still travel, each new sample pushes out up to this much of an old one. Below 1, memory grows.
_STALE_LOSS = 0.9


class Accumulated(NamedTuple):
    slope: Any  # of the log likelihood of all samples so far, at the present values
    information: Any  # minus its curvature: a matrix, or a diagonal
    centre: Any  # the average of the values at which that evidence was weighed
    weight: Any  # the number of samples that it is worth, for each component
    observer: Any


class NewtonLearner(Learner):
    """Recursive Gauss-Newton. Its subclasses say where each sample's evidence comes from."""

    def first_observer(self, learned: Learned, state: RunState) -> Any:
        """Whatever `evidence` carries from sample to sample."""
        return None

    def evidence(self, learned: Learned, state: RunState, observer: Any) -> tuple[Evidence, Any]:
        raise NotImplementedError

    def start(self, network: Network, state: RunState) -> RunState:
        learned = Learned(network, state)
        if not learned.size:
            return state
        zero, observer = jnp.zeros(learned.size), self.first_observer(learned, state)
        so_far = Accumulated(
            zero, zero if observer is None else jnp.diag(zero), learned.read(state.units), zero, observer
        )
        return learned.with_variance(state._replace(learning=so_far), 1 / learned.lesson(state, "prior_information"))

    def learn(self, network: Network, state: RunState) -> RunState:
        learned, so_far = Learned(network, state), state.learning
        if not learned.size:
            return state
        evidence, observer = self.evidence(learned, state, so_far.observer)
        means, free = learned.read(state.units), learned.lesson(state, "free")
        kept = learned.remembered(state) * _still_fresh(so_far, means, any(learned.is_precision))
        weight = kept * so_far.weight + 1
        slope = kept * so_far.slope + free * evidence.score
        information = _scaled(so_far.information, kept**0.5) + _scaled(evidence.information, free)
        prior, pull = learned.lesson(state, "prior_information"), slope + learned.lesson(state, "prior_score")
        step, variance = _newton_step(information, prior, pull, free & learned.due(state), evidence)
        step = jnp.where(learned.is_precision, step.clip(-_LARGEST_PRECISION_STEP, _LARGEST_PRECISION_STEP), step)
        state = network.limit(learned.write(state, means + step))
        moved = learned.read(state.units)
        slope -= _times(information, moved - means)
        so_far = Accumulated(slope, information, so_far.centre + (moved - so_far.centre) / weight, weight, observer)
        return learned.with_variance(state._replace(learning=so_far), variance)


def _still_fresh(so_far: Accumulated, means: Any, has_precisions: bool) -> Any:
    """The share of the evidence to keep: less, if it was weighed far from the present values."""
    travelled = means - so_far.centre
    distance = travelled @ _times(so_far.information, travelled)  # about chi-squared, once beliefs have arrived
    # The likelihood of a precision is far from quadratic, so old evidence about one goes stale sooner.
    usual = means.size + (2 if has_precisions else 8) * means.size**0.5
    stale = _STALE_LOSS * (1 - (usual / jnp.maximum(distance, usual)) ** 2)
    return 1 - stale / jnp.maximum(so_far.weight, 1)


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
        step = solve(among_active, (active * pull)[:, None])[0][:, 0]
        return step, jnp.diag(solve(posterior, jnp.eye(len(pull)))[0])
    posterior = information + prior
    step = jnp.where(active & (posterior > 0), pull / posterior, 0.0)
    assert evidence.curvature_along is not None
    expected = step @ pull
    actual = expected - step @ (evidence.information * step) + evidence.curvature_along(step)
    return step * jnp.where(actual > expected, expected / actual, 1.0), 1 / posterior
