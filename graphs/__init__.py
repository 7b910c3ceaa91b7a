"""Ready-made circuits, built with msgpass's public wiring calls."""

from graphs.hierarchies import Level, hierarchy
from graphs.markov import hmm
