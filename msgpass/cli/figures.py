"""`msgpass figures`."""

from collections.abc import Callable
from pathlib import Path

import click

import graphs
import msgpass as mp
import viz
from msgpass.cli import options
from viz.picture import FORMATS


def _twice(circuit: mp.Circuit) -> viz.Picture:
    network = viz.draw(circuit, view="bayes", title="Bayesian network")
    return viz.panels([network, viz.draw(circuit, view="blanket", title="State and error units")])


def _motifs(circuit: mp.Circuit) -> viz.Picture:
    v, x, e_v, e_x = (viz.draw(circuit, view="inputs", unit=unit) for unit in ("v0", "x0", "e_v0", "e_x0"))
    return viz.panels(viz.draw(circuit, title="The signed circuit"), [v, x], [e_v, e_x])


def _insides(circuit: mp.Circuit) -> viz.Picture:
    one = graphs.figure("8.13")
    return viz.panels(
        viz.draw(one.clamp("v0", 1.0), view="level", title="The cause is known"),
        viz.draw(one, view="level", title="The cause has a fixed prior"),
        viz.draw(circuit, view="level", level=[0, 1], title="Two levels"),
    )


PICTURES: dict[str, Callable[[mp.Circuit], viz.Picture]] = {
    "8.7": _twice,
    "8.8": lambda circuit: viz.draw(circuit, view="bayes-orders"),
    "8.9": lambda circuit: viz.draw(circuit, view="units"),
    "8.10": _motifs,
    "8.11": lambda circuit: viz.draw(circuit, view="orders"),
    "8.12": lambda circuit: viz.draw(circuit, view="components"),
    "8.13": lambda circuit: viz.draw(mp.couple(circuit, graphs.figure_world()), view="blanket"),
    "8.14": lambda circuit: viz.draw(circuit, view="passes"),
    "8.15": _insides,
}


@click.command(epilog=options.examples("msgpass figures --out figures", "msgpass figures --out figures --format pdf"))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write to.")
@click.option("--format", "form", type=click.Choice([end[1:] for end in FORMATS]), default="svg", show_default=True)
def figures(out: Path, form: str) -> None:
    """Draw the circuits after Figures 8.7 to 8.15 of Namjoshi's Fundamentals of Active Inference."""
    for number, picture in PICTURES.items():
        click.echo(picture(graphs.figure(number)).save(out / f"figure-{number}.{form}"))
