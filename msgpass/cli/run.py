"""`msgpass run`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import msgpass as mp
from msgpass.cli import options, output
from msgpass.cli.job import Job


@click.command(
    epilog=options.examples(
        "msgpass run model.py nile.csv --column volume --time year --out beliefs.csv --plot beliefs.png",
        "msgpass run model.py arm.csv --column shoulder --column elbow --column prior=target --dt 0.01",
        "msgpass run model.py nile.csv --column volume --rule kalman",
    )
)
@options.model
@options.data
@options.rule
@options.fitted
@options.beliefs
def command(out: Path | None, plot: Path | None, **given: Any) -> None:
    """Filter a record: beliefs from the samples so far.

    Writes one row for each sample: its time, each belief's mean and standard deviation, and the free energy.
    """
    job = Job(**given)
    with output.drafts(out, plot, inputs=job.inputs) as drafts:
        trace = mp.run(job.circuit, job.data, job.dt, times=job.times, rule=job.rule, all_fields=True)
        output.write_beliefs(trace, *drafts)
