"""Curves for the links of a diagram: straight where they can be, and bent around the nodes in their way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_APART = 8.5  # between the ends of links at a node
_CLEARANCE = 9.0
_STEPS = np.linspace(0, 1, 41)
# How far the two control points of a curve stand off the straight line.
_OFFSETS = [side * size for size in (18, 40, 65, 90, 120, 160) for side in (-1, 1)]
_BENDS = np.array([(0, 0), *((b, b) for b in _OFFSETS), *((b, 0) for b in _OFFSETS), *((0, b) for b in _OFFSETS)])


class Outlines(NamedTuple):
    """Every node as a superellipse."""

    centres: np.ndarray  # (nodes, 2)
    radii: np.ndarray  # (nodes, 2)
    shapes: np.ndarray  # (nodes,)

    def reach(self, points: np.ndarray, which: int | np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Below 1 inside the outline, and above 1 outside it."""
        scaled = np.abs(points - self.centres[which]) / (self.radii[which] + margin)
        power = self.shapes[which]
        return (scaled[..., 0] ** power + scaled[..., 1] ** power) ** (1 / power)

    def rim(self, node: int, angles: np.ndarray, margin: float = 0.0) -> np.ndarray:
        rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        return self.centres[node] + rays / self.reach(self.centres[node] + rays, node, margin)[..., None]

    def near(self, points: np.ndarray) -> np.ndarray:
        low, high = points.reshape(-1, 2).min(axis=0), points.reshape(-1, 2).max(axis=0)
        return np.flatnonzero(((self.centres + 2 * self.radii > low) & (self.centres - 2 * self.radii < high)).all(1))


def along(curve: np.ndarray, steps: np.ndarray = _STEPS) -> np.ndarray:
    """Points on cubic Bézier curves with control points (..., 4, 2)."""
    rest = 1 - steps
    return np.stack([rest**3, 3 * rest**2 * steps, 3 * rest * steps**2, steps**3], axis=-1) @ curve


def route(outlines: Outlines, ends: Sequence[tuple[int, int]], spacing: float) -> list[np.ndarray]:
    """The control points of a curve for each (source, target), from one outline to the other."""
    bundles: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, (source, target) in enumerate(ends):
        bundles[min(source, target), max(source, target)].append(index)
    curves: dict[int, np.ndarray] = {}
    taken: dict[int, list[np.ndarray]] = defaultdict(list)  # where links already meet each node
    drawn = [np.zeros((0, 2))]  # points on every curve so far

    def length(pair: tuple[int, int]) -> float:
        return float(np.linalg.norm(outlines.centres[pair[0]] - outlines.centres[pair[1]])) or np.inf

    for one, other in sorted(bundles, key=length):  # short links choose first, and loops last
        members = sorted(bundles[one, other], key=lambda index: ends[index][0] != one)
        if one == other:
            for index in members:
                curves[index] = _loop(outlines, one, np.concatenate(drawn))
                drawn.append(along(curves[index]))
            continue
        for index, curve in zip(members, _bundle(outlines, one, other, len(members), spacing, taken)):
            curves[index] = curve if ends[index][0] == one else curve[::-1]
            taken[one].append(curve[0])
            taken[other].append(curve[-1])
            drawn.append(along(curve))
    return [curves[index] for index in range(len(ends))]


def _bundle(
    outlines: Outlines, one: int, other: int, count: int, spacing: float, taken: dict[int, list[np.ndarray]]
) -> list[np.ndarray]:
    start, end = outlines.centres[[one, other]]
    span = float(np.linalg.norm(end - start))
    normal = np.array([start[1] - end[1], end[0] - start[0]]) / span
    lane = min(spacing, 1.5 * outlines.radii[[one, other]].min() / count)
    half = lane * (count - 1) / 2
    inner = np.clip(70 / span, 0.15, 1 / 3)  # a long curve turns early, and then runs level
    straight = start + np.outer([0, inner, 1 - inner, 1], end - start)
    candidates = straight + np.pad(_BENDS, ((0, 0), (1, 1)))[..., None] * normal
    points = along(candidates)
    cost = np.abs(_BENDS).sum(axis=1) / 100 + 0.5 * (_BENDS[:, 0] != _BENDS[:, 1])
    others = np.setdiff1d(outlines.near(points), [one, other])
    depth = np.maximum(1 - outlines.reach(points[:, :, None], others, _CLEARANCE + half), 0).max(axis=1)
    cost += (40 * depth + 2 * (depth > 0)).sum(axis=1)
    for node, leaving in ((one, candidates[:, 1]), (other, candidates[:, 2])):
        if taken[node]:
            offset = leaving - outlines.centres[node]
            meets = outlines.rim(node, np.arctan2(offset[:, 1], offset[:, 0]))
            apart = np.linalg.norm(meets[:, None] - np.array(taken[node]), axis=-1).min(axis=1)
            cost += 3 * np.maximum(1 - apart / (half + _APART), 0)
    best = candidates[cost.argmin()]
    tangents = best[[1, 2, 3, 3]] - best[[0, 0, 1, 2]]
    sideways = tangents[:, ::-1] * [-1, 1] / np.linalg.norm(tangents, axis=1, keepdims=True)
    return [_trimmed(best + shift * sideways, outlines, one, other) for shift in np.linspace(-half, half, count)]


def _trimmed(curve: np.ndarray, outlines: Outlines, one: int, other: int) -> np.ndarray:
    steps = np.linspace(0, 1, 400)
    points = along(curve, steps)
    outside = steps[(outlines.reach(points, one, 1.0) >= 1) & (outlines.reach(points, other, 1.0) >= 1)]
    return piece(curve, outside[0], outside[-1])


def piece(curve: np.ndarray, first: float, last: float) -> np.ndarray:
    """The part of a curve between two values of its parameter, as a curve of its own."""
    thirds = np.linspace(0, 1, 4)
    return np.linalg.solve(along(np.eye(4), thirds), along(curve, first + (last - first) * thirds))


def _loop(outlines: Outlines, node: int, drawn: np.ndarray) -> np.ndarray:
    """A loop on the side of the node that is furthest from other links; upward, where there is a choice."""
    angles = -np.pi / 2 + np.arange(16) * np.pi / 8
    tips = outlines.rim(node, angles, 13.0)
    near = drawn[(np.abs(drawn - outlines.centres[node]) < outlines.radii[node] + 45).all(axis=1)]
    room = np.linalg.norm(tips[:, None] - near, axis=-1).min(axis=1, initial=28)
    angle = angles[(room + 3 * (np.arange(16) % 4 == 0) - np.sin(angles)).argmax()]
    spread = 9 / np.linalg.norm(outlines.rim(node, np.array(angle)) - outlines.centres[node])
    feet = outlines.rim(node, angle + np.array([-spread, spread]), 1.0)
    out = angle + np.array([-0.5, 0.5])
    shoulders = feet + 30 * np.column_stack([np.cos(out), np.sin(out)])
    return np.array([feet[0], *shoulders, feet[1]])
