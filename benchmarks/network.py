"""A three-level predictive-coding network beside ngclearn: 20 settling steps and one of learning, for each batch."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ngclearn import Context, MethodProcess
from ngclearn.components import GaussianErrorCell, HebbianSynapse, RateCell, StaticSynapse
from ngcsimlib.global_state import stateManager

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare

STEPS, STEP, RATE = 20, 0.1, 1e-3
Weights = list[np.ndarray]  # each (size above, size below), nearest the data first


def ours(weights: Weights, batches: np.ndarray) -> Callable[[], np.ndarray]:
    """The batch is the leading axis of each level's causes."""
    count, batch, _ = batches.shape
    predictions = [
        lambda v, W0: (np.tanh(v.reshape(batch, -1)) @ W0).ravel(),
        lambda v, W1: (np.tanh(v.reshape(batch, -1)) @ W1).ravel(),
        lambda v, W2: (np.tanh(v.reshape(batch, -1)) @ W2).ravel(),
    ]
    # With damping equal to the time scale, the damped flow is gradient descent one sample late.
    scale = RATE**-0.5
    levels = [
        graphs.Level(
            g=g,
            v=np.zeros(batch * len(W)),
            params={f"W{i}": mp.Parameter(mp.Normal(W, std=1e9), damping=scale, time_scale=scale)},
        )
        for i, (g, W) in enumerate(zip(predictions, weights))
    ]
    circuit, rule = graphs.hierarchy(levels, orders=1), mp.Euler(gain=STEP * STEPS, substeps=STEPS)
    return lambda: mp.run(circuit, {"y": batches.reshape(count, -1)}, rule=rule, record=["v2"]).mean("v2")


def peer(name: str, weights: Weights, batches: np.ndarray) -> Callable[[], Any]:
    """ngclearn's own components and compiled processes, with the loops over steps and batches jitted around them."""
    batch = batches.shape[1]
    with jax.enable_x64(True), Context(name):
        causes, errors, downs, ups = [], [], [], []
        for i, W in enumerate(weights):
            leak = ("gaussian", 1.0 if i == len(weights) - 1 else 0.0)
            causes.append(RateCell(f"z{i}", len(W), tau_m=1.0, prior=leak, act_fx="tanh", batch_size=batch))
            errors.append(GaussianErrorCell(f"e{i}", W.shape[1], batch_size=batch))
            downs.append(HebbianSynapse(f"W{i}", W.shape, eta=RATE, w_bound=0.0, sign_value=-1.0, batch_size=batch))
            ups.append(StaticSynapse(f"E{i}", W.shape[::-1], batch_size=batch))
            downs[i].weights.set(jnp.array(W))
            causes[i].zF >> downs[i].inputs
            downs[i].outputs >> errors[i].mu
            errors[i].dmu >> ups[i].inputs
            ups[i].outputs >> causes[i].j
            if i:
                causes[i - 1].z >> errors[i].target
                errors[i].dtarget >> causes[i - 1].j_td
        settle, compare_only, learn = MethodProcess("settle"), MethodProcess("compare"), MethodProcess("learn")
        for part in itertools.chain(downs, errors, ups, causes):
            settle >> part.advance_state
        for part in itertools.chain(downs, errors):
            compare_only >> part.advance_state
        for down in downs:
            learn >> down.evolve

    def advance(process: Any, state: dict[str, Any]) -> dict[str, Any]:
        keywords = process.pack_keywords(**dict.fromkeys(process.get_keywords(), STEP))
        after = process.run.compiled(dict(state), keywords)[0]
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype).reshape(old.shape), after, state)

    def one_batch(state: dict[str, Any], data: Any) -> tuple[dict[str, Any], Any]:
        state = state | {errors[0].target.target: data}
        state |= {up.weights.target: state[down.weights.target].T for up, down in zip(ups, downs)}
        state = jax.lax.fori_loop(0, STEPS, lambda _, now: advance(settle, now), state)
        state = advance(learn, advance(compare_only, state))
        for cause, error, down in zip(causes, errors, downs):
            state |= {down.pre.target: state[cause.zF.target], down.post.target: state[error.dmu.target]}
        return state, state[causes[-1].z.target].ravel()

    whole = jax.jit(lambda state, data: jax.lax.scan(one_batch, state, data)[1])
    with jax.enable_x64(True):
        first = jax.tree.map(
            lambda value: jnp.asarray(value, float),
            {key: v for key, v in stateManager.state.items() if key.startswith(f"{name}:")},
        )

    def call() -> Any:
        with jax.enable_x64(True):
            return whole(first, batches)

    return call


def rows() -> Iterator[Row]:
    for sizes, batch, count in (((16, 12, 8, 4), 4, 500), ((64, 48, 32, 16), 32, 100), ((784, 256, 128, 32), 64, 10)):
        random = np.random.default_rng(0)
        weights = [random.normal(size=(above, below)) / below**0.5 for below, above in itertools.pairwise(sizes)]
        batches = random.normal(size=(count, batch, sizes[0]))
        case = f"{' x '.join(map(str, sizes))}, batches of {batch}"
        yield compare(
            "Network", case, count, ours(weights, batches), {"ngclearn": peer(f"net{sizes[0]}", weights, batches)}, 1e-6
        )
