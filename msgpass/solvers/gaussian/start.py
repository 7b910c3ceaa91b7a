"""How unsure a plain starting guess is. Every scale comes from the model, so none depends on units of measure.

A guess may be nearly right or very far off, and no one Gaussian says both: a narrow one clings to a wrong guess, and a
broad one throws a good guess away or sends a nonlinear filter astray. So a guess stands for a few hypotheses.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.numerics.arrays import joined, value_and_slopes
from msgpass.numerics.gaussians import ratio
from msgpass.numerics.linear_flow import linear_flow
from msgpass.solvers.gaussian.model import ByUnit, Given, Model

# A state's natural scale is that of its guess, of one sample's drift, or of what a few samples can just resolve.
_VAGUE = 1e5  # times that scale
_LASTING = 1000  # samples. A state that still remembers its start after these has no typical size


class Hypothesis(NamedTuple):
    weight: float
    width: float  # the prior's standard deviation, in scales
    cautious: bool = False  # the scale is the size of the guess, even if the data could not resolve that much
    slack: float = 0.0  # covariance inflation: the share of each predicted move that is added as process noise


# A single filter, such as the ideal learner's, takes the first hypothesis of its set.
_STATED = (Hypothesis(1.0, 1.0),)
_LINEAR = (
    *(Hypothesis(0.25, width) for width in (_VAGUE, 1.0, 10.0, 300.0)),
    *(Hypothesis(weight, width) for weight, width in ((1e-6, 1e8), (1e-12, 1e12), (1e-17, 1e60))),
)
_NONLINEAR = (
    *(Hypothesis(0.15, width, cautious=True) for width in (3.0, 0.2, 1.0, 10.0)),
    *(Hypothesis(0.1, width) for width in (10.0, 300.0, _VAGUE)),
    *(Hypothesis(0.02, width, True, slack) for width, slack in ((3.0, 0.03), (10.0, 0.03), (1.0, 0.1), (5.0, 0.1))),
    Hypothesis(0.02, 300.0, slack=0.1),
    Hypothesis(1e-8, 1e9),
)


def hypotheses(model: Model) -> tuple[Hypothesis, ...]:
    if all(model.layout.states[name].initial_variance is not None for name in model.layout.carried):
        return _STATED
    return _LINEAR if model.is_linear else _NONLINEAR


def first_variances(model: Model, given: Given) -> tuple[list[jax.Array], ByUnit]:
    """The variances of z at the first sample under each hypothesis, and `Given.vague`."""
    natural, cautious, lasting = _scales(model, given)
    stated = {name: model.layout.states[name].initial_variance for name in model.layout.carried}

    def under(hypothesis: Hypothesis) -> jax.Array:
        width = jnp.where(lasting & model.is_linear, max(_VAGUE, hypothesis.width), hypothesis.width)
        guessed = model.by_state((width * (cautious if hypothesis.cautious else natural)) ** 2)
        variances = [guessed[name] if variance is None else variance for name, variance in stated.items()]
        return joined([*variances, jnp.ones(model.size - model.carried)])

    return [under(hypothesis) for hypothesis in hypotheses(model)], model.by_state(_VAGUE * natural)


def _scales(model: Model, given: Given) -> tuple[jax.Array, ...]:
    """For every state unit, end to end: its natural scale, its cautious one, and whether its start is lasting."""
    layout = model.layout
    guess = joined(unit.initial for unit in layout.states.values())
    guessed, nothing = model.by_state(guess), jnp.zeros_like(guess)
    given = given._replace(vague=model.by_state(nothing))
    carried, noises = model.split(model.guess())
    spreads = model.spreads(carried, noises, given)

    def rates_and_errors(offsets: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A cause's offset is constant, and passes on to the causes below it."""
        values = model.by_state(guess + offsets)
        for state, name in layout.causes.items():
            values[state] += model.prediction(name, values, given) - model.prediction(name, guessed, given)
        motion = model.motion(values, noises, spreads, given)
        rates = [motion[model.places[name]] if name in carried else jnp.zeros_like(at) for name, at in guessed.items()]
        return joined(rates), joined(model.error(name, values, given) for name in layout.measured)

    slopes, sensed = jax.tree.map(_finite, value_and_slopes(rates_and_errors, nothing)[1])
    onward = linear_flow(nothing, slopes, jnp.zeros((len(guess), 0)), model.dt, 5)[1]
    precisions = ratio(1.0, model.residual_variances(spreads))

    def accumulate(_: int, loop: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """The diagonal of the observability Gramian: what the first samples say about each state."""
        return loop[0] + precisions @ loop[1] ** 2, loop[1] @ onward

    information, _ = jax.lax.fori_loop(0, len(guess) + 1, accumulate, (nothing, sensed))
    own = guess**2 + joined(_drift(model, state, spreads) for state in layout.states)
    natural = own + _finite(ratio(1.0, information))
    natural = jnp.where(natural > 0, natural, 1.0)
    left = jax.lax.fori_loop(0, round(np.log2(_LASTING)), lambda _, power: power @ power, onward)
    lasting = ~(jnp.abs(jnp.diag(left)) < 0.5)
    return jax.lax.stop_gradient((jnp.sqrt(natural), jnp.sqrt(jnp.where(guess != 0, own, natural)), lasting))


def _drift(model: Model, state: str, spreads: ByUnit) -> jax.Array:
    """The variance that its noise adds to a state in one sample."""
    layout = model.layout
    if state in layout.causes:
        return (spreads[layout.causes[state]] ** 2).sum(axis=1)
    if state not in layout.motions:
        return jnp.zeros(layout.states[state].initial.size)
    name = layout.motions[state]
    return (spreads[name] ** 2).sum(axis=1) * (model.dt**2 if model.links[name] else model.dt)


def _finite(array: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(array), array, 0.0)
