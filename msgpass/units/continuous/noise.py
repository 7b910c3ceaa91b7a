"""The generalized precision of an error unit: Π~ = S⁻¹ ⊗ Π, over orders and channels."""

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Structured, checks
from msgpass.core.errors import InputError
from msgpass.core.generalized import temporal_root

_LARGEST_LOG_PRECISION = 230.0  # its square is still a float


class Noise(Structured):
    """Π = E C E, with E = diag(exp(ζ/2)) and C a matrix of unit diagonal, or None for independent channels.

    A channel with ζ = -inf has no precision, and drops out of F.
    """

    identified_by = ["orders", "log_precision", "coupling", "smoothness", "white"]

    def __init__(self, size: int, orders: int, smoothness: object) -> None:
        self.orders = orders
        self.log_precision = np.zeros(size)
        self.coupling: np.ndarray | None = None
        self.set_smoothness(smoothness)

    def set_smoothness(self, value: object) -> None:
        self.smoothness = None if value is None else checks.number(value, "smoothness", zero_allowed=True)
        # Structure, since the ideal observer needs states for smooth noise. Noise from a file of format 1 may have no
        # smoothness and yet not be white: it is smooth over half a sample, whatever dt is.
        self.white = self.smoothness is None or bool(self.smoothness == 0)

    def set_log_precision(self, value: object) -> None:
        given = checks.floats(value, "log_precision")
        if given.ndim > 1:
            raise InputError("A log precision is one number, or one for each channel. Give a matrix as a precision.")
        logs = checks.vector(np.where(np.isneginf(given), 0, given), "log_precision", self.log_precision.size)
        if (logs > _LARGEST_LOG_PRECISION).any():
            raise InputError(f"log_precision is {logs.max():g}, which overflows. Is it a precision, and not its log?")
        self.log_precision, self.coupling = np.where(np.isneginf(given), -np.inf, logs), None

    def set_precision(self, value: object) -> None:
        size, matrix = self.log_precision.size, checks.finite(value, "precision")
        if matrix.ndim > 1 and matrix.shape != (size, size):
            raise InputError(f"The precision has shape {matrix.shape}, but the error has size {size}.")
        diagonal = np.diag(matrix) if matrix.ndim > 1 else checks.vector(matrix, "precision", size)
        if (diagonal < 0).any():
            raise InputError(f"A precision is 0 or more, not {diagonal.min():g}. Is it a log precision?")
        with np.errstate(divide="ignore"):
            self.set_log_precision(np.log(diagonal))
        if matrix.ndim < 2 or np.array_equal(matrix, np.diag(diagonal)):
            return
        scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        coupling = matrix / np.outer(scale, scale) + np.diag(diagonal == 0)
        if not np.allclose(coupling, coupling.T, atol=1e-8):
            raise InputError("The precision matrix is not symmetric.")
        if matrix[diagonal == 0].any() or np.linalg.eigvalsh(coupling)[0] <= 1e-14:
            raise InputError(
                "The precision matrix is not positive definite. To drop a channel, zero its row and column."
            )
        self.coupling = (coupling + coupling.T) / 2

    def settings(self) -> dict[str, object]:
        unstated = "white" if self.white else "half a sample interval"
        smoothness: dict[str, object] = {"smoothness": unstated if self.smoothness is None else self.smoothness}
        if self.coupling is None:
            return {"log_precision": self.log_precision} | smoothness
        scale = np.exp(self.log_precision / 2)
        return {"precision": self.coupling * np.outer(scale, scale)} | smoothness

    def prepare(self, dt: Array, weighs_derivatives: bool) -> None:
        unstated = dt / 2 if weighs_derivatives or not self.white else jnp.zeros(())
        self.width = unstated if self.smoothness is None else self.smoothness
        self.root, inverse = temporal_root(self.orders, self.width)
        self.temporal_precision, self.temporal_covariance = self.root.T @ self.root, inverse @ inverse.T
        self.counted = jnp.diag(self.root) > 0
        self.temporal_log_det = 2 * jnp.log(jnp.where(self.counted, jnp.diag(self.root), 1.0)).sum()
        self.whole = Precision(self, None, None)

    def prepare_values_only(self, dt: Array, *, of_velocity: bool) -> None:
        """For a rule that follows the noise through time itself: only order 0 is a term of F.

        Each higher order keeps the precision that it has on its own, since action may answer it.
        """
        self.prepare(dt, weighs_derivatives=True)
        # White noise on a motion is stated per unit time, so its mean over one interval has the precision Π dt.
        weight = dt if of_velocity and self.white else jnp.ones(())
        variances = jnp.diag(self.temporal_covariance) / weight
        precisions = self.counted / jnp.where(self.counted, variances, 1.0)
        self.temporal_precision, self.temporal_covariance = jnp.diag(precisions), jnp.diag(variances)
        self.root, self.counted = jnp.sqrt(weight).reshape(1, 1), jnp.arange(self.orders) == 0
        self.temporal_log_det = jnp.log(weight)
        self.whole = Precision(self, None, None)


