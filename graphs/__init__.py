"""Ready-made circuits, built with msgpass's public wiring calls."""

from graphs.columns import column
from graphs.cortex import sheet, spread, stack, tree
from graphs.figures import FIGURES, figure, figure_world
from graphs.hierarchies import Level, hierarchy
from graphs.markov import gaussian_hmm, hmm, poisson_hmm

__all__ = [
    "FIGURES",
    "Level",
    "column",
    "figure",
    "figure_world",
    "gaussian_hmm",
    "hierarchy",
    "hmm",
    "poisson_hmm",
    "sheet",
    "spread",
    "stack",
    "tree",
]
