"""Laplace's approximation: the mode of a posterior by Fisher scoring, and the Gaussian there.

The energy is minus the log posterior, given as a sum of terms. Nothing here knows of circuits.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from msgpass.core.errors import ConvergenceError
from msgpass.core.progress import Progress
from msgpass.core.threads import on_cores

_RESOLUTION = 1e-14  # of a float, relative to its size
_SETTLED = 1e-4  # the squared length of the next step, in posterior standard deviations
_MOST_FOR_HESSIAN = 16  # values in one term. Past that, the expected curvature stands for the observed one
_PROBE, _SKEW_PROBE = 0.1, 0.5  # in posterior standard deviations, for differences of the gradient
_SLOW = 6  # iterations near the mode, after which scoring gives way to Newton's method
_DAMPINGS = (0.0, 1e-2, 0.3, 3.0, 30.0, 1e3, 1e5)  # Levenberg-Marquardt's, tried in turn


class Term(NamedTuple):
    """One part of the energy, ½ Σ (r² + s), with r errors in standard deviations and s their ln 2πσ².

    `evaluate` takes the values at `columns` and rows of directions. It returns r, s and their changes along each row.
    """

    columns: np.ndarray  # the entries of the point that it reads
    evaluate: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]
    weight: float = 1.0
    is_slow: bool = False  # enough to be worth a thread of its own


class Peak(NamedTuple):
    """A mode, and the curvature of the energy there."""

    point: np.ndarray  # (values,)
    energy: float
    precision: np.ndarray  # (values, values)

    @property
    def log_evidence(self) -> float:
        """By Laplace's approximation."""
        return float(np.linalg.slogdet(2 * np.pi * inverse(self.precision))[1] / 2 - self.energy)


def energy_at(terms: Sequence[Term], point: np.ndarray) -> float:
    total = 0.0
    for term, (errors, spreads, _, _) in _evaluated(terms, point, slopes=False):
        total += term.weight * (errors @ errors + spreads.sum()) / 2
        if not np.isfinite(total):
            return np.inf
    return float(total)


