"""Seeded noise of autocorrelation exp(-h² / 4s²) and unit variance, or white noise where s is 0."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

_REACH = 13  # in smoothnesses: the autocorrelation is below 1e-18 past it


def sensor_blocks(random: Generator, count: int, size: int, step: float, smoothness: float) -> Iterator[np.ndarray]:
    """Endless values at moments `step` apart, `count` at a time. White noise has variance 1 for each sample."""
    if smoothness == 0:
        return (random.standard_normal((count, size)) for _ in itertools.count())
    width = smoothness / step
    return _stationary(random, count, size, width, lambda lag: np.exp(-((lag * step / smoothness) ** 2) / 4))


def motion_blocks(random: Generator, count: int, size: int, step: float, smoothness: float) -> Iterator[np.ndarray]:
    """Endless averages over intervals of length `step`, `count` at a time. White noise has variance 1 per unit time."""
    if smoothness == 0:
        return (block / np.sqrt(step) for block in sensor_blocks(random, count, size, step, 0))
    if smoothness > 30 * step:  # the average is the value, and the differences below would lose their digits
        return sensor_blocks(random, count, size, step, smoothness)
    from scipy.special import erfc

    def twice_integrated(lag: np.ndarray) -> np.ndarray:
        """∫∫ρ, less its asymptote."""
        u = np.abs(lag) * step / (2 * smoothness)
        return 2 * smoothness**2 * (np.exp(-(u**2)) - np.sqrt(np.pi) * u * erfc(u))

    def autocovariance(lag: np.ndarray) -> np.ndarray:
        curve = twice_integrated(lag + 1) - 2 * twice_integrated(lag) + twice_integrated(lag - 1)
        return (curve + (lag == 0) * 2 * np.sqrt(np.pi) * smoothness * step) / step**2

    return _stationary(random, count, size, smoothness / step, autocovariance)


def _stationary(
    random: Generator, count: int, size: int, width: float, autocovariance: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """White noise, convolved with the square root of the spectrum. A longer record begins as a shorter one does."""
    from scipy.signal import oaconvolve

    reach = int(_REACH * width) + 32
    lags = np.fft.ifftshift(np.arange(-reach, reach + 1))
    spectrum = np.fft.fft(autocovariance(np.abs(lags))).real
    kernel = np.fft.fftshift(np.fft.ifft(np.sqrt(spectrum.clip(0))).real)
    white = random.standard_normal((count + 2 * reach, size))
    while True:
        yield oaconvolve(white, kernel[:, None], "valid", axes=0) if count else white[:0]
        white = np.concatenate([white[count:], random.standard_normal((count, size))])
