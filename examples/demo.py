"""Two circuits on real data. Writes their diagrams and plots of their beliefs to out/.

Sunspot numbers: the National Geophysical Data Center, through statsmodels. Seattle weather: NOAA, through
vega_datasets.
"""

from pathlib import Path

import numpy as np
import vega_datasets
from matplotlib.figure import Figure
from statsmodels.datasets import sunspots

import graphs
import msgpass as mp
import viz


def solar_cycle() -> mp.Circuit:
    """An 11-year oscillation about a baseline, which the level above lets drift over centuries.

    It models the square root of the sunspot number, whose noise is about as large in quiet years as in active ones.
    """
    cycle = graphs.Level(
        f=lambda x, v, period: np.array([x[1], (2 * np.pi / period) ** 2 * (v[0] - x[0]) - x[1] / 10]),
        g=lambda x: x[:1],
        x=mp.Normal([3.0, 0.0], std=2.0),
        v=[6.0],
        params={"period": 11.0},
        precision_f=[1 / 0.7**2, 1 / 0.3**2],
        precision_g=1 / 0.5**2,
    )
    baseline = graphs.Level(
        f=lambda x: (6.5 - x) / 100,
        g=lambda x: x,
        x=mp.Normal([6.0], std=1.5),
        precision_f=1 / 0.35**2,
        precision_g=1 / 0.35**2,
    )
    return graphs.hierarchy([cycle, baseline])


def seasons() -> mp.Circuit:
    """Dry and wet spells, each of which lasts about ten days."""
    likelihood = [[0.72, 0.25], [0.15, 0.40], [0.05, 0.03], [0.07, 0.29], [0.01, 0.03]]
    outcomes = ["sun", "fog", "drizzle", "rain", "snow"]
    return graphs.hmm(likelihood, [[0.9, 0.1], [0.1, 0.9]], states=["dry", "wet"], outcomes=outcomes)


def show(name: str, circuit: mp.Circuit, data: dict, out: Path, times: np.ndarray | None = None) -> mp.Trace:
    scheduler = mp.Scheduler(circuit)
    scheduler.observe({unit: np.asarray(record)[0] for unit, record in data.items()})
    print(f"\n== {name}: some messages of the first sample\n{scheduler.forward()[:4] + scheduler.backward()[:3]}\n")
    trace = mp.run(circuit, data, times=times, all_fields=True)
    print(trace.summary())
    viz.draw(circuit, out / f"{name}_circuit.svg")
    return trace


def plot_sunspots(trace: mp.Trace, spots: np.ndarray, path: Path) -> None:
    """Beliefs and their 90% intervals, squared back into sunspot numbers."""
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    whole, recent, slow = figure.subplots(3)
    panels = (
        (whole, "x0", "the circuit's prediction"),
        (recent, "x0", None),
        (slow, "x1", "the upper level's baseline"),
    )
    for axes, unit, label in panels:
        mean, reach = trace.mean(unit)[:, 0], 1.645 * trace.std(unit)[:, 0]
        low, middle, high = (np.maximum(root, 0) ** 2 for root in (mean - reach, mean, mean + reach))
        axes.plot(trace.times, spots, ".", color="0.25" if unit == "x0" else "0.75", markersize=3, label="data")
        axes.plot(trace.times, middle, linewidth=1, label=label)
        axes.fill_between(trace.times, low, high, alpha=0.3, linewidth=0, label="90% interval")
        axes.set(ylabel="sunspot number", xlim=(1950 if axes is recent else trace.times[0], trace.times[-1]))
    for axes in (whole, slow):
        axes.legend(ncols=3, loc="upper left", frameon=False)
    whole.set(title="Yearly sunspots, with no gain stated")
    slow.set(xlabel="year")
    figure.savefig(path, dpi=130)


def main(out: Path = Path("out")) -> tuple[mp.Trace, mp.Trace]:
    out.mkdir(exist_ok=True)
    years, spots = sunspots.load_pandas().data[["YEAR", "SUNACTIVITY"]].to_numpy().T
    solar = show("sunspots", solar_cycle(), {"y": np.sqrt(spots)}, out, years)
    plot_sunspots(solar, spots, out / "sunspots_beliefs.png")
    weather = vega_datasets.local_data.seattle_weather()["weather"].tolist()
    seattle = show("weather", seasons(), {"o": weather}, out)
    viz.plot_trace(seattle, out / "weather_beliefs.png")
    print(f"\nDiagrams and plots are in {out}/")
    return solar, seattle


if __name__ == "__main__":
    main()
