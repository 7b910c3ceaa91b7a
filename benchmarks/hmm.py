"""Hidden Markov models with 16 outcomes, for each sample.

An EM step is one re-estimation of A, B and D, and the log evidence of the result.
"""

import logging
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
from hmmlearn.hmm import CategoricalHMM

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns of fitting many parameters to few samples

OUTCOMES = 16
SAMPLES = {2: 100_000, 4: 100_000, 8: 100_000, 16: 50_000, 32: 20_000, 64: 10_000, 128: 5000, 256: 2000, 512: 1000}


def rows() -> Iterator[Row]:
    for work in ("Filter", "Smoother", "Best path", "EM step"):
        for states, samples in SAMPLES.items():
            ours, hmmlearn, dynamax = _calls(states, samples)[work]
            yield compare(work, f"{states} states", samples, ours, {"hmmlearn": hmmlearn, "dynamax": dynamax})


@jax.jit
def _filter(first, onward, logs, seen):
    posterior = hmm_filter(first, onward, logs[seen])
    return posterior.marginal_loglik, posterior.filtered_probs


@jax.jit
def _smoother(first, onward, logs, seen):
    return (hmm_smoother(first, onward, logs[seen]).smoothed_probs,)


@jax.jit
def _best_path(first, onward, logs, seen):
    return (hmm_posterior_mode(first, onward, logs[seen]),)


@jax.jit
def _em_step(first, onward, logs, seen):
    posterior = hmm_smoother(first, onward, logs[seen])
    beliefs, moves = posterior.smoothed_probs, posterior.trans_probs
    counts = jnp.zeros_like(logs).at[seen].add(beliefs)
    return _filter(beliefs[0], moves / moves.sum(axis=1, keepdims=True), jnp.log(counts / counts.sum(axis=0)), seen)


def _calls(states: int, samples: int) -> dict:
    """For each work: ours, hmmlearn's and dynamax's."""
    random = np.random.default_rng(states)
    A, B = random.dirichlet(np.ones(OUTCOMES), states).T, random.dirichlet(np.ones(states), states).T
    D, seen = random.dirichlet(np.ones(states)), random.integers(OUTCOMES, size=samples)
    circuit, data, column = graphs.hmm(A, B, D), {"o": seen}, seen[:, None]
    by_rows = D, np.ascontiguousarray(B.T), np.ascontiguousarray(A.T)
    with jax.enable_x64(True):
        tables = jax.device_put((D, B.T, np.log(A)))

    def hmmlearn() -> CategoricalHMM:
        model = CategoricalHMM(states, n_features=OUTCOMES, implementation="scaling", n_iter=1, init_params="")
        model.startprob_, model.transmat_, model.emissionprob_ = by_rows
        return model

    def dynamax(jitted):
        with jax.enable_x64(True):
            return np.asarray(jax.block_until_ready(jitted(*tables, seen))[0])

    def score(path: np.ndarray) -> float:
        """Paths can tie, so they are compared by their probability."""
        return np.log(D[path[0]]) + log_B[path[1:], path[:-1]].sum() + log_A[seen, path].sum()

    model, log_A, log_B = hmmlearn(), np.log(A), np.log(B)
    return {
        "Filter": (lambda: mp.run(circuit, data).log_evidence, lambda: model.score(column), lambda: dynamax(_filter)),
        "Smoother": (
            lambda: mp.smooth(circuit, data).mean("s"),
            lambda: model.predict_proba(column),
            lambda: dynamax(_smoother),
        ),
        "Best path": (
            lambda: score(mp.decode(circuit, data)["s"]),
            lambda: score(model.predict(column)),
            lambda: score(dynamax(_best_path)),
        ),
        "EM step": (
            lambda: mp.fit(circuit, data, iterations=1).log_evidence,
            lambda: hmmlearn().fit(column).score(column),
            lambda: dynamax(_em_step),
        ),
    }
