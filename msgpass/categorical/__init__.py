"""The units of categorical circuits."""

from msgpass.categorical.factors import Likelihood, Transition
from msgpass.categorical.outcome import Outcome
from msgpass.categorical.state import Categorical

__all__ = ["Categorical", "Likelihood", "Outcome", "Transition"]
