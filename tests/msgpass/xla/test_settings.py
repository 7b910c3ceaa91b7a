"""Users' JAX settings neither break a call nor are changed by it."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys, jax, numpy as np, graphs, msgpass as mp

strict = {"jax_numpy_dtype_promotion": "strict", "jax_numpy_rank_promotion": "raise", "jax_disable_jit": True,
          "jax_debug_infs": True, "jax_debug_nans": True, "jax_transfer_guard": "disallow"}
for name, value in strict.items():
    jax.config.update(name, value)
before = dict(jax.config.values)

if sys.argv[1] == "continuous":
    level = graphs.Level(f=lambda x: 0 * x, g=lambda x, k: x + k, x=mp.Normal([0.0], std=1.0),
                         params={"k": mp.Normal(0.0, std=1.0)})
    circuit, data = graphs.hierarchy([level], orders=2), {"y": [1.0, np.nan, 2.0]}
    known, rule = circuit.with_values("k", frozen=True), mp.Kalman()
    assert abs(mp.run(known, data, rule=rule).mean("x0")[-1, 0] - 11 / 7) < 1e-9
    assert abs(mp.fit(circuit, data).mean("k") - 5 / 11) < 1e-4
    assert np.isfinite(float(mp.log_evidence_function(circuit, data)(k=0.5)))
    mp.simulate(known, mp.World(f=lambda x: -x, g=lambda x: x, x=[1.0]), 3, rule=mp.Euler()).std("x0")
else:
    known, rule = graphs.hmm([[0.8, 0.3], [0.2, 0.7]], [[0.9, 0.2], [0.1, 0.8]], [1.0, 0.0]), None
    data = {"o": [0, None, 1]}
    assert list(mp.decode(known, data)["s"]) == [0, 0, 0]
    mp.fit(known, mp.Batch([data, data]), iterations=2, restarts=1), mp.sample_paths(known, data)
mp.smooth(known, data).to_pandas(), mp.forecast(known, data, 2), mp.sample(known, 3)
scheduler, name = mp.Scheduler(known, rule=rule), next(iter(data))
scheduler.step({name: 1})
scheduler.observe({name: None})
assert scheduler.forward() + scheduler.backward() and np.isfinite(scheduler.free_energy)
mp.save(scheduler, "run.msgpass")
mp.load("run.msgpass", known).step({name: 1})
assert dict(jax.config.values) == before
"""


@pytest.mark.slow
@pytest.mark.parametrize("family", ["continuous", "categorical"])
@pytest.mark.plain_jit
def test_every_call_works_under_strict_settings(family, tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT, family], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
