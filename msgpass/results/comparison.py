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
    """Models ranked by their evidence, from `compare` or `reductions`. It prints as a table.

    Attributes
    ----------
    log_evidence : dict of str to float
        By model, best first.
    probability : dict of str to float
        The posterior probability of each model, given that one of them made the data.
    fits : dict of str to Fit
        The fit of each model.
    best : str
        The most probable model.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> def mean_near(guess):
    ...     level = graphs.Level(g=lambda m: m, params={"m": mp.Normal([guess], std=1.0)})
    ...     return graphs.hierarchy([level], orders=1)
    >>> ranking = mp.compare({"zero": mean_near(0.0), "two": mean_near(2.0)}, {"y": [1.0, 2.0, 3.0]})
    >>> ranking.best, round(ranking.probability["two"], 2)
    ('two', 0.82)
    """

    log_evidence: dict[str, float]
    probability: dict[str, float]
    fits: dict[str, Fit]

    @property
    def best(self) -> str:
        return next(iter(self.probability))

    def to_pandas(self) -> pd.DataFrame:
        """Convert to a table.

        Returns
        -------
        pandas.DataFrame
            A row for each model, with the columns `log_evidence` and `probability`.
        """
        import pandas as pd

        return pd.DataFrame({"log_evidence": self.log_evidence, "probability": self.probability}).rename_axis("model")

    def __repr__(self) -> str:
        best = self.log_evidence[self.best]
        rows = [
            [str(name), f"{value:.2f}", f"{value - best:.2f}", f"{self.probability[name]:.3g}"]
            for name, value in self.log_evidence.items()
        ]
        return table([["model", "log evidence", "against the best", "probability"], *rows])
