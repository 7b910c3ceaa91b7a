import numpy as np
import pytest

import graphs
import msgpass as mp

CIRCUIT = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0], time_constant=0.2)], orders=1)
STIMULUS = {"y": np.repeat(np.random.default_rng(0).normal(size=10), 20)}
UNKNOWNS = {
    "top_down": mp.EdgeWeight("e_v0", "v0", mp.Normal(1.0, std=1.0)),
    "attention": mp.UnitValue("e_y", "log_precision", mp.Normal(0.0, std=1.0)),
    "log_tau": mp.UnitValue("e_y", "time_constant", mp.Normal(np.log(0.2), std=1.0), log=True),
    "offset": mp.Normal(0.0, std=5.0),
}


def readout(trace, offset):
    return trace.weighted_error("e_y") + offset


def recorded(circuit, seed):
    return readout(mp.run(circuit, STIMULUS, 0.1), 2.0) + np.random.default_rng(seed).normal(0, 0.05, (200, 1))


def test_weights_precisions_and_time_constants_come_back_and_a_lesion_is_told_apart():
    brain = CIRCUIT.with_values("e_y", log_precision=0.7, time_constant=0.35)
    recordings = [recorded(brain.scale("e_v0", "v0", 0.6), 1), recorded(brain.lesion("e_v0", "v0"), 2)]
    recordings[0][50:60] = np.nan
    fit = mp.fit_activity(
        CIRCUIT, mp.Batch([STIMULUS] * 2), recordings, 0.1, readout=readout, unknowns=UNKNOWNS, per_record="top_down"
    )
    truth = {"top_down": [0.6, 0], "attention": 0.7, "log_tau": np.log(0.35), "offset": 2, "log_precision": np.log(400)}
    for name, value in truth.items():
        assert (np.abs(fit.mean(name) - value) < 3 * fit.std(name)).all() and (fit.std(name) < 0.1).all(), name
    assert fit.circuit["e_y"].time_constant == pytest.approx(np.exp(fit.mean("log_tau")))
    assert list(mp.reductions(fit).probability) == ["top_down[1] = 0", "full", "top_down[0] = 0"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"readout": lambda trace: trace.mean("v0")}, "Check 'offset'"),
        ({"readout": lambda trace, offset: trace.mean("v0")[1:]}, r"readout has shape \(199, 1\)"),
        ({"unknowns": UNKNOWNS | {"w": mp.EdgeWeight("y", "v0", mp.Normal(1, std=1))}}, "no edge from 'y' to 'v0'"),
        ({"unknowns": UNKNOWNS | {"w": 3.0}}, "Unknown 'w' must be a Normal"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_activity(CIRCUIT, STIMULUS, np.zeros(200), 0.1, **{"readout": readout, "unknowns": UNKNOWNS} | changes)
