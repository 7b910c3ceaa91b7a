"""Circuits after Figures 8.7 to 8.15 of Namjoshi, *Fundamentals of Active Inference*. Each runs on a record `y`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import msgpass as mp
from graphs.hierarchies import Level, hierarchy
from msgpass.core.errors import unknown_name


def _levels(count: int, **options: Any) -> mp.Circuit:
    """At each level x relaxes toward the cause v, and both shape what lies below."""
    level = Level(
        f=lambda x, v: v - x, g=lambda x, v: x + v / 2, x=[0.0], v=[0.0], log_precision_f=2.0, log_precision_g=4.0
    )
    return hierarchy([level] * count, **options)


def _oscillator() -> mp.Circuit:
    """A driven, damped spring, whose position and velocity are both sensed."""
    level = Level(
        f=lambda x, v: np.array([x[1], v[0] - x[0] - x[1] / 4]),
        g=lambda x: x,
        x=[0.0, 0.0],
        v=[0.0],
        log_precision_f=4.0,
        log_precision_g=4.0,
    )
    return hierarchy([level])


def _agent() -> mp.Circuit:
    """It expects x to go to the goal, 1, and acts to make that so."""
    return _levels(1, prior=1.0, log_precision_prior=8.0, action=mp.Action(forward=1.0))


_CIRCUITS: dict[str, Callable[[], mp.Circuit]] = {
    "8.7": lambda: _levels(1),
    "8.8": lambda: _levels(2),
    "8.9": lambda: _levels(3),
    "8.10": lambda: _levels(2),
    "8.11": lambda: _levels(2),
    "8.12": _oscillator,
    "8.13": _agent,
    "8.14": lambda: _levels(2),
    "8.15": lambda: _levels(2, action=mp.Action(forward=1.0)),
}
FIGURES = tuple(_CIRCUITS)


def figure(number: str) -> mp.Circuit:
    """The circuit after one figure. The number is a string, since 8.10 is not 8.1."""
    if number not in _CIRCUITS:
        raise unknown_name("figure", number, FIGURES)
    return _CIRCUITS[number]()


def figure_world() -> mp.World:
    """A world for the circuits that act: x leaks toward -1 unless it is pushed."""
    return mp.World(f=lambda x, a: a - 1 - x, g=lambda x: x, x=[-1.0])
