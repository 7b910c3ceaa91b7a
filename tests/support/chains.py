"""A small hidden Markov model that can be worked by hand, and answers by full enumeration."""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax

import graphs
import msgpass as mp

A = np.array([[0.8, 0.3], [0.2, 0.7]])
B = np.array([[0.9, 0.2], [0.1, 0.8]])
D = np.array([0.5, 0.5])


def small_hmm(**labels):
    return graphs.hmm(A, B, D, **labels)


def messages_of(circuit, *samples):
    """The last sample's messages, by (source, target)."""
    scheduler = mp.Scheduler(circuit)
    for sample in samples:
        scheduler.step(sample)
    return {(message.source, message.target): message.value for message in scheduler.messages}


def random_table(random, *shape, zeros=0.0):
    """Columns sum to 1, and about a share `zeros` of the entries is exactly 0."""
    table = random.gamma(1.0, size=shape)
    table[(random.random(shape) < zeros) & (table < table.max(axis=0))] = 0
    return table / table.sum(axis=0)


def random_chain(random, states, outcomes, samples, zeros=0.3, gaps=0.2):
    """Tables with hard zeros, and a record drawn from them in which some samples are missing."""
    A, B, D = (random_table(random, *shape, zeros=zeros) for shape in [(outcomes, states), (states, states), (states,)])
    data, prior = [], D
    for _ in range(samples):
        state = random.choice(states, p=prior)
        data.append(None if random.random() < gaps else int(random.choice(outcomes, p=A[:, state])))
        prior = B[:, state]
    return A, B, D, data


def path_weights(A, B, D, data):
    """P(path, data), with one axis for each sample."""
    weights = np.zeros((len(D),) * len(data))
    for path in itertools.product(range(len(D)), repeat=len(data)):
        moves = [B[after, before] for before, after in itertools.pairwise(path)]
        seen = [A[outcome, state] for outcome, state in zip(data, path) if outcome is not None]
        weights[path] = np.prod([D[path[0]], *moves, *seen])
    return weights


def marginal(weights, axis):
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1).sum(axis=1) / weights.sum()


def in_logs(likelihoods, B, D):
    """Filtered and smoothed beliefs and the log evidence, by the textbook recursions on log likelihoods."""
    with np.errstate(divide="ignore"):
        onward, forward, backward = np.log(B), [np.log(D) + likelihoods[0]], [np.zeros(len(D))]
    for next_up, next_down in zip(likelihoods[1:], likelihoods[:0:-1]):
        forward.append(next_up + logsumexp(onward + forward[-1], axis=1))
        backward.insert(0, logsumexp(onward.T + next_down + backward[0], axis=1))
    return softmax(forward, axis=1), softmax(np.add(forward, backward), axis=1), logsumexp(forward[-1])
