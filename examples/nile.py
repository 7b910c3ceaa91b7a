"""Does the level of the Nile wander? Fit two models, compare them, and smooth and forecast with the better one.

The annual flow at Aswan, 1871-1970, is in the public domain and comes with statsmodels.
"""

from pathlib import Path

from matplotlib.figure import Figure
from statsmodels.datasets import nile

import graphs
import msgpass as mp


def river(log_precision_f: mp.Normal | float) -> mp.Circuit:
    level = graphs.Level(
        f=lambda x: 0 * x,
        g=lambda x: x,
        x=mp.Normal([1000.0], std=1000.0),
        log_precision_f=log_precision_f,
        log_precision_g=mp.Normal(-9.0, std=5.0),
    )
    return graphs.hierarchy([level], smoothness=0)


def main(out: Path = Path("out")) -> mp.Comparison:
    table = nile.load_pandas().data
    data, years = {"y": table["volume"].to_numpy()}, table["year"].to_numpy()
    models = {"wandering": river(mp.Normal(-7.0, std=5.0)), "constant": river(20.0)}
    comparison = mp.compare(models, data, times=years)
    print(comparison, comparison.fits[comparison.best], sep="\n\n")

    best = models[comparison.best]  # not yet fitted, so the intervals include what is unknown about its precisions
    past, future = mp.smooth(best, data, times=years), mp.forecast(best, data, 20, times=years)
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(years, data["y"], "k.", label="flow")
    for trace, unit, label in ((past, "x0", "level"), (future, "y", "forecast of the flow")):
        mean, half = trace.mean(unit)[:, 0], 1.645 * trace.std(unit)[:, 0]
        axes.plot(trace.times, mean, label=f"{label}, with 90% interval")
        axes.fill_between(trace.times, mean - half, mean + half, alpha=0.25)
    axes.set(xlabel="year", ylabel="10⁸ m³")
    axes.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "nile.png")
    return comparison


if __name__ == "__main__":
    main()