def score(terms: Sequence[Term], point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the energy, and its expected curvature: the Fisher information."""
    gradient, information = np.zeros(len(point)), np.zeros((len(point), len(point)))
    for term, (errors, _, shifts, stretches) in _evaluated(terms, point, slopes=True):
        gradient[term.columns] += term.weight * (shifts @ errors + stretches.sum(axis=1) / 2)
        block = np.ix_(term.columns, term.columns)
        information[block] += term.weight * (shifts @ shifts.T + stretches @ stretches.T / 4)
    return gradient, information


def _evaluated(terms: Sequence[Term], point: np.ndarray, *, slopes: bool) -> Iterator[tuple[Term, tuple]]:
    def evaluate(term: Term) -> tuple[Term, tuple]:
        size = len(term.columns)
        with np.errstate(all="ignore"):  # each thread has a setting of its own
            return term, term.evaluate(point[term.columns], np.eye(size * slopes, size))

    return on_cores(evaluate, terms, worth=sum(term.is_slow for term in terms) > 1)


def inverse(precision: np.ndarray) -> np.ndarray:
    root = _root(precision)
    return root @ root.T


def skew(terms: Sequence[Term], mode: Peak) -> np.ndarray:
    """The posterior's mean less its mode: one Newton step on the gradient as averaged over the Gaussian."""
    covariance, pull = inverse(mode.precision), np.zeros(len(mode.point))
    if max(len(term.columns) for term in terms) > _MOST_FOR_HESSIAN:
        return pull
    for term in terms:
        ahead, behind, _ = _gradients_around(term, mode.point, covariance, _SKEW_PROBE)
        here = _gradient(term, mode.point[term.columns])
        pull[term.columns] += (ahead + behind - 2 * here).sum(axis=0) / (2 * _SKEW_PROBE**2)
    length = np.sqrt(pull @ covariance @ pull)
    # The expansion fails past a standard deviation, so a longer shift is shrunk.
    return -covariance @ pull / max(1.0, length**2) if np.isfinite(length) else np.zeros(len(pull))


class Search:
    """Finds modes, each in at most `most` iterations. `reach` is the longest first try of a step in each value.

    With `hessian`, a small problem ends on the observed curvature, which is found by differences of the gradient.
    """

    def __init__(self, reach: np.ndarray, most: int, progress: Progress, *, hessian: bool = True) -> None:
        self._reach, self._most, self._progress, self._hessian = reach, most, progress, hessian
        self.iterations = 0  # of all its searches together

    def mode(self, terms: Sequence[Term], point: np.ndarray, *, roughly: bool = False) -> Peak:
        """`roughly` only makes a start for a later search, and so never fails."""
        energy, near, distance = energy_at(terms, point), 0, np.inf
        observed = self._hessian and not roughly and max(len(term.columns) for term in terms) <= _MOST_FOR_HESSIAN
        for iteration in range(1, self._most + 1):  # noqa: B007
            self.iterations += 1
            self._progress.reach(self.iterations)
            gradient, information = score(terms, point)
            if not np.isfinite(energy + gradient.sum() + information.sum()):
                break
            distance = gradient @ inverse(information) @ gradient
            if roughly and distance < 0.3:
                break
            near += distance < 1
            is_settled = distance < _SETTLED
            use_newton = observed and (is_settled or near > _SLOW)
            curvature = _observed_curvature(terms, point, information) if use_newton else information
            is_minimum = _is_positive(curvature)
            precision = curvature if is_minimum else information
            if is_settled and is_minimum:
                return Peak(point, energy, precision)
            better = (point, energy) if is_settled else self._step(terms, point, energy, gradient, precision)
            # At a saddle, a kink or a jump the gradient is no guide, so look around.
            if energy - better[1] <= 1e-3 * min(distance, 1.0):
                around = _look_around(terms, *better, information, curvature)
                if around is None and (np.diag(inverse(information)) < (_RESOLUTION * point) ** 2).any():
                    break  # a peak narrower than rounding comes from a chaotic filter, not from the data
                if around is None:
                    return Peak(*better, precision)
                better = around
            point, energy = better
        if roughly:
            return Peak(point, energy, np.eye(len(point)))
        cause = f"its next step is still {np.sqrt(distance):.2g} posterior standard deviations long"
        raise ConvergenceError(
            f"The fit has not converged after {iteration} iterations: "
            f"{cause if iteration == self._most else 'the evidence has no usable gradient there'}. Raise `iterations`, "
            "narrow the priors or move them nearer to the data, or fix a value that the data cannot determine."
        )

    def _step(
        self, terms: Sequence[Term], point: np.ndarray, energy: float, gradient: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Damp the step until it descends, and then search along it by parabolas. It stays put if none descends."""
        for damping in _DAMPINGS:
            step = -inverse(curvature + damping * np.diag(np.diag(curvature))) @ gradient
            step /= max(1.0, np.abs(step / self._reach).max()) * (1 if damping == 0 else 2)
            reached, slope = energy_at(terms, point + step), gradient @ step
            if not reached < energy:
                continue
            for _ in range(8):
                bend = reached - energy - slope
                factor = min(2.0, -slope / (2 * bend)) if bend > 0 else 2.0
                if 0.8 < factor < 1.25 or not (further := energy_at(terms, point + factor * step)) < reached:
                    break
                step, reached, slope = factor * step, further, factor * slope
            return point + step, reached
        return point, energy


def _root(precision: np.ndarray) -> np.ndarray:
    """Columns that are one standard deviation long and independent. Scaling first keeps units of measure out."""
    scale = 1 / np.sqrt(np.maximum(np.diag(precision), 1e-300))
    values, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    return scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-15))


def _is_positive(matrix: np.ndarray) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    scale = 1 / np.sqrt(np.diag(matrix))
    return bool((np.linalg.eigvalsh(matrix * scale * scale[:, None]) > -1e-12).all())


def _gradient(term: Term, values: np.ndarray) -> np.ndarray:
    """Of one term, by its own values."""
    return score([term._replace(columns=np.arange(len(values)))], values)[0]


def _gradients_around(term: Term, point: np.ndarray, covariance: np.ndarray, length: float) -> tuple[np.ndarray, ...]:
    """One term's gradient a step either way along each axis of its values' posterior, and those steps."""
    steps = length * _root(inverse(covariance[np.ix_(term.columns, term.columns)])).T
    ahead, behind = (np.array([_gradient(term, at) for at in point[term.columns] + way]) for way in (steps, -steps))
    return ahead, behind, steps


def _observed_curvature(terms: Sequence[Term], point: np.ndarray, information: np.ndarray) -> np.ndarray:
    covariance, curvature = inverse(information), np.zeros_like(information)
    for term in terms:
        ahead, behind, steps = _gradients_around(term, point, covariance, _PROBE)
        block, changes = np.ix_(term.columns, term.columns), (ahead - behind) / 2
        if not np.isfinite(changes).all():
            return information
        whitened, back = changes @ steps.T, np.linalg.inv(steps)
        curvature[block] += back @ (whitened + whitened.T) / 2 @ back.T
    return curvature


def _look_around(
    terms: Sequence[Term], point: np.ndarray, energy: float, information: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """A clearly better point along the axes of the posterior, the least curved first."""
    root = _root(information)
    for axis in (root @ np.linalg.eigh(root.T @ curvature @ root)[1]).T:
        for length in (1.0, -1.0, 0.2, -0.2, 0.01, -0.01):
            if (reached := energy_at(terms, point + length * axis)) < energy - 1e-2:
                return point + length * axis, reached
    return None
