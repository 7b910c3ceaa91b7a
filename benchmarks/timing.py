"""Side-by-side timing, with a check that both sides give the same answer."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

_ROUNDS = 5
_SECONDS_PER_ROW = 6.0


class Row(NamedTuple):
    work: str  # rows of the same work get a geometric mean
    case: str
    ours: float  # seconds for each sample
    peers: dict[str, float]

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours


def compare(
    work: str,
    case: str,
    samples: int,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    tolerance: float = 1e-8,
) -> Row:
    """The best of several alternating rounds, after one untimed call each that also checks the answers."""
    answer = np.asarray(ours())
    for name, peer in peers.items():
        np.testing.assert_allclose(
            answer, np.asarray(peer()), rtol=tolerance, atol=tolerance, err_msg=f"{case}: {name}"
        )
    best: dict[str, float] = defaultdict(lambda: np.inf)
    began = time.perf_counter()
    for finished in range(_ROUNDS):
        if finished >= 2 and time.perf_counter() - began > _SECONDS_PER_ROW:
            break
        for name, call in {"": ours, **peers}.items():
            start = time.perf_counter()
            np.asarray(call())
            best[name] = min(best[name], (time.perf_counter() - start) / samples)
    return Row(work, case, best.pop(""), dict(best))


def print_table(title: str, rows: Iterable[Row]) -> None:
    print(f"\n{title}\n\n| Work | Case | msgpass, µs | Peers, µs | Times the faster peer |\n|---|---|---|---|---|")
    ratios = defaultdict(list)
    for row in rows:
        peers = ", ".join(f"{name} {1e6 * seconds:.3g}" for name, seconds in row.peers.items())
        print(f"| {row.work} | {row.case} | {1e6 * row.ours:.3g} | {peers} | {row.ratio:.3g} |", flush=True)
        ratios[row.work].append(row.ratio)
    for work, values in ratios.items():
        if len(values) > 1:
            print(f"| {work} | geometric mean | | | {statistics.geometric_mean(values):.3g} |")
