"""What an error unit tells the state units about their uncertainty: the variances of Gaussian belief propagation.

For whitened errors with slopes A by one unit, that unit is told the precision Aᵀ (I + S)⁻¹ A, where the diagonal S is
the variance that the other units add to those errors.
A matrix over a unit's values is kept as a stack of blocks: one whole block, or for a wide unit one for each value.
"""

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Context, Fields, Inbox
from msgpass.units.continuous.error import ARGUMENT, MODULATOR, Error

WIDEST = 64  # values in one block
_MOST_SOFTENING = 1e3  # a gain beyond this many times an error's own variance would make the flow too stiff


def in_blocks(vectors: jax.Array) -> jax.Array:
    """The last axis, as (blocks, values in each)."""
    size = vectors.shape[-1]
    return vectors.reshape(*vectors.shape[:-1], *((1, size) if size <= WIDEST else (size, 1)))


def as_diagonal(vector: jax.Array) -> jax.Array:
    blocks = in_blocks(vector)
    return blocks[..., None] * np.eye(blocks.shape[-1])


def diagonal_of(blocks: jax.Array) -> jax.Array:
    return (blocks * np.eye(blocks.shape[-1])).sum(axis=-1).ravel()


def through(weight: jax.Array, blocks: jax.Array) -> jax.Array:
    """Along an edge back to a state unit. A number only says whether it is cut, so a weakened edge stays weak."""
    if not weight.ndim:
        return (weight > 0) * blocks
    if len(blocks) == 1 and len(weight) <= WIDEST:
        return (weight @ blocks[0] @ weight.T)[None]
    return as_diagonal(weight**2 @ diagonal_of(blocks))


def curvatures(every: Array | None, unit: Error, state: Fields, inbox: Inbox, context: Context) -> dict[str, Fields]:
    """By port. A velocity is told its precision Π and ΠF, where F is the slope of f by the unit's own value.

    An error that updates only `every` few samples also tells its curvature times that lag. It is not softened, since
    the other units cannot make up for it in time.
    """
    precision, arguments = unit.precision(inbox, context), unit.arguments(inbox)
    point = {ARGUMENT + name: value[0] for name, value in arguments.items()}
    point[unit.compared_port] = jnp.zeros(unit.size)
    own = [ARGUMENT + name for name in unit.own_arguments]

    def whitened(at: Fields) -> jax.Array:
        predicted = unit.predicted({name: at[ARGUMENT + name] for name in arguments})
        return precision.whiten((at[unit.compared_port] - predicted)[None])[0]

    def added_variance(port: str) -> jax.Array | float:
        """The variance that a port's units add to each whitened error, by what they know from their other side."""
        told = inbox.notes(port, "below" if port == unit.compared_port else "above")
        terms = [e.weight**2 @ variance if e.weight.ndim else e.weight**2 * variance for e, variance in told]

        def along(direction: jax.Array) -> jax.Array:
            return jax.jvp(lambda at: whitened(point | {port: at}), (point[port],), (direction,))[1]

        return (jax.vmap(along)(_probes(len(point[port])) * jnp.sqrt(sum(terms))) ** 2).sum(axis=0) if terms else 0.0

    added = {port: added_variance(port) for port in point if port not in own}
    backwards = jax.vmap(jax.vjp(whitened, point)[1])
    notes: dict[str, Fields] = {}
    for port in added:
        by_others = sum(added[other] for other in added if other != port)
        softening = jnp.minimum(1 + by_others, _MOST_SOFTENING if every is None else 1.0)
        (roots,) = backwards(_probes(unit.size) / jnp.sqrt(softening))
        edges = inbox.edges(port)
        weight = edges[0].weight if len(edges) == 1 and not edges[0].weight.ndim else 1.0
        root = weight * roots[port]
        if port == "motion":
            pull = -sum((roots[argument] for argument in own), jnp.zeros_like(root))
            hard = weight * backwards(_probes(unit.size))[0][port]
            notes[port] = {
                "precision": _products(root, root),
                "pull": _products(root, pull),
                "own precision": _products(hard, hard),
            }
        else:
            notes[port] = {"above" if port == "value" else "below": _products(root, root)}
        if every is not None:
            notes[port]["late velocity" if port == "motion" else "late value"] = every * _products(root, root)
    for name in unit.modulators(inbox):
        information = unit.precision_gradient(name, state, inbox, context)["information"]
        notes[MODULATOR + name] = {"below": as_diagonal(information)}
    return notes


def _products(left: jax.Array, right: jax.Array) -> jax.Array:
    return (in_blocks(left)[..., None] * in_blocks(right)[..., None, :]).sum(axis=0)


def _probes(size: int) -> np.ndarray:
    """Rows whose outer products add up to the identity. For a wide unit they are Hutchinson's random signs."""
    if size <= WIDEST:
        return np.eye(size)
    return np.random.default_rng(0).choice([-1.0, 1.0], (WIDEST, size)) / np.sqrt(WIDEST)
