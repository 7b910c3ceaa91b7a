"""`msgpass smooth`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import msgpass as mp
from msgpass.cli import options, output
from msgpass.cli.job import Job


@click.command(
    epilog=options.examples(
        "msgpass smooth model.py nile.csv --column volume --time year --out smoothed.csv --plot smoothed.png",
        "msgpass smooth model.py days.csv --column weather --fit fit.msgpass",
    )
)
@options.model
@options.data
@options.fitted
@options.beliefs
def command(out: Path | None, plot: Path | None, **given: Any) -> None:
    """Smooth a record: beliefs from all of its samples.

    Writes the same table as run. A continuous circuit is smoothed by its ideal observer, so no rule or gain applies.
    """
    job = Job(**given)
    with output.drafts(out, plot, inputs=job.inputs) as drafts:
        output.write_beliefs(mp.smooth(job.circuit, job.data, job.dt, times=job.times), *drafts)
