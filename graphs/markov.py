"""Hidden Markov models: a state `s` with the transition `e_s`, seen through one kind of likelihood or another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import unknown_name
from msgpass.units.categorical.tables import numbers_of

Labels = Sequence[Any] | None


def hmm(
    A: Any,
    B: Any,
    D: Any = None,
    states: Labels = None,
    outcomes: Labels | Mapping[str, Sequence[Any]] = None,
    *,
    controls: Labels = None,
    soft: bool = False,
) -> mp.Circuit:
    """A state `s` seen through an outcome `o`, with the likelihood `e_o` and the transition `e_s`.

    Columns sum to 1: A[o, s] = P(o | s), B[s', s] = P(s' | s), and D = P(s at the first sample), flat by default.
    A table given as `mp.Dirichlet(counts)` is learned. For several modalities, `A` and `outcomes` are dicts by the
    outcomes' names. With a third axis, B[s', s, u] is picked by a control `u`. With `soft`, each sample is a row of
    likelihoods.
    """
    tables = dict(A) if isinstance(A, Mapping) else {"o": A}
    if not tables or (outcomes is not None and isinstance(A, Mapping) != isinstance(outcomes, Mapping)):
        raise mp.InputError("For several modalities, A and outcomes are both dicts from an outcome's name.")
    labels = dict(outcomes) if isinstance(outcomes, Mapping) else dict.fromkeys(tables, outcomes)
    for name in labels.keys() - tables.keys():
        raise unknown_name("table in A for", name, tables)
    circuit = mp.Circuit()
    for name, table in tables.items():
        shape = numbers_of(table, "A").shape
        if len(shape) != 2:
            raise mp.InputError(f"A has shape {shape}, but must be a matrix of outcomes by states.")
        own = labels.get(name)
        circuit.add(name, (mp.SoftOutcome if soft else mp.Outcome)(shape[0] if own is None else own))
    circuit.add("s", mp.Categorical(shape[1] if states is None else states))
    for name, table in tables.items():
        circuit.add(f"e_{name}", mp.Likelihood(name, "s", table))
    return _with_transition(circuit, B, D, controls)


def gaussian_hmm(
    means: Any,
    B: Any,
    D: Any = None,
    states: Labels = None,
    *,
    std: Any = None,
    covariance: Any = None,
    controls: Labels = None,
) -> mp.Circuit:
    """A state `s` seen through an observation `y`, which is normal about `means[s]` with a `std` or a `covariance`."""
    circuit = _observed(means, "means", states)
    circuit.add("e_y", mp.GaussianLikelihood("y", "s", means, std=std, covariance=covariance))
    return _with_transition(circuit, B, D, controls)


def poisson_hmm(rates: Any, B: Any, D: Any = None, states: Labels = None, *, controls: Labels = None) -> mp.Circuit:
    """A state `s` seen through counts `y`, whose mean is `rates[s]`."""
    circuit = _observed(rates, "rates", states)
    circuit.add("e_y", mp.PoissonLikelihood("y", "s", rates))
    return _with_transition(circuit, B, D, controls)


def _observed(rows: Any, name: str, states: Labels) -> mp.Circuit:
    shape = checks.floats(rows, name).shape
    if len(shape) not in (1, 2):
        raise mp.InputError(f"{name} has shape {shape}, but must hold a number, or a row of channels, for each state.")
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation(shape[1] if len(shape) == 2 else 1))
    circuit.add("s", mp.Categorical(shape[0] if states is None else states))
    return circuit


def _with_transition(circuit: mp.Circuit, B: Any, D: Any, controls: Labels) -> mp.Circuit:
    shape = numbers_of(B, "B").shape
    if controls is not None or len(shape) == 3:
        circuit.add("u", mp.Control(shape[2] if controls is None else controls))
    circuit.add("e_s", mp.Transition("s", B, D, given="u" if "u" in circuit else None))
    return circuit
