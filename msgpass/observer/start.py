"""How unsure a plain starting guess is. Every scale comes from the model, so none depends on units of measure."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.observer.factors import Gaussian, ratio
from msgpass.observer.model import Given, Model, Values, joined, value_and_slopes
from msgpass.observer.transition import linear_flow

_VAGUE = 1e5  # times a state's natural scale


def natural_scales(model: Model, given: Given) -> Values:
    """For each state unit, the size of its guess, of one sample's drift, or of what a few samples can just resolve."""
    layout = model.layout
    sizes = [unit.initial.size for unit in layout.states.values()]

    def by_unit(vector: Any) -> Values:
        return dict(zip(layout.states, jnp.split(vector, np.cumsum(sizes)[:-1])))

    guess = joined(unit.initial for unit in layout.states.values())
    given = given._replace(vague=by_unit(jnp.zeros_like(guess)))
    carried, noises = model.split(model.guess())
    spreads = model.spreads(carried, noises, given)
    centre = model.values(carried, noises, spreads, given)

    def rates_and_errors(offsets: Any) -> tuple[Any, Any]:
        """A cause's offset is constant, and passes on to the causes below it."""
        shifts = by_unit(offsets)
        values = {state: carried[state] + shifts[state] for state in layout.carried}
        for state, name in layout.causes.items():
            values[state] = layout.states[state].initial + shifts[state]
            values[state] += model.prediction(name, values, given) - model.prediction(name, guessed, given)
        motion = model.motion(values, noises, spreads, given)
        rates = [motion[model.places[state]] if state in carried else 0 * centre[state] for state in layout.states]
        return joined(rates), joined(model.error(name, values, given) for name in model.measured)

    guessed = by_unit(guess)
    slopes, sensed = jax.tree.map(_finite, value_and_slopes(rates_and_errors, jnp.zeros_like(guess))[1])
    _, onward, _ = linear_flow(jnp.zeros_like(guess), slopes, jnp.zeros((len(guess), 0)), model.dt, 5)
    noise = joined((spreads[name] ** 2).sum(axis=1) for name in model.measured)

    def accumulate(_: Any, loop: tuple[Any, Any]) -> tuple[Any, Any]:
        return loop[0] + ratio(jnp.ones_like(noise), noise) @ loop[1] ** 2, loop[1] @ onward

    information, _ = jax.lax.fori_loop(0, len(guess) + 1, accumulate, (jnp.zeros_like(guess), sensed))
    drift = joined(_drift(model, state, spreads) for state in layout.states)
    variance = _finite(ratio(1.0, information)) + drift + guess**2
    return by_unit(jax.lax.stop_gradient(jnp.sqrt(jnp.where(variance > 0, variance, 1.0))))


def vague_scales(natural: Values) -> Values:
    return {name: _VAGUE * scale for name, scale in natural.items()}


def first_belief(model: Model, natural: Values) -> Gaussian:
    """The prior at the first sample."""
    variances = []
    for name in model.layout.carried:
        stated = model.layout.states[name].initial_variance
        variances.append((natural[name] * (_VAGUE if model.is_linear else 1.0)) ** 2 if stated is None else stated)
    return Gaussian(model.guess(), jnp.eye(model.size), joined([*variances, jnp.ones(model.size - model.carried)]))


def _drift(model: Model, state: str, spreads: Values) -> Any:
    layout = model.layout
    if state in layout.causes:
        return (spreads[layout.causes[state]] ** 2).sum(axis=1)
    if state not in layout.motions:
        return jnp.zeros(layout.states[state].initial.size)
    name = layout.motions[state]
    return (spreads[name] ** 2).sum(axis=1) * (model.dt**2 if model.links[name] else model.dt)


def _finite(array: Any) -> Any:
    return jnp.where(jnp.isfinite(array), array, 0.0)
