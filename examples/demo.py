"""Two circuits on real data. Writes their diagrams and plots of their beliefs to out/.

Sunspot numbers: the National Geophysical Data Center, through statsmodels. Seattle weather: NOAA, through
vega_datasets.
"""

from pathlib import Path

import numpy as np
import vega_datasets
from statsmodels.datasets import sunspots

import graphs
import msgpass as mp
import viz


def solar_cycle() -> mp.Circuit:
    """An 11-year oscillation about a baseline, which the level above lets drift over centuries."""
    cycle = graphs.Level(
        f=lambda x, v, period: np.array([x[1], (2 * np.pi / period) ** 2 * (v[0] - x[0]) - x[1] / 5]),
        g=lambda x: x[:1],
        x=[5.0, 0.0],
        v=[50.0],
        params={"period": 11.0},
        precision_f=1 / 15**2,
        precision_g=1 / 10**2,
    )
    baseline = graphs.Level(f=lambda x: (50 - x) / 100, g=lambda x: x, x=[50.0], precision_f=1.0, precision_g=1 / 5**2)
    return graphs.hierarchy([cycle, baseline], orders=3, cause_orders=2)


def seasons() -> mp.Circuit:
    """Dry and wet spells, each of which lasts about ten days."""
    likelihood = [[0.72, 0.25], [0.15, 0.40], [0.05, 0.03], [0.07, 0.29], [0.01, 0.03]]
    outcomes = ["sun", "fog", "drizzle", "rain", "snow"]
    return graphs.hmm(likelihood, [[0.9, 0.1], [0.1, 0.9]], states=["dry", "wet"], outcomes=outcomes)


def show(name: str, circuit: mp.Circuit, data: dict, out: Path, rule: mp.Rule | None = None) -> mp.Trace:
    scheduler = mp.Scheduler(circuit, rule=rule)
    scheduler.observe({unit: np.asarray(record)[0] for unit, record in data.items()})
    print(f"\n== {name}: some messages of the first sample\n{scheduler.forward()[:4] + scheduler.backward()[:3]}\n")
    trace = mp.run(circuit, data, rule=rule)
    print(trace.summary())
    viz.draw(circuit, out / f"{name}_circuit.svg")
    viz.plot_trace(trace, out / f"{name}_beliefs.png")
    return trace


def main(out: Path = Path("out")) -> tuple[mp.Trace, mp.Trace]:
    out.mkdir(exist_ok=True)
    spots = sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    weather = vega_datasets.local_data.seattle_weather()["weather"].tolist()
    # A gain is a rate: errors of about 10 have a precision of 0.01, so a gain of 300 answers them within a year.
    solar = show("sunspots", solar_cycle(), {"y": spots}, out, mp.Flow(gain=300))
    seattle = show("weather", seasons(), {"o": weather}, out)
    print(f"\nDiagrams and plots are in {out}/")
    return solar, seattle


if __name__ == "__main__":
    main()
