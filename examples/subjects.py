"""Recover a connection, a precision and a time constant from the recorded activity of 30 simulated subjects.

Each subject's brain is the same circuit with its own values. An electrode records the sensory error unit while a
stimulus steps about. In a third of the subjects the prior no longer reaches the belief, and the fit finds which.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp

DT, SAMPLES, NOISE = 0.05, 300, 0.08
BRAIN = graphs.hierarchy([graphs.Level(g=lambda v: v, v=[0.0], time_constant=0.2)], orders=1)
UNKNOWNS = {
    "top-down weight": mp.EdgeWeight("e_v0", "v0", mp.Normal(1.0, std=1.0)),
    "sensory log precision": mp.UnitValue("e_y", "log_precision", mp.Normal(0.5, std=1.0)),
    "log time constant": mp.UnitValue("e_y", "time_constant", mp.Normal(np.log(0.2), std=1.0), log=True),
}


def electrode(trace: mp.Trace) -> np.ndarray:
    return trace.weighted_error("e_y")


def main(out: Path = Path("out"), subjects: int = 30) -> tuple[mp.Fit, dict[str, np.ndarray], np.ndarray]:
    random = np.random.default_rng(0)
    weights = np.where(np.arange(subjects) % 3 == 0, 0.0, random.uniform(0.5, 1.5, subjects))
    attention, log_times = random.normal(0.5, 0.4, subjects), random.normal(np.log(0.2), 0.3, subjects)
    stimuli, recordings = [], []
    for weight, log_precision, log_time in zip(weights, attention, log_times):
        brain = BRAIN.with_values("e_y", log_precision=log_precision, time_constant=np.exp(log_time))
        brain = brain.scale("e_v0", "v0", weight) if weight else brain.lesion("e_v0", "v0")
        stimuli.append({"y": np.repeat(random.normal(size=SAMPLES // 30), 30)})
        recordings.append(electrode(mp.run(brain, stimuli[-1], DT)) + random.normal(0, NOISE, (SAMPLES, 1)))

    fit = mp.fit_activity(
        BRAIN, mp.Batch(stimuli), recordings, DT, readout=electrode, unknowns=UNKNOWNS, per_record=UNKNOWNS
    )
    evidence = mp.reductions(fit).log_evidence
    lesioned = np.array([evidence[f"top-down weight[{index}] = 0"] > evidence["full"] for index in range(subjects)])
    print(f"The evidence favours a lesion in subjects {np.flatnonzero(lesioned)}")

    truth, figure = dict(zip(UNKNOWNS, (weights, attention, log_times))), Figure(figsize=(12, 4), layout="constrained")
    for axes, (name, true) in zip(figure.subplots(1, 3), truth.items()):
        for group, label in ((~lesioned, "found intact"), (lesioned, "found lesioned")):
            axes.errorbar(true[group], fit.mean(name)[group], 1.645 * fit.std(name)[group], fmt=".", label=label)
        axes.axline((true.mean(), true.mean()), slope=1, color="k", linewidth=0.5)
        axes.set(title=name, xlabel="true", ylabel="estimate, with 90% interval")
        print(f"{name}: correlation with the truth {np.corrcoef(true, fit.mean(name))[0, 1]:.3f}")
    figure.axes[0].legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "subjects.png")
    return fit, truth, lesioned


if __name__ == "__main__":
    main()
