"""The hidden Markov model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgpass as mp
from msgpass import checks


def hmm(
    A: Any, B: Any, D: Any = None, states: Sequence[Any] | None = None, outcomes: Sequence[Any] | None = None
) -> mp.Circuit:
    """A state `s` seen through an outcome `o`, with the likelihood `e_o` and the transition `e_s`.

    Columns sum to 1: A[o, s] = P(o | s), B[s', s] = P(s' | s), and D = P(s at the first sample), flat by default.
    """
    shape = checks.floats(A, "A").shape
    if len(shape) != 2:
        raise mp.InputError(f"A has shape {shape}, but must be a matrix of outcomes by states.")
    circuit = mp.Circuit()
    circuit.add("o", mp.Outcome(shape[0] if outcomes is None else outcomes))
    circuit.add("s", mp.Categorical(shape[1] if states is None else states))
    circuit.add("e_o", mp.Likelihood("o", "s", A))
    circuit.add("e_s", mp.Transition("s", B, D))
    return circuit
