"""`msgpass draw` and `msgpass replay`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import viz
from msgpass.cli import options, output
from msgpass.cli.job import Job
from msgpass.cli.model import load_model


def _pieces(context: click.Context, option: click.Parameter, given: Sequence[str]) -> str | list[int | str] | None:
    """The values of --select or --fold, as `viz` takes them: levels by number, and parts and units by name."""
    if list(given) in (["levels"], ["parts"]) and option.name == "fold":
        return given[0]
    return [int(one) if re.fullmatch(r"-?\d+", one) else one for one in given] or None


_select = click.option(
    "--select", multiple=True, metavar="WHAT", callback=_pieces, help="Keep only this level (a number), part or unit."
)
_fold = click.option(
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
@_select
@_fold
def draw(model: Path, out: Path, view: str, **given: Any) -> None:
    """Draw a circuit, in one of several views."""
    with output.drafts(out, inputs=[model]) as (draft,):
        chosen = {name: value for name, value in given.items() if value not in (None, ())}
        if out.suffix.lower() != ".graphml":
            viz.draw(load_model(model).circuit, draft, view, **chosen)
        elif chosen or view != "circuit":
            raise click.UsageError("GraphML holds the whole circuit, so it takes no view and no other option.")
        else:
            viz.write_graphml(load_model(model).circuit, draft)


def _slice(context: click.Context, option: click.Parameter, given: str) -> slice:
    if not re.fullmatch(r"(-?\d+)?:(-?\d+)?(:[1-9]\d*)?", given):
        raise click.BadParameter(f"{given!r} is not FIRST:END, such as 0:500.")
    return slice(*(int(part) if part else None for part in given.split(":")))


@click.command(
    epilog=options.examples(
        "msgpass replay model.py sunspots.csv --column activity --out run.html",
        "msgpass replay model.py long.csv --samples 2000:2500 --fold 1 --out run.html",
    )
)
@options.model
@options.data
@options.rule
@click.option("--out", type=options.OUTPUT, required=True, help="The .html file to write.")
@click.option("--samples", default=":", metavar="FIRST:END", callback=_slice, help="Keep only these, counted from 0.")
@click.option("--view", type=click.Choice(["circuit", "laminar"]), default="circuit", show_default=True)
@_select
@_fold
def replay(out: Path, samples: slice, view: str, select: Any, fold: Any, **given: Any) -> None:
    """Write a web page that replays every message of a run."""
    job = Job(**given)
    shown: dict[str, Any] = {"samples": samples, "view": view, "select": select, "fold": fold}
    with output.drafts(out, inputs=job.inputs) as (draft,):
        title = " on ".join(path.name for path in job.inputs)
        viz.replay(job.circuit, job.data, draft, job.dt, times=job.times, rule=job.rule, title=title, **shown)
