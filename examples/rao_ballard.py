"""A sheet of columns learns oriented receptive fields from a photograph, after Rao and Ballard (1999).

Each column predicts one small patch of the picture from its causes, under a sparse prior, and all share one matrix of
weights. At every sample the gaze moves, the causes settle, and the weights follow the errors that remain.

The photograph is "camera" from scikit-image, by Lav Varshney (CC0).
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from skimage.data import camera

import graphs
import msgpass as mp
import viz

SIDE, APART, CAUSES, SHEET, GLANCES = 10, 50, 25, (6, 6), 1200


def retina(image):
    """Flatten the picture's spectrum, drop its finest detail and limit its contrast, as the retina does."""
    frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    filtered = np.fft.ifft2(np.fft.fft2(image) * frequency * np.exp(-((frequency / 0.3) ** 4))).real
    return 1.5 * np.tanh(filtered / filtered.std() / 1.2)


def glances(image, random):
    """At each glance, the columns see a grid of patches at a random place: (glances, rows, columns, pixels)."""
    patches = sliding_window_view(image, (SIDE, SIDE))
    rows, columns = np.indices(SHEET) * APART
    top, left = random.integers(len(patches) - APART * (max(SHEET) - 1), size=(2, GLANCES, 1, 1))
    return patches[top + rows, left + columns].reshape(GLANCES, *SHEET, SIDE**2)


def orientation(fields):
    """How much of each field's power lies along one direction: 0 for a blob or noise, and 1 for a grating."""
    power = np.abs(np.fft.fft2(fields, (32, 32))) ** 2
    angle = np.arctan2(*np.meshgrid(np.fft.fftfreq(32), np.fft.fftfreq(32), indexing="ij"))
    return (power * np.exp(2j * angle)).sum(axis=(1, 2)) / power.sum(axis=(1, 2))


def main(out: Path = Path("out")):
    random = np.random.default_rng(0)
    start = random.normal(size=(SIDE**2, CAUSES)) / SIDE
    weights = mp.Parameter(mp.Normal(np.zeros_like(start), std=0.65), time_scale=20.0, damping=20.0)
    column = graphs.column(weights, prior=None, orders=1, smoothness=0).with_values("W", start=start)
    # The error v / (v² + 0.04)^¼ costs about |v|, so most causes stay near 0.
    column.add("e_v", mp.Error("v", lambda v: v - v / (v**2 + 0.04) ** 0.25, precision=2.0))
    sheet = graphs.sheet(column, SHEET, shared=True)

    image = retina(camera().astype(float))
    trace = mp.run(
        sheet, graphs.spread(sheet, glances(image, random)), rule=mp.Euler(gain=2.0, substeps=40), record=["W"]
    )
    before, after = (matrix.T.reshape(CAUSES, SIDE, SIDE) for matrix in (start, trace.mean("W")[-1]))

    figure = Figure(figsize=(12, 4.3), layout="constrained")
    photograph, *mosaics = figure.subplots(1, 3)
    photograph.imshow(camera(), cmap="gray")
    for ax, fields in zip(mosaics, (before, after[np.argsort(np.angle(orientation(after)))])):
        tiles = np.pad(fields / np.quantile(np.abs(fields), 0.99), [(0, 0), (0, 1), (0, 1)], constant_values=np.nan)
        ax.imshow(
            np.block([list(row) for row in tiles.reshape(5, 5, SIDE + 1, SIDE + 1)]), cmap="gray", vmin=-1, vmax=1
        )
    for ax, title in zip(figure.axes, ["The photograph", "Receptive fields at the start", f"After {GLANCES} glances"]):
        ax.set_title(title)
        ax.set_axis_off()
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "rao_ballard.png", dpi=80)
    viz.draw(sheet, out / "rao_ballard_column.svg", select=["c0_0", "W", "e_W"])

    in_use = after[np.linalg.norm(after, axis=(1, 2)) > 0.1]  # the prior on the weights silences a spare cause
    tuning = {"before": orientation(before), "after": orientation(in_use)}
    for when, values in tuning.items():
        print(f"Median orientation selectivity {when}: {np.median(np.abs(values)):.2f}, over {len(values)} fields")
    return tuning


if __name__ == "__main__":
    main()
