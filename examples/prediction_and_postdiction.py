"""One record three ways: filtered as it arrives, revised by what came later, and carried on into the future.

A machine is sound or worn, and sometimes rattles either way. The last panel follows the belief about one day while
later days arrive.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp

DAYS, HORIZON, LAG, WATCHED = 60, 25, 12, 39


def main(out: Path = Path("out")) -> tuple[dict[str, mp.Trace], np.ndarray, list[float]]:
    machine = graphs.hmm(
        A=[[0.8, 0.25], [0.2, 0.75]],
        B=[[0.95, 0.08], [0.05, 0.92]],
        states=["sound", "worn"],
        outcomes=["quiet", "rattle"],
    )
    draw = mp.sample(machine, DAYS, seed=1)
    traces = {
        "filter": mp.run(machine, draw.data),
        "postdiction": mp.smooth(machine, draw.data),
        "prediction": mp.forecast(machine, draw.data, HORIZON),
    }
    online, revisions = mp.FixedLag(machine, LAG), []
    for sound in draw.data["o"]:
        online.step(o=sound)
        if WATCHED in online.samples:
            revisions.append(online.mean("s")[online.samples.index(WATCHED), 1])

    worn = draw.truth["s"] == "worn"
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    ahead, back, revised = figure.subplots(1, 3, sharey=True, width_ratios=[3, 2.2, 1.3])
    for axes, name, colour in ((ahead, "prediction", "C2"), (back, "postdiction", "C1")):
        axes.fill_between(draw.times, worn, step="mid", color="0.9", label="truly worn")
        axes.plot(np.flatnonzero(draw.data["o"] == "rattle"), np.full((draw.data["o"] == "rattle").sum(), 1.04), "k|")
        axes.plot(draw.times, traces["filter"].mean("s")[:, 1], label="filter")
        axes.plot(traces[name].times, traces[name].mean("s")[:, 1], colour, label=name)
        axes.set(title=f"{name.capitalize()} (ticks are rattles)", xlabel="day")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3)
    ahead.set_ylabel("P(worn)")
    revised.plot(revisions, "C1.-")
    revised.set(title=f"Day {WATCHED}, in hindsight", xlabel="days later")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "prediction_and_postdiction.png")
    return traces, worn, revisions


if __name__ == "__main__":
    main()
