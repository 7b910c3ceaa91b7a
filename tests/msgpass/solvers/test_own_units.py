"""Units written outside the package, which declare a Gaussian factor, a density or a table."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import msgpass as mp

STAY = np.array([[0.9, 0.2], [0.1, 0.8]])


class Amplifier(mp.Error):
    kind = "amplifier"

    def __init__(self, of, factor, **noise):
        super().__init__(of, **noise)
        self.factor = np.array(factor)

    def predict(self, x, k):
        return self.factor * x + k


def level(error):
    circuit = mp.Circuit(orders=2)
    circuit.add("y", mp.Observation())
    circuit.add("x", mp.Hidden(mp.Normal([0.0], std=1.0)))
    circuit.add("k", mp.Parameter(mp.Normal(0.0, std=2.0)))
    circuit.add("e_y", error)
    circuit.add("e_x", mp.Error("x", lambda x: -x, motion=True))
    return circuit


@pytest.mark.slow
@pytest.mark.plain_jit
def test_a_declared_gaussian_factor_is_solved_as_its_equations_say():
    y, dt = np.array([1.0, 2.5, 0.3, 1.8, 2.2]), 0.5
    circuit = level(Amplifier("y", 1.0, precision=4.0)).with_values("e_y", factor=3.0)
    times = dt * np.arange(5)
    prior = np.exp(-np.add.outer(times, times)) / 2 + np.exp(-np.abs(np.subtract.outer(times, times))) / 2
    known, covariance = 9 * prior + np.eye(5) / 4, 9 * prior + np.eye(5) / 4 + 4
    fit = mp.fit(circuit, {"y": y}, dt)
    assert_allclose(fit.log_evidence, stats.multivariate_normal(cov=covariance).logpdf(y), atol=1e-5)
    assert_allclose(fit.mean("k"), 4 * np.linalg.solve(covariance, y).sum(), atol=1e-4)
    expected = 3 * prior @ np.linalg.solve(known, y - fit.mean("k"))
    assert_allclose(mp.smooth(fit.circuit, {"y": y}, dt).mean("x")[:, 0], expected, atol=1e-8)
    assert_allclose(mp.run(fit.circuit, {"y": y}, dt, rule=mp.Kalman()).mean("x")[-1], expected[-1], atol=1e-8)
    assert_allclose(mp.run(fit.circuit, {"y": y}, dt).mean("x")[-1], expected[-1], atol=1e-4)


def test_a_subclass_that_changes_the_arithmetic_is_refused_by_the_solvers():
    class Clipped(mp.Error):
        def error(self, inbox, context):
            return super().error(inbox, context).clip(-1, 1)

    with pytest.raises(mp.InputError, match="'e_y' .* has equations of its own"):
        mp.smooth(level(Clipped("y", lambda x, k: x + k)), {"y": [1.0]})


def test_a_prediction_in_plain_numpy_is_explained():
    class InNumpy(mp.Error):
        def predict(self, x):
            return np.tanh(x)

    with pytest.raises(mp.FunctionError, match="jax.numpy"):
        level(InNumpy("y"))


class Waiting(mp.Emission):
    learnable = ("rates",)

    def __init__(self, observation, state, rates):
        super().__init__(observation, state)
        self.rates = np.array(rates)

    def log_density(self, value):
        return jnp.log(self.rates) - self.rates * value

    def draw(self, states, random, inputs):
        return random.exponential(1 / self.rates[states])


class Lapsing(mp.Likelihood):
    learnable = ("lapse",)

    def __init__(self, outcome, state, lapse):
        super().__init__(outcome, state)
        self.lapse = np.array(lapse)

    @property
    def A(self):
        return (1 - self.lapse) * np.eye(2) + self.lapse / 2


def chain(sensor, likelihood):
    circuit = mp.Circuit()
    circuit.add("y", sensor)
    circuit.add("s", mp.Categorical(2))
    circuit.add("e_s", mp.Transition("s", STAY))
    circuit.add("e_y", likelihood)
    return circuit


def enumerated(likelihoods):
    """Every path, and its joint probability with the data."""
    paths = np.array(list(itertools.product(range(2), repeat=len(likelihoods))))
    moves, seen = STAY[paths[:, 1:], paths[:, :-1]], likelihoods[np.arange(len(likelihoods)), paths]
    return paths, moves.prod(axis=1) * seen.prod(axis=1) / 2


CASES = {
    "rates": (
        chain(mp.Observation(), Waiting("y", "s", [0.5, 3.0])),
        np.array([2.0, 3.1, 1.4, 0.1, 0.3, 0.2, 0.05, 2.5, 1.9]),
        lambda y, rates: stats.expon.pdf(y[:, None], scale=1 / np.abs(rates)),
    ),
    "lapse": (
        chain(mp.Outcome(2), Lapsing("y", "s", 0.2)),
        np.array([0, 0, 1, 0, 0, 0, 1, 0, 0]),
        lambda y, lapse: ((1 - lapse) * np.eye(2) + lapse / 2)[y],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.plain_jit
def test_a_declared_density_or_table_is_smoothed_decoded_fitted_and_drawn_from(name):
    circuit, y, likelihoods = CASES[name]
    start = circuit["e_y"].settings()[name]
    paths, joint = enumerated(likelihoods(y, start))
    assert_allclose(mp.run(circuit, {"y": y}).log_evidence, np.log(joint.sum()))
    assert_allclose(mp.smooth(circuit, {"y": y}).mean("s")[:, 1], joint @ paths / joint.sum())
    assert list(mp.decode(circuit, {"y": y})["s"]) == list(paths[joint.argmax()])
    best = optimize.minimize(lambda at: -np.log(enumerated(likelihoods(y, at))[1].sum()), start, method="Nelder-Mead")
    fit = mp.fit(circuit, {"y": y}, learn=name, restarts=1)
    assert_allclose(fit.log_evidence, -best.fun, atol=1e-5)
    assert_allclose(fit.mean(name), best.x.reshape(start.shape), rtol=5e-3)
    draw = mp.sample(circuit, 3000, seed=0)
    assert_allclose(mp.fit(circuit, draw.data, learn=name).mean(name), start, rtol=0.2)


def test_a_declared_table_is_checked():
    with pytest.raises(mp.InputError, match="negative entry"):
        CASES["lapse"][0].with_values("e_y", lapse=3.0)


@pytest.mark.parametrize("start", [[1, 2], np.array([1, 2]), jnp.array([1.0, 2.0])], ids=["list", "integers", "jax"])
def test_a_learnable_value_may_be_any_array_of_numbers(start):
    circuit, y, _ = CASES["rates"]
    unit = Waiting("y", "s", 0.0)
    unit.rates = start
    expected = mp.fit(circuit.with_values("e_y", rates=[1.0, 2.0]), {"y": y}, learn="rates")
    assert_allclose(
        mp.fit(chain(mp.Observation(), unit), {"y": y}, learn="rates").mean("rates"), expected.mean("rates")
    )


class Successes(Waiting):
    def log_density(self, value):
        return value * jnp.log(self.rates) + (10 - value) * jnp.log1p(-self.rates)


@pytest.mark.parametrize(("start", "low", "high"), [([0.01, 0.02], 0, 6), ([0.5, 0.99], 3, 10), ([0.4, 0.6], 0, 10)])
def test_a_value_at_the_edge_of_its_domain_does_not_stop_the_others(start, low, high):
    y = np.repeat([low, high, low, high], 20)
    fit = mp.fit(chain(mp.Observation(), Successes("y", "s", start)), {"y": y}, learn="rates")
    assert_allclose(fit.mean("rates"), [low / 10, high / 10], atol=1e-3)


def test_a_fitted_table_stays_a_table():
    fit = mp.fit(CASES["lapse"][0].with_values("e_y", lapse=0.0), {"y": [0, 0, 1, 1]}, learn="lapse")
    assert_allclose(fit.mean("lapse"), 0, atol=1e-6)


def test_a_density_with_no_moments_forecasts_its_states():
    circuit, y, _ = CASES["rates"]
    forecast = mp.forecast(circuit, {"y": y}, 1)
    assert_allclose(forecast.mean("s")[0], STAY @ mp.run(circuit, {"y": y}).mean("s")[-1])
    assert "y" not in forecast.all_fields() and "forecast" in forecast.summary()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"learnable": ("rate",)}, "no learnable value 'rate'. Did you mean 'rates'"),
        ({"identified_by": ["rate"]}, "identified_by 'rate', but has no such attribute"),
        ({"log_density": lambda self, value: np.cos(value)}, "Mistaken.log_density must use jax.numpy"),
        ({"draw": lambda self, states, random, inputs: 1.0}, r"draw returns shape \(\), but must return \(3, 1\)"),
    ],
)
def test_a_mistake_in_a_density_is_named(mistake, message):
    with pytest.raises(mp.InputError, match=message):
        circuit = chain(mp.Observation(), type("Mistaken", (Waiting,), mistake)("y", "s", [1.0, 2.0]))
        mp.run(circuit, mp.sample(circuit, 3).data)


def test_a_gaussian_factor_ignores_nothing_that_it_is_given():
    with pytest.raises(mp.WiringError, match="add an mp.Parameter"):
        level(type("Mistaken", (Amplifier,), {"learnable": ("factor",)})("y", 1.0))
    with pytest.raises(mp.WiringError, match="is given a prediction too"):
        level(Amplifier("y", 1.0, predict="x"))


class Source(mp.Unit):
    """A sensor that is no kind of the package's, and sends its sample through any port."""

    role, sensory, required = "source", True, True

    def __init__(self, port):
        self.outputs, self.width = {"out": port}, port.shape[-1]

    def encode(self, record, first):
        return np.reshape(record, (-1, self.width)).astype(float)

    def start(self, context):
        return {"now": jnp.zeros(self.width)}

    def observe(self, state, sample, inbox, context):
        return {"now": sample.now}

    def send(self, port, state, inbox, context):
        return state["now"]


def test_ports_accept_by_what_they_carry():
    class OwnPort(mp.Port):
        pass

    table, rows = np.array([[0.8, 0.3], [0.2, 0.7]]), np.array([[0.9, 0.2], [0.1, 0.5], [0.4, 0.4]])
    logs = chain(Source(mp.CategoricalPort((2,))), mp.Likelihood("y", "s", table))
    assert_allclose(mp.run(logs, {"y": np.log(rows)}).log_evidence, np.log(enumerated(rows @ table)[1].sum()))
    numbers, y = chain(Source(OwnPort((1, 1))), mp.GaussianLikelihood("y", "s", [0.0, 1.0], std=1.0)), rows[:, :1]
    assert_allclose(mp.run(numbers, {"y": y}).log_evidence, np.log(enumerated(stats.norm.pdf(y, [0, 1]))[1].sum()))
    compared = mp.Circuit(orders=1)
    compared.add("y", Source(OwnPort((1, 1))))
    compared.add("e_y", mp.Error("y", 1.0))
    assert_allclose(mp.run(compared, {"y": y}).error("e_y"), y - 1)
