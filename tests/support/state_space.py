"""Linear circuits with white noise, and the same models in statsmodels."""

import numpy as np
from scipy.linalg import expm
from scipy.stats import multivariate_normal
from statsmodels.datasets import nile as nile_data
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import graphs
import msgpass as mp

A = np.array([[-0.3, 1.0], [-0.8, -0.1]])
C = np.array([[1.0, 0.5], [0.0, 2.0], [1.0, -1.0]])
MOTION = np.array([[0.5, 0.1], [0.1, 0.2]])
SENSOR = np.array([[0.3, 0.1, 0.0], [0.1, 0.4, -0.1], [0.0, -0.1, 0.2]])
START = mp.Normal([1.0, -1.0], variance=[2.0, 3.0])
NILE = nile_data.load_pandas().data["volume"].to_numpy()


def linear(a=A, c=C, motion=MOTION, sensor=SENSOR, start=START):
    level = graphs.Level(
        f=lambda x, a: a @ x,
        g=lambda x, c: c @ x,
        x=start,
        params={"a": a, "c": c},
        precision_f=np.linalg.inv(motion),
        precision_g=np.linalg.inv(sensor),
    )
    return graphs.hierarchy([level], smoothness=0)


def walk(start=None, motion=0.0, sensor=0.0):
    """A random walk seen in noise, with these log precisions."""
    start = mp.Normal([0.0], variance=1.0) if start is None else start
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=start, log_precision_f=motion, log_precision_g=sensor)
    return graphs.hierarchy([level], smoothness=0)


def nile(scale=1.0, year=1.0, guess=0.0):
    """The walk that is most likely for the Nile, with the flow multiplied by `scale` and time counted `year` a year."""
    return walk([guess * scale], -np.log(1469.1 * scale**2 / year), -np.log(15099 * scale**2))


def regression(prior=None):
    """y = w · u + unit noise, with a record u of known inputs."""
    circuit = mp.Circuit(orders=1, smoothness=0)
    circuit.add("w", mp.Parameter(prior or mp.Normal([0.0, 0.0, 0.5], std=2.0)))
    circuit.add("u", mp.Input(size=3))
    circuit.add("y", mp.Observation())
    circuit.add("e_y", mp.Error("y", lambda w, u: w @ u))
    return circuit


def regression_data(weights=(1.0, 0.0, -2.0), seed=0, samples=30):
    random = np.random.default_rng(seed)
    u = random.normal(size=(samples, 3)) + 0.5
    return {"u": u, "y": u @ weights + random.normal(size=samples)}


def exact_regression(u, y, mean, variance):
    """The posterior mean and covariance, and the log evidence. A variance may be 0."""
    spread = u * variance @ u.T + np.eye(len(y))
    gain = np.linalg.solve(spread, u * variance).T
    evidence = multivariate_normal(u @ mean, spread).logpdf(y)
    return mean + gain @ (y - u @ mean), np.diag(variance) - gain @ (u * variance), evidence


def discretised(a, motion, interval):
    """Van Loan's method."""
    size = len(a)
    blocks = expm(np.block([[-a, motion], [np.zeros_like(a), a.T]]) * interval)
    return blocks[size:, size:].T, blocks[size:, size:].T @ blocks[:size, size:]


def reference(y, intervals, a=A, c=C, motion=MOTION, sensor=SENSOR, start=START):
    """statsmodels' smoother. `intervals` is one number, or those between the samples."""
    model = KalmanSmoother(len(c), len(a), len(a), tolerance=0)
    model.bind(np.ascontiguousarray(y))
    steps = [
        discretised(a, motion, step) for step in (np.append(intervals, 1.0) if np.ndim(intervals) else [intervals])
    ]
    model["transition"], model["state_cov"] = (np.stack(part, axis=-1) for part in zip(*steps))
    model["design"], model["obs_cov"], model["selection"] = c, sensor, np.eye(len(a))
    model.initialize_known(start.mean, np.diag(start.variance))
    return model


def stds(covariances):
    return np.sqrt(np.einsum("iit->ti", covariances))


def awkward_record(samples=40):
    """Uneven times, with whole samples and single channels missing."""
    random = np.random.default_rng(0)
    times = np.cumsum(random.choice([0.5, 0.5, 0.5, 0.1, 3.0], samples))
    y = random.normal(size=(samples, 3))
    y[random.random(y.shape) < 0.2] = np.nan
    y[5:8] = np.nan
    return y, times
