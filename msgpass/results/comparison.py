"""Models ranked by their evidence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgpass.core.text import table
from msgpass.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Comparison:
    """Models by name, best first. Probabilities assume that one of them made the data."""

    log_evidence: dict[str, float]
    probability: dict[str, float]
    fits: dict[str, Fit]

    @property
    def best(self) -> str:
        return next(iter(self.probability))

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"log_evidence": self.log_evidence, "probability": self.probability}).rename_axis("model")

    def __repr__(self) -> str:
        best = self.log_evidence[self.best]
        rows = [
            [str(name), f"{value:.2f}", f"{value - best:.2f}", f"{self.probability[name]:.3g}"]
            for name, value in self.log_evidence.items()
        ]
        return table([["model", "log evidence", "against the best", "probability"], *rows])
