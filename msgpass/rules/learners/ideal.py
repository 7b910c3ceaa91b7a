"""Evidence with the states integrated out: the gradient of ln p(this sample | the earlier ones).

A learned unit's message is ∂F/∂θ at one guess of the states. Its average over all that the states may be is this
gradient, which a Kalman filter of the same error units gives by carrying its sensitivities through time. It does
not depend on the gain or on the number of orders, and states cannot absorb the error that a precision should explain.
"""

from typing import Any

import jax
import jax.numpy as jnp

from msgpass.core import Array
from msgpass.engine.network import RunState
from msgpass.numerics.arrays import joined
from msgpass.rules.learners.newton import Evidence, Learned, NewtonLearner
from msgpass.solvers.gaussian.filtering import Observer
from msgpass.solvers.gaussian.thinning import Thinning

_LOST = 1e100  # a score, information or mean this large shows that the filter has diverged
_OUTLYING = 6.0  # standard deviations of a sample's summed squared error
# The filter's state, its derivative by each learned value, and the state to restart from.
_Memory = tuple[Any, Any, Any]


class IdealLearner(NewtonLearner):
    """The recursive prediction-error method, on a Kalman filter of the same error units."""

    reads_whole_circuit = True

    def first_observer(self, learned: Learned, state: RunState) -> _Memory:
        observer = Observer(learned.network, state)
        memory = observer.start()._replace(thinning=jax.tree.map(jnp.asarray, Thinning.none(observer.model)))
        return memory, jax.tree.map(lambda leaf: jnp.zeros((learned.size, *leaf.shape)), memory), memory

    def evidence(self, learned: Learned, state: RunState, carried: _Memory) -> tuple[Evidence, _Memory]:
        """The score and the Fisher information of the innovations, which are Gaussian."""
        observer, (before, before_slopes, first) = Observer(learned.network, state), carried
        if before.thinning:
            given = observer.model.given(state, before.vague)
            before = before._replace(thinning=before.thinning.suited_to(observer.model, before.belief.mean, given))

        def advance(memory: Any, shift: jax.Array) -> tuple[tuple[object, Array, Array], Array]:
            after, surprise = observer.advance(memory, _shifted(learned, state, shift))
            return (after, surprise.errors, surprise.variances), surprise.counted > 0

        def along(memory_slope: object, direction: jax.Array) -> tuple[Any, ...]:
            return jax.jvp(advance, (before, jnp.zeros(learned.size)), (memory_slope, direction), has_aux=True)

        found, slopes, counted = jax.vmap(along, out_axes=(None, 0, None))(before_slopes, jnp.eye(learned.size))
        (memory, errors, variances), (memory_slopes, error_slopes, variance_slopes) = found, slopes
        spread = jnp.sqrt(jnp.where(counted, variances, 1.0))
        z = jnp.where(counted, errors / spread, 0.0)
        # The derivatives of each innovation's mean and log variance, by each learned value.
        shifts = jnp.where(counted, error_slopes / spread, 0.0)
        stretches = jnp.where(counted, variance_slopes / spread**2, 0.0)
        # Part of each error is owed to not knowing the parameters yet, and must not be blamed on the noise.
        posterior = learned.gathered(lambda name: state.units[name]["variance"])
        posterior = jnp.where(learned.lesson(state, "free") & jnp.isfinite(posterior), posterior, 0.0)
        widening = 1 + (posterior[:, None] * shifts**2).sum(axis=0)
        stretches, squares = stretches / widening, z**2 / widening
        trust: jax.Array | float = 1.0
        if learned.is_precision.any():
            # While a precision is still far too high, one sample would otherwise count for thousands.
            count = counted.sum()
            trust = jnp.minimum(1.0, (count + _OUTLYING * jnp.sqrt(2 * count) + _OUTLYING) / squares.sum())
        score = -trust * (shifts * z).sum(axis=1) + (stretches * (trust * squares - 1)).sum(axis=1) / 2
        information = (trust * shifts[:, None] * shifts + stretches[:, None] * stretches / 2).sum(axis=2)
        evidence = Evidence(score, information)
        # A filter that has diverged gives no evidence, and begins again from the present beliefs.
        lost = ~(jnp.abs(information).sum() + jnp.abs(score).sum() + jnp.abs(memory.belief.mean).sum() < _LOST)
        believed = joined(state.units[name]["mean"][0] for name in observer.model.layout.carried)
        restart = first.belief._replace(mean=jnp.pad(believed, (0, observer.model.size - observer.model.carried)))
        kept = jax.tree.map(lambda new, old: jnp.where(lost, new, old), first._replace(belief=restart), memory)
        evidence, memory_slopes = jax.tree.map(lambda a: jnp.where(lost, 0.0, a), (evidence, memory_slopes))
        return evidence, (kept, memory_slopes, first)

    def __str__(self) -> str:
        return "the ideal learner"


def _shifted(learned: Learned, state: RunState, shift: jax.Array) -> RunState:
    """Each error unit's copy of a learned value moves by the weight of the edge that answers it, so lesions count."""
    network, shifts, messages = learned.network, learned.split(shift), list(state.messages)
    for name in learned.names:
        answers = [network.edges[index] for index in network.routes.incoming[name]]
        for index in network.routes.outgoing[name]:
            edge = network.edges[index]
            weight = sum(a.weight for a in answers if (a.source, a.source_port) == (edge.target, edge.target_port))
            share = weight if edge.weight.ndim else weight / jnp.where(edge.weight > 0, edge.weight, jnp.inf)
            messages[index] = {"value": messages[index]["value"] + share * shifts[name]["mean"]}
    return state._replace(messages=messages)
