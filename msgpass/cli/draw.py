"""`msgpass draw`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import viz
from msgpass.cli import options, output
from msgpass.cli.model import load_model


def _pieces(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    if list(given) in (["levels"], ["parts"]) and option.name == "fold":
        return given[0]
    return [int(one) if re.fullmatch(r"-?\d+", one) else one for one in given] or None


select = click.option(
    "--select", multiple=True, metavar="WHAT", callback=_pieces, help="Keep only this level (a number), part or unit."
)
fold = click.option(
    "--fold",
    multiple=True,
    metavar="WHAT",
    callback=_pieces,
    help="Draw this level (a number) or part as one node. 'levels' and 'parts' fold them all.",
)


@click.command(
    epilog=options.examples(
        "msgpass draw model.py --out circuit.svg",
        "msgpass draw model.py --view inputs --unit x0 --out x0.pdf",
        "msgpass draw sheet.py --fold parts --out sheet.png",
    )
)
@options.model
@click.option(
    "--out", type=options.OUTPUT, required=True, help="The file to write: .svg, .png, .pdf, .dot or .graphml."
)
@click.option("--view", type=click.Choice(list(viz.VIEWS)), default="circuit", show_default=True)
@click.option("--unit", metavar="NAME", help="For the views inputs and transitions.")
@click.option("--level", type=int, multiple=True, help="For the view level. [default: 0]")
@click.option("--steps", type=int, help="For the view chain. [default: 3]")
@click.option("--title")
@select
@fold
def command(model: Path, out: Path, view: str, **given: Any) -> None:
    """Draw a circuit, in one of several views."""
    with output.drafts(out, inputs=[model]) as (draft,):
        chosen = {name: value for name, value in given.items() if value not in (None, ())}
        if out.suffix.lower() != ".graphml":
            viz.draw(load_model(model).circuit, draft, view, **chosen)
        elif chosen or view != "circuit":
            raise click.UsageError("GraphML holds the whole circuit, so it takes no view and no other option.")
        else:
            viz.write_graphml(load_model(model).circuit, draft)
