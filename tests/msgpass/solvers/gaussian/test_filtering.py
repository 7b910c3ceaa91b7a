import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import graphs
import msgpass as mp
from msgpass.core.context import Mode, Sample, Tick
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.network import Network
from msgpass.solvers.gaussian.filtering import Observer


def test_tangents_of_a_step_match_finite_differences_across_gaps():
    level = graphs.Level(
        f=lambda x, k: -k * np.sin(x),
        g=lambda x: np.array([x[0], np.exp(x[0] / 3)]),
        x=mp.Normal([1.0], std=0.5),
        params={"k": mp.Normal(1.0, std=1.0)},
        log_precision_g=mp.Normal(2.0, std=1.0),
    )
    blueprint = Blueprint.of(graphs.hierarchy([level]))
    y = np.array([[1.0, 1.3], [np.nan, np.nan], [0.4, np.nan], [0.2, 1.0]])

    def log_evidence(values):
        wiring = blueprint.packed[0].unpack(jax.device_put(blueprint.packed[1]))
        network = Network((wiring, mp.Flow(), np.array(0.5)), Mode())
        state = network.start()
        observer = Observer(network, state)
        for name, value in zip(("k", "zeta_g0"), values):
            state.units[name]["mean"] = value.reshape(1, 1)
        state = network.send(state, ["k", "zeta_g0"])

        def step(carry, row):
            tick = Tick(row[0], row[0] * 0.5, jnp.array(0.5), jnp.array(False))
            state = network.observe(carry[1], tick, {"y": Sample(row[1], jnp.zeros((0, 2)), jnp.zeros(0))})
            memory, surprise = observer.advance(carry[0], state)
            return (memory, state), surprise.free_energy()

        return -jax.lax.scan(step, (observer.start(), state), (np.arange(len(y)), y))[1].sum()

    with jax.enable_x64(True):
        along = jax.jit(lambda at, direction: jax.jvp(log_evidence, (at,), (direction,)))
        for direction in np.eye(2):
            at = np.array([0.8, 2.5])
            ahead, behind = (along(at + step * direction, direction)[0] for step in (1e-6, -1e-6))
            assert_allclose(along(at, direction)[1], (ahead - behind) / 2e-6, rtol=1e-5)
