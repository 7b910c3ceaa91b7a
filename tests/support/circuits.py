"""Small circuits that several test files share, so that they also share compiled code."""

import math

import numpy as np

import graphs
import msgpass as mp

MOTION = np.array([[-0.25, 1.0], [-0.5, -0.25]])
DRIVE = np.array([[1.0], [0.3]])
MIXING = np.array([[1.0, 0.5], [-0.2, 1.0]])


def static(precision=4.0, **error):
    """Prior N(0, 1) on v, and y = v in noise."""
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation())
    circuit.add("v", mp.Cause([0.0]))
    circuit.add("e_y", mp.Error("y", "v", precision=precision, **error))
    circuit.add("e_v", mp.Error("v", 0.0))
    return circuit


def linear():
    level = graphs.Level(
        f=lambda x, v: MOTION @ x + DRIVE @ v,
        g=lambda x: MIXING @ x,
        x=[0.3, -0.2],
        v=[0.1],
        log_precision_f=1.0,
        log_precision_g=[2.0, 1.5],
    )
    return graphs.hierarchy([level], prior=0.5, orders=3, cause_orders=2, smoothness=0.5)


def two_levels():
    lower = graphs.Level(
        f=lambda x, v: np.array([x[1], v[0] - np.sin(x[0])]),
        g=lambda x: np.array([x[0], np.tanh(x[1])]),
        x=[0.2, 0.0],
        v=[0.0],
        log_precision_f=2.0,
        log_precision_g=3.0,
    )
    upper = graphs.Level(f=lambda x, v: v - x / 2, g=lambda x: x, x=[0.1], v=[0.0], log_precision_g=1.0)
    return graphs.hierarchy([lower, upper], orders=3, cause_orders=2)


def wave(samples=20, channels=2):
    t = np.arange(samples)[:, None]
    return np.sin(0.3 * t + np.arange(channels)) + 0.05 * np.random.default_rng(0).normal(size=(samples, channels))


def temporal_covariance(orders, smoothness):
    """S_ij = (-1)^i ρ^(i+j)(0), from the closed form of the even derivatives."""

    def derivative(k):
        return 0.0 if k % 2 else math.perm(k, k // 2) / (-4 * smoothness**2) ** (k // 2)

    return np.array([[(-1) ** i * derivative(i + j) for j in range(orders)] for i in range(orders)])


def linear_terms(y, prior):
    """`linear()` written out as dense matrices: each error is A @ beliefs + b, with precision P."""
    eye, shift, pad = np.eye(3), np.eye(3, k=1), np.eye(3, 2)
    temporal = np.linalg.inv(temporal_covariance(3, 0.5))
    rows = {
        "e_y": (np.hstack([-np.kron(eye, MIXING), np.zeros((6, 2))]), y.ravel(), np.exp([2.0, 1.5])),
        "e_x0": (
            np.hstack([np.kron(shift, np.eye(2)) - np.kron(eye, MOTION), -np.kron(pad, DRIVE)]),
            0,
            np.exp([1, 1]),
        ),
        "e_v0": (np.hstack([np.zeros((3, 6)), pad]), -prior.ravel(), np.ones(1)),
    }
    return {name: (A, b, np.kron(temporal, np.diag(p))) for name, (A, b, p) in rows.items()}


def sent(messages, source, target, sign=None):
    """The one message between two units."""
    (found,) = [m for m in messages if (m.source, m.target) == (source, target) and sign in (None, m.sign)]
    return found


def passes(circuit, rule=None, dt=None, **sample):
    scheduler = mp.Scheduler(circuit, dt, rule=rule)
    scheduler.observe(**sample)
    return scheduler, scheduler.forward(), scheduler.backward()
