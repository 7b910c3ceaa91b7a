"""Regimes in real data: the year in which the Nile's flow fell, and Seattle's seasons from two kinds of record.

The Nile series (annual flow at Aswan, public domain) comes from statsmodels. The weather (NOAA, 2012-2015) comes from
vega_datasets.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from statsmodels.datasets import nile
from vega_datasets import local_data

import graphs
import msgpass as mp

STICKY = [[0.9, 0.1], [0.1, 0.9]]


def two_modalities() -> mp.Circuit:
    circuit = mp.Circuit()
    circuit.add("warmth", mp.Observation())
    circuit.add("rain", mp.Outcome([False, True]))
    circuit.add("season", mp.Categorical(["cool", "warm"]))
    circuit.add("e_warmth", mp.GaussianLikelihood("warmth", "season", means=[10, 20], std=5))
    circuit.add("e_rain", mp.Likelihood("rain", "season", np.full((2, 2), 0.5)))
    circuit.add("e_season", mp.Transition("season", STICKY))
    return circuit


def main(out: Path = Path("out")) -> tuple[pd.Series, pd.Series, mp.Fit]:
    flow = nile.load_pandas().data.set_index("year")["volume"]
    river = mp.fit(graphs.gaussian_hmm([1100, 800], STICKY, states=["high", "low"], std=150), {"y": flow.to_numpy()})
    eras = pd.Series(mp.decode(river.circuit, {"y": flow.to_numpy()})["s"], flow.index)

    days = local_data.seattle_weather().set_index("date")
    data = {"warmth": days["temp_max"], "rain": days["precipitation"] > 0}
    city = mp.fit(two_modalities(), data)
    warm = mp.smooth(city.circuit, data).to_pandas()["season[warm]"]

    figure = Figure(figsize=(10, 6), layout="constrained")
    top, bottom = figure.subplots(2)
    top.plot(flow, ".-", color="0.5", label="flow")
    top.plot(eras.map(dict(zip(["high", "low"], river.mean("means")))), drawstyle="steps-mid", label="best path")
    top.set(title="The Nile at Aswan", ylabel="10⁸ m³ a year")
    top.legend()
    points = bottom.scatter(days.index, days["temp_max"], s=6, c=warm, cmap="coolwarm", vmin=0, vmax=1)
    bottom.set(title="Seattle", ylabel="highest temperature, °C")
    figure.colorbar(points, label="P(warm, dry season)")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "regimes.png")
    return eras, warm, city


if __name__ == "__main__":
    print(main()[2])
