"""Two sensors report one quantity. Half way, the better one becomes noisy, and attention turns to the other."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import msgpass as mp

SAMPLES = 2000


def listener(*, attending: bool) -> mp.Circuit:
    circuit = mp.Circuit(orders=1, smoothness=0)
    circuit.add("x", mp.Hidden([0.0]))
    circuit.add("e_x", mp.Error("x", lambda x: -x / 50, motion=True, log_precision=4.0))
    for sense, log_precision in (("sight", 6.0), ("touch", 3.0)):
        belief = mp.LogPrecision(mp.Normal(log_precision, std=3.0), forgetting=100.0, frozen=not attending)
        circuit.add(sense, mp.Observation())
        circuit.add(f"zeta_{sense}", belief)
        circuit.add(f"e_{sense}", mp.Error(sense, "x", log_precision=f"zeta_{sense}"))
    return circuit


def main(out: Path = Path("out")) -> tuple[mp.Trace, mp.Trace, np.ndarray]:
    draw = mp.sample(listener(attending=False), SAMPLES, seed=0)
    draw.data["sight"][SAMPLES // 2 :] += np.random.default_rng(1).normal(size=(SAMPLES // 2, 1))
    attentive, fixed = (mp.run(listener(attending=attending), draw.data) for attending in (True, False))
    truth = draw.truth["x"]
    figure = Figure(figsize=(9, 5), layout="constrained")
    precisions, misses = figure.subplots(2, sharex=True)
    for sense in ("sight", "touch"):
        precisions.plot(attentive.mean(f"zeta_{sense}"), label=sense)
    for trace, label, colour in ((fixed, "fixed precisions", "silver"), (attentive, "with attention", "k")):
        misses.plot(trace.mean("x") - truth, color=colour, linewidth=0.5, label=label)
        print(f"Late error {label}: {np.std((trace.mean('x') - truth)[-500:]):.2f}")
    precisions.set(ylabel="log precision")
    misses.set(xlabel="sample", ylabel="belief - truth")
    precisions.legend(), misses.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "attention.png")
    return attentive, fixed, truth


if __name__ == "__main__":
    main()
