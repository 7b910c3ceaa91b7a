"""Circuits after Figures 8.7 to 8.15 of Namjoshi, *Fundamentals of Active Inference*. Each runs on a record `y`."""

from collections.abc import Callable

import numpy as np

import msgpass as mp
from graphs.hierarchies import Level, hierarchy
from msgpass.core.errors import require_known

# At each level x relaxes toward the cause v, and both shape what lies below.
_LEVEL = Level(f=lambda x, v: v - x, g=lambda x, v: x + v / 2, x=[0.0], v=[0.0], log_precision_f=2, log_precision_g=4)


# A driven, damped spring, whose position and velocity are both sensed.
_SPRING = Level(
    f=lambda x, v: np.array([x[1], v[0] - x[0] - x[1] / 4]),
    g=lambda x: x,
    x=[0.0, 0.0],
    v=[0.0],
    log_precision_f=4,
    log_precision_g=4,
)


_CIRCUITS: dict[str, Callable[[], mp.Circuit]] = {
    "8.7": lambda: hierarchy([_LEVEL]),
    "8.8": lambda: hierarchy([_LEVEL] * 2),
    "8.9": lambda: hierarchy([_LEVEL] * 3),
    "8.10": lambda: hierarchy([_LEVEL] * 2),
    "8.11": lambda: hierarchy([_LEVEL] * 2),
    "8.12": lambda: hierarchy([_SPRING]),
    # The agent expects x to go to the goal, 1, and acts to make that so.
    "8.13": lambda: hierarchy([_LEVEL], prior=1.0, log_precision_prior=8.0, action=mp.Action(forward=1.0)),
    "8.14": lambda: hierarchy([_LEVEL] * 2),
    "8.15": lambda: hierarchy([_LEVEL] * 2, action=mp.Action(forward=1.0)),
}
FIGURES = tuple(_CIRCUITS)


def figure(number: str) -> mp.Circuit:
    """Build the circuit after a figure of Namjoshi's *Fundamentals of Active Inference*.

    Parameters
    ----------
    number : str
        One of `FIGURES`, from "8.7" to "8.15". It is a string, since 8.10 is not 8.1.

    Returns
    -------
    Circuit
        It runs on a record `y`. Those of "8.13" and "8.15" act, in `figure_world()`.

    Raises
    ------
    UnknownNameError
        If there is no such figure.

    Examples
    --------
    >>> import graphs
    >>> list(graphs.figure("8.7"))
    ['x0', 'v0', 'y', 'e_y', 'e_x0', 'prior', 'e_v0']
    """
    require_known("figure", number, FIGURES)
    return _CIRCUITS[number]()


def figure_world() -> mp.World:
    """Build a world for the figures' circuits that act: x leaks toward -1 unless it is pushed.

    Returns
    -------
    World

    Raises
    ------
    Nothing

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> loop = mp.couple(graphs.figure("8.13"), graphs.figure_world())
    >>> [edge.source for edge in loop.edges(target="world")]
    ['a']
    """
    return mp.World(f=lambda x, a: a - 1 - x, g=lambda x: x, x=[-1.0])