class Precision(Structured):
    """A `Noise` at one moment: with a shift of its log precision, and with missing channels integrated out."""

    def __init__(self, noise: Noise, shift: Array | None, seen: Array | None) -> None:
        self.present = ~jnp.isneginf(noise.log_precision) & (True if seen is None else seen > 0)
        log_precision = jnp.where(self.present, noise.log_precision + (0.0 if shift is None else shift), 0.0)
        self.scale = self.present * jnp.exp(log_precision / 2)
        self.factor = self.correlation = None  # factorᵀ factor = C over the present channels; correlation = C⁻¹
        log_det = log_precision.sum()
        if noise.coupling is not None:
            identity = jnp.eye(len(noise.coupling))
            both = self.present[:, None] & self.present
            self.correlation = jnp.where(both, jnp.linalg.inv(noise.coupling), identity)
            self.factor = jnp.linalg.inv(jnp.linalg.cholesky(self.correlation))
            log_det += 2 * jnp.log(jnp.diag(self.factor)).sum()
        self.root, self.counted = noise.root, noise.counted
        self.temporal_precision, self.temporal_covariance = noise.temporal_precision, noise.temporal_covariance
        channels, orders = self.present.sum(), noise.counted.sum()
        self.count = (channels * orders).astype(float)
        # ln |Π~ / 2π|
        self.log_det = orders * log_det + channels * noise.temporal_log_det - self.count * np.log(2 * np.pi)

    def mask(self, error: Array) -> jax.Array:
        """Zero wherever there is no precision."""
        return jnp.where(self.counted[:, None] & self.present, error, 0.0)

    def misfit(self, error: Array) -> jax.Array:
        """The size of an order-0 error in standard deviations: near 1, or below, where the stated noise is right."""
        return jnp.sqrt(jnp.sum((error * self.scale) ** 2) / jnp.maximum(self.present.sum(), 1))

    def standardised(self, error: jax.Array) -> tuple[jax.Array, jax.Array]:
        """r and s of an order-0 error, whose log density is -½ Σ (r² + s): independent errors, and their ln 2πσ²."""
        scaled, log_scale = error * self.scale, jnp.log(jnp.where(self.present, self.scale, 1.0))
        if self.factor is not None:
            scaled, log_scale = self.factor @ scaled, log_scale + jnp.log(jnp.diag(self.factor))
        return scaled, self.present * np.log(2 * np.pi) - 2 * log_scale

    def whiten(self, error: Array) -> jax.Array:
        scaled = error[: len(self.root)] * self.scale
        return _over_orders(self.root, scaled if self.factor is None else scaled @ self.factor.T)

    def weigh_whitened(self, whitened: Array) -> jax.Array:
        """Π~ ε, from what `whiten` makes of ε."""
        return _over_orders(self.root.T, whitened if self.factor is None else whitened @ self.factor) * self.scale

    def weigh(self, error: Array) -> jax.Array:
        """Π~ ε."""
        scaled = error * self.scale
        scaled = scaled if self.factor is None else scaled @ self.factor.T @ self.factor
        return _over_orders(self.temporal_precision, scaled) * self.scale

    def unweigh(self, weighted: Array) -> jax.Array:
        """Π~⁻¹ ξ."""
        spread = self.present / jnp.where(self.present, self.scale, 1.0)
        scaled = weighted * spread if self.correlation is None else (weighted * spread) @ self.correlation
        return _over_orders(self.temporal_covariance, scaled) * spread


def _over_orders(matrix: jax.Array, value: Array) -> jax.Array:
    return matrix * value if len(matrix) == 1 else (matrix[:, :, None] * value).sum(axis=1)
