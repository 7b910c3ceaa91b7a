"""Exact inference on a graph with loops, along the graph's own links.

Messages follow a spanning tree. Where the tree leaves a link out, that link's variable is carried as one more axis by
the messages that go round the other way. This makes the spanning tree a junction tree.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import networkx as nx

from msgpass.units.categorical.algebra import Axis, Scope


class Branch(NamedTuple):
    """A unit's link to the one above it in the tree."""

    above: str
    port: str  # of whichever of the two is the factor
    depth: int


def spanning_forest(graph: nx.MultiGraph, roots: Iterable[str]) -> dict[str, Branch]:
    """For every unit but the roots, nearest first. The graph's edge keys are ports."""
    branches: dict[str, Branch] = {}
    for root in roots:
        for above, name in nx.bfs_edges(graph, root):
            depth = branches[above].depth if above in branches else 0
            branches[name] = Branch(above, next(iter(graph[above][name])), depth + 1)
    return branches


def separators(branches: Mapping[str, Branch], holds: Mapping[str, Scope]) -> dict[str, Scope]:
    """The axes on each branch: those that units on both sides of it hold."""
    everywhere = Counter(axis for scope in holds.values() for axis in scope)
    order = {axis: place for place, axis in enumerate(everywhere)}
    below: dict[str, Counter[Axis]] = {name: Counter(scope) for name, scope in holds.items()}
    found = {}
    for name in reversed(list(branches)):
        shared = Counter({axis: count for axis, count in below[name].items() if count < everywhere[axis]})
        found[name] = tuple(sorted(shared, key=order.__getitem__))
        below[branches[name].above] += shared
    return found
