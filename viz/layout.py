"""Positions for the nodes of a diagram.

A view fixes each node's column, so that levels stay in order. Rows follow the mean of a node's neighbours, as in
Sugiyama's method. Linked nodes of one column stay together, which puts an error unit between the states that it joins.
"""

from collections import defaultdict

import networkx as nx
import numpy as np

from viz.anatomy import part_of
from viz.diagram import Diagram

_SWEEPS = (-1, +1, -1, +1, -1, 0, 0)


def place(diagram: Diagram, radii: np.ndarray) -> np.ndarray:
    """The centre of each node, given its half width and half height. y grows downward."""
    if diagram.scale is not None:
        stretch = max(1, radii.max() / 45)
        return np.array([(node.column, node.row) for node in diagram.nodes]) * diagram.scale * stretch
    along, across = (radii[:, 1], radii[:, 0]) if diagram.upright else radii.T
    first = _spaced(np.array([node.column for node in diagram.nodes]), along, diagram.gaps[0])
    if all(node.row is not None for node in diagram.nodes):
        second = _spaced(np.array([node.row for node in diagram.nodes]), across, diagram.gaps[1])
    else:
        second = _rows(diagram) * (2 * across.max() + diagram.gaps[1])
    return np.column_stack([second, -first] if diagram.upright else [first, second])


def _spaced(places: np.ndarray, radii: np.ndarray, gap: float) -> np.ndarray:
    """Room for the widest node at each place. Places less than 1 apart get that share of the gap."""
    distinct, index = np.unique(places, return_inverse=True)
    widest = np.zeros(len(distinct))
    np.maximum.at(widest, index, radii)
    steps = widest[:-1] + widest[1:] + gap * np.minimum(np.diff(distinct), 2) ** 0.5
    return np.concatenate([[0], np.cumsum(steps)])[index]


def _rows(diagram: Diagram) -> np.ndarray:
    from scipy.optimize import isotonic_regression

    nodes = diagram.nodes
    index = {node.key: i for i, node in enumerate(nodes)}
    within, between = nx.empty_graph(len(nodes)), nx.empty_graph(len(nodes))
    for link in diagram.links:
        one, other = index[link.source], index[link.target]
        if nodes[one].column != nodes[other].column:
            between.add_edge(one, other)
        elif one != other and part_of(link.source) == part_of(link.target):
            within.add_edge(one, other)
    columns: dict[float, list[list[int]]] = defaultdict(list)
    for members in nx.connected_components(within):
        end = min(members, key=lambda i: (within.degree[i], i))
        columns[nodes[end].column].append(list(nx.dfs_preorder_nodes(within, end)))
    rows = np.zeros(len(nodes))
    for stacks in columns.values():
        members = [i for stack in stacks for i in stack]
        rows[members] = np.arange(len(members)) - (len(members) - 1) / 2

    fixed = {i: node.row for i, node in enumerate(nodes) if node.row is not None}
    if fixed:
        rows[list(fixed)] = np.array(list(fixed.values())) - (min(fixed.values()) + max(fixed.values())) / 2
    reach = rows.max()  # no column leaves the span of the fullest, or a hierarchy would drift into a staircase

    def settle(column: float, side: int) -> None:
        """Move one column toward its neighbours: the earlier ones, the later ones, or with side 0 all of them."""
        wishes = []
        for stack in columns[column]:
            pairs = [(k, j) for k, i in enumerate(stack) for j in between[i]]
            near = [rows[j] - k for k, j in pairs if (nodes[j].column - column) * side >= 0]
            # The last sweeps use the middle of their span, which centres a unit between those that it joins.
            top = rows[stack[0]] if not near else np.mean(near) if side else (min(near) + max(near)) / 2
            wishes.append((float(top), len(near) + 1e-3, stack))
        tops, pulls, stacks = zip(*sorted(wishes, key=lambda wish: wish[0] + len(wish[2]) / 2))
        *before, count = np.cumsum([0, *map(len, stacks)])
        # The nearest rows that keep this order without overlap, on a grid of half rows.
        slack = isotonic_regression(np.subtract(tops, before), weights=pulls).x
        slack = np.clip(np.round(2 * slack + 1e-6) / 2, -reach, reach + 1 - count)
        for stack, top in zip(stacks, slack + before):
            rows[stack] = top + np.arange(len(stack))
        columns[column] = list(stacks)

    order = sorted(set(columns) - {nodes[i].column for i in fixed})
    for side in _SWEEPS:
        for column in order[::-1] if side > 0 else order:
            settle(column, side)
    return rows
