"""Diagrams of circuits, plots of traces, and the replay page."""

from viz.drawing import VIEWS, draw, write_graphml
from viz.picture import Picture, panels
from viz.plots import (
    plot_action,
    plot_beliefs,
    plot_errors,
    plot_free_energy,
    plot_learning,
    plot_probabilities,
    plot_trace,
)
from viz.replaying import Replay, replay

__all__ = [
    "Picture",
    "Replay",
    "VIEWS",
    "draw",
    "panels",
    "plot_action",
    "plot_beliefs",
    "plot_errors",
    "plot_free_energy",
    "plot_learning",
    "plot_probabilities",
    "plot_trace",
    "replay",
    "write_graphml",
]
