"""Whole paths of the hidden states: the most probable one, and draws from the posterior."""

import itertools

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import InputError
from msgpass.data.records import Streams
from msgpass.results.path import BestPath
from msgpass.solvers.discrete.kernels.choosing import BACKWARD_SAMPLING, VITERBI
from msgpass.solvers.discrete.sweeps import BACKWARDS, Pair, Samples, Variants
from msgpass.units.categorical.node import refuse_large
from msgpass.units.categorical.outcome import labelled


def best_paths(circuit: Circuit, given: Streams) -> list[BestPath]:
    """The Viterbi path of each record."""
    samples, pair = Samples.of(given), _exact_pair(circuit, *VITERBI)
    filtered = pair.filtered(samples, careful=True)
    chosen = pair.revised(samples, filtered, BACKWARDS, pair.back.states).record
    states = {name: labelled(chosen[name]["choice"][::-1], circuit[name].labels) for name in pair.back.states}
    energy = filtered.free_energy
    return [
        BestPath({name: path[first:last] for name, path in states.items()}, -float(energy[first:last].sum()))
        for first, last in itertools.pairwise(given.bounds or (0, given.count))
    ]


def draw_paths(circuit: Circuit, samples: Samples, draws: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Forward filtering, backward sampling. Each state's values have shape (draws, samples)."""
    count = len(samples.positions)
    refuse_large(draws * count, "The paths", "Draw fewer in each call.")
    pair = _exact_pair(circuit, *BACKWARD_SAMPLING)
    rows = np.tile(np.arange(count)[::-1], draws)
    chosen = pair.revised(samples, pair.filtered(samples, careful=True), rows, pair.back.states, random).record
    return {name: chosen[name]["choice"].reshape(draws, count)[:, ::-1].astype(int) for name in pair.back.states}


def _exact_pair(circuit: Circuit, forth: Variants, back: Variants) -> Pair:
    pair = Pair(circuit, forth, back)
    if pair.loopy or pair.back.loopy:
        raise InputError(
            "Whole paths need exact inference, but this circuit runs by loopy propagation: its joint table is large, "
            "or an edge is scaled or cut one way. Ask for mp.with_propagation(circuit, exact=True), or take each "
            "sample's most probable state from mp.smooth."
        )
    return pair
