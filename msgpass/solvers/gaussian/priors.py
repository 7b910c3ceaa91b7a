"""The priors of learned values, read from their error units."""

from __future__ import annotations

import numpy as np

from msgpass.core.normal import Normal
from msgpass.solvers.gaussian.layout import Layout


def prior_units(layout: Layout, name: str) -> list[str]:
    return [prior for prior in layout.priors if name in layout.sources(prior)]


def plain_prior(layout: Layout, name: str) -> Normal | None:
    """The flattened prior of a parameter, if that is still the one Normal that it came with."""
    found = prior_units(layout, name)
    if len(found) != 1:
        return None
    error = layout.errors[found[0]]
    if layout.sources(found[0]) != {name} or error.noise.coupling is not None or "mean" not in error.prediction.params:
        return None
    if np.isneginf(error.noise.log_precision).any():
        return None
    return Normal(error.prediction.params["mean"], precision=np.exp(error.noise.log_precision))
