"""The Gaussian likelihood of a categorical state."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from msgpass.core import Array, Builder, Context, Fields, Inbox, Request, checks
from msgpass.core.errors import InputError, unknown_name
from msgpass.units.categorical.algebra import SMALLEST_SAFE
from msgpass.units.categorical.averages import Averages, channel_moments, spread_over
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.factor import ports_for

# A state that shrinks onto one value has unbounded likelihood. Learning stops at this share of the data's variance.
_LEAST_VARIANCE = 1e-12
_LOG_TWO_PI = np.log(2 * np.pi)


class GaussianLikelihood(Emission):
    """Normal data, with a mean and a spread for each state. It sends up

        ln p(y | s) = -½ (y - mₛ)ᵀ Σₛ⁻¹ (y - mₛ) - ½ ln |2πΣₛ|

    with any missing channels integrated out.

    Parameters
    ----------
    observation : str
        An `Observation`.
    state : str or sequence of str
        The categorical state, or several states and controls.
    means : array_like, shape (states, channels)
        With one channel, a flat list will do.
    std : array_like, optional
        One number, one for each state, or one for each entry of `means`.
    covariance : array_like, optional
        In place of `std`: a matrix for each state, or one for all.

    Raises
    ------
    InputError
        Unless exactly one of `std` and `covariance` is given. When it is added to a circuit, if a shape is wrong or a
        spread is not positive.

    Examples
    --------
    >>> import msgpass as mp
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation())
    >>> _ = circuit.add("s", mp.Categorical(2))
    >>> _ = circuit.add("e_y", mp.GaussianLikelihood("y", "s", [0.0, 2.0], std=1.0))
    >>> mp.run(circuit, {"y": [1.0, 2.0]}).mean("s")[:, 1].round(3)
    array([0.5  , 0.881])
    """

    kind = "gaussian likelihood"
    identified_by = ["means", "std", "covariance", "is_full"]
    means: np.ndarray
    std: np.ndarray = np.zeros(0)  # each unit has either this or the covariance
    covariance: np.ndarray = np.zeros(0)

    def __init__(
        self,
        observation: str,
        state: str | Sequence[str],
        means: ArrayLike,
        *,
        std: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
    ) -> None:
        if (std is None) == (covariance is None):
            raise InputError("A Gaussian likelihood needs exactly one of std= and covariance=.")
        self.is_full = std is None
        self.learnable = ("means", "covariance" if self.is_full else "std")
        spread = covariance if self.is_full else std
        self.request = Request(observation=observation, units=ports_for(belief=state), means=means, spread=spread)

    def bind(self, circuit: Builder) -> None:
        super().bind(circuit)
        self.set("means", self.request.means)
        self.set(self.learnable[1], self.request.spread)

    def settings(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.learnable}

    def set(self, name: str, value: object) -> None:
        if name not in self.learnable:
            raise unknown_name("value", name, self.learnable)
        array = checks.finite(value, name)
        if name == "means":
            self.means = self.for_each_state(array, name)
        elif name == "std":
            if (array <= 0).any():
                raise InputError(f"std must be above 0, not {array.min():g}.")
            if array.shape in ((), self.sizes):
                array = np.broadcast_to(array[..., None], (*self.sizes, self.channels))
            self.std = self.for_each_state(array, name).reshape(self.means.shape)
        else:
            self.covariance = self._checked_covariance(array)

    def _checked_covariance(self, array: np.ndarray) -> np.ndarray:
        full = (*self.sizes, self.channels, self.channels)
        if array.shape not in (full, full[-2:]):
            raise InputError(f"covariance has shape {array.shape}, but must have shape {full}, or {full[-2:]} for all.")
        array = np.broadcast_to(array, full)
        for state, matrix in enumerate(array.reshape(-1, *full[-2:])):
            scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
            correlation = matrix / np.outer(scale, scale)
            if not np.allclose(correlation, correlation.T, atol=1e-8) or np.linalg.eigvalsh(correlation)[0] <= 1e-15:
                raise InputError(f"The covariance of state {state} is not symmetric and positive definite.")
        return (array + array.swapaxes(-1, -2)) / 2

    @property
    def matrices(self) -> np.ndarray:
        return self.covariance.reshape(-1, self.channels, self.channels)

    def prepare(self, context: Context) -> None:
        if self.is_full:
            self.whitener, self.log_scale = _whitening(self.matrices)
        else:
            self.whitener, self.log_scale = 1 / self.rows(self.std), jnp.log(self.rows(self.std))

    def masked_log_density(self, value: Array, seen: Array, inbox: Inbox, context: Context) -> jax.Array:
        error, whitener, log_scale = jnp.where(seen, value - self.rows(self.means), 0.0), self.whitener, self.log_scale
        if self.is_full and not context.mode.steady:
            whitener, log_scale = jax.lax.cond(
                seen.all() | ~seen.any(),
                lambda: (whitener, log_scale),
                lambda: _whitening(jnp.where(seen & seen[:, None], self.matrices, jnp.eye(self.channels))),
            )
        white = (whitener * error[:, None]).sum(axis=2) if self.is_full else whitener * error
        return -jnp.where(seen, white**2 / 2 + log_scale + _LOG_TWO_PI / 2, 0.0).sum(axis=1)

    def moments(self) -> tuple[Array, Array]:
        variances = jnp.diagonal(self.matrices, axis1=1, axis2=2) if self.is_full else self.rows(self.std) ** 2
        return self.rows(self.means), variances

    def refit(self, names: Collection[str], found: Fields) -> dict[str, np.ndarray]:
        weights, data, old = found["weights"], found["data"], self.rows(self.means)
        floor = self._least_variance(data)
        if self.is_full:
            fitted = [self._refit_full(names, state, weights[:, state], data, floor) for state in range(len(old))]
            means, spread = (np.array(part) for part in zip(*fitted))
        else:
            averages = Averages(weights, data)
            means = averages.means(old) if "means" in names else old
            spread = np.sqrt(np.maximum(averages.variances(means, self.rows(self.std) ** 2), floor))
        return self._chosen(names, means, spread)

    def _chosen(self, names: Collection[str], means: np.ndarray, spread: np.ndarray) -> dict[str, np.ndarray]:
        values = dict(zip(self.learnable, (means, spread)))
        return {name: values[name].reshape(getattr(self, name).shape) for name in names}

    def _refit_full(
        self, names: Collection[str], state: int, weights: np.ndarray, data: np.ndarray, floor: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A missing channel is filled with what this state expects of it, and adds the variance that is left."""
        mean, covariance = self.rows(self.means)[state], self.matrices[state]
        missing = np.isnan(data)
        weights = weights * ~missing.all(axis=1)
        if (total := weights.sum()) <= SMALLEST_SAFE:
            return mean, covariance
        filled, unexplained = np.where(missing, mean, data), np.zeros_like(covariance)
        for gap in np.unique(missing[missing.any(axis=1) & ~missing.all(axis=1)], axis=0):
            rows, across = (missing == gap).all(axis=1), covariance[np.ix_(~gap, gap)]
            slope = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], across)
            filled[np.ix_(rows, gap)] += (data[np.ix_(rows, ~gap)] - mean[~gap]) @ slope
            unexplained[np.ix_(gap, gap)] += weights[rows].sum() * (covariance[np.ix_(gap, gap)] - across.T @ slope)
        mean = weights @ filled / total if "means" in names else mean
        errors, scale = filled - mean, np.sqrt(np.outer(floor, floor))
        sizes, axes = np.linalg.eigh(((weights * errors.T) @ errors + unexplained) / total / scale)
        return mean, (axes * np.maximum(sizes, max(1.0, 1e-13 * sizes[-1]))) @ axes.T * scale

    def _least_variance(self, data: np.ndarray) -> np.ndarray:
        mean, variance = channel_moments(data)
        return _LEAST_VARIANCE * np.where(variance > 0, variance, np.where(mean != 0, mean**2, 1.0))

    def has_collapsed(self, found: Fields) -> bool:
        floor = self._least_variance(found["data"])
        if self.is_full:
            sizes = np.linalg.eigvalsh(self.matrices / np.sqrt(np.outer(floor, floor)))
            return bool((sizes[:, 0] < 2 * np.maximum(1, 1e-13 * sizes[:, -1])).any())
        return bool((self.rows(self.std) ** 2 < 2 * floor).any())

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, np.ndarray]:
        data, states = found["data"], len(self.rows(self.means))
        std = np.sqrt(self._least_variance(data) / _LEAST_VARIANCE)
        means = spread_over(data, states, random) + 0.1 * std * random.standard_normal((states, self.channels))
        stds = std * random.uniform(0.3, 1, (states, 1))
        return self._chosen(names, means, stds[:, None] ** 2 * np.eye(self.channels) if self.is_full else stds)

    def draw(self, states: np.ndarray, random: np.random.Generator, inputs: Fields) -> np.ndarray:
        noise = random.standard_normal((len(states), self.channels))
        if self.is_full:
            noise = (np.linalg.cholesky(self.matrices)[states] @ noise[..., None])[..., 0]
        return self.rows(self.means)[states] + (noise if self.is_full else self.rows(self.std)[states] * noise)


def _whitening(covariances: Array) -> tuple[jax.Array, jax.Array]:
    """L⁻¹ and ln diag L, for each covariance LLᵀ."""
    root = jnp.linalg.cholesky(covariances)
    identity = jnp.broadcast_to(jnp.eye(root.shape[-1]), root.shape)
    return jax.scipy.linalg.solve_triangular(root, identity, lower=True), jnp.log(jnp.diagonal(root, axis1=1, axis2=2))
