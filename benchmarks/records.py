"""Other shapes of work beside hmmlearn and statsmodels, for each sample: short records, batches, densities and fits."""

import logging
from collections.abc import Iterator

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from statsmodels.tsa.statespace.structural import UnobservedComponents

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

logging.getLogger("hmmlearn").setLevel(logging.ERROR)

OUTCOMES, EM_STEPS = 8, 10


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    for states, records, samples in ((4, 1, 500), (4, 1000, 50), (32, 100, 500)):
        yield from _chain(random, states, 0, records, samples)
    for states, channels in ((4, 1), (16, 4)):
        yield from _chain(random, states, channels, 1, 50_000)
    for samples in (100, 10_000):
        yield _local_level(random, samples)


def _chain(random: np.random.Generator, states: int, channels: int, records: int, samples: int) -> Iterator[Row]:
    """With categorical outcomes if there are no channels."""
    B, D = random.dirichlet(np.ones(states), states).T, random.dirichlet(np.ones(states))
    settings = {"implementation": "scaling", "init_params": "", "n_iter": EM_STEPS, "tol": -np.inf}
    if channels:
        means, seen = random.normal(size=(states, channels)), random.normal(size=(records, samples, channels))
        circuit, name, kind = graphs.gaussian_hmm(means, B, D, std=1.0), "y", f"{channels} Gaussian channel(s)"
    else:
        A, seen = random.dirichlet(np.ones(OUTCOMES), states).T, random.integers(OUTCOMES, size=(records, samples))
        circuit, name, kind = graphs.hmm(A, B, D), "o", f"{records:,} x {samples} samples"
    data = mp.Batch([{name: record} for record in seen]) if records > 1 else {name: seen[0]}
    whole = seen.reshape(records * samples, -1), [samples] * records

    def peer() -> CategoricalHMM | GaussianHMM:
        if channels:
            model = GaussianHMM(states, covars_prior=0.0, **settings)
            model.means_, model.covars_ = means, np.ones_like(means)
        else:
            model = CategoricalHMM(states, n_features=OUTCOMES, **settings)
            model.emissionprob_ = np.ascontiguousarray(A.T)
        model.startprob_, model.transmat_ = D, np.ascontiguousarray(B.T)
        return model

    def smoothed() -> np.ndarray:
        found = mp.smooth(circuit, data)
        return np.concatenate([trace.mean("s") for trace in found]) if records > 1 else found.mean("s")

    model = peer()
    for work, ours, theirs in (
        ("Filter", lambda: mp.run(circuit, data).log_evidence, lambda: model.score(*whole)),
        ("Smoother", smoothed, lambda: model.predict_proba(*whole)),
        (
            f"{EM_STEPS} EM steps",
            lambda: mp.fit(circuit, data, iterations=EM_STEPS, tolerance=0).log_evidence,
            lambda: peer().fit(*whole).score(*whole),
        ),
    ):
        yield compare(work, f"{states} states, {kind}", records * samples, ours, {"hmmlearn": theirs})


def _local_level(random: np.random.Generator, samples: int) -> Row:
    """Both log precisions, with their standard errors."""
    y, vague = np.cumsum(random.normal(size=samples)) + 2 * random.normal(size=samples), mp.Normal(0.0, std=30.0)
    start = mp.Normal([0.0], variance=1e6)
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=start, log_precision_f=vague, log_precision_g=vague)
    circuit = graphs.hierarchy([level], orders=1, smoothness=0)

    def ours() -> np.ndarray:
        fit = mp.fit(circuit, {"y": y})
        return np.ravel([fit.mean("zeta_g0"), fit.mean("zeta_f0")])

    def statsmodels() -> np.ndarray:
        return -np.log(UnobservedComponents(y, "local level").fit(disp=False).params)

    return compare("Fit a random walk", f"{samples:,} samples", samples, ours, {"statsmodels": statsmodels}, 0.02)
