"""Users' data, checked and laid out in rows: records, batches, clocks, dates and frames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Union

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd

# One unit's data, with samples down the rows: numbers or labels, with None or NaN where one is missing.
Values = ArrayLike | Sequence[object]
# The data of one run: by unit name, or a pandas object whose columns are named after the units.
Record = Union[Mapping[str, Values], "pd.DataFrame", "pd.Series"]
# When each sample was taken: numbers in the model's unit of time, or dates, durations or periods.
Times = ArrayLike | Sequence[object] | None
