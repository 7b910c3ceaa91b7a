"""The ideal observer beside statsmodels and dynamax, for each sample, with means and standard deviations."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.linear_gaussian_ssm import lgssm_filter, lgssm_smoother
from dynamax.linear_gaussian_ssm.inference import make_lgssm_params
from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, extended_kalman_filter
from scipy.linalg import expm
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

import graphs
import msgpass as mp
from benchmarks.timing import Row, compare
from msgpass.numerics.runge_kutta import runge_kutta_rate

LINEAR = {(1, 1): 100_000, (2, 1): 100_000, (4, 2): 50_000, (8, 4): 20_000, (16, 8): 10_000, (32, 16): 5000}
NONLINEAR_SAMPLES = 20_000


def rows() -> Iterator[Row]:
    for (states, channels), samples in LINEAR.items():
        yield from _linear(states, channels, samples)
    for states, channels in ((2, 1), (8, 4), (32, 16)):
        yield from _linear(states, channels, LINEAR[states, channels] // 5, missing=0.1)
    yield _nonlinear("pendulum", _pendulum, [1.0, 0.0], dt=0.02, noise=0.3)
    yield _nonlinear("Lorenz", _lorenz, [-8.0, -9.0, 25.0], dt=0.005, noise=1.0)
    for states in (8, 24):
        first = list(8 + np.sin(np.arange(states)))
        yield _nonlinear(f"Lorenz 96, {states} states", _lorenz_96, first, dt=0.005, noise=0.3, seen=states // 2)


def _moments(trace: mp.Trace) -> np.ndarray:
    return np.hstack([trace.mean("x0"), trace.std("x0")])


def _stacked(means: Any, covariances: Any) -> np.ndarray:
    return np.hstack([means, np.sqrt(np.einsum("tii->ti", covariances))])


def _jitted(infer: Callable[[Any], tuple[Any, Any]], y: np.ndarray) -> Callable[[], np.ndarray]:
    compiled = jax.jit(infer)

    def call() -> np.ndarray:
        with jax.enable_x64(True):
            return _stacked(*map(np.asarray, compiled(y)))

    return call


def _linear(states: int, channels: int, samples: int, missing: float = 0.0) -> Iterator[Row]:
    random, identity = np.random.default_rng(states), np.eye(states)
    turning = random.normal(size=(states, states)) / np.sqrt(states)
    a, c = (turning - turning.T) / 2 - identity / 5, random.normal(size=(channels, states))
    start = mp.Normal(np.zeros(states), variance=1.0)
    level = graphs.Level(f=lambda x, a: a @ x, g=lambda x, c: c @ x, x=start, params={"a": a, "c": c})
    circuit, y = graphs.hierarchy([level], smoothness=0), random.normal(size=(samples, channels))
    y[random.random(samples) < missing] = np.nan
    blocks = expm(np.block([[-a, identity], [0 * a, a.T]]))
    onward = blocks[states:, states:].T
    noise = onward @ blocks[:states, states:]

    # statsmodels stops updating its covariance once that has settled, by default to about 1e-9.
    model = KalmanSmoother(channels, states, states)
    model.bind(y)
    model["transition"], model["state_cov"], model["selection"] = onward, noise, identity
    model["design"], model["obs_cov"] = c, np.eye(channels)
    model.initialize_known(start.mean, identity)
    with jax.enable_x64(True):
        params = make_lgssm_params(*map(jnp.asarray, (start.mean, identity, onward, noise, c, np.eye(channels))))

    def filtered() -> np.ndarray:
        found = model.filter()
        return _stacked(found.filtered_state.T, found.filtered_state_cov.T)

    def smoothed() -> np.ndarray:
        found = model.smooth(smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
        return _stacked(found.smoothed_state.T, found.smoothed_state_cov.T)

    def dynamax_filtered(y: Any) -> tuple[Any, Any]:
        found = lgssm_filter(params, y)
        return found.filtered_means, found.filtered_covariances

    def dynamax_smoothed(y: Any) -> tuple[Any, Any]:
        found = lgssm_smoother(params, y)
        return found.smoothed_means, found.smoothed_covariances

    for work, ours, statsmodels, dynamax in (
        ("Filter", lambda: _moments(mp.run(circuit, {"y": y}, rule=mp.Kalman())), filtered, dynamax_filtered),
        ("Smoother", lambda: _moments(mp.smooth(circuit, {"y": y})), smoothed, dynamax_smoothed),
    ):
        peers = {"statsmodels": statsmodels} | ({} if missing else {"dynamax": _jitted(dynamax, y)})  # it takes no gaps
        title = f"{work}, {missing:.0%} missing" if missing else work
        yield compare(title, f"{states} states, {channels} channels", samples, ours, peers, 1e-6)


def _pendulum(x: Any) -> Any:
    return jnp.array([x[1], -9.8 * jnp.sin(x[0]) - 0.1 * x[1]])


def _lorenz(x: Any) -> Any:
    return jnp.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])


def _lorenz_96(x: Any) -> Any:
    return (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + 8


def _nonlinear(case: str, f: Callable[..., Any], first: list[float], dt: float, noise: float, seen: int = 1) -> Row:
    """dynamax is given one Runge-Kutta step with the noise added after it, so the two agree only to about dt."""
    start, identity = mp.Normal(first, variance=0.1), np.eye(len(first))
    samples, every = NONLINEAR_SAMPLES // seen, len(first) // seen
    level = graphs.Level(f=f, g=lambda x: x[::every], x=start, precision_f=noise**-2, precision_g=10.0)
    circuit = graphs.hierarchy([level], smoothness=0)
    y = mp.sample(circuit, samples, dt, seed=0).data["y"]

    def dynamax(y: Any) -> tuple[Any, Any]:
        params = ParamsNLGSSM(
            initial_mean=jnp.asarray(start.mean),
            initial_covariance=0.1 * identity,
            dynamics_function=lambda x: x + dt * runge_kutta_rate(lambda at, _: f(at), x, dt),
            dynamics_covariance=noise**2 * dt * identity,
            emission_function=lambda x: x[::every],
            emission_covariance=0.1 * np.eye(seen),
        )
        found = extended_kalman_filter(params, y)
        return found.filtered_means, found.filtered_covariances

    def ours() -> np.ndarray:
        return _moments(mp.run(circuit, {"y": y}, dt, rule=mp.Kalman()))

    return compare("Nonlinear filter", case, samples, ours, {"dynamax": _jitted(dynamax, y)}, 0.05)
