import functools
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy import zeros
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from msgpass.tracing.function import TracedFunction

W = np.array([[1.0, 2.0, 0.0], [-1.0, 0.5, 3.0]])
SCALE = 2.0


def unpacked(x):
    a, b, c = x
    return [a * b, np.exp(-(c**2.0))]


def filled(x):
    out = np.empty(3)
    out[0] = x[1] * x[2]
    out[1:] = np.cos(x[:2])
    out[2] += x[0]
    return out


def through_rows(x):
    matrix = zeros((2, 3))
    matrix[0][1] = x[0]
    matrix[1, 2] = x[1]
    return matrix @ x


def in_place(x):
    y = x.copy()
    y[y < 0] = 0.0
    y *= x
    return y


class Model:
    def __init__(self):
        self.k = 3.0

    def f(self, x):
        return filled(x) * self.k

    def __call__(self, x):
        return np.sin(np.array([x[0], x[1] * self.k]))


FUNCTIONS = [
    unpacked,
    filled,
    through_rows,
    in_place,
    Model(),
    Model().f,
    functools.partial(lambda x, k: np.array([x[0] * k], dtype=float), k=2.0),
    lambda x: np.tanh(W @ x) + x @ W.T,
    lambda x: np.where(x > 0, x**2, -x),
    lambda x: np.maximum(np.array([x[0], x[1]]), 0.0),
    lambda x: np.concatenate([x[:1], [x[1] * x[2], 1.0]]),
    lambda x: np.hstack([np.linalg.norm(x), x.sum(), np.dot(x, x), x[[2, 0]]]),
    lambda x: np.linalg.solve(np.eye(3) + np.outer(x, x), x),
    lambda x: scipy.special.expit(x) * scipy.special.erf(x) + scipy.special.softmax(x),
    lambda x: np.array([math.sin(x[0]), math.sqrt(x[2]) * math.pi, abs(x[1])]),
    lambda x: np.einsum("ij,j->i", W, np.clip(x, -0.5, 5)),
    lambda x: jnp.sin(x) * np.cos(x) + jax.nn.sigmoid(x),
    lambda x: x.at[0].set(x[1] ** 2),
    lambda x: sum(x[i] ** i for i in range(3)),
    lambda x: np.roll(x, 1) - np.mean(x) + np.diff(x)[0] + np.zeros_like(x),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_derivatives_match_numpy(function):
    x = np.array([0.3, -0.7, 1.1])
    traced = TracedFunction(function, {"x": np.ones(3)})
    with jax.enable_x64(True):

        def plain(at):
            return np.asarray(function(traced._convert(at)))

        value, slopes = jax.jit(lambda at: (traced(x=at), jax.jacfwd(lambda y: traced(x=y))(at)))(x)
        assert_allclose(value, plain(x), rtol=1e-12)
        assert_allclose(slopes, np.array([(plain(x + h) - plain(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)]).T, atol=1e-7)


@pytest.mark.parametrize(
    ("function", "affine"),
    [
        (lambda x: W @ x / 2 + 1, True),
        (lambda x: np.array([x[1], -x[0]]), True),
        (lambda x: x[0] * x[1], False),
        (lambda x: np.sign(x), False),
        (lambda x: np.where(x > 0, x, 0), False),
        (lambda x: 1 / x, False),
        (lambda x: x.astype(int), False),
    ],
)
def test_only_affine_functions_are_taken_as_affine(function, affine):
    assert TracedFunction(function, {"x": np.ones(3)}).is_affine_in(["x"]) == affine


def branching(x):
    if x[0] > 0:
        return x
    return -x


def through_a_reshaped_view(x):
    out = np.zeros(4)
    out[3] = 1.0
    out.reshape(2, 2)[0, 0] = x[0]
    return out


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (branching, rf"branching.*line {branching.__code__.co_firstlineno + 1}.*if x\[0\] > 0.*np\.where"),
        (lambda x: max(x[0], 0.0), "np.maximum"),
        (lambda x: float(x[0]), "plain Python number"),
        (lambda x: x[3], "IndexError"),
        (lambda x: scipy.special.jv(1, x), "jv has no traceable version"),
        (lambda x: x + random.random(), "random"),
        (lambda x: x + np.random.default_rng().normal(), "random"),
        (through_a_reshaped_view, "reshaped"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line_and_the_mend(function, words):
    with pytest.raises(mp.FunctionError, match=words):
        TracedFunction(function, {"x": np.ones(3)})


def test_a_changed_global_is_announced_and_counts_once_rebuilt(monkeypatch):
    def build():
        return graphs.hierarchy([graphs.Level(g=lambda v: SCALE * v, v=[0.0])], orders=1)

    circuit = build()
    scheduler = mp.Scheduler(circuit, dt=100)
    assert_allclose(mp.run(circuit, {"y": [5.0]}, dt=100).mean("v0"), [[2.0]])
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    for call in (lambda: mp.run(circuit, {"y": [5.0]}), lambda: scheduler.step(y=5.0)):
        with pytest.raises(mp.FunctionError, match="has changed. Build the circuit again"):
            call()
    assert_allclose(mp.run(build(), {"y": [5.0]}, dt=100).mean("v0"), [[1.5]])
