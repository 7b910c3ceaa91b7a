"""A mismatch response: a rare tone evokes more error than the same tone does when it is common.

The lower level follows two frequency channels quickly. The upper level knows when a tone is due, and slowly learns
which to expect. The evoked response is the activity of the error unit between them.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import msgpass as mp
import viz

DT, TRIALS = 0.01, 120
TIME = DT * np.arange(50)  # within one trial, in seconds
ENVELOPE = np.exp(-(((TIME - 0.1) / 0.035) ** 2))


def wire() -> mp.Circuit:
    circuit = mp.Circuit(orders=2)
    circuit.add("y", mp.Observation(2, labels=["low", "high"]))
    circuit.add("beat", mp.Input(size=1))
    circuit.add("heard", mp.Cause([0.0, 0.0]))
    circuit.add("expected", mp.Hidden(mp.Normal([0.5, 0.5], std=0.3)))
    circuit.add("e_y", mp.Error("y", "heard", precision=8.0))
    circuit.add("e_heard", mp.Error("heard", lambda beat, expected: beat * expected))
    circuit.add("e_expected", mp.Error("expected", 0.0, motion=True, precision=50.0))  # it drifts slowly
    return circuit


def response_to_the_high_tone(circuit: mp.Circuit, share: float) -> np.ndarray:
    """Its mean over trials, where the high tone makes up this share of them."""
    high = np.random.default_rng(0).permutation(TRIALS) < share * TRIALS
    tones = np.eye(2)[high.astype(int)]
    data = {"y": (tones[:, None] * ENVELOPE[:, None]).reshape(-1, 2), "beat": np.tile(ENVELOPE, TRIALS)}
    activity = np.linalg.norm(mp.run(circuit, data, dt=DT).weighted_error("e_heard"), axis=1)
    return activity.reshape(TRIALS, -1)[high].mean(axis=0)


def main(out: Path = Path("out")):
    circuit = wire()
    responses = {share: response_to_the_high_tone(circuit, share) for share in (0.1, 0.2, 0.35, 0.5, 0.9)}
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    waves, peaks = figure.subplots(1, 2, sharey=True)
    waves.plot(1000 * TIME, responses[0.1], color="#d55e00", label="as the oddball (10%)")
    waves.plot(1000 * TIME, responses[0.9], "--", color="#0060a8", label="as the standard (90%)")
    waves.fill_between(1000 * TIME, responses[0.9], responses[0.1], color="0.9", label="mismatch")
    waves.set(xlabel="time (ms)", ylabel="error activity |ξ|", title="Response to one tone")
    waves.legend(frameon=False)
    peaks.plot([100 * share for share in responses], [wave.max() for wave in responses.values()], "ko-")
    peaks.set(xlabel="share of trials (%)", title="Its peak")
    viz.draw(circuit, out / "oddball_circuit.svg", view="laminar")
    figure.savefig(out / "oddball.png", dpi=80)
    print(f"The oddball evokes {responses[0.1].max() / responses[0.9].max():.1f} times the standard's error.")
    return responses


if __name__ == "__main__":
    main()
