"""The ideal observer: exact Gaussian inference on the same circuits."""

from msgpass.observer.activity import EdgeWeight, UnitValue, fit_activity
from msgpass.observer.calls import log_evidence_function
from msgpass.observer.comparison import Comparison, compare, reduce, reductions
from msgpass.observer.kalman import Kalman

__all__ = [
    "Comparison",
    "EdgeWeight",
    "Kalman",
    "UnitValue",
    "compare",
    "fit_activity",
    "log_evidence_function",
    "reduce",
    "reductions",
]
