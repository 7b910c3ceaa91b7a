"""`msgpass run`, `msgpass smooth` and `msgpass fit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import msgpass as mp
from msgpass.cli import options, output
from msgpass.cli.job import Job, is_categorical
from msgpass.core.errors import InputError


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
def run(out: Path | None, plot: Path | None, **given: Any) -> None:
    """Filter a record: beliefs from the samples so far.

    Writes one row for each sample: its time, each belief's mean and standard deviation, and the free energy.
    """
    job = Job(**given)
    with output.drafts(out, plot, inputs=job.inputs) as drafts:
        trace = mp.run(job.circuit, job.data, job.dt, times=job.times, rule=job.rule, all_fields=True)
        output.write_beliefs(trace, *drafts)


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
def smooth(out: Path | None, plot: Path | None, **given: Any) -> None:
    """Smooth a record: beliefs from all of its samples.

    Writes the same table as run. A continuous circuit is smoothed by its ideal observer, so no rule or gain applies.
    """
    job = Job(**given)
    with output.drafts(out, plot, inputs=job.inputs) as drafts:
        output.write_beliefs(mp.smooth(job.circuit, job.data, job.dt, times=job.times), *drafts)


if TYPE_CHECKING:
    import pandas as pd


@click.command(
    epilog=options.examples(
        "msgpass fit model.py nile.csv --column volume --time year --out estimates.csv",
        "msgpass fit model.py subject*.csv --column angle --dt 0.01 --per-record k",
        "msgpass fit hmm.py days.csv --column weather --learn B --save fit.msgpass",
    )
)
@options.model
@options.data
@click.argument("more_data", nargs=-1, type=options.INPUT)
@click.option("--per-record", multiple=True, metavar="NAME", help="Continuous: a value that each table has for itself.")
@click.option("--learn", multiple=True, metavar="NAME", help="Categorical: a table or value to learn, such as B.")
@click.option("--restarts", type=int, help="Categorical: how many random starts to try as well.")
@click.option("--iterations", type=int, help="The most that one search may take.")
@options.table
@click.option("--save", type=options.OUTPUT, help="Also keep the whole fit, for --fit or mp.load.")
def fit(
    more_data: Sequence[Path],
    per_record: Sequence[str],
    learn: Sequence[str],
    restarts: int | None,
    iterations: int | None,
    out: Path | None,
    save: Path | None,
    **given: Any,
) -> None:
    """Fit parameters, precisions or tables to records.

    Writes a row with the mean and standard deviation of each learned number, and one with the log evidence. Each
    table of data is a record of its own.
    """
    job = Job(**given)
    asked: dict[str, Any] = {"per_record": per_record, "learn": learn, "restarts": restarts, "iterations": iterations}
    asked = {name: value for name, value in asked.items() if value not in (None, ())}
    categorical = any(map(is_categorical, job.circuit.units.values()))
    for name in asked.keys() & ({"per_record"} if categorical else {"learn", "restarts"}):
        raise InputError(
            f"--{name.replace('_', '-')} is only for {'continuous' if categorical else 'categorical'} circuits."
        )
    with output.drafts(out, save, inputs=[*job.inputs, *more_data]) as (table, archive):
        records, times = zip((job.data, job.times), *map(job.read, more_data))
        data = mp.Batch(records, times) if more_data else job.data
        found = mp.fit(job.circuit, data, job.dt, times=None if more_data else job.times, **asked)
        if not found.details.get("converged", True):
            raise InputError(f"The fit has not converged in {found.details['iterations']} steps. Raise --iterations.")
        if archive is not None:
            mp.save(found, archive)
        output.write_table(_estimates(found), table)
    click.echo(found, err=True)


def _estimates(fit: mp.Fit) -> pd.DataFrame:
    import pandas as pd

    rows: list[tuple[str, object, object]] = []
    for name in fit.means:
        means = fit.mean(name)
        stds = np.broadcast_to(fit.stds.get(name, np.nan), means.shape)
        for index in np.ndindex(means.shape):
            rows.append((f"{name}[{','.join(map(str, index))}]" if index else name, means[index], stds[index]))
    rows.append(("log_evidence", fit.log_evidence, np.nan))
    return pd.DataFrame(rows, columns=["name", "mean", "std"]).set_index("name")
