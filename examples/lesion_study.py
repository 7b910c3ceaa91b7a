"""What each pathway is for: cut it, and hide the stimulus for a while.

The upper level knows that the stimulus swings. Intact, it takes up the rhythm and carries the lower level through the
gap. Without the ascending errors it never hears the rhythm. Without the descending predictions it hears an error that
it can never explain away, and swings ever wider. Neither lesion shows in the lower level while it sees the stimulus.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp
import viz

LESIONS = {"intact": None, "ascending errors cut": ("e_v0", "x1"), "descending predictions cut": ("x1", "e_v0")}


def main(out: Path = Path("out")):
    lower = graphs.Level(g=lambda v: v, v=[0.0], log_precision_g=4.0)
    upper = graphs.Level(f=lambda x: np.array([x[1], -x[0]]) / 2, g=lambda x: x[:1], x=[0.0, 0.0], log_precision_f=4.0)
    intact = graphs.hierarchy([lower, upper], orders=4, smoothness=0.5)

    t = 0.2 * np.arange(400)
    stimulus, hidden = np.sin(t / 2), (t > 48) & (t < 62)
    y = np.where(hidden, np.nan, stimulus + 0.05 * np.random.default_rng(0).normal(size=len(t)))

    figure, errors = Figure(figsize=(9, 6), layout="constrained"), {}
    for (title, cut), ax in zip(LESIONS.items(), figure.subplots(3, sharex=True)):
        trace = mp.run(intact.lesion(*cut) if cut else intact, {"y": y}, dt=0.2)
        ax.plot(t, trace.mean("x1")[:, 0], color="#d55e00", linewidth=0.9, label="upper level")
        viz.plot_beliefs(trace, "v0", ax, truth=stimulus, interval=None)
        ax.axvspan(t[hidden][0], t[hidden][-1], color="0.92", zorder=0)
        ax.set(title=title, ylim=(-2, 2))
        miss = (trace.mean("v0")[:, 0] - stimulus) ** 2
        errors[title] = {"seen": np.sqrt(miss[~hidden].mean()), "hidden": np.sqrt(miss[hidden].mean())}
        print(f"{title:27} error {errors[title]['seen']:.2f} in view, {errors[title]['hidden']:.2f} in the gap")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "lesion_study.png", dpi=80)
    return errors


if __name__ == "__main__":
    main()
