"""Hidden Markov models: a state `s` with the transition `e_s`, seen through one kind of likelihood or another."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from numpy.typing import ArrayLike

import msgpass as mp
from msgpass.core import checks
from msgpass.core.errors import unknown_name
from msgpass.units.categorical.tables import numbers_of

Labels = Sequence[Hashable] | None
Table = ArrayLike | mp.Dirichlet


def hmm(
    A: Table | Mapping[str, Table],
    B: Table,
    D: Table | None = None,
    states: Labels = None,
    outcomes: Labels | Mapping[str, Sequence[Hashable]] = None,
    *,
    controls: Labels = None,
    soft: bool = False,
) -> mp.Circuit:
    """Build a hidden Markov model: a state `s` seen through an outcome `o`.

    The likelihood is the unit `e_o`, and the transition `e_s`. The columns of each table sum to 1, and a table given as
    `Dirichlet` counts is learned.

    Parameters
    ----------
    A : array_like, Dirichlet or dict
        The likelihood, A[o, s] = P(o | s). For several modalities, a dict from each outcome's name to its table.
    B : array_like or Dirichlet
        The transitions, B[s', s] = P(s' | s). With a third axis, B[s', s, u] is picked by a control `u`.
    D : array_like or Dirichlet, optional
        P(s at the first sample), flat by default.
    states, controls : sequence, optional
        Labels for the values of `s` and of `u`. By default they are numbered from 0.
    outcomes : sequence or dict, optional
        Labels for the outcome's values. For several modalities, a dict like `A`.
    soft : bool, default False
        Each sample is a row of likelihoods, one for each outcome, and not a label.

    Returns
    -------
    Circuit

    Raises
    ------
    InputError
        If shapes or labels do not fit, or a column of probabilities does not sum to 1.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> A, B = [[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]]
    >>> weather = graphs.hmm(A, B, states=["wet", "dry"], outcomes=["umbrella", "none"])
    >>> mp.run(weather, {"o": ["umbrella", "umbrella"]}).mean("s")[:, 0].round(3)
    array([0.818, 0.883])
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
    means: ArrayLike,
    B: Table,
    D: Table | None = None,
    states: Labels = None,
    *,
    std: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    controls: Labels = None,
) -> mp.Circuit:
    """Build a hidden Markov model whose observation `y` is Gaussian about a mean that the state `s` picks.

    Parameters
    ----------
    means : array_like
        A number, or a row of channels, for each state.
    B : array_like or Dirichlet
        The transitions, B[s', s] = P(s' | s). With a third axis, B[s', s, u] is picked by a control `u`.
    D : array_like or Dirichlet, optional
        P(s at the first sample), flat by default.
    states, controls : sequence, optional
        Labels for the values of `s` and of `u`. By default they are numbered from 0.
    std, covariance : array_like, optional
        The spread, as for `GaussianLikelihood`.

    Returns
    -------
    Circuit

    Raises
    ------
    InputError
        If shapes or labels do not fit, or a column of probabilities does not sum to 1.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> regimes = graphs.gaussian_hmm([0.0, 5.0], [[0.9, 0.1], [0.1, 0.9]], std=1.0)
    >>> mp.decode(regimes, {"y": [0.2, -0.5, 4.8, 5.3]})["s"].tolist()
    [0, 0, 1, 1]
    """
    circuit = _observed(means, "means", states)
    circuit.add("e_y", mp.GaussianLikelihood("y", "s", means, std=std, covariance=covariance))
    return _with_transition(circuit, B, D, controls)


def poisson_hmm(
    rates: ArrayLike,
    B: Table,
    D: Table | None = None,
    states: Labels = None,
    *,
    controls: Labels = None,
) -> mp.Circuit:
    """Build a hidden Markov model whose observation `y` is a Poisson count, at a rate that the state `s` picks.

    Parameters
    ----------
    rates : array_like
        The mean count: a number, or a row of channels, for each state.
    B : array_like or Dirichlet
        The transitions, B[s', s] = P(s' | s). With a third axis, B[s', s, u] is picked by a control `u`.
    D : array_like or Dirichlet, optional
        P(s at the first sample), flat by default.
    states, controls : sequence, optional
        Labels for the values of `s` and of `u`. By default they are numbered from 0.

    Returns
    -------
    Circuit

    Raises
    ------
    InputError
        If shapes or labels do not fit, or a column of probabilities does not sum to 1.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> neuron = graphs.poisson_hmm([1.0, 10.0], [[0.9, 0.1], [0.1, 0.9]], states=["quiet", "active"])
    >>> mp.decode(neuron, {"y": [0, 1, 12]})["s"].tolist()
    ['quiet', 'quiet', 'active']
    """
    circuit = _observed(rates, "rates", states)
    circuit.add("e_y", mp.PoissonLikelihood("y", "s", rates))
    return _with_transition(circuit, B, D, controls)


def _observed(rows: ArrayLike, name: str, states: Labels) -> mp.Circuit:
    shape = checks.floats(rows, name).shape
    if len(shape) not in (1, 2):
        raise mp.InputError(f"{name} has shape {shape}, but must hold a number, or a row of channels, for each state.")
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation(shape[1] if len(shape) == 2 else 1))
    circuit.add("s", mp.Categorical(shape[0] if states is None else states))
    return circuit


def _with_transition(circuit: mp.Circuit, B: Table, D: Table | None, controls: Labels) -> mp.Circuit:
    shape = numbers_of(B, "B").shape
    if controls is not None or len(shape) == 3:
        circuit.add("u", mp.Control(shape[2] if controls is None else controls))
    circuit.add("e_s", mp.Transition("s", B, D, given="u" if "u" in circuit else None))
    return circuit
