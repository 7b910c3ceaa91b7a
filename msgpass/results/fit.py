"""What `fit` and `sample` return, for either family of circuit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import unknown_name
from msgpass.core.text import brief, table


@dataclass(frozen=True)
class Draw:
    """A sampled record. `data` goes straight into `run`, `smooth` or `fit`; `truth` holds the hidden values."""

    data: dict[str, Any]
    truth: dict[str, Any]
    times: np.ndarray


@dataclass(frozen=True, repr=False)
class Fit:
    """Learned values by name, and the circuit that holds them."""

    circuit: Circuit
    log_evidence: float
    means: Mapping[str, np.ndarray]
    stds: Mapping[str, np.ndarray]
    # Whatever else the method found, such as a covariance or the score at each iteration: arrays and plain values.
    details: Mapping[str, Any] = field(default_factory=dict)

    def mean(self, name: str) -> np.ndarray:
        return _look_up(self.means, name, "fitted value")

    def std(self, name: str) -> np.ndarray:
        return _look_up(self.stds, name, "standard deviation for")

    def __repr__(self) -> str:
        rows = [[name, brief(mean), brief(self.stds.get(name, ""))] for name, mean in self.means.items()]
        title = "Fit" if self.details.get("converged", True) else "Unconverged fit"
        return f"{title} with log evidence {self.log_evidence:.8g}\n{table([['name', 'mean', 'std'], *rows])}"


def _look_up(values: Mapping[str, np.ndarray], name: str, what: str) -> np.ndarray:
    if name not in values:
        raise unknown_name(what, name, values)
    return np.array(values[name])
