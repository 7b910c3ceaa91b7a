"""Evidence read off the circuit's own messages, at the beliefs that it holds. This works for any circuit."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from msgpass.engine.network import Network, RunState
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.learners.newton import Evidence, Learned, NewtonLearner
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.parameter import is_prior
from msgpass.units.continuous.state import State

_MOST_EXACT_PRODUCTS = 20_000  # errors times parameters, past which the curvature comes from one random probe
_MOST_DENSE_STATES = 400
_LEAST_UNABSORBED = 0.1  # of an error's degrees of freedom


class LocalLearner(NewtonLearner):
    """The classical predictive-coding rule, with each precision corrected for the error that the states absorb."""

    def __init__(self, reason: str = "") -> None:
        self.reason = reason

    def evidence(self, learned: Learned, state: RunState, observer: None) -> tuple[Evidence, None]:
        return local_evidence(learned, state), None

    def __str__(self) -> str:
        return "the local learner" + (f", as {self.reason}" if self.reason else "")


class DampedFlow(NewtonLearner):
    """Under `Euler`, learned units move by their own `rates`. This only keeps their variances."""

    def learn(self, network: Network, state: RunState) -> RunState:
        learned = Learned(network, state)
        new = learned.lesson(state, "free") * local_evidence(learned, state, with_score=False).information
        information = learned.remembered(state) * state.learning.information + new
        state = state._replace(learning=state.learning._replace(information=information))
        return learned.with_variance(state, 1 / (information + learned.lesson(state, "prior_information")))

    def __str__(self) -> str:
        return "damped flows"


def local_evidence(learned: Learned, state: RunState, *, with_score: bool = True) -> Evidence:
    """The score is the sum of a unit's messages, and the information is the diagonal of the Gauss-Newton curvature."""
    network = learned.network
    means = learned.read(state.units)
    priors = {edge.source for edge in network.edges if is_prior(edge) and edge.target in learned.names}
    priors -= {edge.source for edge in network.edges if not is_prior(edge) and edge.target in learned.names}

    def errors(at: jax.Array) -> jax.Array:  # log precisions are held: their curvature comes with their messages
        return network.whitened_errors(learned.write(state, jnp.where(learned.is_precision, means, at)), priors)

    residual, change = jax.linearize(errors, means)
    if residual.size * means.size <= _MOST_EXACT_PRODUCTS:
        information = (jax.vmap(change)(jnp.eye(means.size)) ** 2).sum(axis=1)
    else:  # exact for a weight matrix, each of whose entries feeds one error
        signs = jax.random.rademacher(jax.random.key(state.tick.sample), residual.shape, float)
        information = jax.linear_transpose(change, means)(signs)[0] ** 2
    state = network.replay(state)
    from_counts = learned.lesson(state, "information")
    information = jnp.where(learned.is_precision, from_counts, information)
    if not with_score:
        return Evidence(jnp.zeros_like(means), information)
    score = learned.lesson(_with_earlier_slopes(network, state) if network.rule.values_only else state, "score")
    if learned.is_precision.any():
        has_errors = learned.is_precision & (from_counts > 0)
        absorbed = jnp.where(has_errors, _expected_error(learned, state), 0.0)
        score -= absorbed
        # What the states absorb says nothing about the precision.
        information *= jnp.clip(1 - absorbed / jnp.where(has_errors, from_counts, 1.0), _LEAST_UNABSORBED, 1.0) ** 2

    def curvature_along(step: jax.Array) -> jax.Array:
        return jnp.sum(change(step) ** 2) + jnp.sum(learned.is_precision * information * step**2)

    return Evidence(score, information, curvature_along)


def _with_earlier_slopes(network: Network, state: RunState) -> RunState:
    """The errors' messages, with their slopes taken where the hidden states stood before this sample.

    Under white noise a state's step is made of the very error that it would multiply, and their product does not
    average to 0 at the true parameters. The earlier value knows nothing of that error.
    """
    moving = {edge.source for edge in network.edges if edge.source_port == "motion" and edge.source != edge.target}
    hidden = [name for name in network.of_kind(State) if name in moving and state.units[name]["mean"].shape[-2] > 1]
    earlier = state.with_fields({name: {"mean": state.units[name]["before"]} for name in hidden})
    return network.send(network.send(earlier, hidden), network.of_kind(Error))


def _expected_error(learned: Learned, state: RunState) -> jax.Array | float:
    """½ tr(Σ ε_μᵀ ∂Π~/∂ζ ε_μ): the error that the states absorb. Without it, precision is overestimated."""
    network, beliefs = learned.network, Coordinates.inferred(learned.network, state)
    if not beliefs.size:
        return 0.0
    at, means = beliefs.read(state.units), learned.read(state.units)

    def errors(values: jax.Array, states: jax.Array) -> jax.Array:
        return network.whitened_errors(beliefs.write(learned.write(state, values), states))

    directions = network.rule.deviations(network, state)
    if directions is None and beliefs.size <= _MOST_DENSE_STATES:
        directions = jnp.linalg.cholesky(_covariance(jax.jacfwd(errors, 1)(means, at))).T
    elif directions is None:
        directions = _random_direction(lambda states: errors(means, states), at, state.tick.sample)[None]

    def expected(values: jax.Array) -> jax.Array:  # the directions' outer products sum, or average, to Σ
        change = jax.linearize(lambda states: errors(values, states), at)[1]
        return jnp.sum(jax.vmap(change)(directions) ** 2) / 2

    return jax.grad(expected)(means)


def _covariance(slopes: jax.Array) -> jax.Array:
    curvature = slopes.T @ slopes
    diagonal = jnp.diag(curvature)
    scale = jnp.where(diagonal > 0, diagonal, 1.0) ** -0.5
    inverse = jnp.linalg.inv(scale * curvature * scale[:, None] + 1e-10 * jnp.eye(len(scale)))
    return scale * (inverse + inverse.T) / 2 * scale[:, None]


def _random_direction(errors: Callable[[jax.Array], jax.Array], at: jax.Array, sample: jax.Array) -> jax.Array:
    """A draw of covariance Σ, by least squares on random errors."""
    residual, change = jax.linearize(errors, at)
    transpose = jax.linear_transpose(change, at)
    signs = jax.random.rademacher(jax.random.key(sample), residual.shape, float)
    return jax.scipy.sparse.linalg.cg(lambda v: transpose(change(v))[0], transpose(signs)[0], tol=1e-4, maxiter=200)[0]
