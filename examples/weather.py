"""The weather, inferred from what is sensed: one day (after Example 9.1), then forty (after Example 9.2).

Three entries of B are the book's: rainy stays rainy with 0.75 and turns cloudy with 0.15, and cloudy stays cloudy with
0.6. The others are chosen here.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp

STATES, OUTCOMES = ["rainy", "cloudy", "sunny", "snowy"], ["water", "hot", "bright"]
A = [[0.80, 0.33, 0.05, 0.40], [0.15, 0.33, 0.30, 0.05], [0.05, 0.34, 0.65, 0.55]]
B = [[0.75, 0.20, 0.05, 0.10], [0.15, 0.60, 0.10, 0.20], [0.07, 0.15, 0.83, 0.05], [0.03, 0.05, 0.02, 0.65]]


def main(out: Path = Path("out")) -> tuple[mp.Trace, mp.Trace, mp.Draw]:
    weather = graphs.hmm(A, B, states=STATES, outcomes=OUTCOMES)
    one_day = mp.run(weather, {"o": ["hot"]})
    draw = mp.sample(weather, 40, seed=3)
    days = mp.run(weather, draw.data)

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplot_mosaic([["day", "sensed"], ["day", "belief"]], width_ratios=[1, 2.5], height_ratios=[1, 2])
    places = np.arange(len(STATES))
    axes["day"].bar(places - 0.2, one_day.prediction("e_s")[0], 0.4, color="0.7", label="prior")
    axes["day"].bar(places + 0.2, one_day.mean("s")[0], 0.4, label="posterior")
    axes["day"].set(
        xticks=places, xticklabels=STATES, ylim=(0, 0.5), ylabel="probability", title='One day that feels "hot"'
    )
    axes["day"].legend()
    axes["sensed"].sharex(axes["belief"])
    axes["sensed"].plot([OUTCOMES.index(outcome) for outcome in draw.data["o"]], "k.")
    axes["sensed"].set(yticks=range(3), yticklabels=OUTCOMES, ylim=(2.5, -0.5), title="Forty days, filtered")
    image = axes["belief"].imshow(days.mean("s").T, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes["belief"].plot([STATES.index(state) for state in draw.truth["s"]], ".", color="C1", label="true weather")
    axes["belief"].set(yticks=places, yticklabels=STATES, xlabel="day")
    figure.legend(*axes["belief"].get_legend_handles_labels(), loc="outside lower right")
    figure.colorbar(image, label="belief")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "weather.png")
    return one_day, days, draw


if __name__ == "__main__":
    print(main()[0].to_pandas())
