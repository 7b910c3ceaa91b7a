"""Once the covariance of a linear model has stopped changing, a regular sample moves only the mean."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.engine.network import RunState
from msgpass.numerics.gaussians import Gaussian, substitute
from msgpass.solvers.gaussian.filtering import Observer
from msgpass.solvers.gaussian.model import Given, Model
from msgpass.solvers.gaussian.update import Surprise


class Steady(NamedTuple):
    """What the last full step found, to be used again while `settled`."""

    settled: Any
    whitening: Any  # from the plain errors to the independent ones
    surprise: Surprise

    @classmethod
    def blank(cls, model: Model, rows: int) -> Steady:
        vector, square = np.zeros(len(model.is_data)), np.zeros((len(model.is_data),) * 2)
        return cls(np.array(False), square, Surprise(vector, vector, square, vector, np.zeros((rows, len(vector)))))

    @classmethod
    def after(cls, model: Model, state: RunState, old: Gaussian, new: Gaussian, surprise: Surprise) -> Steady:
        limit = tolerance(model)
        settled = (jnp.abs(new.variances - old.variances) <= limit * new.variances).all()
        settled &= (
            (new.loadings - old.loadings) ** 2 @ new.variances <= limit**2 * new.loadings**2 @ new.variances
        ).all()
        return cls(settled & is_regular(state), substitute(surprise.loadings, jnp.eye(len(surprise.errors))), surprise)

    def step(self, observer: Observer, mean: Any, given: Given) -> tuple[Any, Surprise]:
        """The new mean, with any rows that ride along, and the surprise."""
        model, gain = observer.model, self.surprise.gain
        expected = observer.usual_end(model.carried_over(mean), given)
        residuals = model.residuals(expected, model.spreads_at(expected, given), given)
        errors = self.whitening @ jnp.where(model.counted(given), residuals, 0.0)
        return jnp.pad(expected, (0, len(gain) - model.size)) + gain @ errors, self.surprise._replace(errors=errors)


def can_settle(observer: Observer) -> bool:
    return observer.usual is not None and observer.model.is_invariant


def is_regular(state: RunState) -> Any:
    return state.tick.regular & (state.tick.sample > 0)


def tolerance(model: Model) -> float:
    """The relative change of a covariance that counts as none. Smooth noise has more rounding, and is not exact."""
    return 1e-9 if model.has_smooth_noise else 1e-12
