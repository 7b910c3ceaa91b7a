"""Many records in one call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgpass.core.errors import InputError
from msgpass.data import Record, Times, frames


class Batch:
    """Independent records, of any lengths, to pass as the data of one call. Array shapes never imply a batch.

    Parameters
    ----------
    records : iterable of dict or DataFrame
        Each is what `run` takes as the data of one record.
    times : sequence of array_like, optional
        The sample times of each record.

    Raises
    ------
    InputError
        If there is no record, `times` has another length, or the records' dates count different units of time.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> circuit = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]])
    >>> batch = mp.Batch([{"o": [0, 0, 1]}, {"o": [1, 1]}])
    >>> [len(trace) for trace in mp.run(circuit, batch)]
    [3, 2]
    """

    def __init__(self, records: Iterable[Record], times: Sequence[Times] | None = None) -> None:
        self.records = list(records)
        if isinstance(records, Mapping) or frames.is_pandas(records) or not self.records:
            raise InputError("A Batch takes a list of one or more records, each a dict from unit name to data.")
        if times is not None and len(times) != len(self.records):
            raise InputError(f"The Batch has {len(self.records)} records, but times for {len(times)}.")
        self.times = None if times is None else list(times)
        frames.require_one_unit(self.records, self.times)

    def __len__(self) -> int:
        return len(self.records)

    def with_times(self, shared: Times) -> Iterator[tuple[Record, Times]]:
        """Pair each record with its sample times.

        Parameters
        ----------
        shared : array_like or None
            The times of every record, for a batch that has none of its own.

        Returns
        -------
        iterator of (record, times)

        Raises
        ------
        InputError
            If times are given both here and in the batch.
        """
        if shared is not None and self.times is not None:
            raise InputError("times are given twice: in the Batch, and in the call.")
        return zip(self.records, self.times or [shared] * len(self))
