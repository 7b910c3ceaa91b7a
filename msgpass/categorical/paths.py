"""Whole paths of the hidden states: the most probable one, and draws from the posterior."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from msgpass import checks
from msgpass.batch import Batch
from msgpass.categorical.node import Task, refuse_large
from msgpass.categorical.outcome import labelled
from msgpass.categorical.sweeps import BACKWARDS, Pair, Samples, takers_of
from msgpass.circuit import Circuit
from msgpass.errors import InputError, unknown_name
from msgpass.joined import Joined
from msgpass.records import Records


@dataclass(frozen=True)
class BestPath:
    """`path["s"]` holds a state's label at each sample. `log_probability` is ln P(path, data)."""

    states: dict[str, np.ndarray]
    log_probability: float

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.states:
            raise unknown_name("categorical state", name, self.states)
        return self.states[name]


def decode(circuit: Circuit, data: Any) -> Any:
    """The jointly most probable values of all hidden states at all samples. A `Batch` gives a list."""
    given = (Joined if isinstance(data, Batch) else Records)(takers_of(circuit, "decode"), data, None, None)
    samples, pair = Samples.of(given), _exact_pair(circuit, Task(best=True, choosing=True))
    filtered = pair.filtered(samples, careful=True)
    chosen = pair.revised(samples, filtered, BACKWARDS, pair.back.states).record
    states = {name: labelled(chosen[name]["choice"][::-1], circuit[name].labels) for name in pair.back.states}
    energy = filtered.free_energy
    if not isinstance(given, Joined):
        return BestPath(states, -float(energy.sum()))
    return [
        BestPath({name: path[first:last] for name, path in states.items()}, -float(energy[first:last].sum()))
        for first, last in itertools.pairwise(given.bounds)
    ]


def sample_paths(circuit: Circuit, data: Any, draws: int = 1, *, seed: Any = None) -> dict[str, np.ndarray]:
    """Paths drawn from the posterior: for each hidden state, its labels in an array of shape (draws, samples)."""
    samples = Samples.of(Records(takers_of(circuit, "sample_paths"), data, None, None))
    drawn = draw_paths(circuit, samples, checks.whole(draws, "draws"), checks.generator(seed))
    return {name: labelled(indices, circuit[name].labels) for name, indices in drawn.items()}


def draw_paths(circuit: Circuit, samples: Samples, draws: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    count = len(samples.positions)
    refuse_large(draws * count, "The paths", "Draw fewer in each call.")
    pair = _exact_pair(circuit, Task(choosing=True))
    rows = np.tile(np.arange(count)[::-1], draws)
    chosen = pair.revised(samples, pair.filtered(samples, careful=True), rows, pair.back.states, random).record
    return {name: chosen[name]["choice"].reshape(draws, count)[:, ::-1].astype(int) for name in pair.back.states}


def _exact_pair(circuit: Circuit, task: Task) -> Pair:
    pair = Pair(circuit, task)
    if pair.loopy or pair.back.loopy:
        raise InputError(
            "Whole paths need exact inference, but this circuit runs by loopy propagation: its joint table is large, "
            "or an edge is scaled or cut one way. Ask for mp.with_propagation(circuit, exact=True), or take each "
            "sample's most probable state from mp.smooth."
        )
    return pair
