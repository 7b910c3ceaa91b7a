"""The units of categorical circuits, and the calls that only they have."""

from msgpass.categorical.algebra import CategoricalPort
from msgpass.categorical.conditional import Conditional, Potential
from msgpass.categorical.emissions import CustomLikelihood, PoissonLikelihood
from msgpass.categorical.fitting import learned
from msgpass.categorical.gaussian import GaussianLikelihood
from msgpass.categorical.likelihood import Likelihood
from msgpass.categorical.outcome import Control, Outcome, SoftOutcome
from msgpass.categorical.paths import BestPath, decode, sample_paths
from msgpass.categorical.propagation import with_propagation
from msgpass.categorical.smoothing import FixedLag, rewind
from msgpass.categorical.state import Categorical
from msgpass.categorical.switch import Switch
from msgpass.categorical.tables import Dirichlet
from msgpass.categorical.transition import Transition

__all__ = [
    "BestPath",
    "Categorical",
    "CategoricalPort",
    "Conditional",
    "Control",
    "CustomLikelihood",
    "Dirichlet",
    "FixedLag",
    "GaussianLikelihood",
    "Likelihood",
    "Outcome",
    "PoissonLikelihood",
    "Potential",
    "SoftOutcome",
    "Switch",
    "Transition",
    "decode",
    "learned",
    "rewind",
    "sample_paths",
    "with_propagation",
]
