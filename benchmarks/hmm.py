"""Hidden Markov models with 16 outcomes, for each sample."""

from collections.abc import Iterator

import jax
import numpy as np
from dynamax.hidden_markov_model import hmm_filter
from hmmlearn.hmm import CategoricalHMM

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

OUTCOMES = 16
SAMPLES = {2: 100_000, 4: 100_000, 8: 100_000, 16: 50_000, 32: 20_000, 64: 10_000, 128: 5000, 256: 2000, 512: 1000}


def rows() -> Iterator[Row]:
    for states, samples in SAMPLES.items():
        yield from _rows(states, samples)


def _rows(states: int, samples: int) -> Iterator[Row]:
    random = np.random.default_rng(states)
    A, B = random.dirichlet(np.ones(OUTCOMES), states).T, random.dirichlet(np.ones(states), states).T
    D, data = random.dirichlet(np.ones(states)), random.integers(OUTCOMES, size=samples)
    circuit = graphs.hmm(A, B, D)
    model = CategoricalHMM(states, n_features=OUTCOMES, implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = D, np.ascontiguousarray(B.T), np.ascontiguousarray(A.T)
    with jax.enable_x64(True):
        tables = jax.device_put((D, B.T, np.log(A)))
    jitted = jax.jit(lambda first, onward, logs, seen: hmm_filter(first, onward, logs[seen]))

    def dynamax() -> float:
        with jax.enable_x64(True):
            return float(jax.block_until_ready(jitted(*tables, data)).marginal_loglik)

    yield compare(
        "Filter",
        f"{states} states",
        samples,
        lambda: mp.run(circuit, {"o": data}).log_evidence,
        {"hmmlearn": lambda: model.score(data[:, None]), "dynamax": dynamax},
    )
