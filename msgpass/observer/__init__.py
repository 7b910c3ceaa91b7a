"""The ideal observer: exact Gaussian inference on the same circuits."""

from msgpass.observer.kalman import Kalman

__all__ = ["Kalman"]
