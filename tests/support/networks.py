"""Categorical circuits built side by side with the same model as plain weights, which are enumerated in full."""

import numpy as np
from numpy.testing import assert_allclose

import msgpass as mp
from tests.support.chains import random_table


class Network:
    """Each method adds random tables to `circuit`, and a term to the weight of every path."""

    def __init__(self, seed, zeros=0.25, **sizes):
        self.random, self.zeros, self.states, self.sizes = np.random.default_rng(seed), zeros, list(sizes), sizes
        self.circuit, self.terms, self.outcomes, self.controls = mp.Circuit(), [], {}, {}
        for name, size in sizes.items():
            self.circuit.add(name, mp.Categorical(size))

    def table(self, size, *parents):
        return random_table(self.random, size, *({**self.sizes, **self.controls}[p] for p in parents), zeros=self.zeros)

    def control(self, name, size):
        self.controls[name] = size
        self.circuit.add(name, mp.Control(size))
        return self

    def transition(self, state, given=(), previous=(), every=1, restart=None):
        B, D = self.table(self.sizes[state], state, *previous, *given), self.table(self.sizes[state], *given)
        unit = mp.Transition(state, B, D, given=given, previous=previous, every=every, restart=restart)
        self.circuit.add(f"e_{state}", unit)

        def term(at, t):
            now = [at(name, t) for name in given]
            if t == 0 or (restart and t % restart == 0):
                return D[at(state, t), *now]
            if t % every:
                return at(state, t) == at(state, t - 1)
            return B[at(state, t), *(at(name, t - 1) for name in (state, *previous)), *now]

        return self._with(term)

    def conditional(self, state, *given):
        P = self.table(self.sizes[state], *given)
        self.circuit.add(f"e_{state}", mp.Conditional(state, P, given=given))
        return self._with(lambda at, t: P[*(at(name, t) for name in (state, *given))])

    def potential(self, *states):
        table = self.random.uniform(0.5, 2, [self.sizes[name] for name in states])
        self.circuit.add("_".join(states), mp.Potential(states, table))
        return self._with(lambda at, t: table[*(at(name, t) for name in states)])

    def flat(self, *states):
        return self._with(lambda at, t: 1 / np.prod([self.sizes[name] for name in states]))

    def seen(self, outcome, *states):
        A = self.outcomes[outcome] = self.table(3, *states)
        self.circuit.add(outcome, mp.Outcome(3))
        self.circuit.add(f"e_{outcome}", mp.Likelihood(outcome, states, A))
        return self._with(lambda at, t: 1 if at(outcome, t) is None else A[*(at(n, t) for n in (outcome, *states))])

    def _with(self, term):
        self.terms.append(term)
        return self

    def weights(self, data, samples):
        """P(path, data), with an axis for each state at each sample. Past their end, outcomes are missing."""
        shape = [self.sizes[name] for _ in range(samples) for name in self.states]
        grids = np.indices(shape, sparse=True)

        def at(name, t):
            if name in self.sizes:
                return grids[self.axis(name, t)]
            return data[name][t] if t < len(data[name]) else None

        weights = np.ones(shape)
        for t in range(samples):
            for term in self.terms:
                weights = weights * term(at, t)
        return weights

    def axis(self, name, t):
        return t * len(self.states) + self.states.index(name)

    def record(self, samples, gaps=0.2):
        """Data that the model allows, with gaps."""
        data = {name: list(self.random.integers(size, size=samples)) for name, size in self.controls.items()}
        data |= {name: [None] * samples for name in self.outcomes}
        for t in range(samples):
            for name in self.outcomes:
                for value in self.random.permutation(3) if self.random.random() > gaps else ():
                    data[name][t] = int(value)
                    if self.weights(data, samples).any():
                        break
        return data

    def marginals(self, weights, name):
        axes = range(self.states.index(name), weights.ndim, len(self.states))
        return np.array([np.moveaxis(weights, a, 0).reshape(self.sizes[name], -1).sum(1) for a in axes]) / weights.sum()

    def check(self, samples):
        """Filter, smoother, evidence and best path against enumeration."""
        data = self.record(samples)
        weights = self.weights(data, samples)
        filtered, smoothed = mp.run(self.circuit, data), mp.smooth(self.circuit, data)
        for name in self.states:
            expected = [self.marginals(self.weights(data, t + 1), name)[t] for t in range(samples)]
            assert_allclose(filtered.mean(name), expected, rtol=1e-10, atol=1e-15)
            assert_allclose(smoothed.mean(name), self.marginals(weights, name), rtol=1e-10, atol=1e-15)
        assert_allclose([filtered.log_evidence, smoothed.log_evidence], np.log(weights.sum()), atol=1e-10)
        assert filtered.notes == smoothed.notes == {"approximate": False}
        path = mp.decode(self.circuit, data)
        chosen = weights[*(path[name][t] for t in range(samples) for name in self.states)]
        assert_allclose([chosen, np.exp(path.log_probability)], weights.max(), rtol=1e-10)
        return data


def chain(seed):
    return Network(seed, s=3).transition("s").seen("o", "s").seen("p", "s")


def tree(seed):
    """A chain with a parent beside it that has no memory, and a child that a second parent explains."""
    network = Network(seed, s=2, a=2, b=3, c=2).conditional("a").transition("s", given=["a"])
    return network.conditional("c").conditional("b", "s", "c").seen("o", "b").seen("p", "a")


def coupled(seed):
    """Two chains that read each other's past, under a control, seen through one outcome."""
    network = Network(seed, a=2, b=3).control("u", 2).transition("a", previous=["b"])
    return network.transition("b", given=["u"], previous=["a"]).seen("o", "a", "b").seen("p", "b", "u")


def two_speeds(seed):
    """A slow state that restarts a fast one and picks its moves."""
    network = Network(seed, slow=2, fast=2).transition("slow", every=2)
    return network.transition("fast", given=["slow"], restart=2).seen("o", "fast")


def ring(seed):
    network = Network(seed, a=2, b=3, c=2, d=2).flat("a", "b", "c", "d").seen("o", "a").seen("p", "c")
    return network.potential("a", "b").potential("b", "c").potential("c", "d").potential("d", "a")
