"""Weighted averages of data with gaps, for the M steps that have a closed form."""

import numpy as np

from msgpass.units.categorical.algebra import SMALLEST_SAFE


def spread_over(data: np.ndarray, states: int, random: np.random.Generator) -> np.ndarray:
    """A row for each state, drawn from the data. A missing value is its channel's mean."""
    rows = data[random.choice(len(data), states, replace=len(data) < states)]
    return np.where(np.isnan(rows), channel_moments(data)[0], rows)


def channel_moments(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and variance over the samples that hold it; 0 and 0 where none does."""
    averages, zero = Averages(np.ones((len(data), 1)), data), np.zeros((1, data.shape[1]))
    mean = averages.means(zero)
    return mean[0], averages.variances(mean, zero)[0]


class Averages:
    """By state and channel, leaving out NaN. A state that is never seen keeps the value that it had."""

    def __init__(self, weights: np.ndarray, data: np.ndarray) -> None:
        self._weights, self._data = np.ascontiguousarray(weights.T), np.array(data.T, order="C")  # long rows
        self._missing = np.nonzero(np.isnan(self._data))
        self._totals = self._weights @ self._without_missing(np.ones_like(self._data)).T
        self._without_missing(self._data)

    def means(self, old: np.ndarray) -> np.ndarray:
        return self._divided(self._weights @ self._data.T, old)

    def variances(self, means: np.ndarray, old: np.ndarray) -> np.ndarray:
        sums, squares = np.empty(means.shape), np.empty_like(self._data)
        for state, mean in enumerate(means):
            np.square(np.subtract(self._data, mean[:, None], out=squares), out=squares)
            sums[state] = self._without_missing(squares) @ self._weights[state]
        return self._divided(sums, old)

    def _without_missing(self, values: np.ndarray) -> np.ndarray:
        values[self._missing] = 0
        return values

    def _divided(self, sums: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.divide(sums, self._totals, out=np.array(old), where=self._totals > SMALLEST_SAFE)
