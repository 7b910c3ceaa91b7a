"""`msgpass replay`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

import viz
from msgpass.cli import draw, options, output
from msgpass.cli.job import Job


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
@draw.select
@draw.fold
def command(out: Path, samples: slice, view: str, select: Any, fold: Any, **given: Any) -> None:
    """Write a web page that replays every message of a run."""
    job = Job(**given)
    shown: dict[str, Any] = {"samples": samples, "view": view, "select": select, "fold": fold}
    with output.drafts(out, inputs=job.inputs) as (draft,):
        title = " on ".join(path.name for path in job.inputs)
        viz.replay(job.circuit, job.data, draft, job.dt, times=job.times, rule=job.rule, title=title, **shown)
