"""Many records in one call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgpass.core.errors import InputError
from msgpass.data import frames


class Batch:
    """Independent records, of any lengths: `Batch([{"o": first}, {"o": second}])`. Never guessed from a shape.

    `times` gives each record its own sample times.
    """

    def __init__(self, records: Iterable[Mapping[str, Any]], times: Sequence[Any] | None = None) -> None:
        self.records = list(records)
        if isinstance(records, Mapping) or frames.is_pandas(records) or not self.records:
            raise InputError("A Batch takes a list of one or more records, each a dict from unit name to data.")
        if times is not None and len(times) != len(self.records):
            raise InputError(f"The Batch has {len(self.records)} records, but times for {len(times)}.")
        self.times = None if times is None else list(times)
        frames.require_one_unit(self.records, self.times)

    def __len__(self) -> int:
        return len(self.records)

    def with_times(self, shared: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        """Each record with its own times, or else the shared ones."""
        if shared is not None and self.times is not None:
            raise InputError("times are given twice: in the Batch, and in the call.")
        return zip(self.records, self.times or [shared] * len(self))
